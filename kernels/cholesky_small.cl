// U, where A = U^H U, from the upper triangle of small matrices: [ A | diagonal of U ].
//
// Every member works out a row's diagonal element along with its own, which saves a barrier.

#include "linalg_team.cl"

TEAM_KERNEL cholesky_small(STACK(a), STACK(u), long count, int size, global int *flags, int flag) {
    JOIN_TEAM(count, size + 1)
    SHARE(column, 0, size) LOAD_COLUMN(column, a, column, size)
    bool is_definite = true;
    for (int row = 0; row < size; row++) {
        MEET();
        SHARE(column, row, size) {
            T sum = TILE(row, column);
            R diagonal = real_part(TILE(row, row));
            _Pragma("unroll 4")
            for (int above = 0; above < row; above++) {
                const T factor = TILE(above, row);
                sum = minus_product(sum, conjugate(factor), TILE(above, column));
                diagonal -= squared_modulus(factor);
            }
            is_definite &= !(diagonal <= 0);
            const R root = sqrt(diagonal);
            if (column > row) TILE(row, column) = sum / root;
            else TILE(row, size) = from_real(root);
        }
    }
    MEET();
    if (is_spare) return;
    SHARE(column, 0, size)
        for (int row = 0; row < size; row++)
            AT(u, row, column) =
                column < row ? from_real(0) : column == row ? TILE(row, size) : TILE(row, column);
    if (!is_definite) atomic_or(flags + flag, 1);
}
