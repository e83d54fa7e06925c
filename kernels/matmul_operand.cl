// Reads one operand of a matrix product, with any strides. Instantiated once for `a`, once for `b`.
//
// Both are seen as (outer, depth): the outer index is a row of `a` and a column of `b`.

// Whether memory runs along the depth, and whether runs of four can be read as one vector.
#define ${name}_ALONG_DEPTH $along_depth
#define ${name}_ALIGNED $aligned

typedef struct {
    global const $stored *data;
    index_t outers, outer_stride, depth_stride;
} Operand_$name;

INLINE $T ${name}_element(const Operand_$name x, index_t outer, index_t depth) {
    const $stored value = x.data[outer * x.outer_stride + depth * x.depth_stride];
    return $widen;
}

// Four neighbours in memory. Past `depth_end` they are zero. Past the last outer index they repeat
// the edge, which is cheaper than a test, and only feeds results that are never stored.
INLINE ${T}4 ${name}_run(const Operand_$name x, index_t outer, index_t depth, index_t depth_end) {
#if $aligned
    outer = min(outer, x.outers - ($along_depth ? 1 : 4));
    global const $stored *run = x.data + (outer * x.outer_stride + depth * x.depth_stride);
    return depth < depth_end ? $load_run : (${T}4)(0);
#else
    $T run[4];
    UNROLL for (int i = 0; i < 4; i++) {
        const index_t o = min(outer + ($along_depth ? 0 : i), x.outers - 1);
        const index_t d = depth + ($along_depth ? i : 0);
        run[i] = d < depth_end ? ${name}_element(x, o, d) : 0;
    }
    return (${T}4)(run[0], run[1], run[2], run[3]);
#endif
}

// The block of four outer indices by four depths that starts here, as block[depth][outer].
INLINE void ${name}_block(
    $T block[4][4], const Operand_$name x, index_t outer, index_t depth, index_t depth_end
) {
    UNROLL for (int i = 0; i < 4; i++) {
#if $along_depth
        const ${T}4 run = ${name}_run(x, outer + i, depth, depth_end);
        block[0][i] = run.x, block[1][i] = run.y, block[2][i] = run.z, block[3][i] = run.w;
#else
        const ${T}4 run = ${name}_run(x, outer, depth + i, depth_end);
        block[i][0] = run.x, block[i][1] = run.y, block[i][2] = run.z, block[i][3] = run.w;
#endif
    }
}
