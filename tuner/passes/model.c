#include <string.h>

#include "base/log.h"
#include "tuner/onnx/import.h"
#include "tuner/ops/operator.h"
#include "tuner/passes/passes.h"
#include "tuner/passes/quant.h"

static void warn_of_unknown(const char *path, const Graph *graph) {
    NameTable seen = {0};
    Text list = {0};
    for (int i = 0; i < graph->order_count; i++) {
        const char *type = graph->nodes[graph->order[i]].type;
        if (!operator_find(type) && names_find(&seen, type, strlen(type)) < 0) {
            text_printf(&list, "%s%s", seen.count ? ", " : "", type);
            names_add(&seen, type, strlen(type), i);
        }
    }
    if (seen.count)
        log_warning("%s: unknown operators, whose shapes are taken as the file declares them: %s",
                    path, text_string(&list));
    names_free(&seen);
    text_free(&list);
}

/* One of these that is left is computed again on every run. */
static void warn_of_unfolded(const char *path, const Graph *graph) {
    for (int i = 0; i < graph->order_count; i++) {
        const Node *node = &graph->nodes[graph->order[i]];
        if ((node_is(node, "ConstantOfShape") || node_is(node, "Range")) &&
            tensor_is_sized(&graph->values[node->outputs[0]].tensor)) {
            log_warning("%s: node '%s' (%s) is not folded; the limits are %d elements for one "
                        "constant and about %d MiB for all",
                        path, node->name, node->type, FOLDING_MAX_ELEMENTS,
                        FOLDING_MAX_BYTES >> 20);
            return;
        }
    }
}

bool model_load(const char *path, const ShapeOptions *options, Graph *graph, Error *error) {
    if (!onnx_import(path, graph, error))
        return false;
    if (!pass_expand_qoperators(graph, error) || !pass_bind(graph, options, error) ||
        !pass_require_bound(graph, error) || !pass_infer(graph, error) ||
        !graph_verify(graph, error))
        return fail_within(error, "%s", path);
    warn_of_unknown(path, graph);
    warn_of_unfolded(path, graph);
    pass_check_ranges(graph);
    return true;
}
