// Running sums, products or maxima along the middle axis of an (outer, length, columns) array.
//
// The axis is cut into chunks. The host reduces each chunk and scans those totals first, so that
// every chunk here starts from its carry and waits for no other. Inside a chunk, too, elements are
// combined in short blocks before they meet the carry, which keeps rounding errors from piling up.
// With FINDS_CARRIES, a work-group has all the chunks of its columns, and so needs no such help.

typedef $source_type source_t;
typedef $result_type result_t;
typedef $scan_type scan_t;

#define INITIAL ((scan_t)($identity))
#define IDENTITY ($is_sum ? -INITIAL : INITIAL)  // Adding +0.0 would turn -0.0 into +0.0.
#define IN_TEAMS $in_teams
#define FINDS_CARRIES $finds_carries
#define GROUP $group
#define RUN $run
#define BLOCK 64

$headers

INLINE scan_t combine(scan_t a0, const scan_t b0) {
    $merge
    return a0;
}

INLINE scan_t load(const source_t element) { return $load; }

INLINE result_t store(const scan_t value) { return $store; }

#if IN_TEAMS

#include "team_scan.cl"

// For a single column. A team takes a chunk, a tile at a time. It reads and writes global memory
// in stripes, and turns them in local memory so that each member scans a run of neighbours:
//
//   global   [0 1 2 3 0 1 2 3 0 1 2 3]       local   [0 0 0 1 1 1 2 2 2 3 3 3]
//
// RUN is odd, so that the runs start in different banks.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void scan(
    global result_t *restrict result, global const source_t *restrict source,
    global const scan_t *restrict carries, const long outer, const long length, const long chunk,
    const long chunks, const long initial, const long team_bits) {
    local scan_t tiles[GROUP * RUN], slots[TEAM_SCAN_SLOTS];
    const int team = 1 << team_bits, member = get_local_id(0) & (team - 1);
    local scan_t *const tile = tiles + (get_local_id(0) - member) * RUN;

    const long piece = get_global_id(0) >> team_bits;
    const long row = chunks > 1 ? piece / chunks : piece, part = piece - row * chunks;
    const int count = row < outer ? min(chunk, length - part * chunk) : 0;
    source += row * length + part * chunk;
    result += row * (length + initial) + part * chunk + initial;
    scan_t carry = IDENTITY;
    if (count && part) carry = carries[piece - row - 1];
    if (initial && count && !part && !member) result[-1] = store(INITIAL);

    // A smaller team than the group has one tile, so all of a group's teams take the same turns.
    const int end = team == GROUP ? count : 1;
    for (int start = 0; start < end; start += team * RUN) {
        scan_t values[RUN], total;
        UNROLL for (int k = 0; k < RUN; k++) {
            const int at = start + k * team + member;
            values[k] = IDENTITY;
            if (at < count) values[k] = load(source[at]);
        }
        UNROLL for (int k = 0; k < RUN; k++) tile[k * team + member] = values[k];
        barrier(CLK_LOCAL_MEM_FENCE);

        values[0] = tile[member * RUN];
        UNROLL for (int k = 1; k < RUN; k++) {
            values[k] = combine(values[k - 1], tile[member * RUN + k]);
        }
        const scan_t before = combine(carry, team_scan(values[RUN - 1], team, slots, &total));
        carry = combine(carry, total);
        UNROLL for (int k = 0; k < RUN; k++) tile[member * RUN + k] = combine(before, values[k]);
        barrier(CLK_LOCAL_MEM_FENCE);

        UNROLL for (int k = 0; k < RUN; k++) {
            const int at = start + k * team + member;
            if (at < count) result[at] = store(tile[k * team + member]);
        }
    }
}

#else

// A work-item walks down one chunk of one column, beside those that have the next columns.
kernel void scan(global result_t *restrict result, global const source_t *restrict source,
                 global const scan_t *restrict carries, const long outer, const long length,
                 const long chunk, const long chunks, const long initial, const long columns) {
    const long column = get_global_id(0), piece = get_global_id(1);
    const long row = chunks > 1 ? piece / chunks : piece, part = piece - row * chunks;
    const int count = column < columns && row < outer ? min(chunk, length - part * chunk) : 0;
    source += (row * length + part * chunk) * columns + column;
    result += (row * (length + initial) + part * chunk + initial) * columns + column;
    scan_t carry = IDENTITY;
#if FINDS_CARRIES
    local scan_t totals[GROUP];
    local scan_t *const own = totals + get_local_id(0) * chunks;
    scan_t total = IDENTITY;
    _Pragma("unroll 8") for (int at = 0; at < count; at++) {
        total = combine(total, load(source[at * columns]));
    }
    own[part] = total;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int earlier = 0; earlier < part; earlier++) carry = combine(carry, own[earlier]);
#endif
    if (count <= 0) return;
    if (part && !FINDS_CARRIES) carry = carries[(piece - row - 1) * columns + column];
    if (initial && !part) result[-columns] = store(INITIAL);

    for (int start = 0; start < count; start += BLOCK) {
        const int end = min(start + BLOCK, count);
        scan_t partial = IDENTITY;
        _Pragma("unroll 8") for (int at = start; at < end; at++) {
            partial = combine(partial, load(source[at * columns]));
            result[at * columns] = store(combine(carry, partial));
        }
        carry = combine(carry, partial);
    }
}

#endif
