// What both Hopper matmul kernels are made of.
//
// Lines that open with two slashes and an at sign are for the sm_90a target; the runtime uncovers
// them in the PTX, which the C compiler would not produce.

#define PARTS $parts
#define HEIGHT $height
#define WIDTH $width
#define STAGES $stages
#define LANES $lanes
#define SUMS (WIDTH / 2)
#define PART_BYTES 16384
#define TILE_BYTES (PARTS * PART_BYTES)
#define MULTIPLIERS (2 * HEIGHT)

// The `value` of another thread in the warp.
INLINE uint from_seat(uint value, int seat) {
    asm volatile("shfl.sync.idx.b32 %0, %0, %1, 31, 0xFFFFFFFF;" : "+r"(value) : "r"(seat));
    return value;
}

// Where a tile starts, with 1024 bytes between groups of eight lines and the 128-byte swizzle.
// The shuffle shows the compiler that a warp shares the address, which then stays in a uniform
// register instead of being copied to one before every product.
INLINE ulong descriptor(uint address) {
    return (ulong)((from_seat(address, 0) & 0x3FFFF) >> 4) | (1UL << 16) | (64UL << 32) | (1UL << 62);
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

INLINE void copy_bulk(uint destination, global const uchar *source, uint bytes, uint barrier) {
    asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes"
                 " [%0], [%1], %2, [%3];"
                 :: "r"(destination), "l"(source), "r"(bytes), "r"(barrier) : "memory");
}

INLINE bool any_in_warp(bool condition) {
    uint result;
    asm volatile("{ .reg .pred p; setp.ne.u32 p, %1, 0; vote.sync.any.pred p, p, 0xFFFFFFFF;"
                 " selp.u32 %0, 1, 0, p; }"
                 : "=r"(result) : "r"((uint)condition));
    return result;
}

// Waits until the stage of this `turn` is free, and announces the `bytes` that will fill it.
INLINE void claim_stage(uint filled, uint emptied, uint turn, uint bytes) {
    wait_for(emptied + 8 * (turn % STAGES), (turn / STAGES & 1) ^ 1);
    asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;"
                 :: "r"(filled + 8 * (turn % STAGES)), "r"(bytes) : "memory");
}

// Declares the ring: the addresses of its `stages`, and of their barriers `filled` and `emptied`.
// The branch on `never` keeps `scratch`, which only PTX uses, from being dropped.
#define OPEN_RING(stage_bytes, never)                                                         \
    local uchar scratch[STAGES * (stage_bytes) + 1024 + 128];                                 \
    if (never < 0) {                                                                          \
        scratch[get_local_id(0)] = 1;                                                         \
        barrier(CLK_LOCAL_MEM_FENCE);                                                         \
        arrive_at(scratch[-never]);                                                           \
    }                                                                                         \
    const uint stages = ((uint)(size_t)scratch + 1023) & ~1023u;                              \
    const uint filled = stages + STAGES * (stage_bytes), emptied = filled + 64;               \
    if (get_local_id(0) == 0) {                                                               \
        for (int s = 0; s < STAGES; s++) {                                                    \
            asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" :: "r"(filled + 8 * s) : "memory"); \
            asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;"                           \
                         :: "r"(emptied + 8 * s), "r"(MULTIPLIERS / 32) : "memory");          \
        }                                                                                     \
        asm volatile("fence.proxy.async.shared::cta;" ::: "memory");                          \
    }                                                                                         \
    barrier(CLK_LOCAL_MEM_FENCE)

// The operands "+f"(sums[0]), "+f"(sums[1])...
#define SUM_OPERANDS $sum_operands

// Adds the product of part `i` of `a` and part `j` of `b`, over the 16 depths of `step`, to `sums`, or
// replaces them with it. The kernel defines `OPERANDS`.
#define MULTIPLY(i, j, step, accumulates)                                                     \
    asm volatile("//@ { .reg .pred p; setp.ne.b32 p, $accumulate_operand, 0;"                 \
                 " wgmma.mma_async.sync.aligned.m64n${width}k16.f32.$format.$format"          \
                 " $matrix_operands; }\n"                                                     \
                 : SUM_OPERANDS : "r"((uint)(accumulates)), OPERANDS(i, j, step))

// With PARTS = 3, five products of parts besides the first are large enough to matter. Tensor cores
// truncate as they add, so all of those go first, and the long sum is kept outside them.
#define MULTIPLY_LOW_PARTS(step) {                                                            \
    MULTIPLY(2, 0, step, step > 0); MULTIPLY(0, 2, step, true); MULTIPLY(1, 1, step, true);   \
    MULTIPLY(1, 0, step, true); MULTIPLY(0, 1, step, true);                                   \
}
#define EACH_STEP UNROLL for (int step = 0; step < 4; step++)

#define BEGIN_PRODUCTS asm volatile("//@ wgmma.fence.sync.aligned;\n" : SUM_OPERANDS :: "memory")
#define COMMIT_PRODUCTS asm volatile("//@ wgmma.commit_group.sync.aligned;\n" ::: "memory")
#define FINISH_PRODUCTS asm volatile("//@ wgmma.wait_group.sync.aligned 0;\n" : SUM_OPERANDS :: "memory")
#define FINISH_EARLIER_PRODUCTS asm volatile("//@ wgmma.wait_group.sync.aligned 1;\n" ::: "memory")
