// Splits float32 exactly into three bfloat16 parts: high, middle and low.

// Beyond these, a product of parts could lose bits that matter; see matmul_hopper_repair.cl.
#define TINY 0x1p-50f
#define HUGE_VALUE 0x1p60f

// Takes the next part off both floats, and returns the two parts packed.
INLINE uint split_off(float *first, float *second) {
    uint parts;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(parts) : "f"(*second), "f"(*first));
    *first -= as_float(parts << 16);
    *second -= as_float(parts & 0xFFFF0000u);
    return parts;
}

// Orders floats by magnitude, with zero last. `is_tiny` of the least of these tests them all.
INLINE uint smallness(float x) { return 2 * as_uint(x) - 1; }
INLINE bool is_tiny(uint least) { return least < smallness(TINY); }
