// The positions of the true elements of a boolean array.
//
//   pack_flags      32 flags to a word, and how many of them are set
//   the host        ends = the running sum of those counts; the last is the result's size
//   list_positions  a word's positions go just before its end

typedef $index_type index_t;

#define IS_CPU $is_cpu

// Buffers are aligned, so eight flags can be read at once.
kernel void pack_flags(global uint *restrict words, global uchar *restrict counts,
                       global const ulong *restrict flags, const long size) {
    const long number = get_global_id(0), left = size - 32 * number;
    if (left <= 0) return;
    uint word = 0;
    if (left >= 32) {
        UNROLL for (int k = 0; k < 4; k++) {
            // The product has the lowest bit of every byte in its highest byte.
            word |= (uint)(flags[4 * number + k] * 0x0102040810204080UL >> 56) << 8 * k;
        }
    } else {
        global const uchar *const rest = (global const uchar *)(flags + 4 * number);
        for (int k = 0; k < left; k++) word |= (uint)rest[k] << k;
    }
    words[number] = word;
    counts[number] = popcount(word);
}

// A work-group of a CPU has one work-item, which takes `span` words. A GPU's has a lane for each
// bit of `span` words, so that neighbours write neighbouring positions.
kernel void list_positions(global long *restrict positions, global const uint *restrict words,
                           global const index_t *restrict ends, const long count, const long span) {
#if IS_CPU
    const long first = get_global_id(0) * span, last = min(first + span, count);
    positions += first ? ends[first - 1] : 0;
    for (long number = first; number < last; number++) {
        for (uint word = words[number]; word; word &= word - 1) {
            *positions++ = 32 * number + (31 - clz(word & -word));
        }
    }
#else
    const long first = get_global_id(0) / 32 * span, last = min(first + span, count);
    const int lane = get_global_id(0) % 32;
    for (long number = first; number < last; number++) {
        const uint from_here = words[number] >> lane;
        if (from_here & 1) positions[ends[number] - popcount(from_here)] = 32 * number + lane;
    }
#endif
}
