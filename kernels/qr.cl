// Householder QR of one panel of a large matrix.
//
// The product of the panel's reflections is I - W V^H, which matrix products then apply to the
// other columns. V holds the reflections' vectors, and column j of W is
//
//     tau[j] * (V[j] - sum of W[k] * (V[k]^H V[j]) over k < j).
//
// A step takes the dot product of its vector with every column of the panel: those before it give
// V^H V, and those after it say how much of the vector to subtract.

#include "linalg_panel.cl"
#include "linalg_reflector.cl"

// How many work-items share the dot products of one part.
#define SHARES (GROUP > PARTS ? GROUP / PARTS : 1)

// `work` has `size` rows of `pitch` elements, and `v` and `w` have as many rows of `v_pitch`.
PANEL_KERNEL qr_panel(global T *work, long size, long pitch, long start, int steps,
                      global Vector *scratches, global T *v, global T *w, long v_pitch) {
    local R merits[GROUP], partial_squares[SHARES];
    local long rows[GROUP];
    local Row partial_dots[SHARES], dots[PANEL], top, taus;
    local T divisor;
    const long matrix = get_group_id(0), height = size - start;
    global T *corner = work + (matrix * size + start) * pitch + start;
    OPEN_PANEL(size)

    Candidate best = load_panel(THE_PANEL, corner, pitch, 1);
    for (int step = 0; step < steps; step++) {
        const R largest = group_best(best, merits, rows).merit;
        const T head = ELEMENT(step, step);
        const R scale = unit_scale(max(largest, merit(head)));
        for (int task = ID; task < PARTS * SHARES; task += GROUP) {
            const int part = task % PARTS, share = task / PARTS;
            Vector sum = 0;
            R squares = 0;
            EACH_ROW(row, step + 1 + share, SHARES, {
                const T scaled = ELEMENT(row, step) * scale;
                sum = minus_multiple(sum, -conjugate(scaled), PART(row, part));
                squares += squared_modulus(scaled);
            })
            partial_dots[share].parts[part] = sum;
            if (!part) partial_squares[share] = squares;
        }
        MEET();
        SHARE(column, 0, PANEL) {
            const T element = ELEMENT(step, column);
            T sum = 0;
            R squares = 0;
            _Pragma("unroll 16")
            for (int share = 0; share < SHARES; share++) {
                sum += partial_dots[share].elements[column];
                squares += partial_squares[share];
            }
            const Reflector reflector = reflector_for(head, largest > 0, squares, scale);
            const T dot = element + over(sum, conjugate(reflector.divisor));
            const T change =
                is_zero(reflector.tau) ? from_real(0) : times(conjugate(reflector.tau), dot);
            dots[step].elements[column] = conjugate(dot);
            top.elements[column] = change;
            if (column > step) set_element(THE_PANEL, step, column, element - change);
            if (column == step) {
                set_element(THE_PANEL, step, step, reflector.head);
                taus.elements[step] = reflector.tau;
                divisor = reflector.divisor;
            }
        }
        MEET();
        best = sweep(THE_PANEL, step, scale, divisor, &top, step + 2);
    }
    store_panel(THE_PANEL, corner, pitch, min(height, (long)PANEL));

    // R has left the panel, which becomes V and then W.
    const long v_corner = (matrix * size + start) * v_pitch + start;
    SHARE(column, 0, PANEL)
        for (int row = 0; row <= min(column, height - 1); row++)
            set_element(THE_PANEL, row, column, from_real(row == column));
    store_panel(THE_PANEL, v + v_corner, v_pitch, height);
    SHARE(row, 0, height) {
        Row line;
        UNROLL for (int part = 0; part < PARTS; part++) line.parts[part] = PART(row, part);
        UNROLL for (int column = 0; column < PANEL; column++)
            if (column < steps) {
                T sum = line.elements[column];
                UNROLL for (int k = 0; k < PANEL; k++)
                    if (k < column)
                        sum = minus_product(sum, line.elements[k], dots[column].elements[k]);
                line.elements[column] = times(sum, taus.elements[column]);
            }
        UNROLL for (int part = 0; part < PARTS; part++)
            set_part(THE_PANEL, row, part, line.parts[part]);
    }
    store_panel(THE_PANEL, w + v_corner, v_pitch, height);
}
