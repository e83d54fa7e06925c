// Arithmetic on a matrix's elements, which lets each factorisation be written once for real and
// complex numbers. `T` is an element, and `R` one of its components.

#pragma OPENCL FP_CONTRACT ON

#define IS_COMPLEX $is_complex
#define LARGEST_EXPONENT $largest_exponent

typedef $T T;
typedef $R R;

#if IS_COMPLEX
INLINE T from_real(R a) { return (T)(a, 0); }
INLINE R real_part(T a) { return a.x; }
INLINE R imaginary_part(T a) { return a.y; }
INLINE T conjugate(T a) { return (T)(a.x, -a.y); }
INLINE R modulus(T a) { return hypot(a.x, a.y); }
INLINE R squared_modulus(T a) { return a.x * a.x + a.y * a.y; }
INLINE R rough_modulus(T a) { return fabs(a.x) + fabs(a.y); }
INLINE T times(T a, T b) { return (T)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }
INLINE T minus_product(T a, T b, T c) { return a - b.x * c - b.y * (T)(-c.y, c.x); }

// Smith's method, which squares neither component of `b`.
INLINE T over(T a, T b) {
    if (fabs(b.x) < fabs(b.y)) {
        a = (T)(a.y, -a.x);
        b = (T)(b.y, -b.x);
    }
    if (a.x == b.x && a.y == b.y) return from_real(1);  // Equal rows must cancel exactly.
    const R ratio = b.y / b.x;
    return (T)(a.x + a.y * ratio, a.y - a.x * ratio) / (b.x + b.y * ratio);
}
#else
INLINE T from_real(R a) { return a; }
INLINE R real_part(T a) { return a; }
INLINE R imaginary_part(T a) { return 0; }
INLINE T conjugate(T a) { return a; }
INLINE R modulus(T a) { return fabs(a); }
INLINE R squared_modulus(T a) { return a * a; }
INLINE R rough_modulus(T a) { return fabs(a); }
INLINE T times(T a, T b) { return a * b; }
INLINE T minus_product(T a, T b, T c) { return a - b * c; }
INLINE T over(T a, T b) { return a / b; }
#endif

INLINE bool is_zero(T a) { return real_part(a) == 0 && imaginary_part(a) == 0; }

// How good a pivot `a` is. NaN is among the best, so that it spreads instead of passing for zero.
INLINE R merit(T a) {
    const R size = rough_modulus(a);
    return size == size ? size : INFINITY;
}

// The exponent of `size`, limited so that two to that power and its reciprocal are both normal.
INLINE int exponent_of(R size) {
    return clamp(ilogb(size), 1 - LARGEST_EXPONENT, LARGEST_EXPONENT - 1);
}

// A power of two that brings `size` near one.
INLINE R unit_scale(R size) { return ldexp((R)1, -exponent_of(size)); }
