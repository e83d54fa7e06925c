// A product of pivots, kept as mantissa * 2^exponent so that no partial product overflows.

INLINE T normalized(T value, int *exponent) {
    const R size = fmax(fabs(real_part(value)), fabs(imaginary_part(value)));
    *exponent += exponent_of(size);
    return value * unit_scale(size);
}

INLINE void include_pivot(T *mantissa, int *exponent, T pivot, bool was_exchanged) {
    const T factor = normalized(was_exchanged ? -pivot : pivot, exponent);
    *mantissa = normalized(times(*mantissa, factor), exponent);
}

#define DETERMINANTS global T *determinants, global T *signs, global R *logarithms

INLINE void store_determinant(DETERMINANTS, long matrix, T mantissa, int exponent) {
    const R size = modulus(mantissa);
#if IS_COMPLEX
    // With a scalar exponent, Oclgrind scales only the first component.
    determinants[matrix] = size == 0 ? from_real(0) : ldexp(mantissa, (int2)(exponent));
    signs[matrix] = size == 0 ? from_real(0) : mantissa / size;
#else
    determinants[matrix] = size == 0 ? 0 : ldexp(mantissa, exponent);
    signs[matrix] = size == 0 ? 0 : mantissa < 0 ? -1 : 1;
#endif
    logarithms[matrix] = log(size) + exponent * log((R)2);
}
