"""The elementwise primitives. See `Primitive` for how a record reads."""

from cltensor._compiler.primitive import Primitive

# Signed overflow is undefined in C, so integer arithmetic goes through the unsigned `$U`.
ADD = Primitive("add", {"b": "$a | $b", "iu": "($U)$a + ($U)$b", "fc": "$a + $b"})
SUBTRACT = Primitive("subtract", {"iu": "($U)$a - ($U)$b", "fc": "$a - $b"}, refuses="b")
MULTIPLY = Primitive(
    "multiply",
    {
        "b": "$a & $b",
        "iu": "($U)$a * ($U)$b",
        "f": "$a * $b",
        "c": "($T)($a.x * $b.x - $a.y * $b.y, $a.x * $b.y + $a.y * $b.x)",
    },
)
DIVIDE = Primitive("divide", {"f": "$a / $b"}, divides=True, is_costly=True)
NEGATIVE = Primitive("negative", {"iu": "-($U)$a", "fc": "-$a"}, refuses="b")
MAXIMUM = Primitive("maximum", {"biu": "max($a, $b)", "f": "$a > $b || isnan($a) ? $a : $b"})
MINIMUM = Primitive("minimum", {"biu": "min($a, $b)", "f": "$a < $b || isnan($a) ? $a : $b"})
SQRT = Primitive("sqrt", {"f": "sqrt($a)"}, is_costly=True)
EXP = Primitive("exp", {"f": "exp($a)"}, is_costly=True)
TANH = Primitive("tanh", {"f": "tanh($a)"}, is_costly=True)

EQUAL = Primitive("equal", {"biuf": "$a == $b", "c": "$a.x == $b.x && $a.y == $b.y"}, "bool")
NOT_EQUAL = Primitive(
    "not_equal", {"biuf": "$a != $b", "c": "$a.x != $b.x || $a.y != $b.y"}, "bool"
)
LESS = Primitive("less", {"biuf": "$a < $b"}, "bool")
LESS_EQUAL = Primitive("less_equal", {"biuf": "$a <= $b"}, "bool")
GREATER = Primitive("greater", {"biuf": "$a > $b"}, "bool")
GREATER_EQUAL = Primitive("greater_equal", {"biuf": "$a >= $b"}, "bool")
WHERE = Primitive("where", {"biufc": "$a ? $b : $c"}, conditions=1)

REAL = Primitive("real", {"biuf": "$a", "c": "$a.x"}, "real")
IMAG = Primitive("imag", {"biuf": "0", "c": "$a.y"}, "real")
