#include "kernels/poly/views.h"

#include "base/numbers.h"
#include "kernels/poly/print.h"
#include "kernels/poly/statements.h"
#include "kernels/poly/tiling.h"

static int tile_size(const TiledNest *nest, LoopDim dim) {
    int size = loop_dim_extent(&nest->op, dim);
    for (int i = 0; i < nest->tile_depth; i++)
        if (nest->levels[i].dim == dim)
            size = (int)min_int(size, nest->levels[i].step);
    return size;
}

/* From each instance to its tile, which has a coordinate for each loop that is cut. */
static isl_union_map *map_to_tiles(const TiledNest *nest, const Statements *statements) {
    Text map = {0};
    text_printf(&map, "{ [");
    for (int dim = 0; dim < DIM_COUNT; dim++)
        text_printf(&map, "%s, ", loop_dim_name(dim));
    text_printf(&map, "rank] -> Tile[");
    for (int dim = 0, cut = 0; dim < DIM_COUNT; dim++)
        if (tile_size(nest, dim) < loop_dim_extent(&nest->op, dim))
            text_printf(&map, "%s%s_tile = floor(%s / %d)", cut++ ? ", " : "", loop_dim_name(dim),
                        loop_dim_name(dim), tile_size(nest, dim));
    text_printf(&map, "] }");
    isl_union_map *tiles = isl_union_map_read_from_str(statements->ctx, text_string(&map));
    text_free(&map);
    tiles = isl_union_map_apply_range(isl_union_map_copy(statements->placement), tiles);
    return isl_union_map_intersect_domain(tiles, isl_union_set_copy(statements->domain));
}

static void print_map(const char *title, isl_union_map *map, Text *text) {
    map = isl_union_map_coalesce(map);
    poly_print_notation(title, isl_union_map_to_str(map), text);
    isl_union_map_free(map);
}

static void print_tiles(const TiledNest *nest, const Statements *statements, Text *text) {
    isl_union_map *tiles = map_to_tiles(nest, statements);
    isl_union_map *between = isl_union_map_union(isl_union_map_copy(statements->ordered),
                                                 isl_union_map_copy(statements->reduction));
    between = isl_union_map_apply_domain(between, isl_union_map_copy(tiles));
    between = isl_union_map_apply_range(between, isl_union_map_copy(tiles));
    between = isl_union_map_subtract(
        between, isl_union_set_identity(isl_union_map_range(isl_union_map_copy(tiles))));
    print_map("tiles", tiles, text);
    print_map("dependences between tiles", between, text);
}

static bool describe_tiles(const TiledNest *nest, Text *text, Error *error) {
    Statements statements;
    bool ok = statements_build(&nest->op, false, &statements, error);
    if (ok)
        print_tiles(nest, &statements, text);
    ok = ok && (isl_ctx_last_error(statements.ctx) == isl_error_none ||
                statements_fail(&statements, error));
    statements_free(&statements);
    return ok;
}

bool poly_describe_view(const Op *task, const TiledNest *nest, View view, Text *text,
                        Error *error) {
    for (int dim = 0; dim < DIM_COUNT; dim++)
        if (loop_dim_extent(task, dim) != loop_dim_extent(&nest->op, dim)) {
            text_printf(text, "// run as ");
            op_describe(&nest->op, text);
            text_printf(text, "\n");
            break;
        }
    if (view == VIEW_SETS)
        return describe_tiles(nest, text, error);
    if (view == VIEW_SCHEDULE)
        return poly_describe_tree(&nest->op, nest->levels, nest->count, text, error);
    poly_describe_nest(&nest->op, nest->levels, nest->count, text);
    return true;
}
