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
// With PARTS = 3 the operands are float32, each split exactly into high, middle and low bfloat16.
// The six products that are large enough to matter give more accuracy than a float32 FMA loop.
//
// Lines that open with two slashes and an at sign are for the sm_90a target; the runtime uncovers
// them in the PTX, which the C compiler would not produce.

#define PARTS $parts
#define WIDTH $width
#define STAGES $stages
#define LANES $lanes
#define SUMS (WIDTH / 2)
#define PART_BYTES 16384
#define TILE_BYTES (PARTS * PART_BYTES)
#define STAGE_BYTES ((1 + WIDTH / 128) * TILE_BYTES)
#define MULTIPLIERS 256

// Where a tile starts, with 1024 bytes between groups of eight lines and the 128-byte swizzle.
INLINE ulong descriptor(uint address) {
    return (ulong)((address & 0x3FFFF) >> 4) | (1UL << 16) | (64UL << 32) | (1UL << 62);
}

INLINE void wait_for(uint barrier, uint phase) {
    for (uint is_done = 0; !is_done;)
        asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2;"
                     " selp.u32 %0, 1, 0, p; }"
                     : "=r"(is_done) : "r"(barrier), "r"(phase) : "memory");
}

INLINE void arrive_at(uint barrier) {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" :: "r"(barrier) : "memory");
}

INLINE void load_tile(uint destination, global const uchar *source, uint barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];"
                 :: "r"(destination), "l"(source), "r"(TILE_BYTES), "r"(barrier) : "memory");
}

INLINE bool any_in_warp(bool condition) {
    uint result;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.any.pred p, p, 0xFFFFFFFF;"
                 " selp.u32 %0, 1, 0, p; }"
                 : "=r"(result) : "r"((uint)condition));
    return result;
}

// The operands "+f"(sums[0]), "+f"(sums[1])...
#define SUM_OPERANDS $sum_operands

// Adds a product over the stage's 64 depths to `sums`, or replaces them with it.
#define MULTIPLY(a_part, b_part, replaces)                                                 \
    UNROLL for (int step = 0; step < 4; step++)                                            \
        asm volatile("//@ { .reg .pred p; setp.ne.b32 p, $accumulate_operand, 0;"          \
                     " wgmma.mma_async.sync.aligned.m64n${width}k16.f32.$format.$format"   \
                     " $matrix_operands, p, 1, 1, 0, 0; }\n"                               \
                     : SUM_OPERANDS                                                        \
                     : "l"(a_stage + a_part * (PART_BYTES / 16) + 2 * step),               \
                       "l"(b_stage + b_part * (PART_BYTES / 16) + 2 * step),               \
                       "r"((uint)(step > 0 || !(replaces))))

#define BEGIN_PRODUCTS asm volatile("//@ wgmma.fence.sync.aligned;\n" ::: "memory")
#define COMMIT_PRODUCTS asm volatile("//@ wgmma.commit_group.sync.aligned;\n" ::: "memory")
#define FINISH_PRODUCTS asm volatile("//@ wgmma.wait_group.sync.aligned 0;\n" : SUM_OPERANDS :: "memory")
#define FINISH_EARLIER_PRODUCTS asm volatile("//@ wgmma.wait_group.sync.aligned 1;\n" ::: "memory")

kernel __attribute__((reqd_work_group_size(MULTIPLIERS + 32, 1, 1)))
void matmul_hopper($parameters) {
    $enter
    local uchar scratch[STAGES * STAGE_BYTES + 1024 + 128];
    const int thread = get_local_id(0), seat = thread % 32;
    if ($tiles < 0) {  // Never so. Only PTX uses `scratch`, and the compiler would drop it.
        scratch[thread] = 1;
        barrier(CLK_LOCAL_MEM_FENCE);
        arrive_at(scratch[-$tiles]);
    }
    const uint stages = ((uint)(size_t)scratch + 1023) & ~1023u;
    const uint filled = stages + STAGES * STAGE_BYTES, emptied = filled + 64;
    if (thread == 0) {
        for (int s = 0; s < STAGES; s++) {
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(filled + 8 * s) : "memory");
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 8;" :: "r"(emptied + 8 * s) : "memory");
        }
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
    }
    barrier(CLK_LOCAL_MEM_FENCE);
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
                wait_for(emptied + 8 * s, (turn / STAGES & 1) ^ 1);
                asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                             :: "r"(ready), "r"(STAGE_BYTES) : "memory");
                load_tile(stage, $a_packed + ((size_t)a_first * $depth_tiles + k) * TILE_BYTES, ready);
                UNROLL for (int i = 0; i < WIDTH / 128; i++)
                    load_tile(stage + (1 + i) * TILE_BYTES,
                              $b_packed + ((size_t)(b_first + i) * $depth_tiles + k) * TILE_BYTES, ready);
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
            // Tensor cores truncate as they add. So the smallest terms go first, and the long sum
            // is kept outside them.
            MULTIPLY(2, 0, true); MULTIPLY(0, 2, false); MULTIPLY(1, 1, false);
            MULTIPLY(1, 0, false); MULTIPLY(0, 1, false); MULTIPLY(0, 0, false);
            COMMIT_PRODUCTS;
            FINISH_PRODUCTS;
            if (seat == 0) arrive_at(emptied + 8 * s);
            UNROLL for (int i = 0; i < SUMS; i++) totals[i] += sums[i];
#else
            MULTIPLY(0, 0, false);
            COMMIT_PRODUCTS;
            FINISH_EARLIER_PRODUCTS;
            if (seat == 0 && k > 0) arrive_at(emptied + 8 * ((turn - 1) % STAGES));
#endif
        }
        const index_t first_row = tile_row * 128 + thread / 32 * 16, first_column = tile_column * WIDTH;

#if PARTS == 3
        // Splitting is wrong in two cases, and then the warp computes its rows with plain FMAs.
        // Infinities, NaNs and huge operands all leave a total that is not finite. Tiny operands
        // lose bits below 2**-133; times an operand under 2**60, that shows only in a small total.
        bool is_wrong = false, is_small = false;
        UNROLL for (int i = 0; i < SUMS; i++) {
            is_wrong |= !isfinite(totals[i]);
            is_small |= fabs(totals[i]) < 0x1p-28f;
        }
        if (any_in_warp(is_small))
            for (index_t k = first_tile + seat; k < first_tile + depth_tiles; k += 32)
                is_wrong |= $tiny_flags[(size_t)a_first * $depth_tiles + k]
                    | $tiny_flags[(size_t)($a_count + b_first) * $depth_tiles + k];
        if (any_in_warp(is_wrong)) {
            $locate_operands
            UNROLL for (int i = 0; i < SUMS; i++) totals[i] = 0;
            const index_t depth_end = min($depth, (first_tile + depth_tiles) * 64);
            for (index_t depth = first_tile * 64; depth < depth_end; depth++) {
                const float upper = a_element(a, min(first_row + seat / 4, a.outers - 1), depth);
                const float lower = a_element(a, min(first_row + seat / 4 + 8, a.outers - 1), depth);
                UNROLL for (int run = 0; run < WIDTH / 16; run++) {
                    float column[4];
                    const index_t first = first_column + 16 * run + seat % 4 * 4;
                    UNROLL for (int i = 0; i < 4; i++)
                        column[i] = b_element(b, min(first + i, b.outers - 1), depth);
                    UNROLL for (int i = 0; i < 8; i++)
                        totals[8 * run + i] =
                            fma(i & 2 ? lower : upper, column[i / 4 * 2 + i % 2], totals[8 * run + i]);
                }
            }
        }
#else
        FINISH_PRODUCTS;
        if (seat == 0) arrive_at(emptied + 8 * ((turn - 1) % STAGES));
#endif
        $store
    }
}
