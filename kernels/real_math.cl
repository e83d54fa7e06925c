// The real functions that OpenCL C lacks, or defines differently from Python.

// fmod is exact and has the dividend's sign; Python's remainder has the divisor's.
INLINE bool has_wrong_sign_$T($T rest, $T b) { return rest != 0 && (rest < 0) != (b < 0); }

INLINE $T remainder_$T($T a, $T b) {
    const $T rest = fmod(a, b);
    return has_wrong_sign_$T(rest, b) ? rest + b : rest == 0 ? copysign(($T)0, b) : rest;
}

// floor(a / b) would be wrong where the division rounds up to an integer, as 1 / 0.1 does.
INLINE $T floor_divide_$T($T a, $T b) {
    const $T rest = fmod(a, b), multiple = a - rest, rough = multiple / b;
    if (!isfinite(rough) || isinf(b)) return a / b;
    // A driver's division may be 2.5 units out, which is past the next integer in a large quotient.
    const $T quotient = rint(rough + fma(-rough, b, multiple) / b) - has_wrong_sign_$T(rest, b);
    return copysign(quotient, copysign(($T)1, a) * b);
}

// Intel's compiler merges sin(a) and cos(a) into a sincos(a) that rounds differently from either,
// so a result would depend on what it was fused with.
INLINE $T sin_$T($T a) {
    $T cosine;
    return sincos(a, &cosine);
}

INLINE $T cos_$T($T a) {
    $T cosine;
    sincos(a, &cosine);
    return cosine;
}

#if VECTORISES_LOOPS && $BITS == 32
// PoCL vectorises exp but not tanh. The polynomial is a least-squares fit below 0.625.
INLINE float tanh_float(float a) {
    const float size = fabs(a), square = a * a;
    const float terms[] = {-0.00581000466f, 0.0207311492f, -0.053767208f, 0.133317605f, -0.333332926f};
    float series = terms[0];
    UNROLL for (int i = 1; i < 5; i++) series = series * square + terms[i];
    const float small = size + size * square * series, large = 1 - 2 / (exp(2 * size) + 1);
    return copysign(size < 0.625f ? small : large, a);
}
#else
// Past this bound the nearest value is 1, which PoCL's tanh never reaches, even at infinity.
INLINE $T tanh_$T($T a) {
    const $T rough = tanh(a);
    return fabs(a) > ($BITS == 32 ? 9.1f : 19.1f) ? copysign(($T)1, a) : rough;
}
#endif

INLINE $T logaddexp_$T($T a, $T b) {
    const $T gap = a == b ? 0 : fabs(a - b);  // Equal infinities have no difference.
    return (a > b ? a : b) + log1p(exp(-gap));
}

// To a fractional power, -0 and -infinity count as positive; to sqrt they do not.
INLINE $T radicand_$T($T a) { return a == 0 || isinf(a) ? fabs(a) : a; }
