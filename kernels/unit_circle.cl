// Points of the unit circle, from correctly rounded operations only: every device gives the same
// bits, and needs no float64 for an accurate float32 result.
//
// The angle is a fraction of a turn in 64-bit fixed point, so that reducing it to within an eighth
// of a turn of an axis is exact. There the Taylor series converge quickly. The slot W is empty, or
// the width of a vector.

// The cosine of `phase` / 2**64 turns. The sine goes to `up`.
INLINE $R$W unit_circle_$R$W(ulong$W phase, $R$W *up) {
    typedef $R$W V;
    const uint$W top = convert_uint$W(phase >> 32);
#if $BITS == 32
    const uint$W quadrant = (top + (1u << 29)) >> 30;
    const V x = convert_float$W(as_int$W(top << 2)) * (M_PI_2_F * 0x1p-32f), square = x * x;
    V cosine = -1 / 3628800.0f, sine = 1 / 362880.0f;
#else
    const ulong$W quadrant = (phase + (1ul << 61)) >> 62;
    const V x = fma(convert_double$W(as_int$W(top << 2)), (V)(M_PI_2 * 0x1p-32),
                    convert_double$W(convert_int$W(phase >> 1 & INT_MAX)) * (M_PI_2 * 0x1p-61));
    const V square = x * x;
    V cosine = 1 / 20922789888000.0, sine = 1 / 355687428096000.0;
    cosine = fma(cosine, square, (V)(-1 / 87178291200.0));
    sine = fma(sine, square, (V)(-1 / 1307674368000.0));
    cosine = fma(cosine, square, (V)(1 / 479001600.0));
    sine = fma(sine, square, (V)(1 / 6227020800.0));
    cosine = fma(cosine, square, (V)(-1 / 3628800.0));
    sine = fma(sine, square, (V)(-1 / 39916800.0));
    sine = fma(sine, square, (V)(1 / 362880.0));
#endif
    cosine = fma(cosine, square, (V)(1 / ($R)40320));
    sine = fma(sine, square, (V)(-1 / ($R)5040));
    cosine = fma(cosine, square, (V)(-1 / ($R)720));
    sine = fma(sine, square, (V)(1 / ($R)120));
    cosine = fma(cosine, square, (V)(1 / ($R)24));
    sine = fma(sine, square, (V)(-1 / ($R)6));
    cosine = fma(fma(cosine, square, (V)-0.5f), square, (V)1);
    sine = fma(sine * square, x, x);

    const V across = (quadrant & 1) != 0 ? -sine : cosine;
    *up = (quadrant & 1) != 0 ? cosine : sine;
    *up = (quadrant & 2) != 0 ? -*up : *up;
    return (quadrant & 2) != 0 ? -across : across;
}
