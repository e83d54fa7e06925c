// Complex exponentials, logarithms, powers and hyperbolic functions. Follows complex_arithmetic.cl.
//
// The tests on zeros and infinities give the array API standard's special cases, where the plain
// formula would multiply zero by infinity.

INLINE $T unit_$T($R angle) {
    $R cosine;
    const $R sine = sincos(angle, &cosine);
    return ($T)(cosine, sine);
}

// direction * exp(x) * factor, which can be finite although exp(x) is not.
INLINE $T grown_$T($T direction, $R x, $R factor) {
    const bool is_large = x > LARGEST_LOGARITHM_$R;
    const $R growth = exp(is_large ? x / 4 : x);
    const $T once = direction * (growth * factor);
    const $T result = is_large ? once * growth * growth * growth : once;
    return ($T)(result.x, direction.y == 0 ? direction.y : result.y);
}

INLINE $T exp_$T($T z) {
    if (isinf(z.x) && !isfinite(z.y)) {
        return z.x > 0 ? ($T)(z.x, NAN) : ($T)(0, copysign(($R)0, z.y));
    }
    return grown_$T(unit_$T(z.y), z.x, 1);
}

INLINE $T expm1_$T($T z) {
    if (isinf(z.x) && z.x < 0) return ($T)(-1, copysign(($R)0, z.y));
    if (!(fabs(z.x) < 1)) return exp_$T(z) - ($T)(1, 0);
    // cos(y) - 1 cancels; -2 sin(y / 2)^2 does not. Adding 0 turns -0 into the +0 that is required.
    const $T direction = unit_$T(z.y);
    const $R excess = expm1(z.x), half_sine = sin(z.y / 2);
    return ($T)(excess * direction.x - 2 * half_sine * half_sine + 0, exp(z.x) * direction.y);
}

// start + a^2 + b^2, with the squares' rounding errors put back in case the sum cancels.
INLINE $R plus_squares_$T($R start, $R a, $R b) {
    const $R aa = a * a, bb = b * b;
    return start + aa + bb + (fma(a, a, -aa) + fma(b, b, -bb));
}

// log |z|, without forming |z|, which may overflow or round to 1.
INLINE $R log_magnitude_$T($T z) {
    if (isinf(z.x) || isinf(z.y)) return INFINITY;
    if (isnan(z.x) || isnan(z.y)) return NAN;
    const $R larger = larger_part_$T(z), smaller = fmin(fabs(z.x), fabs(z.y));
    const $R slope = smaller == 0 ? 0 : smaller / larger;
    const bool is_near_one = larger > 0.5f && larger < 2;
    const $R excess = is_near_one ? plus_squares_$T(-1, larger, smaller) : slope * slope;
    return (is_near_one ? 0 : log(larger)) + log1p(excess) / 2;
}

INLINE $T log_$T($T z) { return ($T)(log_magnitude_$T(z), atan2(z.y, z.x)); }

INLINE $T log1p_$T($T z) {
    const bool is_small = fabs(z.x) < 0.5f && fabs(z.y) < 2;  // Then 1 + x would lose x's low bits.
    const $R magnitude = is_small ? log1p(plus_squares_$T(2 * z.x, z.y, z.x)) / 2
                                  : log_magnitude_$T(($T)(1 + z.x, z.y));
    return ($T)(magnitude, atan2(z.y, 1 + z.x));
}

// Small whole exponents multiply, as in NumPy, so that (1j)**2 is exactly -1.
INLINE $T pow_$T($T a, $T b) {
    if (b.x == 0 && b.y == 0) return ($T)(1, 0);
    if (a.x == 0 && a.y == 0) return b.x > 0 ? 0 : NAN;
    if (b.y != 0 || b.x != rint(b.x) || fabs(b.x) >= 100) return exp_$T(multiply_$T(b, log_$T(a)));
    $T square = b.x < 0 ? divide_$T(($T)(1, 0), a) : a, result = square;
    for (int bits = (int)fabs(b.x) - 1; bits; bits >>= 1) {
        if (bits & 1) result = multiply_$T(result, square);
        square = multiply_$T(square, square);
    }
    return result;
}

// (f(x) cos y, g(x) sin y), where f and g are sinh and cosh, or cosh and sinh.
INLINE $T hyperbolic_$T($T z, bool is_sinh) {
    const $R size = fabs(z.x), side = copysign(($R)1, z.x);
    const $T direction = unit_$T(z.y) * (is_sinh ? ($T)(side, 1) : ($T)(1, side));
    if (!isfinite(z.y) && size == 0) return is_sinh ? ($T)(z.x, NAN) : ($T)(NAN, 0);
    if (!isfinite(z.y) && isinf(size)) return ($T)(is_sinh ? z.x : size, NAN);
    if (isnan(size)) return ($T)(NAN, z.y == 0 ? z.y : NAN);
    if (size > LARGEST_LOGARITHM_$R) return grown_$T(direction, size, 0.5f);
    const $T growth = ($T)(sinh(size), cosh(size));
    return direction * (is_sinh ? growth : growth.yx);
}

INLINE $T sinh_$T($T z) { return hyperbolic_$T(z, true); }
INLINE $T cosh_$T($T z) { return hyperbolic_$T(z, false); }

// Kahan's form, whose denominator is a sum of positive terms even beside a pole.
INLINE $T tanh_$T($T z) {
    if (isinf(z.x)) return ($T)(sign(z.x), copysign(($R)0, z.y));
    if (!isfinite(z.y)) return ($T)(z.x == 0 ? z.x : NAN, NAN);
    const $R tangent = tan(z.y), secant_squared = 1 + tangent * tangent;
    if (fabs(z.x) > 20) {  // The real part has rounded to 1, and sinh(x)^2 may overflow.
        return ($T)(sign(z.x), 4 * tangent / secant_squared * exp(-2 * fabs(z.x)));
    }
    const $R sine = sinh(z.x), bottom = 1 + secant_squared * sine * sine;
    const $R real = secant_squared * sqrt(1 + sine * sine) * sine / bottom;
    return ($T)(real, z.y == 0 ? z.y : tangent / bottom);
}
