// Counts how often each key occurs. Work-items share the keys out, and each counts in one of `rows`
// rows of `bins` counters, which start as zeros and are summed afterwards.
//
// With a row to itself, as on a CPU, a work-item takes a run of keys. Otherwise neighbours take
// neighbouring keys and different rows, so that few of their atomic additions meet. Integer sums do
// not depend on their order.

#define OWNS_ROW $owns_row

kernel void tally(volatile global uint *counters, global const $key_type *restrict keys,
                  const long count, const long bins, const long rows) {
    const long item = get_global_id(0);
#if OWNS_ROW
    global uint *row = (global uint *)counters + item * bins;
    const long run = (count + rows - 1) / rows, end = min(count, (item + 1) * run);
    for (long at = item * run; at < end; at++) {
        const ulong key = keys[at];
        if (key < (ulong)bins) row[key]++;
    }
#else
    volatile global uint *row = counters + item % rows * bins;
    for (long at = item; at < count; at += get_global_size(0)) {
        const ulong key = keys[at];
        if (key < (ulong)bins) atomic_inc(row + key);
    }
#endif
}
