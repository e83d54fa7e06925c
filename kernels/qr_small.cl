// Householder QR of small matrices: [ A | Q | tau ].
//
// Each step leaves a reflection's vector below the diagonal of A. Then each member builds columns
// of Q on its own, by reflecting columns of the identity in the opposite order.

#include "linalg_team.cl"
#include "linalg_reflector.cl"

INLINE void reflect(local T *tiles, int slot, int pitch, int rows, int step, T tau, int column) {
    T dot = TILE(step, column);
    _Pragma("unroll 4")
    for (int row = step + 1; row < rows; row++)
        dot += times(conjugate(TILE(row, step)), TILE(row, column));
    const T factor = is_zero(tau) ? from_real(0) : times(tau, dot);
    TILE(step, column) -= factor;
    SUBTRACT_COLUMN(column, step, factor, step + 1, rows)
}

// R gets `r_rows` rows, and Q gets `q_columns` columns, which may be none.
TEAM_KERNEL qr_small(STACK(a), STACK(q), STACK(r), long count, int rows, int columns,
                     int q_columns, int r_rows) {
    const int steps = min(rows, columns), taus = columns + q_columns;
    JOIN_TEAM(count, taus + 1)
    SHARE(column, 0, columns) LOAD_COLUMN(column, a, column, rows)

    for (int step = 0; step < steps; step++) {
        MEET();
        const T head = TILE(step, step);
        R largest = 0, squares = 0;
        _Pragma("unroll 4")
        for (int row = step + 1; row < rows; row++) largest = max(largest, merit(TILE(row, step)));
        const R scale = unit_scale(max(largest, merit(head)));
        _Pragma("unroll 4")
        for (int row = step + 1; row < rows; row++)
            squares += squared_modulus(TILE(row, step) * scale);
        const Reflector reflector = reflector_for(head, largest > 0, squares, scale);
        MEET();
        SHARE(row, step + 1, rows)
            TILE(row, step) = over(TILE(row, step) * scale, reflector.divisor);
        if (!member) {
            TILE(step, step) = reflector.head;
            TILE(step, taus) = reflector.tau;
        }
        MEET();
        SHARE(column, step + 1, columns)
            reflect(tiles, slot, pitch, rows, step, conjugate(reflector.tau), column);
    }
    MEET();
    if (is_spare) return;

    SHARE(column, 0, columns)
        for (int row = 0; row < r_rows; row++)
            AT(r, row, column) = row <= column ? TILE(row, column) : from_real(0);
    SHARE(column, 0, q_columns) {
        for (int row = 0; row < rows; row++) TILE(row, columns + column) = from_real(row == column);
        for (int step = steps - 1; step >= 0; step--)
            if (step <= column)
                reflect(tiles, slot, pitch, rows, step, TILE(step, taus), columns + column);
        for (int row = 0; row < rows; row++) AT(q, row, column) = TILE(row, columns + column);
    }
}
