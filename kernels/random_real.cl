// Random real numbers from random bits.
//
// Drivers differ in the last bits of log, sqrt, cos and even division. These functions use only
// operations that every device rounds correctly, so a seed gives the same bits everywhere.

#include "unit_circle.cl"

// The fraction 0.high low, rounded. It is never zero, and keeps its precision near zero.
INLINE $R fraction_$R(uint high, uint low) {
    return fma(($R)high, ($R)0x1p-32f, ($R)(low | 1) * 0x1p-64f);
}

// Newton's method, from a guess made by halving the exponent that is within 4%.
INLINE $R inverse_root_$R($R x) {
#if $BITS == 32
    float y = as_float(0x5F376000u - (as_uint(x) >> 1));
#else
    double y = as_double(0x5FE6EC0000000000ul - (as_ulong(x) >> 1));
#endif
    UNROLL for (int turn = 0; turn < ($BITS == 32 ? 3 : 4); turn++) {
        y = fma(y, fma(x * -0.5f * y, y, ($R)0.5f), y);
    }
    return y;
}

// -log(1 - v) for the fraction v = 0.high low: exponentially distributed, and positive.
INLINE $R exponential_$R(uint high, uint low) {
    // 1 - v = 2**exponent * (1 + rest), with 1 + rest between 0.75 and 1.5.
    const bool is_small = high < 1u << 30;
    const $R v = fraction_$R(is_small ? high : ~high, is_small ? low : ~low);
#if $BITS == 32
    const int exponent = (as_int(v) - as_int(0.75f)) >> 23;
    const float scaled = as_float(as_uint(v) - ((uint)exponent << 23)), log_two = M_LN2_F;
#else
    const int exponent = ((int)(as_ulong(v) >> 32) - 0x3FE80000) >> 20;
    const double scaled = as_double(as_ulong(v) - ((ulong)exponent << 52)), log_two = M_LN2;
#endif
    const $R rest = is_small ? -v : scaled - 1;

    // log(1 + rest) = 2 (s + s**3 / 3 + s**5 / 5 + ...), with s = rest / (2 + rest) at most 0.2.
    $R reciprocal = fma(fma(rest, ($R)0.11f, ($R)-0.25f), rest, ($R)0.5f);  // Within 1%.
    UNROLL for (int turn = 0; turn < ($BITS == 32 ? 2 : 3); turn++) {
        reciprocal = fma(reciprocal, fma(-2 - rest, reciprocal, ($R)1), reciprocal);
    }
    const $R s = rest * reciprocal, square = s * s;
    const $R coefficients[] = {2 / ($R)3,  2 / ($R)5,  2 / ($R)7,  2 / ($R)9,  2 / ($R)11,
                               2 / ($R)13, 2 / ($R)15, 2 / ($R)17, 2 / ($R)19, 2 / ($R)21};
    $R series = 0;
    UNROLL for (int term = $BITS == 32 ? 3 : 9; term >= 0; term--) {
        series = fma(series, square, coefficients[term]);
    }
    return fma(($R)(is_small ? 0 : -exponent), log_two, -fma(series, square * s, 2 * s));
}

// The Box-Muller transform. Its tails reach 9.4 standard deviations.
INLINE $R random_normal_$R(RandomBits x) {
    const $R square = 2 * exponential_$R(x.a, x.b);
    $R sine;
    return square * inverse_root_$R(square) * unit_circle_$R((ulong)x.c << 32 | x.d, &sine);
}

// When an event first happens, if its rate is `weight` / 2**63. Of several such events, each comes
// first with a chance in proportion to its weight.
INLINE $R random_wait_$R(RandomBits x, ulong weight) {
    const $R root = inverse_root_$R(fraction_$R(weight >> 31, weight << 1));
    return weight ? exponential_$R(x.a, x.b) * root * root : INFINITY;
}

// A multiple of 2**-digits that is below 1. Only float16 asks for fewer digits than the type has.
INLINE $R random_uniform_$R(RandomBits x, int digits) {
#if $BITS == 32
    return (float)(int)(x.a >> (32 - digits) << (24 - digits)) * 0x1p-24f;
#else
    return fma((double)x.a, 0x1p-32, (double)(int)(x.b >> 11) * 0x1p-53);
#endif
}
