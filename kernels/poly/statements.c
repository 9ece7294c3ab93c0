#include "kernels/poly/statements.h"

#include <stdlib.h>

#include <isl/map.h>
#include <isl/options.h>
#include <isl/set.h>

#include "base/memory.h"
#include "kernels/poly/print.h"

#define INIT "Init[n, g, oy, ox, k]"
#define MAC "Mac[n, g, oy, ox, k, c, ky, kx]"
#define EPILOGUE "Epilogue[n, g, oy, ox, k]"
#define SUM "Sum[n, oy, ox, g, k]"
#define PARAMETERS "[size_n, size_g, size_oy, size_ox, size_k, size_c, size_ky, size_kx] -> "

static const char *const dim_names[DIM_COUNT] = {"n", "g", "oy", "ox", "k", "c", "ky", "kx"};

const char *loop_dim_name(LoopDim dim) {
    return dim_names[dim];
}

int loop_dim_extent(const Op *op, LoopDim dim) {
    const int extents[DIM_COUNT] = {op->batch,
                                    op->groups,
                                    op_out_h(op),
                                    op_out_w(op),
                                    op->out_c / op->groups,
                                    op->in_c / op->groups,
                                    op->kh,
                                    op->kw};
    return extents[dim];
}

static void print_extent(const Op *op, bool symbolic, LoopDim dim, Text *text) {
    int extent = loop_dim_extent(op, dim);
    if (symbolic && (dim < DIM_C || extent > 1))
        text_printf(text, "size_%s", dim_names[dim]);
    else
        text_printf(text, "%d", extent);
}

static isl_union_set *read_domain(isl_ctx *ctx, const Op *op, bool symbolic) {
    static const struct {
        const char *tuple;
        int depth;
    } statements[] = {{INIT, DIM_C}, {MAC, DIM_COUNT}, {EPILOGUE, DIM_C}};
    Text text = {0};
    text_printf(&text, "%s{", symbolic ? PARAMETERS : "");
    for (int i = 0; i < COUNT_OF(statements); i++) {
        text_printf(&text, " %s :", statements[i].tuple);
        for (int dim = 0; dim < statements[i].depth; dim++) {
            text_printf(&text, "%s 0 <= %s < ", dim ? " and" : "", dim_names[dim]);
            print_extent(op, symbolic, dim, &text);
        }
        text_printf(&text, ";");
    }
    text_printf(&text, " }");
    isl_union_set *domain = isl_union_set_read_from_str(ctx, text_string(&text));
    text_free(&text);
    if (!symbolic)
        return domain;
    isl_set *sizes =
        isl_set_read_from_str(ctx, PARAMETERS "{ : size_c > 0 and size_ky > 0 and size_kx > 0 }");
    return isl_union_set_intersect_params(domain, sizes);
}

/* Frees NOTATION. */
static isl_union_map *read_map(const Statements *statements, char *notation) {
    isl_union_map *map = isl_union_map_read_from_str(statements->ctx, notation);
    free(notation);
    return isl_union_map_intersect_domain(map, isl_union_set_copy(statements->domain));
}

static char *print_reads(const Op *op) {
    return xprintf("{ " INIT " -> Bias[g, k]; " MAC " -> " SUM "; " EPILOGUE " -> " SUM "; " MAC
                   " -> Input[n, %doy + %dky - %d, %dox + %dkx - %d, g, c]; " MAC " -> %s; %s }",
                   op->stride_h, op->dilation_h, op->pad_t, op->stride_w, op->dilation_w, op->pad_l,
                   op->const_b ? "Weights[g, k, ky, kx, c]" : "Weights[n, c, k]",
                   op->residual ? EPILOGUE " -> Residual[n, oy, ox, g, k]" : "");
}

static char *print_writes(void) {
    return xstrdup("{ " INIT " -> " SUM "; " MAC " -> " SUM "; " EPILOGUE
                   " -> Output[n, oy, ox, g, k] }");
}

static char *print_placement(const Op *op, bool symbolic) {
    Text text = {0};
    text_printf(&text,
                "%s{ " INIT " -> [n, g, oy, ox, k, 0, 0, 0, 0]; " MAC
                " -> [n, g, oy, ox, k, c, ky, kx, 1]; " EPILOGUE " -> [n, g, oy, ox, k, ",
                symbolic ? PARAMETERS : "");
    for (int dim = DIM_C; dim < DIM_COUNT; dim++) {
        print_extent(op, symbolic, dim, &text);
        text_printf(&text, " - 1, ");
    }
    text_printf(&text, "2] }");
    return text_take(&text);
}

/* Pairs of instances of which one writes what the other touches, the earlier first. */
static isl_union_map *find_conflicts(const Statements *statements) {
    isl_union_map *touches = isl_union_map_union(isl_union_map_copy(statements->reads),
                                                 isl_union_map_copy(statements->writes));
    isl_union_map *pairs = isl_union_map_apply_range(isl_union_map_copy(statements->writes),
                                                     isl_union_map_reverse(touches));
    isl_union_map *reversed = isl_union_map_reverse(isl_union_map_copy(pairs));
    pairs = isl_union_map_coalesce(isl_union_map_union(pairs, reversed));
    isl_union_map *earlier = isl_union_map_lex_lt_union_map(
        isl_union_map_copy(statements->placement), isl_union_map_copy(statements->placement));
    return isl_union_map_coalesce(isl_union_map_intersect(pairs, earlier));
}

static void find_dependences(Statements *statements) {
    isl_union_map *conflicts = find_conflicts(statements);
    isl_union_map *between_macs =
        isl_union_map_read_from_str(statements->ctx, "{ " MAC " -> Mac[a, b, d, e, f, h, i, j] }");
    statements->reduction =
        isl_union_map_intersect(isl_union_map_copy(conflicts), isl_union_map_copy(between_macs));
    statements->ordered = isl_union_map_subtract(conflicts, between_macs);
}

bool statements_build(const Op *op, bool symbolic, Statements *statements, Error *error) {
    *statements = (Statements){.ctx = isl_ctx_alloc()};
    if (!statements->ctx)
        return fail_work(error, "not enough memory for isl");
    isl_options_set_on_error(statements->ctx, ISL_ON_ERROR_CONTINUE);
    statements->domain = read_domain(statements->ctx, op, symbolic);
    statements->reads = read_map(statements, print_reads(op));
    statements->writes = read_map(statements, print_writes());
    statements->placement = read_map(statements, print_placement(op, symbolic));
    find_dependences(statements);
    return (statements->ordered && statements->reduction) || statements_fail(statements, error);
}

void statements_free(Statements *statements) {
    isl_union_set_free(statements->domain);
    isl_union_map_free(statements->reads);
    isl_union_map_free(statements->writes);
    isl_union_map_free(statements->placement);
    isl_union_map_free(statements->ordered);
    isl_union_map_free(statements->reduction);
    isl_ctx_free(statements->ctx);
    *statements = (Statements){0};
}

bool statements_fail(const Statements *statements, Error *error) {
    const char *message = isl_ctx_last_error_msg(statements->ctx);
    return fail_work(error, "isl failed: %s", message ? message : "no reason given");
}

static void describe_map(const Statements *statements, const char *title, isl_union_map *map,
                         Text *text) {
    isl_union_set *domain = statements->domain;
    map = isl_union_map_gist_domain(isl_union_map_copy(map), isl_union_set_copy(domain));
    isl_union_set *elements = isl_union_set_universe(isl_union_map_range(isl_union_map_copy(map)));
    elements = isl_union_set_subtract(elements, isl_union_set_universe(isl_union_set_copy(domain)));
    map = isl_union_map_gist_range(map, isl_union_set_union(elements, isl_union_set_copy(domain)));
    poly_print_notation(title, isl_union_map_to_str(map), text);
    isl_union_map_free(map);
}

bool poly_describe_sets(const Op *op, Text *text, Error *error) {
    Statements statements;
    bool ok = statements_build(op, false, &statements, error);
    if (ok) {
        poly_print_notation("domain", isl_union_set_to_str(statements.domain), text);
        describe_map(&statements, "reads", statements.reads, text);
        describe_map(&statements, "writes", statements.writes, text);
        describe_map(&statements, "ordered dependences", statements.ordered, text);
        describe_map(&statements, "reduction dependences", statements.reduction, text);
    }
    statements_free(&statements);
    return ok;
}
