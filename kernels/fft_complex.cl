// The complex arithmetic that the Fourier kernels share.

#include "unit_circle.cl"

typedef $R real;
typedef ${R}2 number;

// A fraction of a turn, in 128-bit fixed point.
typedef struct {
    ulong high, low;
} Angle;

// `count` times `angle`, in the 64-bit fixed point of `find_roots`. Whole turns overflow away.
INLINE ulong phase_of(ulong count, Angle angle) {
    return count * angle.high + mul_hi(count, angle.low);
}

INLINE number conjugate(number a) { return (number)(a.x, -a.y); }

// Fills `w` with exp(-2 pi i (phase + u * advance) / 2**64), for each u below `count`.
INLINE void find_roots(number *w, const int count, ulong phase, ulong advance) {
    const int width = vec_step($R$W);
    union {
        ulong$W vector;
        ulong lane[vec_step($R$W)];
    } phases;
    union {
        $R$W vector;
        real lane[vec_step($R$W)];
    } cosines, sines;
    UNROLL for (int first = 0; first < count; first += width) {
        UNROLL for (int u = 0; u < width; u++) phases.lane[u] = phase + (first + u) * advance;
        cosines.vector = unit_circle_$R$W(phases.vector, &sines.vector);
        UNROLL for (int u = 0; u < width; u++) {
            if (first + u < count) w[first + u] = (number)(cosines.lane[u], -sines.lane[u]);
        }
    }
}

INLINE number times(number a, number b) {
    return (number)(fma(a.x, b.x, -a.y * b.y), fma(a.x, b.y, a.y * b.x));
}

// A real sequence of length 2 h is transformed as h complex numbers. From that transform's elements
// k and h - k, and the root for k / (2 h), this gives twice element k of the real sequence's
// transform. On conjugates, it also leads back.
INLINE number untangle(number value, number opposite, number root) {
    const number odd = times(value - conjugate(opposite), root);
    return value + conjugate(opposite) + (number)(odd.y, -odd.x);
}
