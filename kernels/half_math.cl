// What float16 cannot get by computing in float and rounding.

INLINE float nextafter_half(float a, float b) {
    if (isnan(a) || isnan(b)) return NAN;
    if (a == b) return b;
    if (a == 0) return copysign(0x1p-24f, b);
    return half_to_float(float_to_half(a) + ((a < b) == (a > 0) ? 1 : -1));
}
