// An operand that is a matrix with any strides; see matmul_operand.cl.

typedef struct {
    global const $stored *data;
    index_t outers, outer_stride, depth_stride;
    // For how many depths, from a multiple of this, the stride holds.
    index_t segment;
} Operand_$name;

INLINE bool ${name}_locate(const Operand_$name x, index_t outer, index_t depth, index_t *at) {
    *at = outer * x.outer_stride + depth * x.depth_stride;
    return true;
}
