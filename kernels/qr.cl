// Householder QR of one panel of a large matrix.
//
// The product of the panel's reflections is I - W V^H, which matrix products then apply to the
// other columns. V holds the reflections' vectors, and column j of W is
//
//     tau[j] * (V[j] - sum of W[k] * (V[k]^H V[j]) over k < j).
//
// A step takes the dot product of its vector with every column of the panel: those before it give
// V^H V, and those after it say how much of the vector to subtract. For a part that has yet to
// catch up, V^H V then corrects them.

#include "linalg_panel.cl"
#include "linalg_reflector.cl"

// The dot products of one part are cut into shares. Even a lone work-item has several, because one
// long sum would be less accurate.
#define LAST_SHARES 8
#define SHARES (GROUP > LAST_SHARES * PARTS ? GROUP / PARTS : LAST_SHARES)

// Below row `step`, the dot products of scale * that column with every column, and with itself.
// Each is left as LAST_SHARES partial sums, behind a barrier.
INLINE void find_dots(PANEL_PARAMETERS, int step, R scale, local Row *dots, local R *squares) {
    ROLLED for (int task = ID; task < PARTS * SHARES; task += GROUP) {
        const int part = task % PARTS, share = task / PARTS;
        Vector sum = 0;
        R square = 0;
        EACH_ROW(row, step + 1 + share, SHARES, BY_FOURS, {
            const T scaled = OWN_ELEMENT(step) * scale;
            sum = minus_multiple(sum, -conjugate(scaled), OWN_PART(part));
            square += squared_modulus(scaled);
        })
        dots[share].parts[part] = sum;
        if (!part) squares[share] = square;
    }
    MEET();
#if SHARES > LAST_SHARES
    if (ID < PARTS * LAST_SHARES) {
        const int part = ID % PARTS, share = ID / PARTS;
        Vector sum = 0;
        R square = 0;
        UNROLL for (int other = 0; other < SHARES; other += LAST_SHARES) {
            sum += dots[share + other].parts[part];
            if (!part) square += squares[share + other];
        }
        dots[share].parts[part] = sum;
        if (!part) squares[share] = square;
    }
    MEET();
#endif
}

// How much of a reflection's vector to subtract from a column, given their dot product.
INLINE T change_for(T tau, T dot) {
    return is_zero(tau) ? from_real(0) : times(conjugate(tau), dot);
}

// Turns a row of V into that of W.
INLINE void find_weights(PANEL_PARAMETERS, long row, int steps, local const Row *dots,
                         local const Row *taus) {
    Row line;
    UNROLL for (int part = 0; part < PARTS; part++) line.parts[part] = PART(row, part);
    UNROLL for (int column = 0; column < PANEL; column++)
        if (column < steps) {
            T sum = line.elements[column];
            UNROLL for (int k = 0; k < PANEL; k++)
                if (k < column)
                    sum = minus_product(sum, line.elements[k], dots[column].elements[k]);
            line.elements[column] = times(sum, taus->elements[column]);
        }
    UNROLL for (int part = 0; part < PARTS; part++)
        set_part(THE_PANEL, row, part, line.parts[part]);
}

// `work` has `size` rows of `pitch` elements, and `v` and `w` have as many rows of `v_pitch`.
PANEL_KERNEL qr_panel(global T *work, long size, long pitch, long start, int steps,
                      global Vector *scratches, global T *v, global T *w, long v_pitch) {
    local uint highest[PANEL];
    local R partial_squares[SHARES];
    local Row partial_dots[SHARES], dots[PANEL], tops[LANES], taus;
    local T divisor;
    const long matrix = get_group_id(0), height = size - start;
    global T *corner = work + (matrix * size + start) * pitch + start;
    OPEN_PANEL(size)

    SHARE(step, 0, PANEL) highest[step] = 0;
    copy_rows(THE_PANEL, corner, pitch, height, false);
    ROLLED for (int begin = 0; begin < steps; begin += LANES) {
        const int end = min(begin + LANES, steps);
        Candidate best = best_in_column(THE_PANEL, begin, begin + 1);
        ROLLED for (int step = begin; step < end; step++) {
            const R largest = merit_of(group_highest(rank_of(best.merit), highest + step));
            const T head = SQUARE(step, step);
            const R scale = unit_scale(max(largest, merit(head)));
            find_dots(THE_PANEL, step, scale, partial_dots, partial_squares);
            EACH_COLUMN(column, 0) {
                const T element = SQUARE(step, column);
                T sum = 0;
                R squares = 0;
                UNROLL for (int share = 0; share < LAST_SHARES; share++) {
                    sum += partial_dots[share].elements[column];
                    squares += partial_squares[share];
                }
                const Reflector reflector = reflector_for(head, largest > 0, squares, scale);
                const T dot = element + over(sum, conjugate(reflector.divisor));
                const T change = change_for(reflector.tau, dot);
                dots[step].elements[column] = conjugate(dot);
                tops[0].elements[column] = change;
                if (column > step && column < begin + LANES)
                    SQUARE(step, column) = element - change;
                if (column == step) {
                    SQUARE(step, step) = reflector.head;
                    taus.elements[step] = reflector.tau;
                    divisor = reflector.divisor;
                }
            }
            MEET();
            best = sweep(THE_PANEL, step, scale, divisor, tops, step + 2);
        }
        EACH_COLUMN(column, begin + LANES)
            ROLLED for (int row = begin; row < end; row++) {
                T dot = conjugate(dots[row].elements[column]), element = SQUARE(row, column);
                ROLLED for (int step = begin; step < row; step++) {
                    const T change = tops[step - begin].elements[column];
                    dot = minus_product(dot, conjugate(dots[row].elements[step]), change);
                    element = minus_product(element, SQUARE(row, step), change);
                }
                const T change = change_for(taus.elements[row], dot);
                tops[row - begin].elements[column] = change;
                SQUARE(row, column) = element - change;
            }
        if (end < steps) catch_up(THE_PANEL, begin / LANES, tops);
    }
    store_panel(THE_PANEL, corner, pitch, min(height, (long)PANEL));

    // R has left the panel, which becomes V and then W.
    const long v_corner = (matrix * size + start) * v_pitch + start;
    EACH_COLUMN(column, 0)
        for (int row = 0; row <= column && row < height; row++)
            SQUARE(row, column) = from_real(row == column);
    store_panel(THE_PANEL, v + v_corner, v_pitch, height);
    ROLLED for (long first = 0; first < height; first += GROUP) {
        MEET();  // Or a compiler loads all of `dots` ahead of this loop, and runs out of registers.
        if (first + ID < height) find_weights(THE_PANEL, first + ID, steps, dots, &taus);
    }
    store_panel(THE_PANEL, w + v_corner, v_pitch, height);
}
