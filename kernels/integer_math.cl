// Integer division with Python's signs, and powers. Every input has a defined result.

// Dividing by 0, or the lowest value by -1, traps on a CPU. Dividing by 1 instead leaves no
// remainder, which is the right one in both cases.
INLINE bool is_minus_one_$T($T a) { return a < 0 && a == ($T)-1; }
INLINE $T safe_divisor_$T($T b) { return b == 0 || is_minus_one_$T(b) ? 1 : b; }

// Whether C's division, which rounds toward zero, rounded up.
INLINE bool was_rounded_up_$T($T rest, $T b) { return rest != 0 && (rest < 0) != (b < 0); }

INLINE $T floor_divide_$T($T a, $T b) {
    const $T divisor = safe_divisor_$T(b), quotient = a / divisor;
    const $T floored = quotient - was_rounded_up_$T(a - quotient * divisor, b);
    return b == 0 ? 0 : is_minus_one_$T(b) ? ($T)-($U)a : floored;
}

INLINE $T remainder_$T($T a, $T b) {
    const $T rest = a % safe_divisor_$T(b);
    return was_rounded_up_$T(rest, b) ? rest + b : rest;
}

// 1 / a, rounded toward zero.
INLINE $T reciprocal_$T($T a) { return a == 1 || is_minus_one_$T(a) ? a : 0; }

// By repeated squaring. Overflow wraps.
INLINE $T pow_$T($T a, $T b) {
    $U result = 1, square = b < 0 ? reciprocal_$T(a) : a;
    for ($U bits = b < 0 ? 2 + (b & 1) : b; bits; bits >>= 1) {
        result *= bits & 1 ? square : 1;
        square *= square;
    }
    return result;
}
