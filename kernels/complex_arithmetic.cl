// Complex products, quotients and square roots. The real part is .x and the imaginary part .y.
//
// Operands near either end of the range are first scaled by a power of two, which is exact, so a
// result overflows or vanishes only if the true one does.

INLINE $T multiply_$T($T a, $T b) { return ($T)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

// Exact, unlike a product, for infinities and signed zeros.
INLINE $T times_i_$T($T z) { return ($T)(-z.y, z.x); }
INLINE $T over_i_$T($T z) { return ($T)(z.y, -z.x); }

INLINE $R larger_part_$T($T z) { return fmax(fabs(z.x), fabs(z.y)); }

// As accurate as hypot(), and twice as fast on a CPU.
INLINE $R abs_$T($T z) {
    const $R size = larger_part_$T(z), reach = SQUARING_SCALE_$R;
    const bool is_huge = size > SQUARABLE_$R, is_tiny = size < 1 / SQUARABLE_$R;
    const $T scaled = z * (is_huge ? 1 / reach : is_tiny ? reach : 1);
    const $R length = sqrt(scaled.x * scaled.x + scaled.y * scaled.y);
    return isinf(size) ? size : length * (is_huge ? reach : is_tiny ? 1 / reach : 1);
}

// A power of two whose square brings z to where sums neither overflow nor are subnormal.
INLINE $R root_of_scale_$T($T z) {
    const $R size = larger_part_$T(z);
    if (size > LARGEST_$R / 4) return 0.5f;
    return size < SMALLEST_NORMAL_$R / EPSILON_$R ? 1 / EPSILON_$R : 1;
}

// Smith's method: dividing through by b's larger part avoids squaring it.
INLINE $T divide_$T($T a, $T b) {
    const $R root_a = root_of_scale_$T(a), root_b = root_of_scale_$T(b), undo = root_b / root_a;
    const bool is_steep = fabs(b.y) > fabs(b.x), is_zero = b.x == 0 && b.y == 0;
    const $T top = (is_steep ? over_i_$T(a) : a) * (root_a * root_a);
    const $T bottom = (is_steep ? over_i_$T(b) : b) * (root_b * root_b);
    const $R slope = bottom.y / bottom.x, length = is_zero ? 0 : bottom.x + bottom.y * slope;
    const $T turned = is_zero ? a : ($T)(top.x + top.y * slope, top.y - top.x * slope);
    return turned / length * (undo * undo);
}

INLINE $T sign_$T($T z) {
    if (z.x == 0 && z.y == 0) return 0;
    if (isnan(z.x) || isnan(z.y)) return NAN;
    if (isinf(z.x) != isinf(z.y)) return isinf(z.x) ? ($T)(sign(z.x), 0) : ($T)(0, sign(z.y));
    const $R root = root_of_scale_$T(z);
    const $T scaled = z * (root * root);
    return scaled / abs_$T(scaled);
}

// The larger part comes from a sum that cannot cancel, and the other from 2 x y = z.y.
INLINE $T sqrt_$T($T z) {
    if (isinf(z.y)) return ($T)(INFINITY, z.y);
    const $R root = root_of_scale_$T(z);
    const $T scaled = z * (root * root);
    const $R larger = isinf(z.x) ? INFINITY
                                 : sqrt((fabs(scaled.x) + abs_$T(scaled)) / 2) / root;
    const $R smaller = larger == 0 ? z.y : z.y / (2 * larger);
    return z.x >= 0 ? ($T)(larger, smaller) : ($T)(fabs(smaller), copysign(larger, z.y));
}
