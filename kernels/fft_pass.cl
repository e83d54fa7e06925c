// How one pass of a Fourier transform reads and writes memory.
//
// An array (outer, N, inner) is transformed along N = length_1 * length_2 * ..., one Stockham pass
// for each factor. A pass cuts the array into lines of `length` elements, `spacing` = N / length
// apart, and transforms each line on chip. With `done` the product of the earlier factors and
// k = j % done, element q of line j
//
//     comes from   j + q * spacing,   times exp(-2 pi i k q / (done * length)),
//     and goes to  (j - k) * length + k + q * done.
//
// Padding, conjugation, real data, scaling and Bluestein's factors all happen on the way in to the
// first pass or out of the last. They are run-time choices, made once for each BATCH of elements.

#include "fft_complex.cl"

// What an array in memory holds; `Form` in fourier_passes.py says more.
enum { COMPLEX, REAL, HALF_SPECTRUM, TANGLED };

typedef struct {
    long lines, inner, spacing, done;
    long source_length, target_length;  // Along the axis, in memory.
    long period;                        // Of the input sequence. Bluestein pads beyond it.
    Angle twiddle_angle;                // 1 / (done * length)
    Angle tangle_angle;                 // 1 / (2 * period)
    ulong radices;                      // One a byte, the first stage's lowest.
    int length, line_bits;              // A work-group takes 2**line_bits bundles of lines.
    int source_form, target_form, has_source_factors, has_target_factors;
    real source_sign, real_scale, imaginary_scale, unused;
} Pass;

#define PASS_PARAMETERS                                                                  \
    global const real *restrict source, global real *restrict target,                    \
        global const number *restrict source_factors,                                    \
        global const number *restrict target_factors, global const number *restrict twiddles, \
        global const ushort *restrict places, const Pass pass

// Which of its group's lines a work-item helps with, and its rank among those that do.
typedef struct {
    int line, rank;
} Seat;

// Neighbouring work-items touch neighbouring memory: across lines if those are interleaved.
INLINE Seat take_seat(int line_bits, bool is_across) {
    const int item = get_local_id(0), rank_bits = GROUP_BITS - line_bits;
    const Seat across = {item & ((1 << line_bits) - 1), item >> line_bits};
    const Seat along = {item >> rank_bits, item & ((1 << rank_bits) - 1)};
    return is_across ? across : along;
}

INLINE bool loads_across(const Pass *pass) { return pass->inner > 1 || pass->spacing > 1; }
INLINE bool stores_across(const Pass *pass) { return pass->inner > 1 || pass->done > 1; }

typedef struct {
    long outer, inner, j, k;
} Line;

// A group that overhangs the array loads the last line again, and does not store it.
INLINE Line find_line(const Pass *pass, long index) {
    Line line = {min(index, pass->lines - 1), 0, 0, 0};
    if (pass->inner > 1) {
        line.inner = (ulong)line.outer % pass->inner;
        line.outer = (ulong)line.outer / pass->inner;
    }
    if (pass->spacing > 1) {
        line.j = (ulong)line.outer % pass->spacing;
        line.outer = (ulong)line.outer / pass->spacing;
        if (pass->done > 1) line.k = (ulong)line.j % pass->done;
    }
    return line;
}

// Where index 0 of a line's axis is, in an array that has `length` elements along it.
INLINE long origin_of(const Pass *pass, Line line, long length) {
    return line.outer * length * pass->inner + line.inner;
}

// The index along the axis to which a line's first result goes.
INLINE long first_result(const Pass *pass, Line line) {
    return (line.j - line.k) * pass->length + line.k;
}

#define EACH(u) UNROLL for (int u = 0; u < BATCH; u++)
#define INDEX(u) (start + (u) * stride)
#define IS_INSIDE(u, end) ((u) * step < remaining && INDEX(u) < (end))

INLINE void find_batch_roots(number *roots, ulong start, ulong stride, Angle angle) {
    find_roots(roots, BATCH, phase_of(start, angle), phase_of(stride, angle));
}

// Reads the elements `first` + u * `step` of a line, as far as u * `step` < `remaining`.
INLINE void load(number *x, const Pass *pass, Line line, int first, int step, int remaining,
                 global const real *source, global const number *factors) {
    const long inner = pass->inner, period = pass->period, stored = pass->source_length;
    const long start = line.j + first * pass->spacing, stride = step * pass->spacing;
    const long origin = origin_of(pass, line, stored);
    global const number *numbers = (global const number *)source + origin;
    const long end = min(stored, period);
    number roots[BATCH];
    if (pass->source_form == COMPLEX) {
        if (IS_INSIDE(BATCH - 1, end)) {
            EACH(u) x[u] = numbers[start * inner + u * (stride * inner)];
        } else {
            EACH(u) x[u] = IS_INSIDE(u, end) ? numbers[INDEX(u) * inner] : (number)0;
        }
    } else if (pass->source_form == REAL) {
        EACH(u) x[u] = (number)(IS_INSIDE(u, end) ? source[origin + INDEX(u) * inner] : 0, 0);
    } else if (pass->source_form == HALF_SPECTRUM) {
        EACH(u) {
            const long index = INDEX(u), opposite = period - index, nearer = min(index, opposite);
            x[u] = IS_INSIDE(u, period) && nearer < stored ? numbers[nearer * inner] : (number)0;
            x[u].y = index == 0 || index == opposite ? 0 : index < opposite ? x[u].y : -x[u].y;
        }
    } else {
        EACH(u) x[u] = IS_INSIDE(u, end) ? numbers[INDEX(u)] : (number)0;
        find_batch_roots(roots, start, stride, pass->tangle_angle);
        EACH(u) {
            const long index = period - INDEX(u);
            number opposite = IS_INSIDE(u, period) && index < stored ? numbers[index] : (number)0;
            if (u == 0 && start == 0) x[u].y = opposite.y = 0;
            x[u].y *= pass->source_sign;
            opposite.y *= pass->source_sign;
            x[u] = untangle(x[u], opposite, roots[u]);
        }
    }
    if (pass->source_form != TANGLED) EACH(u) x[u].y *= pass->source_sign;

    if (pass->has_source_factors) {
        EACH(u) x[u] = times(x[u], IS_INSIDE(u, period) ? factors[INDEX(u)] : (number)0);
    } else if (pass->done > 1) {
        find_batch_roots(roots, line.k * first, line.k * step, pass->twiddle_angle);
        EACH(u) x[u] = times(x[u], roots[u]);
    }
}

// Writes the elements that `load` would read. For a TANGLED target, whose line is the whole axis,
// `opposite` holds the elements as far from the line's end as `x` are from its start.
INLINE void store(number *x, const number *opposite, const Pass *pass, Line line, int first,
                  int step, int remaining, global real *target, global const number *factors) {
    const long inner = pass->inner, end = pass->target_length;
    const long start = first_result(pass, line) + first * pass->done;
    const long stride = step * pass->done, origin = origin_of(pass, line, end);
    const number scale = (number)(pass->real_scale, pass->imaginary_scale);
    global number *numbers = (global number *)target + origin;
    if (pass->target_form == TANGLED) {
        number roots[BATCH];
        find_batch_roots(roots, first, step, pass->tangle_angle);
        if (first == 0) numbers[pass->length] = (number)(2 * (x[0].x - x[0].y), 0) * scale;
        EACH(u) x[u] = untangle(x[u], opposite[u], roots[u]);
    } else if (pass->has_target_factors) {
        EACH(u) x[u] = times(conjugate(x[u]), IS_INSIDE(u, end) ? factors[INDEX(u)] : (number)0);
    }
    if (pass->target_form == REAL) {
        EACH(u) if (IS_INSIDE(u, end)) target[origin + INDEX(u) * inner] = x[u].x * scale.x;
    } else if (IS_INSIDE(BATCH - 1, end)) {
        EACH(u) numbers[start * inner + u * (stride * inner)] = x[u] * scale;
    } else {
        EACH(u) if (IS_INSIDE(u, end)) numbers[INDEX(u) * inner] = x[u] * scale;
    }
}
