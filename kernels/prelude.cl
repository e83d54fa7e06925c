// Opens every program.

// A fused chain must round as its separate steps would. Kernels that want fma() call it.
#pragma OPENCL FP_CONTRACT OFF

#define HAS_FLOAT64 $has_float64
#define HAS_PTX $has_ptx

#if HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif

// C99's plain `inline` provides no definition to link with when a call is not inlined.
#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("unroll")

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
