// Attention on NVIDIA's tensor cores. Each float32 is split into a high and a low TF32, and a
// product is the three products of parts that matter.
//
// A warp takes STRIPS strips of 16 queries. Of every 16 x 8 fragment of queries, scores or results,
// a thread has two neighbouring columns in each of two rows. mma.sync expects the columns of its
// first operand in another order, but any order gives the same sum if the second operand has it
// too. So the scores go from the first product to the second without leaving their registers.

#include "attention_head.cl"

#define STRIPS (2 * BLOCK / GROUP)
#define ROW(r) (head.first_row + thread / 32 * 16 * STRIPS + 8 * (r) + line)
// A staged unit is two numbers that are neighbours in a sum: high, high, low, low. The pitches put
// the eight units that are read together in different banks.
#define KEY_PITCH (DEPTH / 2 | 4)
#define VALUE_PITCH (WIDTH + 2)
#define KEY_UNITS (TILE * DEPTH / 2)
#define VALUE_UNITS (TILE / 2 * WIDTH)
#define EACH_UNIT(units) UNROLL for (int i = 0, at = thread; i < (units + GROUP - 1) / GROUP; i++, at += GROUP)

// The tensor cores drop the last 13 bits of each part. The low part of NaN or infinity is NaN.
INLINE float4 split(float2 x) {
    const float2 high = as_float2((as_uint2(x) + 0x1000) & 0xFFFFE000);
    return (float4)(high, x - high);
}

INLINE void add_product(float *sums, float2 upper, float2 lower, float2 b) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32"
        " {%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(as_uint(upper.x)), "r"(as_uint(lower.x)), "r"(as_uint(upper.y)), "r"(as_uint(lower.y)),
          "r"(as_uint(b.x)), "r"(as_uint(b.y)));
}

// The value of the thread whose number differs in the bit `distance`.
INLINE float exchange(float value, int distance) {
    asm volatile("shfl.sync.bfly.b32 %0, %0, %1, 31, 0xFFFFFFFF;" : "+f"(value) : "r"(distance));
    return value;
}

// For each row, two columns of `a @ b`, where `b` has `steps` units that are `stride` apart. Tensor
// cores truncate as they add, so the small products are summed apart from the large.
#define MULTIPLY(product, a, b, steps, stride)                                                \
    UNROLL for (int strip = 0; strip < STRIPS; strip++) {                                     \
        float small[4] = {0}, large[4] = {0};                                                 \
        UNROLL for (int s = 0; s < steps; s++) {                                              \
            const float4 upper = a[2 * strip][s], lower = a[2 * strip + 1][s], unit = (b)[s * (stride)]; \
            add_product(small, upper.hi, lower.hi, unit.lo);                                  \
            add_product(large, upper.lo, lower.lo, unit.lo);                                  \
            add_product(small, upper.lo, lower.lo, unit.hi);                                  \
        }                                                                                     \
        product[2 * strip] = (float2)(large[0] + small[0], large[1] + small[1]);              \
        product[2 * strip + 1] = (float2)(large[2] + small[2], large[3] + small[3]);          \
    }

INLINE float2 load_pair(global const float *row, int pair) { return ((global const float2 *)row)[pair]; }

// Splitting an infinity gives NaN, so a result that is not finite is computed again without it.
INLINE float2 attend_plainly(const Head head, int row, int pair, float scale, float blind) {
    float peak = -FLT_MAX, total = 0;
    float2 sums = 0;
    for (int column = 0; column < head.end; column++) {
        float score = 0;
        for (int d = 0; d < DEPTH; d++)
            score = fma(head.query[row * head.query_row + d], head.key[column * head.key_row + d], score);
        score = score_of(head, score * scale, shared_offset(head, column), row, column);
        const float fading = exp(peak - fmax(peak, score));
        peak = fmax(peak, score);
        total = total * fading + exp(score - peak);
        sums = sums * fading + exp(score - peak) * load_pair(head.value + column * head.value_row, pair);
    }
    return sums * share_of(total, blind);
}

kernel __attribute__((reqd_work_group_size(GROUP, 1, 1)))
void attention_mma(global const float *query, global const float *key, global const float *value,
                   global const Mask *mask, global float *result, const Problem problem,
                   const float scale, const float blind) {
    local float4 keys[TILE * KEY_PITCH], values[TILE / 2 * VALUE_PITCH];
    local float offsets[TILE];
    const Head head = locate(query, key, value, mask, result, problem);
    const int thread = get_local_id(0), line = thread % 32 / 4, seat = thread % 4;

    float4 own[2 * STRIPS][DEPTH / 8];
    float2 sums[2 * STRIPS][WIDTH / 8];
    float peak[2 * STRIPS], total[2 * STRIPS];
    UNROLL for (int r = 0; r < 2 * STRIPS; r++) {
        global const float *row = head.query + min(ROW(r), head.last_row) * head.query_row;
        UNROLL for (int s = 0; s < DEPTH / 8; s++) own[r][s] = split(load_pair(row, 4 * s + seat));
        UNROLL for (int n = 0; n < WIDTH / 8; n++) sums[r][n] = 0;
        peak[r] = -FLT_MAX, total[r] = 0;
    }

    // Each pass starts to load the next tile before it multiplies. The first pass only loads.
    float2 next_keys[(KEY_UNITS + GROUP - 1) / GROUP], next_values[(VALUE_UNITS + GROUP - 1) / GROUP];
    float next_offset;
    for (int first = -TILE; first < head.end; first += TILE) {
        if (first >= 0) {
            barrier(CLK_LOCAL_MEM_FENCE);
            EACH_UNIT(KEY_UNITS)
                if (at < KEY_UNITS) keys[at / (DEPTH / 2) * KEY_PITCH + at % (DEPTH / 2)] = split(next_keys[i]);
            EACH_UNIT(VALUE_UNITS)
                if (at < VALUE_UNITS) values[at / WIDTH * VALUE_PITCH + at % WIDTH] = split(next_values[i]);
            if (thread < TILE) offsets[thread] = next_offset;
            barrier(CLK_LOCAL_MEM_FENCE);
        }
        EACH_UNIT(KEY_UNITS) {
            const int column = first + TILE + at / (DEPTH / 2);
            next_keys[i] = column < head.end ? load_pair(head.key + column * head.key_row, at % (DEPTH / 2)) : (float2)(0);
        }
        EACH_UNIT(VALUE_UNITS) {
            const int column = first + TILE + at / WIDTH * 2;
            global const float *element = head.value + column * head.value_row + at % WIDTH;
            next_values[i] = (float2)(column < head.end ? *element : 0, column + 1 < head.end ? element[head.value_row] : 0);
        }
        next_offset = shared_offset(head, first + TILE + thread % TILE);
        if (first < 0) continue;

        float2 scores[TILE / 8][2 * STRIPS];
        UNROLL for (int n = 0; n < TILE / 8; n++)
            MULTIPLY(scores[n], own, keys + (8 * n + line) * KEY_PITCH + seat, DEPTH / 8, 4)

        float4 weights[2 * STRIPS][TILE / 8];
        float fading[2 * STRIPS];
        UNROLL for (int r = 0; r < 2 * STRIPS; r++) {
            float largest = peak[r];
            UNROLL for (int n = 0; n < TILE / 8; n++) {
                const int k = 8 * n + 2 * seat;
                scores[n][r] = (float2)(score_of(head, scores[n][r].x * scale, offsets[k], ROW(r), first + k),
                                        score_of(head, scores[n][r].y * scale, offsets[k + 1], ROW(r), first + k + 1));
                largest = fmax(largest, fmax(scores[n][r].x, scores[n][r].y));
            }
            largest = fmax(largest, exchange(largest, 1));
            largest = fmax(largest, exchange(largest, 2));
            fading[r] = exp2((peak[r] - largest) * M_LOG2E_F), peak[r] = largest;
            float added = 0;
            UNROLL for (int n = 0; n < TILE / 8; n++) {
                const float2 powers = exp2((scores[n][r] - largest) * M_LOG2E_F);
                added += powers.x + powers.y;
                weights[r][n] = split(powers);
            }
            total[r] = fma(total[r], fading[r], added);
        }

        UNROLL for (int n = 0; n < WIDTH / 8; n++) {
            float2 added[2 * STRIPS];
            MULTIPLY(added, weights, values + seat * VALUE_PITCH + 8 * n + line, TILE / 8, 4 * VALUE_PITCH)
            UNROLL for (int r = 0; r < 2 * STRIPS; r++) sums[r][n] = fma(sums[r][n], (float2)(fading[r]), added[r]);
        }
    }

    uint doubtful = 0;
    UNROLL for (int r = 0; r < 2 * STRIPS; r++) {
        total[r] += exchange(total[r], 1);
        total[r] += exchange(total[r], 2);
        const float share = share_of(total[r], blind);
        if (ROW(r) <= head.last_row) UNROLL for (int n = 0; n < WIDTH / 8; n++) {
            const float2 mean = sums[r][n] * share;
            ((global float2 *)(head.result + ROW(r) * head.result_row))[4 * n + seat] = mean;
            doubtful |= (uint)!isfinite(mean.x + mean.y) << r;
        }
    }
    for (int r = 0; doubtful >> r; r++)
        for (int pair = seat; pair < WIDTH / 2 && doubtful >> r & 1; pair += 4)
            ((global float2 *)(head.result + ROW(r) * head.result_row))[pair] = attend_plainly(head, ROW(r), pair, scale, blind);
}
