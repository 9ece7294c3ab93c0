#include "kernels/poly/tiling.h"

#include <string.h>

#include <isl/aff.h>
#include <isl/schedule.h>
#include <isl/schedule_node.h>
#include <isl/set.h>
#include <isl/val.h>

#include "base/memory.h"
#include "kernels/poly/print.h"
#include "kernels/poly/statements.h"

static void start_spans(const Op *op, int spans[DIM_COUNT]) {
    for (int dim = 0; dim < DIM_COUNT; dim++)
        spans[dim] = loop_dim_extent(op, dim);
}

/* Puts a band of one loop above NODE, which it takes with LOOP, and returns the band's child. */
static isl_schedule_node *insert_loop(isl_schedule_node *node, isl_union_pw_aff *loop,
                                      bool parallel) {
    loop = isl_union_pw_aff_gist(loop, isl_schedule_node_get_domain(node));
    node = isl_schedule_node_insert_partial_schedule(
        node, isl_multi_union_pw_aff_from_union_pw_aff(loop));
    node = isl_schedule_node_band_member_set_coincident(node, 0, parallel);
    return isl_schedule_node_child(node, 0);
}

/* Adds LEVEL's loop, which counts tiles, and leaves in PLACES each instance's place in its tile. */
static isl_schedule_node *insert_level(isl_schedule_node *node, const LoopLevel *level,
                                       isl_multi_union_pw_aff **places) {
    isl_val *step = isl_val_int_from_si(isl_schedule_node_get_ctx(node), level->step);
    isl_union_pw_aff *place = isl_multi_union_pw_aff_get_at(*places, level->dim);
    isl_union_pw_aff *tile = isl_union_pw_aff_floor(
        isl_union_pw_aff_scale_down_val(isl_union_pw_aff_copy(place), isl_val_copy(step)));
    *places =
        isl_multi_union_pw_aff_set_at(*places, level->dim, isl_union_pw_aff_mod_val(place, step));
    return insert_loop(node, tile, level->parallel);
}

static isl_schedule_node *insert_statements(isl_schedule_node *node) {
    static const char *const filters[] = {"{ Init[n, g, oy, ox, k] }",
                                          "{ Mac[n, g, oy, ox, k, c, ky, kx] }",
                                          "{ Epilogue[n, g, oy, ox, k] }"};
    isl_ctx *ctx = isl_schedule_node_get_ctx(node);
    isl_union_set_list *list = isl_union_set_list_alloc(ctx, 0);
    for (int i = 0; i < COUNT_OF(filters); i++)
        list = isl_union_set_list_add(list, isl_union_set_read_from_str(ctx, filters[i]));
    return isl_schedule_node_insert_sequence(node, list);
}

static isl_schedule *build_tree(const Op *op, const Statements *statements, const LoopLevel *levels,
                                int count) {
    int spans[DIM_COUNT];
    start_spans(op, spans);
    isl_multi_union_pw_aff *places =
        isl_multi_union_pw_aff_from_union_map(isl_union_map_copy(statements->placement));
    isl_schedule_node *node = isl_schedule_node_child(
        isl_schedule_node_from_domain(isl_union_set_copy(statements->domain)), 0);
    for (const LoopLevel *level = levels; level < levels + count; level++)
        if (level->step < spans[level->dim]) {
            spans[level->dim] = level->step;
            node = insert_level(node, level, &places);
        }
    for (int dim = 0; dim < DIM_COUNT; dim++)
        if (spans[dim] > 1)
            node = insert_loop(node, isl_multi_union_pw_aff_get_at(places, dim), false);
    node = insert_statements(node);
    isl_schedule *schedule = isl_schedule_node_get_schedule(node);
    isl_schedule_node_free(node);
    isl_multi_union_pw_aff_free(places);
    return schedule;
}

bool poly_describe_tree(const Op *op, const LoopLevel *levels, int count, Text *text,
                        Error *error) {
    if (!poly_check_nest(op, levels, count, error))
        return false;
    Statements statements;
    bool ok = statements_build(op, false, &statements, error) &&
              (poly_print_tree(build_tree(op, &statements, levels, count), text) ||
               statements_fail(&statements, error));
    statements_free(&statements);
    return ok;
}

void poly_describe_nest(const Op *op, const LoopLevel *levels, int count, Text *text) {
    int spans[DIM_COUNT], indent = 0;
    start_spans(op, spans);
    for (const LoopLevel *level = levels; level < levels + count; level++) {
        if (level->step >= spans[level->dim])
            continue;
        text_printf(text, "%*s%sfor %s in 0..%d step %d\n", indent, "",
                    level->parallel ? "parallel " : "", loop_dim_name(level->dim),
                    spans[level->dim], level->step);
        spans[level->dim] = level->step;
        indent += 2;
    }
    text_printf(text, "%*stile of", indent, "");
    int printed = 0;
    for (int dim = 0; dim < DIM_COUNT; dim++)
        if (spans[dim] > 1)
            text_printf(text, "%s %d %s", printed++ ? " x" : "", spans[dim], loop_dim_name(dim));
    text_printf(text, "%s\n", printed ? "" : " one point");
}

static isl_union_set *read_tile(isl_ctx *ctx, const int first[DIM_COUNT],
                                const int size[DIM_COUNT]) {
    Text text = {0};
    for (int dim = 0; dim < DIM_COUNT; dim++)
        text_printf(&text, "%s%d:%d", dim ? ", " : "{ Mac[", first[dim],
                    first[dim] + size[dim] - 1);
    text_printf(&text, "] }");
    isl_union_set *tile = isl_union_set_read_from_str(ctx, text_string(&text));
    text_free(&text);
    return tile;
}

static isl_stat count_array(isl_set *elements, void *user) {
    Footprint *footprint = user;
    const char *name = isl_set_get_tuple_name(elements);
    int64_t *count = strcmp(name, "Input") == 0     ? &footprint->input
                     : strcmp(name, "Weights") == 0 ? &footprint->weights
                                                    : &footprint->output;
    isl_val *value = isl_set_count_val(elements);
    isl_stat status = value ? isl_stat_ok : isl_stat_error;
    *count = isl_val_get_num_si(value);
    isl_val_free(value);
    isl_set_free(elements);
    return status;
}

bool poly_count_footprint(const Op *op, const int first[DIM_COUNT], const int size[DIM_COUNT],
                          Footprint *footprint, Error *error) {
    *footprint = (Footprint){0};
    Statements statements;
    bool ok = statements_build(op, false, &statements, error);
    if (ok) {
        isl_union_set *touched = isl_union_set_apply(read_tile(statements.ctx, first, size),
                                                     isl_union_map_copy(statements.reads));
        ok = isl_union_set_foreach_set(touched, count_array, footprint) == isl_stat_ok ||
             statements_fail(&statements, error);
        isl_union_set_free(touched);
    }
    statements_free(&statements);
    return ok;
}
