// The steps of a blocked LU factorisation with partial pivoting that are not matrix products.
//
// `work` is a stack of matrices with `size` rows, each `pitch` elements long: A, any right-hand
// sides, and padding up to whole panels. Step i exchanges row i with row pivots[i].

#include "linalg_panel.cl"
#include "linalg_determinant.cl"

// Factors the panel whose top left corner is on the diagonal at `start`.
PANEL_KERNEL lu_panel(global T *work, long size, long pitch, long start, global Vector *scratches,
                      global long *pivots, global int *flags, int flag) {
    local R merits[GROUP];
    local long rows[GROUP];
    local Row top;
    const long matrix = get_group_id(0), height = size - start;
    global T *corner = work + (matrix * size + start) * pitch + start;
    OPEN_PANEL(size)

    Candidate best = load_panel(THE_PANEL, corner, pitch, 0);
    for (int step = 0; step < min(height, (long)PANEL); step++) {
        const long chosen = group_best(best, merits, rows).row;
        SHARE(column, 0, PANEL) {
            const T displaced = ELEMENT(step, column), raised = ELEMENT(chosen, column);
            set_element(THE_PANEL, chosen, column, displaced);
            set_element(THE_PANEL, step, column, raised);
            top.elements[column] = raised;
        }
        MEET();
        const T pivot = top.elements[step];
        if (!ID) {
            pivots[matrix * size + start + step] = start + chosen;
            if (is_zero(pivot)) atomic_or(flags + flag, 1);
        }
        best = sweep(THE_PANEL, step, 1, is_zero(pivot) ? from_real(1) : pivot, &top, 0);
    }
    store_panel(THE_PANEL, corner, pitch, height);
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
