// Opens every program.

// A fused chain must round as its separate steps would. Kernels that want fma() call it.
#pragma OPENCL FP_CONTRACT OFF

#define HAS_FLOAT64 $has_float64
#define HAS_PTX $has_ptx
#define VECTORISES_LOOPS $vectorises_loops

#if HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// C99's plain `inline` provides no definition to link with when a call is not inlined.
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")

// Mesa 22 takes `(long)an_int < a_constant` to be always false. It must not see where such a long
// came from, so it is made to add a zero.
#if $is_mesa
#define WIDE(integer) ((long)(integer) + (get_work_dim() >> 8))
#else
#define WIDE(integer) ((long)(integer))
#endif

// Mesa 22 also miscompiles `test ? a_char : a_constant`, or crashes on it. Code that may get bytes
// uses `if`, min() or max() there.

// float16 is stored as its bits and computed as float, which needs no extension.
#if HAS_PTX
INLINE float half_to_float(ushort bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}

INLINE ushort float_to_half(float value) {
    ushort bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}
#elif $is_cpu
// In integer arithmetic, because the built-in functions stop a loop from being vectorised.
INLINE float half_to_float(ushort bits) {
    const uint size = (uint)(bits & 0x7FFF) << 13;
    const uint subnormal = as_uint(as_float(size + 0x38800000) - 0x1p-14f);
    const uint wide = size >= 0x0F800000 ? size | 0x7F800000 : size < 0x00800000 ? subnormal : size + 0x38000000;
    return as_float(wide | (uint)(bits & 0x8000) << 16);
}

INLINE ushort float_to_half(float value) {
    const uint size = as_uint(value) & 0x7FFFFFFF;
    const uint normal = (size - 0x38000000 + 0xFFF + (size >> 13 & 1)) >> 13;  // Ties go to even.
    const uint subnormal = as_uint(as_float(size) + 0.5f) - 0x3F000000;
    const uint bits = size > 0x7F800000 ? 0x7E00 : size < 0x38800000 ? subnormal : min(normal, 0x7C00u);
    return bits | (as_uint(value) >> 16 & 0x8000);
}
#else
INLINE float half_to_float(ushort bits) { return vload_half(0, (const half *)&bits); }

INLINE ushort float_to_half(float value) {
    ushort bits;
    vstore_half_rte(value, 0, (half *)&bits);
    return bits;
}
#endif

INLINE float round_to_half(float value) { return half_to_float(float_to_half(value)); }

#if HAS_FLOAT64
// Narrows to the neighbour with an odd last bit, after which rounding to float16 is still right.
INLINE float narrow_to_odd(double value) {
    const float nearest = (float)value;
    if (nearest == value || isnan(value)) return nearest;
    return as_float((as_uint(nearest) - (fabs(nearest) > fabs(value))) | 1);
}
#endif
