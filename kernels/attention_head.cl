// What both attention kernels know about their operands. They compute
// softmax(query @ key.T * scale + mask) @ value a few keys at a time, without storing the scores,
// and rescale their running sums to the largest score so far.

#define GROUP $group
// The queries that a work-group takes, and the keys that it stages in local memory at a time.
#define BLOCK $block
#define TILE $tile
// The lengths of a key and of a value.
#define DEPTH $depth
#define WIDTH $width
#define IS_CAUSAL $is_causal
// 0 for no mask, 1 for one that all queries share, and 2 for one that they do not.
#define MASK_AXES $mask_axes

#if $mask_is_boolean
typedef uchar Mask;
INLINE float offset_of(Mask is_seen) { return is_seen ? 0 : -INFINITY; }
INLINE float masked(float score, float offset) { return offset == 0 ? score : offset; }
#else
typedef float Mask;
INLINE float offset_of(Mask offset) { return offset; }
INLINE float masked(float score, float offset) { return score + offset; }
#endif

// Where a stack of matrices lies. Only a mask's columns may be apart.
typedef struct { long offset, batch[3], row, column; } Place;
typedef struct { Place query, key, value, mask, result; long batch[3], queries, keys; } Problem;

// This work-group's matrices. Its queries start at `first_row`, and see no key from `end` on.
typedef struct {
    global const float *query, *key, *value;
    global const Mask *mask;
    global float *result;
    long query_row, key_row, value_row, mask_row, mask_column, result_row;
    int first_row, last_row, end;
} Head;

#define START_OF(place) (place.offset + outer * place.batch[0] + middle * place.batch[1] + inner * place.batch[2])

INLINE Head locate(global const float *query, global const float *key, global const float *value,
                   global const Mask *mask, global float *result, const Problem p) {
    const uint blocks = (p.queries + BLOCK - 1) / BLOCK, matrix = (uint)get_group_id(0) / blocks;
    const uint inner = matrix % (uint)p.batch[2], rest = matrix / (uint)p.batch[2];
    const uint middle = rest % (uint)p.batch[1], outer = rest / (uint)p.batch[1];
    const int first_row = (uint)get_group_id(0) % blocks * BLOCK;
    const Head head = {
        query + START_OF(p.query), key + START_OF(p.key), value + START_OF(p.value),
        mask + START_OF(p.mask), result + START_OF(p.result),
        p.query.row, p.key.row, p.value.row, p.mask.row, p.mask.column, p.result.row,
        first_row, p.queries - 1, IS_CAUSAL ? min((int)p.keys, first_row + BLOCK) : p.keys};
    return head;
}

// What every query adds to its score for a key, which may be past the end.
INLINE float shared_offset(const Head head, int column) {
    if (column >= head.end) return -INFINITY;
    return MASK_AXES == 1 ? offset_of(head.mask[column * head.mask_column]) : 0;
}

INLINE float score_of(const Head head, float scaled, float offset, int row, int column) {
    float score = masked(scaled, offset);
    if (MASK_AXES == 2) {
        const long at = min(row, head.last_row) * head.mask_row + min(column, head.end - 1) * head.mask_column;
        score = masked(score, offset_of(head.mask[at]));
    }
    return IS_CAUSAL && column > row ? -INFINITY : score;
}

// What makes a query's sums a mean. `blind` is the result for one that saw no key.
INLINE float share_of(float total, float blind) { return total == 0 ? blind : 1 / total; }
