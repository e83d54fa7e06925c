// The complex arithmetic that the Fourier kernels share.

#include "unit_circle.cl"

typedef $R real;
typedef ${R}2 number;

// A fraction of a turn, in 128-bit fixed point.
typedef struct {
    ulong high, low;
} Angle;

// `count` times `angle`, in the 64-bit fixed point that `root` takes. Whole turns overflow away.
INLINE ulong phase_of(ulong count, Angle angle) {
    return count * angle.high + mul_hi(count, angle.low);
}

INLINE number conjugate(number a) { return (number)(a.x, -a.y); }

// exp(-2 pi i phase / 2**64)
INLINE number root(ulong phase) { return conjugate(unit_circle_$R(phase)); }

INLINE number times(number a, number b) {
    return (number)(fma(a.x, b.x, -a.y * b.y), fma(a.x, b.y, a.y * b.x));
}

// A real sequence of length 2 h is transformed as h complex numbers. From that transform's elements
// k and h - k, and the phase k / (2 h), this gives twice element k of the real sequence's
// transform. On conjugates, it also leads back.
INLINE number untangle(number value, number opposite, ulong phase) {
    const number odd = times(value - conjugate(opposite), root(phase));
    return value + conjugate(opposite) + (number)(odd.y, -odd.x);
}
