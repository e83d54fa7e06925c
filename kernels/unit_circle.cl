// Points of the unit circle, from correctly rounded operations only: every device gives the same
// bits, and needs no float64 for an accurate float32 result.
//
// The angle is a fraction of a turn in 64-bit fixed point, so that reducing it to within an eighth
// of a turn of an axis is exact. There the Taylor series converge quickly.

// The cosine and the sine of `phase` / 2**64 turns.
INLINE ${R}2 unit_circle_$R(ulong phase) {
    const uint top = phase >> 32, quadrant = (top + (1u << 29)) >> 30;
#if $BITS == 32
    const float x = (float)as_int(top << 2) * (M_PI_2_F * 0x1p-32f), square = x * x;
    float cosine = -1 / 3628800.0f, sine = 1 / 362880.0f;
#else
    const double x = fma((double)as_int(top << 2), M_PI_2 * 0x1p-32,
                         (double)(uint)phase * (M_PI_2 * 0x1p-62));
    const double square = x * x;
    double cosine = 1 / 20922789888000.0, sine = 1 / 355687428096000.0;
    cosine = fma(cosine, square, -1 / 87178291200.0);
    sine = fma(sine, square, -1 / 1307674368000.0);
    cosine = fma(cosine, square, 1 / 479001600.0);
    sine = fma(sine, square, 1 / 6227020800.0);
    cosine = fma(cosine, square, -1 / 3628800.0);
    sine = fma(sine, square, -1 / 39916800.0);
    sine = fma(sine, square, 1 / 362880.0);
#endif
    cosine = fma(cosine, square, 1 / ($R)40320);
    sine = fma(sine, square, -1 / ($R)5040);
    cosine = fma(cosine, square, -1 / ($R)720);
    sine = fma(sine, square, 1 / ($R)120);
    cosine = fma(cosine, square, 1 / ($R)24);
    sine = fma(sine, square, -1 / ($R)6);
    cosine = fma(fma(cosine, square, ($R)-0.5f), square, ($R)1);
    sine = fma(sine * square, x, x);

    const $R across = quadrant & 1 ? -sine : cosine, up = quadrant & 1 ? cosine : sine;
    return (${R}2)(quadrant & 2 ? -across : across, quadrant & 2 ? -up : up);
}
