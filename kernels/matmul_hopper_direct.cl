// matmul_hopper.cl for an `a` that is not packed: convolutions, and tall products where packing it
// would cost more than multiplying.
//
// Only `b` passes through the ring. Each thread reads its own share of `a` from global memory, four
// runs of four depths in each of two rows, splits it in registers, and hands those to wgmma. That
// takes the depths in an order of its own, in which `b` has been packed. Where memory runs down the
// rows instead, as in a filter's gradient, the two rows are neighbours and are read together.
//
// A turn is 64 depths of one tile, in four steps. Each turn starts the next one's loads, even if that
// belongs to the next tile, and only then multiplies.

#include "hopper.cl"
#include "matmul_split.cl"

#define B_PART_BYTES (WIDTH * 128)
#define STAGE_BYTES (PARTS * B_PART_BYTES)

#define OPERANDS(i, j, step)                                                                  \
    "r"(fragments[i][step][0]), "r"(fragments[i][step][1]), "r"(fragments[i][step][2]),       \
    "r"(fragments[i][step][3]), "l"(b_stage + j * (B_PART_BYTES / 16) + 2 * step)

#define A_EXPONENT(k) a_exponent
#define B_EXPONENT(k) $least_exponents[(size_t)b_first * $depth_tiles + k]

// The warpgroups multiply in rotation, each on a barrier of its own. Left alone they fall into step,
// and all split at once while the tensor cores are idle.
#define WARPGROUPS (HEIGHT / 64)
#define AWAIT_CORES asm volatile("bar.sync %0, 256;" :: "r"(1 + thread / 128) : "memory")
#define PASS_CORES asm volatile("bar.arrive %0, 256;" :: "r"(1 + (thread / 128 + 1) % WARPGROUPS) : "memory")

// Where in a turn a thread's run of `step` starts.
#define DEPTH(step) (step * 16 + (seat & 3) * 4)

#if a_ALONG_DEPTH

#define ROW(lower) ((seat >> 2) + 8 * (lower))
typedef struct { Run_a runs[4][2]; } Share;

INLINE Run_a run_of(const Share *share, int step, int lower) { return share->runs[step][lower]; }

INLINE void load_share(Share *share, const Operand_a a, index_t row, index_t k, index_t depth_end, int seat) {
    UNROLL for (int lower = 0; lower < 2; lower++) {
#if ENTRIES_IN_TAP == 64
        index_t at;
        const bool is_present = a_locate(a, min(row + ROW(lower), a.outers - 1), k * 64, &at);
        global const Run_a *line = (global const Run_a *)(a.data + (at + DEPTH(0)));
        EACH_STEP share->runs[step][lower] = is_present ? line[4 * step] : (Run_a)(0);
#else
        EACH_STEP share->runs[step][lower] = a_stored_run(a, row + ROW(lower), k * 64 + DEPTH(step), depth_end);
#endif
    }
}

#else

#define ROW(lower) ((seat >> 2) * 2 + (lower))
typedef struct { Pair_a pairs[4][4]; } Share;

INLINE Run_a run_of(const Share *share, int step, int lower) {
    const Pair_a *p = share->pairs[step];
    return lower ? (Run_a)(p[0].y, p[1].y, p[2].y, p[3].y) : (Run_a)(p[0].x, p[1].x, p[2].x, p[3].x);
}

INLINE void load_share(Share *share, const Operand_a a, index_t row, index_t k, index_t depth_end, int seat) {
    if (ENTRIES_IN_TAP == 16 && sizeof(index_t) == 4) {
        // The warp's 16 rows are neighbours in every patch. So each thread finds only two of the 64
        // patches, which takes divisions, and gets the others that it needs from the rest.
        int places[2], mine[4][4];
        UNROLL for (int i = 0; i < 2; i++) {
            index_t at;
            const index_t depth = k * 64 + 32 * i + seat;
            places[i] = a_locate(a, min(row, a.outers - 16), depth, &at) & (depth < depth_end) ? at : INT_MIN;
        }
        EACH_STEP UNROLL for (int i = 0; i < 4; i++) mine[step][i] = from_seat(places[step / 2], DEPTH(step % 2) + i);
        EACH_STEP UNROLL for (int i = 0; i < 4; i++) {
            const int at = mine[step][i];
            share->pairs[step][i] = at != INT_MIN ? *(global const Pair_a *)(a.data + ROW(0) + at) : (Pair_a)(0);
        }
    } else {
        EACH_STEP UNROLL for (int i = 0; i < 4; i++)
            share->pairs[step][i] = a_stored_pair(a, row + ROW(0), (k * 64 + DEPTH(step)) | i, depth_end);
    }
}

#endif

// What a turn needs to know about its tile.
typedef struct { index_t split, batch, first_row, first_column; } Corner;

kernel __attribute__((reqd_work_group_size(MULTIPLIERS, 1, 1)))
void matmul_hopper_direct($parameters) {
    $enter
    OPEN_RING(STAGE_BYTES, $tiles);
    const int thread = get_local_id(0), seat = thread & 31;
    if (thread / 128 == WARPGROUPS - 1) PASS_CORES;

    Share share = {};
    float sums[SUMS];
    UNROLL for (int i = 0; i < SUMS; i++) sums[i] = 0;
#if PARTS == 3
    float totals[SUMS], largest = 0;
    uint least = UINT_MAX;
    UNROLL for (int i = 0; i < SUMS; i++) totals[i] = 0;
#endif
    // The turn being loaded. The first pass of the loop only loads, and the last only multiplies.
    index_t tile = get_group_id(0), k = 0, k_end = 0;
    Corner loading = {0, 0, 0, 0};
    for (uint turn = 0;; turn++) {
        uint fragments[PARTS][4][4];
        EACH_STEP UNROLL for (int lower = 0; lower < 2; lower++) {
            const Run_a run = run_of(&share, step, lower);
#if PARTS == 3
            float rest[] = {run.x, run.y, run.z, run.w};
            UNROLL for (int i = 0; i < 4; i++) {
                largest = fmax(largest, fabs(rest[i]));
                least = min(least, smallness(rest[i]));
            }
            UNROLL for (int part = 0; part < 3; part++) {
                fragments[part][step][lower] = split_off(rest, rest + 1);
                fragments[part][step][lower + 2] = split_off(rest + 2, rest + 3);
            }
#else
            fragments[0][step][lower] = as_uint2(run).x, fragments[0][step][lower + 2] = as_uint2(run).y;
#endif
        }

        const Corner corner = loading;
        const bool ends_tile = k == k_end, is_last = ends_tile && tile >= $tiles;
        if (ends_tile && !is_last) {
            $locate_tile
            loading = (Corner){split, batch, tile_row * HEIGHT + thread / 32 * 16, tile_column * WIDTH};
            k = split * $split_tiles, k_end = min(k + $split_tiles, $depth_tiles);
            tile += get_num_groups(0);
        }
        if (!is_last) {
            const index_t batch = loading.batch;
            if (thread == 0) {
                const size_t b_tile = (size_t)(batch * $b_batch_blocks + loading.first_column / WIDTH) * $depth_tiles + k;
                claim_stage(filled, emptied, turn, STAGE_BYTES);
                copy_bulk(stages + turn % STAGES * STAGE_BYTES, $b_packed + b_tile * STAGE_BYTES, STAGE_BYTES,
                          filled + 8 * (turn % STAGES));
            }
            $locate_operands
            load_share(&share, a, loading.first_row, k, $depth, seat);
            k++;
        }
        if (turn == 0) continue;

        const uint s = (turn - 1) % STAGES;
        const ulong b_stage = descriptor(stages + s * STAGE_BYTES);
        wait_for(filled + 8 * s, (turn - 1) / STAGES & 1);
        // The fragments must be complete before the fence, not sunk to their uses.
        UNROLL for (int i = 0; i < PARTS * 16; i++)
            asm volatile("" : "+r"(fragments[i / 16][i / 4 % 4][i % 4]) :: "memory");
        AWAIT_CORES;
        BEGIN_PRODUCTS;
#if PARTS == 3
        EACH_STEP MULTIPLY_LOW_PARTS(step);
#endif
        EACH_STEP MULTIPLY(0, 0, step, true);
        COMMIT_PRODUCTS;
        PASS_CORES;
        FINISH_PRODUCTS;
        if (seat == 0) arrive_at(emptied + 8 * s);
#if PARTS == 3
        UNROLL for (int i = 0; i < SUMS; i++) totals[i] += sums[i];
#endif
        if (!ends_tile) continue;

        const index_t split = corner.split, batch = corner.batch;
        const index_t first_row = corner.first_row, first_column = corner.first_column;
#if PARTS == 3
        const index_t first_tile = split * $split_tiles, depth_tiles = min($split_tiles, $depth_tiles - first_tile);
        const index_t b_first = batch * $b_batch_blocks + first_column / WIDTH;
        const uint a_exponent = least_exponent(least);
        bool is_wrong = largest >= HUGE_VALUE;
        largest = 0, least = UINT_MAX;
#include "matmul_hopper_repair.cl"
#endif
        $store
        if (is_last) return;
        UNROLL for (int i = 0; i < SUMS; i++) {
            sums[i] = 0;
#if PARTS == 3
            totals[i] = 0;
#endif
        }
    }
}
