// matmul_hopper.cl for an `a` that is not packed: convolutions, and tall products where packing it
// would cost more than multiplying.
//
// Only `b` passes through the ring. Each thread reads its own share of `a` from global memory, four
// runs of four depths in each of two rows, splits it in registers, and hands those to wgmma. That
// takes the depths in an order of its own, in which `b` has been packed. Where memory runs down the
// rows instead, as in a filter's gradient, the two rows are neighbours and are read together.
//
// A turn is 64 depths of one tile. Each turn starts the next one's loads, even if that belongs to
// the next tile, and only then multiplies.

#include "hopper.cl"
#include "matmul_split.cl"

#define B_PART_BYTES (WIDTH * 128)
#define STAGE_BYTES (PARTS * B_PART_BYTES)

#if a_ALONG_DEPTH
#define ROW(lower) (seat / 4 + 8 * (lower))
#define RUN(step, lower) runs[step][lower]
#else
#define ROW(lower) (seat / 4 * 2 + (lower))
#define HALF(pair, lower) (lower ? pair.y : pair.x)
#define RUN(step, lower)                                                                      \
    (Run_a)(HALF(pairs[step][0], lower), HALF(pairs[step][1], lower),                         \
            HALF(pairs[step][2], lower), HALF(pairs[step][3], lower))
#endif

#define REGISTERS(step)                                                                       \
    "r"(a_part[step][0]), "r"(a_part[step][1]), "r"(a_part[step][2]), "r"(a_part[step][3]),   \
    "l"(b_part + 2 * step)
#define MULTIPLY(i, j, replaces)                                                              \
    UNROLL for (int step = 0; step < 4; step++) {                                             \
        const uint (*a_part)[4] = fragments[i];                                               \
        const ulong b_part = b_stage + j * (B_PART_BYTES / 16);                               \
        WGMMA(step > 0 || !(replaces), REGISTERS);                                            \
    }

#define IS_TINY_TILE(k) $tiny_flags[(size_t)b_first * $depth_tiles + k]

// What a turn needs to know about its tile.
typedef struct { index_t split, batch, first_row, first_column; } Corner;

kernel __attribute__((reqd_work_group_size(MULTIPLIERS, 1, 1)))
void matmul_hopper_direct($parameters) {
    $enter
    OPEN_RING(STAGE_BYTES, $tiles);
    const int thread = get_local_id(0), seat = thread % 32;

#if a_ALONG_DEPTH
    Run_a runs[4][2];
#else
    Pair_a pairs[4][4];
#endif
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
        UNROLL for (int step = 0; step < 4; step++)
            UNROLL for (int lower = 0; lower < 2; lower++) {
#if PARTS == 3
                const float4 run = turn ? RUN(step, lower) : (float4)(0);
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
                const uint2 words = as_uint2(RUN(step, lower));
                fragments[0][step][lower] = words.x, fragments[0][step][lower + 2] = words.y;
#endif
            }

        const Corner corner = loading;
        const bool ends_tile = k == k_end, is_last = ends_tile && tile >= $tiles;
        if (ends_tile && !is_last) {
            $locate_tile
            loading = (Corner){split, batch, tile_row * 128 + thread / 32 * 16, tile_column * WIDTH};
            k = split * $split_tiles, k_end = min(k + $split_tiles, $depth_tiles);
            tile += get_num_groups(0);
        }
        if (!is_last) {
            const index_t batch = loading.batch;
            if (thread == 0) {
                const size_t b_tile = (size_t)(batch * $b_batch_blocks + loading.first_column / WIDTH) * $depth_tiles + k;
                global const uchar *source = $b_packed + b_tile * STAGE_BYTES;
                claim_stage(filled, emptied, turn, STAGE_BYTES);
                UNROLL for (int part = 0; part < PARTS; part++)
                    copy_bulk(stages + turn % STAGES * STAGE_BYTES + part * B_PART_BYTES,
                              source + part * B_PART_BYTES, B_PART_BYTES, filled + 8 * (turn % STAGES));
            }
            $locate_operands
            UNROLL for (int step = 0; step < 4; step++) {
                const index_t depth = k * 64 + step * 16 + (seat & 3) * 4;
#if a_ALONG_DEPTH
                UNROLL for (int lower = 0; lower < 2; lower++)
                    runs[step][lower] = a_stored_run(a, loading.first_row + ROW(lower), depth, $depth);
#else
                UNROLL for (int i = 0; i < 4; i++)
                    pairs[step][i] = a_stored_pair(a, loading.first_row + ROW(0), depth | i, $depth);
#endif
            }
            k++;
        }
        if (turn == 0) continue;

        const uint s = (turn - 1) % STAGES;
        const ulong b_stage = descriptor(stages + s * STAGE_BYTES);
        wait_for(filled + 8 * s, (turn - 1) / STAGES & 1);
        // The fragments must be complete before the fence, not sunk to their uses.
        UNROLL for (int i = 0; i < PARTS * 16; i++)
            asm volatile("" : "+r"(fragments[i / 16][i / 4 % 4][i % 4]) :: "memory");
        BEGIN_PRODUCTS;
#if PARTS == 3
        MULTIPLY_PARTS;
#else
        MULTIPLY(0, 0, false);
#endif
        COMMIT_PRODUCTS;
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
        bool is_wrong = largest >= HUGE_VALUE, has_tiny = is_tiny(least);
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
