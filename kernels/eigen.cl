// Eigenvalues and eigenvectors of real symmetric matrices, in three stages.
//
// 1. Householder reflections reduce A to a tridiagonal T = Q^T A Q, with a launch for each column.
// 2. Bisection finds each eigenvalue of T by itself.
// 3. A twisted factorisation of T - value gives that eigenvalue's vector.
//
// `work` is a stack of matrices with `height` rows of `size` elements:
//
//     A | Q, if it is wanted | two Reflections | T's diagonal | T's other diagonal

#define GROUP $group
#define ROWS $rows
#define PROBES $probes

#define DIAGONAL (work + ((get_group_id(1) + 1) * height - 2) * size)
#define EACH_COLUMN(j) _Pragma("unroll 1") for (long j = step + id; j < size; j += GROUP)
#define MEET() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)

// Within these norms, nothing that matters overflows or vanishes when it is squared.
#define LEAST_NORM 0x1p-350
#define GREATEST_NORM 0x1p350
#define NEGLIGIBLE_SQUARES 0x1p-900

// I - v v^T, with the product of v and each row of A and Q. It takes three rows of `work`.
typedef struct { global double *v, *products; } Reflection;

INLINE Reflection reflection(global double *diagonal, long size, long step) {
    Reflection result;
    result.v = diagonal - (step & 1 ? 3 : 6) * size;
    result.products = result.v + size;
    return result;
}

#define SHARES 16

// Leaves SHARES partial sums at the start of each of the first `count` lines.
INLINE void gather_terms(local double (*terms)[GROUP], int count) {
    MEET();
    _Pragma("unroll 1")
    for (int task = get_local_id(0); task < count * SHARES; task += GROUP) {
        local double *own = terms[task / SHARES] + task % SHARES;
        double sum = 0;
        UNROLL for (int i = 0; i < GROUP; i += SHARES) sum += own[i];
        *own = sum;
    }
    MEET();
}

INLINE double total(local const double *shares) {
    double sum = 0;
    UNROLL for (int i = 0; i < SHARES; i++) sum += shares[i];
    return sum;
}

// Applies the last step's reflection to the rows after `step`, and in the same pass multiplies them
// by the next one's vector. That comes from row `step`, which each group works out for itself.
//
// With w = A v - (v^T A v / 2) v, a reflection subtracts v w^T + w v^T from A. Unfused, that keeps
// A exactly symmetric. For a row of Q, take its element of v for zero.
kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void eigen_reduce(global double *work, long size, long height, long rows, long step) {
    local double curvatures[1][GROUP], dots[ROWS + 1][GROUP];
    const int id = get_local_id(0);
    const long first = step + 1 + get_group_id(0) * ROWS;
    global double *matrix = work + get_group_id(1) * height * size, *diagonal = DIAGONAL;
    const Reflection last = reflection(diagonal, size, step + 1);
    const Reflection next = reflection(diagonal, size, step);

    double curvature = 0;
    EACH_COLUMN(j) curvature += last.v[j] * last.products[j];
    curvatures[0][id] = curvature;
    gather_terms(curvatures, 1);
    curvature = total(curvatures[0]) / 2;

    // The first of these lines is row `step`. Past the end, that row stands in and is not stored.
    double v[ROWS + 1], w[ROWS + 1], sums[ROWS + 1];
#define IS_OWN(line) (line && first + line - 1 < rows)
#define ROW(line) (IS_OWN(line) ? first + line - 1 : step)
#define W(j) (last.products[j] - curvature * last.v[j])
#define REFLECTED(line, j) (matrix[ROW(line) * size + j] - (v[line] * W(j) + w[line] * last.v[j]))
    UNROLL for (int line = 0; line <= ROWS; line++) {
        v[line] = ROW(line) < size ? last.v[ROW(line)] : 0;
        w[line] = last.products[ROW(line)] - curvature * v[line];
        sums[line] = 0;
    }
    EACH_COLUMN(j) {
        double x[ROWS + 1];
        UNROLL for (int line = 0; line <= ROWS; line++) x[line] = REFLECTED(line, j);
        UNROLL for (int line = 0; line <= ROWS; line++) {
            if (IS_OWN(line)) matrix[ROW(line) * size + j] = x[line];
            if (j > step + 1) sums[line] = fma(x[line], x[0], sums[line]);
        }
    }
    UNROLL for (int line = 0; line <= ROWS; line++) dots[line][id] = sums[line];
    const long after = min(step + 1, size - 1);
    const double head = after > step ? REFLECTED(0, after) : 0;
    gather_terms(dots, ROWS + 1);

    // The next vector is (head - new_head, tail...) * scale.
    const double squares = total(dots[0]), length = sqrt(squares + head * head);
    const bool is_reduced = squares < NEGLIGIBLE_SQUARES;
    const double new_head = is_reduced ? head : -copysign(length, head);
    const double scale = is_reduced ? 0 : 1 / sqrt(length * (length + fabs(head)));
    if (id < ROWS && first + id < rows)
        next.products[first + id] =
            scale * fma(matrix[(first + id) * size + after], head - new_head, total(dots[id + 1]));
    if (get_group_id(0)) return;
    EACH_COLUMN(j) {
        const double x = REFLECTED(0, j);
        if (j == step) diagonal[step] = x, diagonal[size + step] = new_head;
        else next.v[j] = scale * (j == after ? x - new_head : x);
    }
}

// At least a third of T's norm, and NaN if T has one.
INLINE double rough_norm(global const double *diagonal, long size) {
    double norm = 0;
    for (long i = 0; i < 2 * size; i++) {
        const double element = fabs(diagonal[i]);
        norm = element > norm || isnan(element) ? element : norm;
    }
    return norm;
}

// A pivot of T - shift, from the one before it. It is kept off zero by far less than a rounding.
INLINE double next_pivot(double pivot, double shifted, double coupling, double norm) {
    const double next = shifted - coupling * coupling / pivot, least = norm * 0x1p-106;
    return fabs(next) > least ? next : next > 0 ? least : -least;
}

// Maps the bits of a double to an integer of the same rank, and back.
INLINE long ranked(long bits) { return bits < 0 ? LONG_MIN - bits : bits; }

// A group narrows down one eigenvalue until no double lies between its bounds. As many eigenvalues
// are at or below a shift as T - shift has negative pivots. Out of range, the result is NaN.
kernel __attribute__((reqd_work_group_size(PROBES, 1, 1)))
void eigen_bisect(global const double *work, long size, long height, global double *values) {
    local int probes_below;
    const int id = get_local_id(0);
    const long number = get_group_id(0);
    global const double *diagonal = DIAGONAL, *couplings = diagonal + size;
    const double norm = rough_norm(diagonal, size);
    long low = ranked(as_long(-4 * norm)), high = ranked(as_long(4 * norm));
    const bool is_in_range = norm > LEAST_NORM && norm < GREATEST_NORM;
    ulong width = is_in_range ? (ulong)high - (ulong)low : 0;
    while (width > 1) {
        const ulong stride = (width + PROBES - 1) / PROBES;
        const double shift = as_double(ranked((ulong)low + (id + 1) * stride));
        double pivot = 1, coupling = 0;
        long count = 0;
        _Pragma("unroll 2")
        for (long i = 0; i < size; i++) {
            pivot = next_pivot(pivot, diagonal[i] - shift, coupling, norm);
            coupling = couplings[i];
            count += pivot < 0;
        }
        if (!id) probes_below = 0;
        MEET();
        if (count <= number) atomic_inc(&probes_below);
        MEET();
        low = (ulong)low + probes_below * stride;
        width = stride;
        MEET();
    }
    if (!id)
        values[get_group_id(1) * size + number] = is_in_range ? as_double(ranked(low + 1)) : NAN;
}

// A work-item fills one column of `vectors`. It factors T - value from both ends, and joins the two
// in the row where that leaves the least residual, which is where the vector is largest.
kernel void eigen_vectors(global const double *work, long size, long height,
                          global const double *values, global double *restrict scratch,
                          global double *restrict vectors) {
    const long number = get_global_id(0), matrix = get_group_id(1);
    if (number >= size) return;
    global const double *diagonal = DIAGONAL, *couplings = diagonal + size;
    global double *from_top = scratch + matrix * size * size + number;
    global double *vector = vectors + matrix * size * size + number, *from_bottom = vector;
    const double norm = rough_norm(diagonal, size), value = values[matrix * size + number];

    double down = 1, up = 1;
    for (long i = 0, k = size - 1; i < size; i++, k--) {
        down = next_pivot(down, diagonal[i] - value, i ? couplings[i - 1] : 0, norm);
        up = next_pivot(up, diagonal[k] - value, couplings[k], norm);
        from_top[i * size] = down;
        from_bottom[k * size] = up;
    }
    long twist = 0;
    double least = INFINITY;
    for (long i = 0; i < size; i++) {
        const double residual =
            fabs(from_top[i * size] + from_bottom[i * size] - (diagonal[i] - value));
        if (residual < least) least = residual, twist = i;
    }
    double element = vector[twist * size] = 1, squares = 1;
    for (long i = twist - 1; i >= 0; i--) {
        vector[i * size] = element *= -couplings[i] / from_top[i * size];
        squares += element * element;
    }
    element = 1;
    for (long i = twist + 1; i < size; i++) {
        vector[i * size] = element *= -couplings[i - 1] / from_bottom[i * size];
        squares += element * element;
    }
    const double scale = 1 / sqrt(squares);
    for (long i = 0; i < size; i++) vector[i * size] *= scale;
}
