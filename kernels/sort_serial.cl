// A stable sort for CPUs, in which each work-item works alone: on whole rows, or on a tile of one.

#include "sort_key.cl"

#define SHORT_ROW $short_row  // A multiple of 16.
#define JOIN(a, b) a##b
#define VECTOR(type) JOIN(type, 16)

// Digits are worked out a block at a time, in a loop that vectorises, ahead of the one that cannot.
#define BLOCK 64

INLINE int find_digits(uchar *digits, global const bits_t *source, const int left,
                       const bits_t flip, const int shift) {
    if (left < BLOCK) {
        for (int k = 0; k < left; k++) digits[k] = digit_of(source[k], flip, shift);
        return left;
    }
    for (int k = 0; k < BLOCK; k++) digits[k] = digit_of(source[k], flip, shift);
    return BLOCK;
}

INLINE void count(index_t *counts, global const bits_t *source, const int size, const bits_t flip,
                  const int shift) {
    for (int digit = 0; digit < RADIX; digit++) counts[digit] = 0;
    for (int start = 0; start < size; start += BLOCK) {
        uchar digits[BLOCK];
        const int found = find_digits(digits, source + start, size - start, flip, shift);
        for (int k = 0; k < found; k++) counts[digits[k]]++;
    }
}

// Send each element to the next place for its digit. `first` is the column of the first of them.
INLINE void move(global bits_t *sorted, global index_t *order, global const bits_t *source,
                 global const index_t *old_order, index_t *next, const index_t first,
                 const int size, const bits_t flip, const int shift) {
    for (int start = 0; start < size; start += BLOCK) {
        uchar digits[BLOCK];
        const int found = find_digits(digits, source + first + start, size - start, flip, shift);
        for (int k = 0; k < found; k++) {
            const index_t column = first + start + k, place = next[digits[k]]++;
            sorted[place] = source[column];
            if (WITH_ORDER) order[place] = shift ? old_order[column] : column;
        }
    }
}

kernel void count_digits(COUNT_PARAMETERS) {
    const Tile tile = find_tile(length, tile_length, tiles);
    index_t seen[RADIX];
    count(seen, source + tile.row_start + tile.start, tile.size, flip, shift);
    for (int digit = 0; digit < RADIX; digit++) counts[tile.digits + digit] = seen[digit];
}

kernel void move_digits(MOVE_PARAMETERS) {
    const Tile tile = find_tile(length, tile_length, tiles);
    index_t next[RADIX], lower = 0;
    for (int digit = 0; digit < RADIX; digit++) {
        next[digit] = lower + (tile.start ? ends[tile.digits - RADIX + digit] : 0);
        lower += ends[tile.last_digits + digit];
    }
    const long row = tile.row_start;
    move(sorted + row, order + row, source + row, old_order + row, next, tile.start, tile.size,
         flip, shift);
}

// An element's place is the number of those that go before it, counted for 16 elements at once.
INLINE void sort_by_comparing(global bits_t *sorted, global index_t *order,
                              global const bits_t *source, const int length, const bits_t flip) {
    typedef VECTOR(u$key_type) keys_t;
    sort_key_t keys[SHORT_ROW];
    $key_type places[16];
    for (int at = 0; at < length; at++) keys[at] = key_of(source[at], flip);
    for (int at = length; at % 16; at++) keys[at] = 0;
    for (int start = 0; start < length; start += 16) {
        const int end = min(start + 16, length);
        const keys_t own = vload16(0, keys + start);
        const keys_t lanes = (keys_t)(0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15);
        VECTOR($key_type) count = 0;  // Negative, since a true comparison of vectors is -1.
        for (int at = 0; at < start; at++) count += keys[at] <= own;
        for (int at = start; at < end; at++) {
            const sort_key_t lane = at - start;
            count += (keys[at] < own) | ((keys[at] == own) & (lane < lanes));
        }
        for (int at = end; at < length; at++) count += keys[at] < own;
        vstore16(-count, 0, places);
        for (int at = start; at < end; at++) {
            sorted[places[at - start]] = source[at];
            if (WITH_ORDER) order[places[at - start]] = at;
        }
    }
}

// The passes go back and forth between the result and a spare row, and end in the result.
INLINE void sort_by_digits(global bits_t *sorted, global index_t *order,
                           global const bits_t *source, global bits_t *spare,
                           global index_t *spare_order, const int length, const bits_t flip) {
    for (int shift = 0; shift < BITS; shift += 8) {
        index_t next[RADIX], lower = 0;
        count(next, source, length, flip, shift);
        for (int digit = 0; digit < RADIX; digit++) {
            const index_t seen = next[digit];
            next[digit] = lower;
            lower += seen;
        }
        const bool to_result = (BITS - shift) & 8;
        global bits_t *const target = to_result ? sorted : spare;
        move(target, to_result ? order : spare_order, source, to_result ? spare_order : order,
             next, 0, length, flip, shift);
        source = target;
    }
}

// Sorts `batch` whole rows in each work-item, which has one spare row.
kernel void sort_rows(global bits_t *sorted, global index_t *order, global const bits_t *source,
                      const long rows, const long length, const long batch, const long flip,
                      global bits_t *spare, global index_t *spare_order) {
    const long item = get_global_id(0);
    for (long row = item * batch; row < min((item + 1) * batch, rows); row++) {
        const long start = row * length;
        if (length <= SHORT_ROW) {
            sort_by_comparing(sorted + start, order + start, source + start, length, flip);
        } else {
            sort_by_digits(sorted + start, order + start, source + start, spare + item * length,
                           spare_order + item * length, length, flip);
        }
    }
}

// Puts element `kth` of each row in its sorted place, with none greater before it and none less
// after. Each digit, highest first, narrows the candidates, and the others go to the result's ends.
kernel void partition_rows(global bits_t *result, global const bits_t *source, global bits_t *spare,
                           const long rows, const long length, const long batch, const long flip,
                           const long kth) {
    const long item = get_global_id(0);
    spare += item * length;
    for (long row = item * batch; row < min((item + 1) * batch, rows); row++) {
        global bits_t *const target = result + row * length;
        global const bits_t *candidates = source + row * length;
        int low = 0, high = length;
        for (int shift = BITS - 8; shift >= 0 && high - low > 1; shift -= 8) {
            const int size = high - low;
            index_t seen[RADIX];
            count(seen, candidates, size, flip, shift);
            int chosen = 0, kept = 0;
            for (int end = low + seen[0]; end <= kth; end += seen[chosen]) chosen++;
            if (seen[chosen] == size) continue;
            for (int start = 0; start < size; start += BLOCK) {
                uchar digits[BLOCK];
                const int found = find_digits(digits, candidates + start, size - start, flip, shift);
                for (int k = 0; k < found; k++) {  // With no branch: two of the stores are spare.
                    target[low] = target[high - 1] = spare[kept] = candidates[start + k];
                    low += digits[k] < chosen;
                    high -= digits[k] > chosen;
                    kept += digits[k] == chosen;
                }
            }
            candidates = spare;
        }
        for (int at = low; at < high; at++) target[at] = candidates[at - low];
    }
}
