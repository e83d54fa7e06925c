// Finds which piece of the work `tile` is. Tiles run down bands a few rows tall, so that the ones
// in flight together share their operands in cache.
const index_t tiles_per_matrix = $tile_rows * $tile_columns, layer = tile / tiles_per_matrix;
const index_t split = layer / $batches, batch = layer - split * $batches;
const index_t in_matrix = tile - layer * tiles_per_matrix;
const index_t band_row = in_matrix / ($band * $tile_columns) * $band;
const index_t band_height = min((index_t)$band, $tile_rows - band_row);
const index_t in_band = in_matrix - band_row * $tile_columns;
const index_t tile_row = band_row + in_band % band_height, tile_column = in_band / band_height;
