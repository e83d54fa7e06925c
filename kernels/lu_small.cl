// Gaussian elimination with partial pivoting, on small matrices: [ A | B | multipliers ].

#include "linalg_team.cl"
#include "linalg_determinant.cl"

// One step towards an upper triangular A. What it leaves below the diagonal is of no use.
// Returns whether the pivot came from another row.
INLINE bool eliminate(local T *tiles, int slot, int member, int pitch, int size, int step,
                      T *pivot) {
    const int multipliers = pitch - 1;
    MEET();
    int chosen = step;
    R best = -1;
    _Pragma("unroll 4")
    for (int row = step; row < size; row++) {
        const R candidate = merit(TILE(row, step));
        chosen = candidate > best ? row : chosen;
        best = candidate > best ? candidate : best;
    }
    const T displaced = TILE(step, step);
    *pivot = TILE(chosen, step);
    SHARE(row, step + 1, size) {
        const T value = TILE(row, step);
        TILE(row, multipliers) =
            best == 0 ? from_real(0) : over(row == chosen ? displaced : value, *pivot);
    }
    MEET();
    if (!member) TILE(step, step) = *pivot;
    SHARE(column, step + 1, multipliers) {
        const T top = TILE(chosen, column);
        TILE(chosen, column) = TILE(step, column);
        TILE(step, column) = top;
        SUBTRACT_COLUMN(column, multipliers, top, step + 1, size)
    }
    return chosen != step;
}

// Solves A X = B. With `is_inverse`, B is the identity and `b` is not read.
TEAM_KERNEL solve_small(STACK(a), STACK(b), STACK(x), long count, int size, int sides,
                        int is_inverse, global int *flags, int flag) {
    JOIN_TEAM(count, size + sides + 1)
    SHARE(column, 0, size) LOAD_COLUMN(column, a, column, size)
    SHARE(side, 0, sides)
        if (is_inverse)
            for (int row = 0; row < size; row++) TILE(row, size + side) = from_real(row == side);
        else
            LOAD_COLUMN(size + side, b, side, size)

    bool is_singular = false;
    for (int step = 0; step < size; step++) {
        T pivot;
        eliminate(tiles, slot, member, pitch, size, step, &pivot);
        is_singular |= is_zero(pivot);
    }
    MEET();
    SHARE(side, 0, sides)
        for (int step = size - 1; step >= 0; step--) {
            const T unknown = over(TILE(step, size + side), TILE(step, step));
            if (!is_spare) AT(x, step, side) = unknown;
            SUBTRACT_COLUMN(size + side, step, unknown, 0, step)
        }
    if (is_singular) atomic_or(flags + flag, 1);
}

TEAM_KERNEL determinant_small(STACK(a), DETERMINANTS, long count, int size) {
    JOIN_TEAM(count, size + 1)
    SHARE(column, 0, size) LOAD_COLUMN(column, a, column, size)
    T mantissa = from_real(1);
    int exponent = 0;
    for (int step = 0; step < size; step++) {
        T pivot;
        const bool was_exchanged = eliminate(tiles, slot, member, pitch, size, step, &pivot);
        include_pivot(&mantissa, &exponent, pivot, was_exchanged);
    }
    if (!member && !is_spare)
        store_determinant(determinants, signs, logarithms, matrix, mantissa, exponent);
}
