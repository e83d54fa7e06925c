// Binary search. Every search of one array takes the same number of steps, and none branches on the
// data, so neighbouring work-items stay in step.

// How many of `length` sorted elements go before `value`: those that are less or, on the right
// side, not greater. NaN is greater than every number.
INLINE long $name(global const $storage_type *sorted, long length, const $type value) {
    long start = 0;
    for (; length; length /= 2) {
        const $storage_type stored = sorted[start + (length - 1) / 2];
        const $type element = $load;
#if $is_right
        const bool is_before = (element <= value) | (value != value);
#else
        const bool is_before = !(element >= value) & (element == element);
#endif
        start += (length - length / 2) & -(long)is_before;
    }
    return start;
}
