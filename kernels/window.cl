// The geometry of a filter that slides over images; `Window` in graph.py defines the terms.

#define WINDOW_HEIGHT $size_down
#define WINDOW_WIDTH $size_across
#define STRIDE_DOWN $stride_down
#define STRIDE_ACROSS $stride_across
#define DILATION_DOWN $dilation_down
#define DILATION_ACROSS $dilation_across
#define SPACING_DOWN $spacing_down
#define SPACING_ACROSS $spacing_across

// Divides by multiplying (Granlund and Montgomery), since a GPU has no divider.
typedef struct { index_t value, magic, shift; } Divisor;

INLINE index_t divide(index_t n, const Divisor d) {
    if (sizeof(index_t) == 8) return (unsigned_index_t)n / d.value;
    return (mul_hi((uint)n, (uint)d.magic) + (uint)n) >> d.shift;
}

typedef struct {
    Divisor output_height, output_width;
    index_t height, width, top, left, image_stride, row_stride, column_stride;
} Images;

// Where an image starts, and where in it the filter's first tap lies.
typedef struct { index_t start, y, x; } Pixel;

INLINE Pixel output_pixel(const Images images, index_t position) {
    const index_t line = divide(position, images.output_width), image = divide(line, images.output_height);
    const Pixel pixel = {
        image * images.image_stride,
        (line - image * images.output_height.value) * STRIDE_DOWN - images.top,
        (position - line * images.output_width.value) * STRIDE_ACROSS - images.left,
    };
    return pixel;
}

// Whether there is an input pixel this far from the first tap, and if so where.
INLINE bool locate_tap(const Images images, const Pixel pixel, index_t down, index_t across, index_t *at) {
    const unsigned_index_t y = pixel.y + down, x = pixel.x + across;  // Negative becomes huge.
    const unsigned_index_t row = y / SPACING_DOWN, column = x / SPACING_ACROSS;
    *at = pixel.start + row * images.row_stride + column * images.column_stride;
    return (row < images.height) & (column < images.width)
        & (y % SPACING_DOWN == 0) & (x % SPACING_ACROSS == 0);
}
