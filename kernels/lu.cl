// The steps of a blocked LU factorisation with partial pivoting that are not matrix products.
//
// `work` is a stack of matrices with `size` rows, each `pitch` elements long: A, any right-hand
// sides, and padding up to whole panels. Step i exchanges row i with row pivots[i].

#include "linalg_panel.cl"
#include "linalg_determinant.cl"

// Factors the panel whose top left corner is on the diagonal at `start`.
PANEL_KERNEL lu_panel(global T *work, long size, long pitch, long start, global Vector *scratches,
                      global long *pivots, global int *flags, int flag) {
    local uint highest[PANEL], chosen_rows[PANEL];
    local Row top, tops[LANES];
    const long matrix = get_group_id(0), height = size - start;
    const int steps = min(height, (long)PANEL);
    global T *corner = work + (matrix * size + start) * pitch + start;
    OPEN_PANEL(size)

    SHARE(step, 0, PANEL) highest[step] = 0, chosen_rows[step] = UINT_MAX;
    copy_rows(THE_PANEL, corner, pitch, height, false);
    ROLLED for (int begin = 0; begin < steps; begin += LANES) {
        const int end = min(begin + LANES, steps);
        Candidate best = best_in_column(THE_PANEL, begin, begin);
        ROLLED for (int step = begin; step < end; step++) {
            const uint rank = rank_of(best.merit);
            if (rank == group_highest(rank, highest + step))
                atomic_min(chosen_rows + step, (uint)best.row);
            MEET();
            const long chosen = chosen_rows[step];
            EACH_COLUMN(column, 0) {
                const T displaced = SQUARE(step, column);
                const T raised = get_element(THE_PANEL, chosen, column);
                set_element(THE_PANEL, chosen, column, displaced);
                SQUARE(step, column) = top.elements[column] = raised;
            }
            MEET();
            const T pivot = top.elements[step], divisor = is_zero(pivot) ? from_real(1) : pivot;
            if (!ID && is_zero(pivot)) atomic_or(flags + flag, 1);
            best = sweep(THE_PANEL, step, 1, divisor, &top, 0);
        }
        // These rows became final at earlier barriers.
        EACH_COLUMN(column, begin + LANES)
            ROLLED for (int row = begin; row < end; row++) {
                T sum = SQUARE(row, column);
                ROLLED for (int step = begin; step < row; step++) {
                    const T known = tops[step - begin].elements[column];
                    sum = minus_product(sum, SQUARE(row, step), known);
                }
                SQUARE(row, column) = tops[row - begin].elements[column] = sum;
            }
        if (end < steps) catch_up(THE_PANEL, begin / LANES, tops);
    }
    store_panel(THE_PANEL, corner, pitch, height);
    SHARE(step, 0, steps) pivots[matrix * size + start + step] = start + chosen_rows[step];
}

// Makes the exchanges of the panel at `start` in the other columns from `first` on. A group takes a
// panel's width of them.
kernel void lu_exchange(global T *work, long size, long pitch, long start, long first,
                        global const long *restrict pivots) {
    const long matrix = get_group_id(1), left = first + get_group_id(0) * PANEL;
    const long column = (left < start ? left : left + PANEL) + get_local_id(0);
    global T *elements = work + matrix * size * pitch + column;
    for (long row = start; row < min(start + PANEL, size); row++) {
        const long chosen = pivots[matrix * size + row];
        const T displaced = elements[row * pitch], raised = elements[chosen * pitch];
        elements[chosen * pitch] = displaced;
        elements[row * pitch] = raised;
    }
}

// Multiplies out the diagonal: each work-item takes a share, and the first combines them.
PANEL_KERNEL lu_determinant(global const T *work, long size, long pitch, global const long *pivots,
                            DETERMINANTS) {
    local T mantissas[GROUP];
    local int exponents[GROUP];
    const long matrix = get_group_id(0);
    T mantissa = from_real(1);
    int exponent = 0;
    SHARE(step, 0, size) {
        const long row = matrix * size + step;
        include_pivot(&mantissa, &exponent, work[row * pitch + step], pivots[row] != step);
    }
    mantissas[ID] = mantissa;
    exponents[ID] = exponent;
    MEET();
    if (ID) return;
    for (int other = 1; other < min(size, (long)GROUP); other++) {
        exponent += exponents[other];
        include_pivot(&mantissa, &exponent, mantissas[other], false);
    }
    store_determinant(determinants, signs, logarithms, matrix, mantissa, exponent);
}
