// The steps of a Fourier transform that are not part of a pass.

#include "fft_complex.cl"

// Bluestein's exp(-pi i n**2 / period) for |n| < period, laid around a circle of `length`.
// `angle` is 1 / (2 * period).
kernel void fft_chirp(global number *chirp, long period, long length, Angle angle) {
    const long index = get_global_id(0);
    if (index >= length) return;
    const ulong n = min(index, length - index);
    const Angle multiple = {phase_of(n, angle), n * angle.low};  // As n * n may overflow.
    number root;
    find_roots(&root, 1, phase_of(n, multiple), 0);
    chirp[index] = n < period ? root : (number)0;
}

// Finishes the transform of real rows of 2 * `length` elements; see `untangle`. A work-item does
// an element and its opposite. `angle` is 1 / (2 * length).
kernel void fft_untangle(global number *restrict target, global const number *restrict source,
                         long length, Angle angle, real real_scale, real imaginary_scale) {
    const long k = get_global_id(0), row = get_global_id(1);
    if (2 * k > length) return;
    const number value = source[row * length + k];
    const number opposite = source[row * length + (k ? length - k : 0)];
    const number scale = (number)(real_scale, imaginary_scale);
    number root;
    find_roots(&root, 1, phase_of(k, angle), 0);
    target += row * (length + 1);
    target[k] = untangle(value, opposite, root) * scale;
    target[length - k] = untangle(opposite, value, -conjugate(root)) * scale;
}
