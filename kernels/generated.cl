// Opens every kernel whose slots the compiler fills.

typedef $index index_t;
typedef u$index unsigned_index_t;

// Sizes, strides, offsets and Python scalars: everything that can change without a new build.
typedef struct { $fields } Numbers;

$headers
