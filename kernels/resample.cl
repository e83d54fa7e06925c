// Linear maps along one axis, from `length` elements to `output`, and their transposes.
//
// Each function gives element `at` of its result from a line whose elements are `stride` apart. A
// transpose looks for the outputs that an input went to, so gradients need no scatter.

#define LINE global const $storage *line, const long stride, const long at, const long length, \
             const long output
#define READ(index) read_$name(line[(index) * stride])

INLINE $T read_$name(const $storage element) { return $load; }

// Sums in blocks, so that the rounding error of a long run stays small.
INLINE $T run_sum_$name(global const $storage *line, const long stride, long first, const long end) {
    $T total = 0;
    while (first < end) {
        $T sum = 0;
        for (const long stop = min(first + 64, end); first < stop; first++) sum += READ(first);
        total += sum;
    }
    return total;
}

// Padding that starts `before` places ahead of the input. That is negative where it crops.

#define PADDED(index) ((ulong)((index) + before) < (ulong)output ? READ((index) + before) : 0)

INLINE $T constant_transposed_$name(LINE, const long before) { return PADDED(at); }

INLINE $T reflect_transposed_$name(LINE, const long before) {
    const long last = length - 1;
    return PADDED(at) + (at ? PADDED(-at) : 0) + (at < last ? PADDED(2 * last - at) : 0);
}

INLINE $T circular_transposed_$name(LINE, const long before) {
    return PADDED(at) + PADDED(at - length) + PADDED(at + length);
}

INLINE $T replicate_transposed_$name(LINE, const long before) {
    const long first = at ? at + before : 0, end = at < length - 1 ? at + before + 1 : output;
    return run_sum_$name(line, stride, max(first, 0L), min(end, output));
}

// The means of bins that cover the input, and overlap where their edges fall inside an element.

#define BIN_START(bin, length, bins) ((bin) * (length) / (bins))
#define BIN_END(bin, length, bins) ((((bin) + 1) * (length) - 1) / (bins) + 1)

INLINE $T bins_$name(LINE) {
    const long first = BIN_START(at, length, output), end = BIN_END(at, length, output);
    return run_sum_$name(line, stride, first, end) / ($R)(end - first);
}

INLINE $T bins_transposed_$name(LINE) {
    $T sum = 0;
    for (long bin = BIN_START(at, output, length); bin < BIN_END(at, output, length); bin++)
        sum += READ(bin) / ($R)(BIN_END(bin, length, output) - BIN_START(bin, length, output));
    return sum;
}

// Resizing, with output pixels `step` apart in the input and each pixel's centre at `centre`.

// In float whatever the dtype, because trained networks depend on how PyTorch breaks the ties.
#define NEAREST(pixel) min((long)(((float)(pixel) + centre) * step), length - 1)
#define POINT(pixel) fmax((($R)(pixel) + centre) * step - centre, ($R)0)
#define BELOW(pixel) min((long)POINT(pixel), length - 1)
// Declares the first output pixel whose `source` is at least `least`. Division only comes near it.
#define FIND(pixel, source, least)                                                \
    long pixel = clamp(convert_long_sat((least) / step), 0L, output);             \
    while (pixel > 0 && source(pixel - 1) >= (least)) pixel--;                    \
    while (pixel < output && source(pixel) < (least)) pixel++

INLINE long nearest_source_$name(const long at, const long length, const float step,
                                 const float centre) {
    return NEAREST(at);
}

INLINE $T nearest_transposed_$name(LINE, const float step, const float centre) {
    FIND(first, NEAREST, at);
    FIND(end, NEAREST, at + 1);
    return run_sum_$name(line, stride, first, end);
}

INLINE $T linear_$name(LINE, const $R step, const $R centre) {
    const $R share = POINT(at) - floor(POINT(at));
    return READ(BELOW(at)) * (1 - share) + READ(min(BELOW(at) + 1, length - 1)) * share;
}

INLINE $T linear_transposed_$name(LINE, const $R step, const $R centre) {
    $T sum = 0;
    FIND(pixel, BELOW, at - 1);
    for (; pixel < output && BELOW(pixel) <= at; pixel++) {
        const $R share = POINT(pixel) - floor(POINT(pixel));
        sum += READ(pixel) * (BELOW(pixel) < at ? share : at < length - 1 ? 1 - share : 1);
    }
    return sum;
}

#undef LINE
#undef READ
#undef PADDED
#undef BIN_START
#undef BIN_END
#undef NEAREST
#undef POINT
#undef BELOW
#undef FIND
