// Splits float32 exactly into three bfloat16 parts: high, middle and low.

// From here on, a value could magnify the bits that a tiny one loses; see matmul_hopper_repair.cl.
#define HUGE_VALUE 0x1p60f

// Takes the next part off both floats, and returns the two parts packed.
INLINE uint split_off(float *first, float *second) {
    uint parts;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(parts) : "f"(*second), "f"(*first));
    *first -= as_float(parts << 16);
    *second -= as_float(parts & 0xFFFF0000u);
    return parts;
}

// Orders floats by magnitude, with zero last.
INLINE uint smallness(float x) { return 2 * as_uint(x) - 1; }

// From each thread's least `smallness`: a bound on the biased exponents of all the warp's values but zeros.
INLINE uint least_exponent(uint least) {
    asm volatile("redux.sync.min.u32 %0, %0, 0xFFFFFFFF;" : "+r"(least));
    return least >> 24;
}

// Whether, with these least exponents, a low part could be subnormal, or a product of two lose bits.
INLINE bool may_underflow(uint a, uint b) { return min(a, b) < 127 - 103 || a + b < 2 * 127 - 100; }
