// The first `size` rows of U, where A = U^H U, from the upper triangle of A.
//
// That is all of a small matrix, or one step for a large one. There, each group along axis 1 takes
// `chunk` of the columns beyond the diagonal block, and factors that block again for itself rather
// than wait for another launch:
//
//     [ diagonal block | chunk 0 | chunk 1 | ... ]

#include "linalg_team.cl"

TEAM_KERNEL cholesky(STACK(a), STACK(u), long count, int size, long columns, int chunk,
                     global int *flags, int flag) {
    const long skipped = get_group_id(1) * chunk;
    const int width = min(columns - skipped, (long)(size + chunk));
    const int spare = size + chunk;
    JOIN_TEAM(count, spare + 1)
    const int first_stored = is_spare ? width : get_group_id(1) ? size : 0;

    SHARE(column, 0, width) {
        const long source = column < size ? column : column + skipped;
        LOAD_COLUMN(column, a, source, size)
    }
    bool is_definite = true;
    for (int row = 0; row < size; row++) {
        MEET();
        // Every member works out the diagonal element along with its own, which saves a barrier.
        // As the others still read the old one, the new one goes into a spare column.
        SHARE(column, row, width) {
            T sum = TILE(row, column);
            R diagonal = real_part(TILE(row, row));
            _Pragma("unroll 8")
            for (int above = 0; above < row; above++) {
                const T factor = TILE(above, row);
                sum = minus_product(sum, conjugate(factor), TILE(above, column));
                diagonal -= squared_modulus(factor);
            }
            is_definite &= !(diagonal <= 0);
            const R root = sqrt(diagonal);
            if (column > row) TILE(row, column) = sum / root;
            else TILE(row, spare) = from_real(root);
        }
    }
    MEET();
    SHARE(column, first_stored, width)
        for (int row = 0; row < size; row++)
            AT(u, row, column < size ? column : column + skipped) =
                column < row ? from_real(0) : column == row ? TILE(row, spare) : TILE(row, column);
    if (!is_definite) atomic_or(flags + flag, 1);
}
