// The share of a standard normal distribution that lies below `a`, accurate in the negative tail.

#if HAS_PTX && $BITS == 32
// NVIDIA's erfc and division branch, which stops a matmul's epilogue from overlapping its elements.
// The polynomial is a minimax fit of tail / (t * exp(-a * a / 2)).
INLINE float normal_share_float(float a) {
    const float terms[] = {-0.0126596158f, 0.0447210148f, -0.0111247487f, -0.0832775384f, -0.00827471074f,
                           0.185112774f, 0.332303166f, 0.333627313f, 0.229964957f};
    float t = fma(fabs(a), 0.3125f, 1.0f), series = terms[0];
    asm("rcp.approx.ftz.f32 %0, %0;" : "+f"(t));
    UNROLL for (int i = 1; i < 9; i++) series = fma(series, t - 0.5f, terms[i]);
    const float tail = series * t * exp2(a * a * (-M_LOG2E_F / 2));
    return a < 0 ? tail : 1 - tail;
}
#else
INLINE $T normal_share_$T($T a) { return erfc(-a * sqrt(($T)0.5f)) / 2; }
#endif
