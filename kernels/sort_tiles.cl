// A stable radix sort for GPUs, in which a work-group sorts a tile in local memory.
//
// A round orders the tile by four bits. Each work-item holds a run of neighbouring elements and
// counts their digits in a column of its own, so there are no atomics. Read row by row, the
// counters are in the order that the elements belong in, and their running sum gives the places:
//
//              item 0  1  2                  item 0  1  2
//   digit 0         2  0  1       ->              0  2  2
//   digit 1         1  3  2                       3  4  7
//
// Short rows are sorted whole. For long ones, two rounds order a tile by one byte, after which the
// elements that are bound for the same part of global memory are written together.

#include "sort_key.cl"

#define GROUP RADIX  // A work-item for each digit.
#define RUN $run     // Odd, so that the runs start in different banks.
#define TILE (GROUP * RUN)
#define GROUP_KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void

typedef index_t scan_t;
#define IDENTITY 0
INLINE scan_t combine(const scan_t a, const scan_t b) { return a + b; }

#include "team_scan.cl"

// Digits d and d + 8 share a word, which halves the summing. A ninth row of zeros makes the share
// that each work-item sums odd.
#define COUNTER_ROWS 9

// The elements are in registers while they are counted, so the counters can use their memory.
typedef union {
    struct {
        bits_t elements[TILE];
        index_t tags[WITH_ORDER ? TILE : 1];
    } tile;
    uint words[COUNTER_ROWS * GROUP];
    ushort counters[2 * COUNTER_ROWS * GROUP];
} Shared;

// Reorder the tile by four bits, from `shift` up, of the elements' keys or else of their tags.
INLINE void sort_round(local Shared *shared, local scan_t *slots, const bits_t flip,
                       const int shift, const bool by_tag) {
    const int item = get_local_id(0);
    bits_t elements[RUN];
    index_t tags[RUN];
    UNROLL for (int k = 0; k < RUN; k++) {
        elements[k] = shared->tile.elements[item * RUN + k];
        tags[k] = WITH_ORDER ? shared->tile.tags[item * RUN + k] : 0;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    int counter[RUN], place[RUN];
    UNROLL for (int row = 0; row < COUNTER_ROWS; row++) shared->words[row * GROUP + item] = 0;
    UNROLL for (int k = 0; k < RUN; k++) {
        const uint digit = by_tag ? (uint)(tags[k] >> shift) : digit_of(elements[k], flip, shift);
        counter[k] = 2 * ((digit & 7) * GROUP + item) + (digit >> 3 & 1);
        place[k] = shared->counters[counter[k]]++;
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    uint words[COUNTER_ROWS], sum = 0;
    UNROLL for (int k = 0; k < COUNTER_ROWS; k++) {
        words[k] = sum;
        sum += shared->words[item * COUNTER_ROWS + k];
    }
    scan_t total;
    uint before = team_scan(sum, GROUP, slots, &total);
    before += (uint)total << 16;  // The high digits come after all the low ones.
    UNROLL for (int k = 0; k < COUNTER_ROWS; k++) {
        shared->words[item * COUNTER_ROWS + k] = before + words[k];
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLL for (int k = 0; k < RUN; k++) place[k] += shared->counters[counter[k]];
    barrier(CLK_LOCAL_MEM_FENCE);

    UNROLL for (int k = 0; k < RUN; k++) {
        shared->tile.elements[place[k]] = elements[k];
        if (WITH_ORDER) shared->tile.tags[place[k]] = tags[k];
    }
    barrier(CLK_LOCAL_MEM_FENCE);
}

// Fill the tile from `size` elements. The padding stays behind them, since every round is stable.
INLINE void load_tile(local Shared *shared, global const bits_t *source, const int size,
                      const bits_t flip) {
    UNROLL for (int k = 0; k < RUN; k++) {
        const int at = k * GROUP + get_local_id(0);
        shared->tile.elements[at] = at < size ? source[at] : last_element(flip);
    }
}

// Sorts `batch` whole rows in each group: all together by key, and then by row. With more than one
// it needs WITH_ORDER, because the tags say which row an element is from.
GROUP_KERNEL sort_rows(global bits_t *restrict sorted, global index_t *restrict order,
                       global const bits_t *restrict source, const long rows, const long length,
                       const long batch, const long flip) {
    local Shared shared;
    local scan_t slots[TEAM_SCAN_SLOTS];
    const long first_row = get_group_id(0) * batch, start = first_row * length;
    const int size = min(batch, rows - first_row) * length;

    load_tile(&shared, source + start, size, flip);
    for (uint at = get_local_id(0); WITH_ORDER && at < TILE; at += GROUP) {
        const uint row = at / (uint)length;
        shared.tile.tags[at] = min(row, (uint)batch - 1) << 16 | (at - row * (uint)length);
    }
    barrier(CLK_LOCAL_MEM_FENCE);

    for (int shift = 0; shift < BITS; shift += 4) sort_round(&shared, slots, flip, shift, false);
    for (int shift = 0; WITH_ORDER && (batch - 1) >> shift; shift += 4) {
        sort_round(&shared, slots, flip, 16 + shift, true);
    }

    for (int at = get_local_id(0); at < size; at += GROUP) {
        sorted[start + at] = shared.tile.elements[at];
        if (WITH_ORDER && order) order[start + at] = shared.tile.tags[at] & 0xffff;
    }
}

GROUP_KERNEL count_digits(COUNT_PARAMETERS) {
    local uint seen[RADIX];
    const int item = get_local_id(0);
    const Tile tile = find_tile(length, tile_length, tiles);
    source += tile.row_start + tile.start;

    bits_t elements[RUN];
    UNROLL for (int k = 0; k < RUN; k++) {
        elements[k] = k * GROUP + item < tile.size ? source[k * GROUP + item] : 0;
    }
    seen[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    UNROLL for (int k = 0; k < RUN; k++) {
        if (k * GROUP + item < tile.size) atomic_inc(seen + digit_of(elements[k], flip, shift));
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    counts[tile.digits + item] = seen[item];
}

GROUP_KERNEL move_digits(MOVE_PARAMETERS) {
    local Shared shared;
    local scan_t slots[TEAM_SCAN_SLOTS];
    local index_t distance[RADIX];  // From a place in the sorted tile to the one in the row.
    const int item = get_local_id(0);
    const Tile tile = find_tile(length, tile_length, tiles);

    const index_t earlier = tile.start ? ends[tile.digits - RADIX + item] : 0;
    const index_t elsewhere = ends[tile.last_digits + item] - (ends[tile.digits + item] - earlier);
    load_tile(&shared, source + tile.row_start + tile.start, tile.size, flip);
    UNROLL for (int k = 0; WITH_ORDER && k < RUN; k++) {
        const int at = k * GROUP + item;
        const index_t column = tile.start + at;
        const bool has_moved = shift && at < tile.size;
        shared.tile.tags[at] = has_moved ? old_order[tile.row_start + column] : column;
    }
    scan_t total;
    distance[item] = team_scan(elsewhere, GROUP, slots, &total) + earlier;

    sort_round(&shared, slots, flip, shift, false);
    sort_round(&shared, slots, flip, shift + 4, false);

    sorted += tile.row_start;
    UNROLL for (int k = 0; k < RUN; k++) {
        const int at = k * GROUP + item;
        if (at < tile.size) {
            const bits_t element = shared.tile.elements[at];
            const index_t column = distance[digit_of(element, flip, shift)] + at;
            sorted[column] = element;
            if (WITH_ORDER) order[tile.row_start + column] = shared.tile.tags[at];
        }
    }
}
