// Random bits and integers, each a function of a counter and a seed and of nothing else.
//
// The generator is Philox 4x32-10, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
// easy as 1, 2, 3" (2011).

typedef struct {
    uint a, b, c, d;
} RandomBits;

#if HAS_PTX
typedef uint RandomWord;
#define LOW_PRODUCT(word, factor) ((word) * (factor))
#define HIGH_PRODUCT(word, factor) mul_hi(word, factor)
#else
// Only the low half of a word counts. Leaving it wide saves a CPU's vectors the shuffles.
typedef ulong RandomWord;
#define LOW_PRODUCT(word, factor) (((word) & UINT_MAX) * (factor))
#define HIGH_PRODUCT(word, factor) (LOW_PRODUCT(word, factor) >> 32)
#endif

// The 128-bit counter is `counter`, then `stream`. Each number's low half is its first word.
INLINE RandomBits philox(ulong counter, ulong stream, ulong key) {
    RandomWord a = counter, b = counter >> 32, c = stream, d = stream >> 32;
    UNROLL for (RandomWord turn = 0; turn < 10; turn++) {
        const RandomWord first = a, third = c;
        a = HIGH_PRODUCT(third, 0xCD9E8D57u) ^ b ^ ((RandomWord)key + turn * 0x9E3779B9u);
        b = LOW_PRODUCT(third, 0xCD9E8D57u);
        c = HIGH_PRODUCT(first, 0xD2511F53u) ^ d ^ ((RandomWord)(key >> 32) + turn * 0xBB67AE85u);
        d = LOW_PRODUCT(first, 0xD2511F53u);
    }
    const RandomBits x = {(uint)a, (uint)b, (uint)c, (uint)d};
    return x;
}

// The whole part of `count` times the 96-bit fraction 0.abc, where a count of zero means 2**64.
// No result is likelier than another by more than one part in 2**96 / count.
INLINE ulong random_below(RandomBits x, ulong count) {
    const ulong low = (uint)count, high = count >> 32;
    const ulong middle = x.b * low + (x.c * low >> 32), top = x.a * low + (middle >> 32);
    const ulong first = x.c * high + (uint)middle, second = x.b * high + (uint)top + (first >> 32);
    return count ? x.a * high + (top >> 32) + (second >> 32) : (ulong)x.a << 32 | x.b;
}

// One round's function in `random_place`: a keyed hash of `value`, below `count`.
INLINE uint random_step(uint value, uint first_key, uint second_key, uint count) {
    uint hash = (value + first_key) * 0xD2511F53u;
    hash = (hash ^ hash >> 16 ^ second_key) * 0xCD9E8D57u;
    hash = (hash ^ hash >> 15) * 0x9E3779B9u;
    return (ulong)hash * count >> 32;
}

// Where the permutation of 0..length-1 that `key` chooses takes `index`. This needs no sort, and
// no memory: it is a Feistel cipher on a grid of `rows` by 2**`column_bits`, which is a little
// larger than `length`, repeated until it lands inside again. Adding, where the usual cipher takes
// an exclusive or, allows any number of rows and reaches the odd permutations too.
INLINE long random_place(RandomBits key, long index, long length, uint rows, uint column_bits) {
    const uint columns = 1u << column_bits;
    uint row = index >> column_bits, column = index & (columns - 1);
    do {
        UNROLL for (uint turn = 0; turn < 8; turn++) {
            row += random_step(column, key.a + turn * 0x9E3779B9u, key.b, rows);
            row = min(row, row - rows);
            column += random_step(row, key.c + turn * 0xBB67AE85u, key.d, columns);
            column &= columns - 1;
        }
        index = (long)row << column_bits | column;
    } while (index >= length);
    return index;
}
