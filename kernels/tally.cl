// Counts how often each key occurs. Work-items share the keys out, and each counts in one of `rows`
// rows of `bins` counters, which start as zeros and are summed afterwards.
//
// With a row to itself, as on a CPU, a work-item takes a run of keys. Otherwise neighbours take
// neighbouring keys, and count in their group's local memory if the bins fit there. If not, they
// take different rows, so that few of their atomic additions meet. Integer sums do not depend on
// their order; sums of weights do, so those need a row to each work-item.

#define OWNS_ROW $owns_row
#define LOCAL_BINS $local_bins

#if $has_weights

kernel void tally_weights(global double *sums, global const $key_type *restrict keys,
                          global const double *restrict weights, const long count, const long bins) {
    const long item = get_global_id(0), rows = get_global_size(0);
    const long run = (count + rows - 1) / rows, end = min(count, (item + 1) * run);
    for (long at = item * run; at < end; at++) {
        const ulong key = keys[at];
        if (key < (ulong)bins) sums[item * bins + key] += weights[at];
    }
}

#else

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
#elif LOCAL_BINS
    local uint shared[LOCAL_BINS];
    for (int bin = get_local_id(0); bin < bins; bin += get_local_size(0)) shared[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (long at = item; at < count; at += get_global_size(0)) {
        const ulong key = keys[at];
        if (key < (ulong)bins) atomic_inc(shared + key);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    volatile global uint *row = counters + get_group_id(0) % rows * bins;
    for (int bin = get_local_id(0); bin < bins; bin += get_local_size(0)) {
        if (shared[bin]) atomic_add(row + bin, shared[bin]);
    }
#else
    volatile global uint *row = counters + item % rows * bins;
    for (long at = item; at < count; at += get_global_size(0)) {
        const ulong key = keys[at];
        if (key < (ulong)bins) atomic_inc(row + key);
    }
#endif
}

#endif
