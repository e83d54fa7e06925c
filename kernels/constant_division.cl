// Floor division by a divisor that the host knows, other than -1, 0 and 1, as a multiplication by
// its reciprocal in fixed point: Granlund and Montgomery, "Division by Invariant Integers using
// Multiplication". The reciprocal is one bit wider than a word; `multiplier` lacks that top bit.
// For bytes, a plain 16-bit reciprocal is precise enough.

INLINE $T divide_by_constant_$T($T a, $T b, $word multiplier, $word shift) {
    // With b's sign moved to the dividend n: if n < 0, floor(n / |b|) = ~(~n / |b|) and ~n >= 0.
    const $word flip = (b < 0 ? a > 0 : a < 0) ? -1 : 0;
    const $word dividend = (b < 0 ? -($word)a : ($word)a) ^ flip;
    const $word high = mul_hi(dividend, multiplier);
    if ($BITS == 8) return high ^ flip;
    const $word mean = high + (($word)(dividend - high) >> 1);
    return (mean >> shift) ^ flip;
}
