// Complex inverse trigonometric and hyperbolic functions. Follows complex_exponential.cl.
//
// asin and acos are built from sqrt(1 - z) and sqrt(1 + z), as in Kahan's "Branch Cuts for Complex
// Elementary Functions": nothing cancels, and the sign of a zero picks the side of a cut. Far from
// the origin, where the 1 is lost anyway and products could overflow, each is its asymptote.

INLINE bool is_far_$T($T z) { return larger_part_$T(z) > 1 / EPSILON_$R; }

// asin(z), or acos(z): their imaginary parts differ only in sign.
INLINE $T arc_$T($T z, bool is_sine) {
    const $T below = sqrt_$T(($T)(1 - z.x, -z.y)), above = sqrt_$T(($T)(1 + z.x, z.y));
    const bool is_far = is_far_$T(z);
    const $R height = is_far ? log_magnitude_$T(z) + LN2_$R
                             : asinh(below.x * above.y - below.y * above.x);
    if (is_sine) {
        const $R angle = atan2(z.x, is_far ? fabs(z.y) : below.x * above.x - below.y * above.y);
        return ($T)(z.x == 0 ? z.x : angle, copysign(height, z.y));
    }
    const $R angle = is_far ? atan2(fabs(z.y), z.x) : 2 * atan2(below.x, above.x);
    return ($T)(z.x == 0 ? HALF_PI_$R : angle, copysign(height, -z.y));
}

INLINE $T asin_$T($T z) { return arc_$T(z, true); }
INLINE $T acos_$T($T z) { return arc_$T(z, false); }
INLINE $T asinh_$T($T z) { return asin_$T(z.yx).yx; }

INLINE $T acosh_$T($T z) {
    const $T angle = acos_$T(z);
    return ($T)(fabs(angle.y), copysign(angle.x, z.y));
}

// log((1 + z) / (1 - z)) / 2, worked out for x >= 0 and reflected.
INLINE $T atanh_$T($T z) {
    const $R x = fabs(z.x), y = fabs(z.y);
    $R real, imaginary;
    if (is_far_$T(z)) {
        const $R half_length = abs_$T(z / 2);
        real = isinf(half_length) ? 0 : x / half_length / 4 / half_length;
        imaginary = isnan(y) || (isnan(x) && !isinf(y)) ? NAN : HALF_PI_$R;
    } else {
        const bool is_at_pole = x == 1 && y < EPSILON_$R;  // y * y may underflow.
        real = is_at_pole ? (LN2_$R - log(y)) / 2 : log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4;
        imaginary = atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2;
    }
    return copysign(($T)(x == 0 ? 0 : real, imaginary), z);
}

INLINE $T atan_$T($T z) { return atanh_$T(z.yx).yx; }
