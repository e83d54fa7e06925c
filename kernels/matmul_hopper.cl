// The matrix product on Hopper's tensor cores through wgmma. Reads tiles from
// matmul_tensor_pack.cl.
//
// Work-groups stay resident and take tiles of 128 x WIDTH results in turn. One thread streams
// operand tiles into a ring of stages with bulk copies, running ahead into the next tile while two
// warpgroups, of 64 rows each, multiply and store:
//
//     loader --bulk copy--> [stage 0][stage 1]... --wgmma--> warpgroup 0, warpgroup 1
//        ^---- emptied[s] ----'         '---- filled[s] ----^
//
// With PARTS = 3 the operands are float32, each split exactly into three bfloat16, and the result is
// more accurate than that of a float32 FMA loop.

#include "hopper.cl"
#include "matmul_split.cl"

#define STAGE_BYTES ((1 + WIDTH / 128) * TILE_BYTES)
#define ROW(lower) (seat / 4 + 8 * (lower))

#define PART(stage, part, step) "l"(stage + part * (PART_BYTES / 16) + 2 * step)
#define OPERANDS(i, j, step) PART(a_stage, i, step), PART(b_stage, j, step)

#define A_EXPONENT(k) $least_exponents[(size_t)a_first * $depth_tiles + k]
#define B_EXPONENT(k) $least_exponents[(size_t)($a_count + b_first) * $depth_tiles + k]

kernel __attribute__((reqd_work_group_size(MULTIPLIERS + 32, 1, 1)))
void matmul_hopper($parameters) {
    $enter
    OPEN_RING(STAGE_BYTES, $tiles);
    const int thread = get_local_id(0), seat = thread % 32;
    if (thread > MULTIPLIERS) return;

    uint turn = 0;  // Counts the stages that have passed through the ring.
    for (index_t tile = get_group_id(0); tile < $tiles; tile += get_num_groups(0)) {
        $locate_tile
        const index_t first_tile = split * $split_tiles;
        const index_t depth_tiles = min($split_tiles, $depth_tiles - first_tile);
        const index_t a_first = batch * $a_batch_blocks + tile_row;
        const index_t b_first = batch * $b_batch_blocks + tile_column * (WIDTH / 128);

        if (thread == MULTIPLIERS) {
            for (index_t k = first_tile; k < first_tile + depth_tiles; k++, turn++) {
                const uint s = turn % STAGES, stage = stages + s * STAGE_BYTES, ready = filled + 8 * s;
                claim_stage(filled, emptied, turn, STAGE_BYTES);
                const size_t a_tile = (size_t)a_first * $depth_tiles + k;
                copy_bulk(stage, $a_packed + a_tile * TILE_BYTES, TILE_BYTES, ready);
                UNROLL for (int i = 0; i < WIDTH / 128; i++) {
                    const size_t b_tile = (size_t)(b_first + i) * $depth_tiles + k;
                    copy_bulk(stage + (1 + i) * TILE_BYTES, $b_packed + b_tile * TILE_BYTES, TILE_BYTES, ready);
                }
            }
            continue;
        }

        float sums[SUMS];
        UNROLL for (int i = 0; i < SUMS; i++) sums[i] = 0;
#if PARTS == 3
        float totals[SUMS];
        UNROLL for (int i = 0; i < SUMS; i++) totals[i] = 0;
#endif
        for (index_t k = 0; k < depth_tiles; k++, turn++) {
            const uint s = turn % STAGES, stage = stages + s * STAGE_BYTES;
            const ulong a_stage = descriptor(stage + thread / 128 * 8192);
            const ulong b_stage = descriptor(stage + TILE_BYTES);
            wait_for(filled + 8 * s, turn / STAGES & 1);
            BEGIN_PRODUCTS;
#if PARTS == 3
            EACH_STEP MULTIPLY_LOW_PARTS(step);
            EACH_STEP MULTIPLY(0, 0, step, true);
            COMMIT_PRODUCTS;
            FINISH_PRODUCTS;
            if (seat == 0) arrive_at(emptied + 8 * s);
            UNROLL for (int i = 0; i < SUMS; i++) totals[i] += sums[i];
#else
            EACH_STEP MULTIPLY(0, 0, step, true);
            COMMIT_PRODUCTS;
            FINISH_EARLIER_PRODUCTS;
            if (seat == 0 && k > 0) arrive_at(emptied + 8 * ((turn - 1) % STAGES));
#endif
        }
        const index_t first_row = tile_row * 128 + thread / 32 * 16, first_column = tile_column * WIDTH;

#if PARTS == 3
        bool is_wrong = false;
#include "matmul_hopper_repair.cl"
#else
        FINISH_PRODUCTS;
        if (seat == 0) arrive_at(emptied + 8 * ((turn - 1) % STAGES));
#endif
        $store
    }
}
