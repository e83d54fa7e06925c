// Copies up to PIECES small stored arrays into their places in one result, with one launch.
// Each is seen as rows, which are the axes before the joined one, by columns, which are the rest.

#define PIECES $pieces

typedef struct { long start, row_stride, column_stride, columns, target; } Piece;
typedef struct { long rows, target_row_stride; Piece pieces[PIECES]; } Numbers;

kernel void concatenate(global $T *result, $parameters, const Numbers numbers) {
    global const $T *const sources[] = {$sources};
    const Piece piece = numbers.pieces[get_group_id(1)];
    const uint element = get_global_id(0), columns = piece.columns;
    if (element >= numbers.rows * columns) return;
    const long row = element / columns, column = element % columns;
    result[piece.target + row * numbers.target_row_stride + column] =
        sources[get_group_id(1)][piece.start + row * piece.row_stride + column * piece.column_stride];
}
