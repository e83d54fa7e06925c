// Two ways to let the last of several writes to one position win. A negative position is skipped.

typedef $element_type element_t;

// One work-item makes all the writes, in order.
kernel void scatter_in_order(global element_t *restrict target,
                             global const long *restrict positions,
                             global const element_t *restrict values, const long count) {
    for (long at = 0; at < count; at++) {
        if (positions[at] >= 0) target[positions[at]] = values[at];
    }
}

// Writes to one position meet in a slot of a hash table, which keeps the number of the latest so
// far. Every meeting marks its loser, so in whatever order they meet, only the last stays unmarked.
//
// `table` and `is_overwritten` start as zeros. The table has 2 ** `hash_bits` slots, more than
// there are writes; or, if `hash_bits` is zero, a slot for every position.
kernel void mark_overwritten(global uchar *is_overwritten, volatile global uint *table,
                             global const long *restrict positions, const long count,
                             const long hash_bits) {
    if (get_global_id(0) >= count) return;
    const uint own = get_global_id(0) + 1;  // Zero is an empty slot.
    const long position = positions[own - 1];
    if (position < 0) return;

    ulong slot = position;
    if (hash_bits) {
        // Folding between two multiplications spreads positions that are any fixed stride apart.
        slot *= 0x9e3779b97f4a7c15UL;
        slot = (slot ^ slot >> 32) * 0x9e3779b97f4a7c15UL >> (64 - hash_bits);
        for (;; slot = (slot + 1) & ((1UL << hash_bits) - 1)) {
            const uint holder = atomic_cmpxchg(table + slot, 0, own);
            if (!holder) return;
            if (positions[holder - 1] == position) break;
        }
    }
    const uint rival = atomic_max(table + slot, own);
    if (rival) is_overwritten[min(rival, own) - 1] = 1;
}
