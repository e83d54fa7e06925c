// Attention on any GPU. A work-item keeps ROWS queries and their results in registers, and all the
// members of its group read the same element of a key or value from local memory at once.

#include "attention_head.cl"

#define ROWS (BLOCK / GROUP)
#define ROW(r) (head.first_row + (r) * GROUP + (int)get_local_id(0))
#define STEP 8

// Copies TILE rows of `vectors` each, with zeros after the first `count`.
INLINE void stage(local float4 *tile, global const float *rows, long stride, int count, int vectors) {
    UNROLL for (int first = 0; first < TILE * vectors; first += GROUP) {
        const int at = first + get_local_id(0), row = at / vectors;
        if (at < TILE * vectors)
            tile[at] = row < count ? ((global const float4 *)(rows + row * stride))[at % vectors] : (float4)(0);
    }
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void attention(global const float *query, global const float *key, global const float *value,
               global const Mask *mask, global float *result, const Problem problem,
               const float scale, const float blind) {
    local float4 keys[TILE * DEPTH / 4], values[TILE * WIDTH / 4];
    local float offsets[TILE];
    const Head head = locate(query, key, value, mask, result, problem);

    float4 own[ROWS][DEPTH / 4], sums[ROWS][WIDTH / 4];
    float peak[ROWS], total[ROWS];
    UNROLL for (int r = 0; r < ROWS; r++) {
        global const float *row = head.query + min(ROW(r), head.last_row) * head.query_row;
        UNROLL for (int d = 0; d < DEPTH / 4; d++) own[r][d] = ((global const float4 *)row)[d];
        UNROLL for (int w = 0; w < WIDTH / 4; w++) sums[r][w] = 0;
        peak[r] = -FLT_MAX, total[r] = 0;
    }

    for (int first = 0; first < head.end; first += TILE) {
        const int count = min(head.end - first, TILE);
        barrier(CLK_LOCAL_MEM_FENCE);
        stage(keys, head.key + first * head.key_row, head.key_row, count, DEPTH / 4);
        stage(values, head.value + first * head.value_row, head.value_row, count, WIDTH / 4);
        if (get_local_id(0) < TILE) offsets[get_local_id(0)] = shared_offset(head, first + get_local_id(0));
        barrier(CLK_LOCAL_MEM_FENCE);

        for (int step = 0; step < count; step += STEP) {
            float scores[ROWS][STEP];
            UNROLL for (int d = 0; d < DEPTH / 4; d++)
                UNROLL for (int k = 0; k < STEP; k++)
                    UNROLL for (int r = 0; r < ROWS; r++) {
                        const float4 a = own[r][d], b = keys[(step + k) * (DEPTH / 4) + d];
                        const float sum = d ? fma(a.x, b.x, scores[r][k]) : a.x * b.x;
                        scores[r][k] = fma(a.w, b.w, fma(a.z, b.z, fma(a.y, b.y, sum)));
                    }
            UNROLL for (int r = 0; r < ROWS; r++) {
                const float earlier = peak[r];
                UNROLL for (int k = 0; k < STEP; k++) {
                    scores[r][k] = score_of(head, scores[r][k] * scale, offsets[step + k], ROW(r), first + step + k);
                    peak[r] = fmax(peak[r], scores[r][k]);
                }
                const float fading = exp(earlier - peak[r]);
                float added = 0;
                UNROLL for (int k = 0; k < STEP; k++) added += scores[r][k] = exp(scores[r][k] - peak[r]);
                total[r] = fma(total[r], fading, added);
                UNROLL for (int w = 0; w < WIDTH / 4; w++) sums[r][w] *= fading;
            }
            UNROLL for (int k = 0; k < STEP; k++)
                UNROLL for (int w = 0; w < WIDTH / 4; w++)
                    UNROLL for (int r = 0; r < ROWS; r++)
                        sums[r][w] = fma((float4)(scores[r][k]), values[(step + k) * (WIDTH / 4) + w], sums[r][w]);
        }
    }

    UNROLL for (int r = 0; r < ROWS; r++)
        if (ROW(r) <= head.last_row) {
            global float4 *row = (global float4 *)(head.result + ROW(r) * head.result_row);
            UNROLL for (int w = 0; w < WIDTH / 4; w++) row[w] = sums[r][w] * share_of(total[r], blind);
        }
}
