// Splitting is wrong in two cases, and then the warp computes its rows with plain FMAs.
// Infinities, NaNs and huge operands all leave a total that is not finite. Tiny operands and tiny
// products lose bits below 2**-126; times an operand under 2**60, that shows only in a small total.
bool is_small = false;
UNROLL for (int i = 0; i < SUMS; i++) {
    is_wrong |= !isfinite(totals[i]);
    is_small |= fabs(totals[i]) < 0x1p-28f;
}
if (any_in_warp(is_small))
    for (index_t k = first_tile + seat; k < first_tile + depth_tiles; k += 32)
        is_wrong |= may_underflow(A_EXPONENT(k), B_EXPONENT(k));
if (any_in_warp(is_wrong)) {
    $locate_operands
    UNROLL for (int i = 0; i < SUMS; i++) totals[i] = 0;
    const index_t depth_end = min($depth, (first_tile + depth_tiles) * 64);
    for (index_t depth = first_tile * 64; depth < depth_end; depth++) {
        const float upper = a_element(a, min(first_row + ROW(0), a.outers - 1), depth);
        const float lower = a_element(a, min(first_row + ROW(1), a.outers - 1), depth);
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
