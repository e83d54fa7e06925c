// Householder reflections, with LAPACK's signs.
//
// The reflection I - tau v v^H, conjugated and transposed, turns a column (head, tail...) into
// (new head, 0...) with a real new head. v is (1, scale * tail / divisor...), where `scale` comes
// from `unit_scale` and keeps the squares of the column from overflowing or vanishing.

typedef struct { T head, tau, divisor; } Reflector;

// `squares` is the sum of the squared moduli of scale * tail.
INLINE Reflector reflector_for(T head, bool has_tail, R squares, R scale) {
    const T scaled = head * scale;
    const R length = -copysign(sqrt(squares + squared_modulus(scaled)), real_part(head));
    const bool is_needed = has_tail || imaginary_part(head) != 0;
    Reflector reflector;
    reflector.head = is_needed ? from_real(length / scale) : head;
    reflector.tau = is_needed ? (from_real(length) - scaled) / length : from_real(0);
    reflector.divisor = is_needed ? scaled - from_real(length) : from_real(1);
    return reflector;
}
