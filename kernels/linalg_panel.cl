// What LU and QR share: one group factors PANEL columns of a large matrix, a column at a time.
//
// The panel's first RESIDENT rows live in local memory, and any others in a scratch buffer. Each
// row is cut into PARTS vectors, stored as [part][row]. A work-item sweeps whole rows, so its
// neighbours read the neighbouring vectors, and finished parts are never read again. A CPU's group
// is one work-item with long vectors, and has its cache in place of local memory.
//
// A step changes only the part that its column is in. When that part is finished, the later ones
// catch up on all its steps in one pass.

#include "linalg_scalar.cl"

#define GROUP $group
#define PANEL $panel
#define LANES $lanes
#define RESIDENT $resident
#define PARTS (PANEL / LANES)

typedef $Vector Vector;

#define PANEL_KERNEL kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define SHARE(index, begin, end) for (long index = (begin) + ID; index < (end); index += GROUP)
#define EACH_COLUMN(column, begin) \
    ROLLED for (int column = (begin) + ID; column < PANEL; column += GROUP)
#define ROLLED _Pragma("unroll 1")
#define BY_FOURS _Pragma("unroll 4")
#define ID (GROUP == 1 ? 0 : (int)get_local_id(0))

#if GROUP == 1
#define MEET()
#else
#define MEET() barrier(CLK_LOCAL_MEM_FENCE | CLK_GLOBAL_MEM_FENCE)
#endif

// Declares the panel, of `height` rows, and passes it to a function.
#define OPEN_PANEL(size)                           \
    local Vector resident[PARTS * (RESIDENT + 1)]; \
    global Vector *scratch = scratches + get_group_id(0) * size * PARTS;
#define PANEL_PARAMETERS local Vector *resident, global Vector *scratch, long height
#define THE_PANEL resident, scratch, height

// The odd distance between parts puts those of one row in different banks.
#define IN_LOCAL(row, part) (resident + (part) * (RESIDENT + 1) + (int)(row))
#define IN_SCRATCH(row, part) (scratch + (part) * height + (row))
#define IS_RESIDENT(row) (RESIDENT && WIDE(row) < RESIDENT)

INLINE Vector get_part(PANEL_PARAMETERS, long row, int part) {
    return IS_RESIDENT(row) ? *IN_LOCAL(row, part) : *IN_SCRATCH(row, part);
}

INLINE void set_part(PANEL_PARAMETERS, long row, int part, Vector value) {
    if (IS_RESIDENT(row)) *IN_LOCAL(row, part) = value;
    else *IN_SCRATCH(row, part) = value;
}

INLINE T get_element(PANEL_PARAMETERS, long row, uint column) {
    return IS_RESIDENT(row) ? ((local T *)IN_LOCAL(row, column / LANES))[column % LANES]
                            : ((global T *)IN_SCRATCH(row, column / LANES))[column % LANES];
}

INLINE void set_element(PANEL_PARAMETERS, long row, uint column, T value) {
    if (IS_RESIDENT(row)) ((local T *)IN_LOCAL(row, column / LANES))[column % LANES] = value;
    else ((global T *)IN_SCRATCH(row, column / LANES))[column % LANES] = value;
}

// In the square at the top of the panel, which is resident if anything is.
#define SQUARE(row, column)                                                              \
    ((SQUARE_SPACE T *)SQUARE_PART(row, (uint)(column) / LANES))[(uint)(column) % LANES]
#if RESIDENT
#define SQUARE_SPACE local
#define SQUARE_PART IN_LOCAL
#else
#define SQUARE_SPACE global
#define SQUARE_PART IN_SCRATCH
#endif

#define PART(row, part) get_part(THE_PANEL, row, part)

// A row of the panel in local memory.
typedef union { Vector parts[PARTS]; T elements[PANEL]; } Row;
typedef union { Vector vector; T elements[LANES]; } Lanes;

INLINE Vector minus_multiple(Vector a, T factor, Vector b) {
#if IS_COMPLEX
    Vector turned;
    turned.even = -b.odd;
    turned.odd = b.even;
    return a - factor.x * b - factor.y * turned;
#else
    return a - factor * b;
#endif
}

typedef struct { R merit; long row; } Candidate;

INLINE Candidate candidate(R merit, long row) {
    Candidate result;
    result.merit = merit;
    result.row = row;
    return result;
}

// A merit's leading 32 bits, which rank as it does, and are zero only if it is.
#if LARGEST_EXPONENT > 127
INLINE uint rank_of(R merit) { return merit > 0 ? max((uint)(as_ulong(merit) >> 32), 1u) : 0; }
INLINE R merit_of(uint rank) { return as_double((ulong)rank << 32); }
#else
INLINE uint rank_of(R merit) { return merit > 0 ? as_uint(merit) : 0; }
INLINE R merit_of(uint rank) { return as_float(rank); }
#endif

// The highest of every work-item's rank. `*highest` starts at zero.
INLINE uint group_highest(uint rank, local uint *highest) {
    if (GROUP == 1) return rank;
    atomic_max(highest, rank);
    MEET();
    return *highest;
}

// Copies `rows` rows from the panel to the matrix at `corner`, or else the other way. The loads of
// one round are in flight together.
INLINE void copy_rows(PANEL_PARAMETERS, global T *corner, long pitch, long rows, bool is_outward) {
    ROLLED for (long begin = ID; begin < rows * PARTS; begin += 8 * GROUP) {
        Vector values[8];
        UNROLL for (int i = 0; i < 8; i++) {
            const ulong index = min(begin + i * GROUP, rows * PARTS - 1), row = index / PARTS;
            values[i] = is_outward ? PART(row, index % PARTS)
                                   : ((global Vector *)(corner + row * pitch))[index % PARTS];
        }
        UNROLL for (int i = 0; i < 8; i++) {
            const ulong index = begin + i * GROUP, row = index / PARTS;
            if (row >= rows) continue;
            if (is_outward) ((global Vector *)(corner + row * pitch))[index % PARTS] = values[i];
            else set_part(THE_PANEL, row, index % PARTS, values[i]);
        }
    }
}

// Copies the first `rows` rows to `corner`, between barriers.
INLINE void store_panel(PANEL_PARAMETERS, global T *corner, long pitch, long rows) {
    MEET();
    copy_rows(THE_PANEL, corner, pitch, rows, true);
    MEET();
}

// Runs `body` for rows from `begin`, `stride` apart, where OWN_PART and OWN_ELEMENT are the row's.
// With a loop for each kind of memory, no access has to choose. Left to unroll them as it likes,
// NVIDIA's compiler takes twice as long, for slower code.
#define EACH_ROW(row, begin, stride, unrolling, body) {                         \
    int near = begin;                                                           \
    unrolling for (; near < (int)min(height, (long)RESIDENT); near += stride) { \
        typedef local T *Elements;                                              \
        local Vector *line = resident + near;                                   \
        const int row = near, apart = RESIDENT + 1;                             \
        body                                                                    \
    }                                                                           \
    unrolling for (long row = near; row < height; row += stride) {              \
        typedef global T *Elements;                                             \
        global Vector *line = scratch + row;                                    \
        const long apart = height;                                              \
        body                                                                    \
    }                                                                           \
}
#define OWN_PART(part) line[(part) * apart]
#define OWN_ELEMENT(column) ((Elements)&OWN_PART((column) / LANES))[(uint)(column) % LANES]

// This work-item's candidate from a column, from row `first`. A barrier comes first.
INLINE Candidate best_in_column(PANEL_PARAMETERS, int column, int first) {
    MEET();
    Candidate best = candidate(-1, LONG_MAX);
    EACH_ROW(row, first + ID, GROUP, ROLLED, {
        const R size = merit(OWN_ELEMENT(column));
        if (size > best.merit) best = candidate(size, row);
    })
    return best;
}

// In each row below `step`, turns that column's element into the multiplier scale * element /
// divisor, and subtracts that multiple of `top` from the rest of the part. Returns this work-item's
// candidate from the next column, from row `first`, if that is in the same part.
INLINE Candidate sweep(PANEL_PARAMETERS, int step, R scale, T divisor, local const Row *top,
                       int first) {
    const int part = step / LANES, next = min(step + 1, part * LANES + LANES - 1);
    const Vector own_top = top->parts[part], lane_numbers = (Vector)($lane_numbers);
    const T next_top = top->elements[next];
    Candidate best = candidate(-1, LONG_MAX);
    EACH_ROW(row, step + 1 + ID, GROUP, ROLLED, {
        const Vector old = OWN_PART(part);
        const T following = OWN_ELEMENT(next);
        const T multiplier = over(OWN_ELEMENT(step) * scale, divisor);
        const Vector reduced = minus_multiple(old, multiplier, own_top);
        OWN_PART(part) = select(old, reduced, lane_numbers > (R)(step % LANES));
        OWN_ELEMENT(step) = multiplier;
        const R size = merit(minus_product(following, multiplier, next_top));
        if (size > best.merit && row >= first) best = candidate(size, row);
    })
    return best;
}

// Below the rows of the `finished` part's steps, subtracts their multiples of `tops` from the later
// parts. A barrier comes first.
INLINE void catch_up(PANEL_PARAMETERS, int finished, local const Row *tops) {
    MEET();
    ROLLED for (int part = finished + 1; part < PARTS; part++) {
        Vector own_tops[LANES];
        UNROLL for (int lane = 0; lane < LANES; lane++) own_tops[lane] = tops[lane].parts[part];
        EACH_ROW(row, (finished + 1) * LANES + ID, GROUP, ROLLED, {
            Lanes multipliers;
            multipliers.vector = OWN_PART(finished);
            Vector sum = OWN_PART(part);
            UNROLL for (int lane = 0; lane < LANES; lane++)
                sum = minus_multiple(sum, multipliers.elements[lane], own_tops[lane]);
            OWN_PART(part) = sum;
        })
    }
}
