/* Reduces a model whose run disagrees with the oracle. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "tuner/onnx/export.h"
#include "tuner/reduce/cut.h"
#include "tuner/reduce/ladder.h"
#include "tuner/runner/files.h"

enum { LAYERS_IN_PIECE = 2, NODES_SHOWN = 6 };

/* A later problem borrows attributes from an earlier one, so their arenas outlive them. */
typedef struct {
    const Reducer *reducer;
    Finding *finding;
    Ladder ladder;
    Problem problem;        /* the smallest so far that fails, or at first the whole */
    const Tensor *expected; /* the user's, while it is the whole */
    int height;
    Attempt failure; /* of that problem at that height */
    Arena *retired;
    int retired_count;
    bool broken; /* the device: ERROR says how */
    Error *error;
} Search;

static bool may_go_on(Search *search) {
    return !search->broken && finding_has_time(search->finding, search->reducer);
}

static Attempt attempt(Search *search, const Problem *problem, int height) {
    Attempt result = {{VERDICT_REFUSED}};
    const Tensor *expected = problem == &search->problem ? search->expected : NULL;
    search->finding->runs++;
    search->broken = search->broken || !ladder_run(&search->ladder, problem, height, expected,
                                                   &search->finding->arena, &result, search->error);
    if (!search->broken && result.verdict.kind == VERDICT_WRONG)
        search->failure = result;
    return result;
}

static bool feed(Problem *part, const Problem *whole, Error *error) {
    part->inputs = xcalloc((size_t)part->graph.input_count + 1, sizeof(Tensor));
    for (int i = 0; i < part->graph.input_count; i++) {
        const Value *value = &part->graph.values[part->graph.inputs[i]];
        const Tensor *known = problem_value(whole, value->name);
        part->inputs[i] = value->tensor;
        if (!known || !tensor_crop(known, &part->inputs[i], error))
            return false;
    }
    return true;
}

/* Adopts PART, whose graph is VALID or not, if it fails too, and otherwise frees it. */
static bool try_part(Search *search, Problem *part, bool valid) {
    Error why;
    if (!valid || !feed(part, &search->problem, &why) ||
        !problem_solve(part, search->ladder.half, &why) ||
        attempt(search, part, search->height).verdict.kind != VERDICT_WRONG || search->broken) {
        problem_free(part);
        return false;
    }
    *ARRAY_PUSH(search->retired, search->retired_count) = search->problem.graph.arena;
    search->problem.graph.arena = (Arena){0};
    problem_free(&search->problem);
    search->problem = *part;
    search->expected = NULL;
    return true;
}

/* Marks the nodes at positions FIRST up to END of the order, or all the others. */
static bool *mark_range(const Graph *graph, int first, int end, bool inside) {
    bool *keep = xcalloc((size_t)graph->node_count + 1, sizeof *keep);
    for (int at = 0; at < graph->order_count; at++)
        keep[graph->order[at]] = (at >= first && at < end) == inside;
    return keep;
}

/* Frees KEEP. */
static bool try_cut(Search *search, bool *keep) {
    Problem part = {0};
    bool valid = graph_cut(&search->problem.graph, keep, &part.graph, &(Error){0});
    free(keep);
    return try_part(search, &part, valid);
}

static bool is_layer(const Node *node) {
    return node_is(node, "Conv") || node_is(node, "ConvTranspose") || node_is(node, "Gemm") ||
           node_is(node, "MatMul");
}

/* Takes in the quantisers at the edges, without which a layer would not run in int8. */
static void keep_quantisers(const Graph *graph, bool *keep) {
    for (int at = 0; at < graph->order_count; at++) {
        const Node *node = &graph->nodes[graph->order[at]];
        bool follows =
            node_is(node, "QuantizeLinear") || node_is(node, "Relu") || node_is(node, "Clip");
        for (int slot = 0; slot < node->input_count; slot++) {
            NodeId producer = node->inputs[slot] == NO_VALUE
                                  ? NO_NODE
                                  : graph->values[node->inputs[slot]].producer;
            if (producer == NO_NODE)
                continue;
            if (node_is(&graph->nodes[producer], "DequantizeLinear"))
                keep[producer] |= keep[graph->order[at]];
            else if (follows)
                keep[graph->order[at]] |= keep[producer];
        }
    }
}

/* Runs a few layers at a time on the oracle's values, so that rounding has no depth to grow in. */
static bool find_piece(Search *search) {
    const Graph *graph = &search->problem.graph;
    for (int first = 0, end = 0; first < graph->order_count && may_go_on(search); first = end) {
        for (int layers = 0; end < graph->order_count; end++)
            if (is_layer(&graph->nodes[graph->order[end]]) && ++layers > LAYERS_IN_PIECE)
                break;
        if (end - first == graph->order_count)
            return false;
        log_status(arena_printf(&search->finding->arena, "Checking nodes %d to %d of %d", first + 1,
                                end, graph->order_count));
        bool *keep = mark_range(graph, first, end, true);
        keep_quantisers(graph, keep);
        if (try_cut(search, keep))
            return true;
    }
    return false;
}

static bool try_without(Search *search, int first, int end) {
    const Graph *graph = &search->problem.graph;
    for (int at = first; at < end && at < graph->order_count; at++)
        if (!node_is_weight(graph, &graph->nodes[graph->order[at]]))
            return try_cut(search, mark_range(graph, first, end, false));
    return false;
}

/* Drops runs of nodes, ever shorter, until no single node can go. */
static void cut_down(Search *search) {
    const Graph *graph = &search->problem.graph;
    for (int length = (graph->order_count + 1) / 2; length > 0;) {
        bool dropped = false;
        for (int first = 0; first < graph->order_count && may_go_on(search);)
            if (try_without(search, first, first + length))
                dropped = true;
            else
                first += length;
        length = length == 1 ? dropped : (length + 1) / 2;
    }
}

static bool shrink_size(Search *search, int axis, int64_t size) {
    int64_t sizes[SMALLER_SIZES];
    int count = smaller_sizes(size, 1, sizes);
    for (int i = 0; i < count && may_go_on(search); i++) {
        Problem part = {0};
        bool valid = graph_resize(&search->problem.graph, (Resizing){axis, size, sizes[i]},
                                  &part.graph, &(Error){0});
        if (try_part(search, &part, valid))
            return true;
    }
    return false;
}

/* Channels that only the weights show are the first two axes of a layer's second input. */
static void shrink(Search *search) {
    const Graph *graph = &search->problem.graph;
    for (int i = 0; i < graph->input_count; i++)
        for (int axis = 0; axis < search->problem.inputs[i].rank; axis++)
            while (shrink_size(search, axis, search->problem.inputs[i].dims[axis]) ||
                   shrink_size(search, -1, search->problem.inputs[i].dims[axis]))
                continue;
    for (int at = 0; at < graph->order_count; at++)
        for (int axis = 0; axis < 2 && is_layer(&graph->nodes[graph->order[at]]); axis++)
            while (shrink_size(
                search, -1,
                graph->values[graph->nodes[graph->order[at]].inputs[1]].tensor.dims[axis]))
                continue;
}

/* Climbs a rung at a time, or by halves once time is up. */
static void find_height(Search *search) {
    int right = -1, wrong = search->failure.top ? search->failure.top : search->ladder.count - 1;
    while (right + 1 < wrong && !search->broken) {
        int height = may_go_on(search) ? right + 1 : (right + wrong) / 2;
        *(attempt(search, &search->problem, height).verdict.kind == VERDICT_WRONG ? &wrong
                                                                                  : &right) =
            height;
    }
    bool is_config = wrong >= search->ladder.count - 1;
    const Rung *rung = &search->ladder.rungs[is_config ? search->ladder.count - 1 : wrong];
    search->finding->kind = rung->kind;
    search->finding->step = is_config && search->failure.node ? search->failure.node : rung->name;
    search->height = wrong;
}

static const char *describe(const Graph *graph, Arena *arena) {
    Text text = {0};
    text_printf(&text, "%d node%s (", graph->order_count, graph->order_count == 1 ? "" : "s");
    for (int at = 0; at < graph->order_count && at < NODES_SHOWN; at++)
        text_printf(&text, "%s%s '%s'", at ? ", " : "", graph->nodes[graph->order[at]].type,
                    graph->nodes[graph->order[at]].name);
    text_printf(&text, "%s)", graph->order_count > NODES_SHOWN ? ", ..." : "");
    for (int i = 0; i < graph->input_count; i++) {
        text_printf(&text, i ? ", " : " on ");
        tensor_describe(&graph->dims, &graph->values[graph->inputs[i]].tensor, &text);
    }
    const char *result = arena_strdup(arena, text.data);
    text_free(&text);
    return result;
}

/* Saves the oracle's values of IDS, and adds an --OPTION for each to OPTIONS. */
static bool save_values(Search *search, const char *option, const ValueId *ids, int count,
                        Text *options) {
    Finding *finding = search->finding;
    Arena *arena = &finding->arena;
    for (int i = 0; i < count; i++) {
        const char *name = search->problem.graph.values[ids[i]].name;
        const char *path = finding_path(finding, search->reducer,
                                        arena_printf(arena, "reproducer-%s%d.npy", option, i));
        if (!tensor_write_npy(path, problem_value(&search->problem, name), search->error))
            return false;
        finding_list_file(finding, path);
        text_printf(options, " --%s %s", option,
                    shell_word(arena_printf(arena, "%s=%s", name, path), arena));
    }
    return true;
}

static bool save(Search *search) {
    Finding *finding = search->finding;
    const Graph *graph = &search->problem.graph;
    const char *path = finding_path(finding, search->reducer, "reproducer.onnx");
    finding->symptom = arena_strdup(&finding->arena, search->failure.verdict.why.message);
    finding->smallest = describe(graph, &finding->arena);
    finding_list_file(finding, path);
    Text options = {0};
    text_printf(&options, " --threads %d", search->ladder.model->options.threads);
    bool ok = onnx_export(graph, path, search->error) &&
              save_values(search, "input", graph->inputs, graph->input_count, &options) &&
              save_values(search, "expect", graph->outputs, graph->output_count, &options) &&
              finding_save_command(finding, search->reducer, "reproducer.onnx", options.data,
                                   search->error);
    text_free(&options);
    return ok;
}

/* A configuration belongs to one shape, so only the kernel's reducer can shrink it. */
static bool reduce_configuration(Search *search, const Attempt *failure) {
    Finding *finding = search->finding, inner = {0};
    Reducer reducer = *search->reducer;
    if (failure->target != reducer.hardware->target)
        return true;
    reducer.folder = finding_path(finding, search->reducer, "kernel");
    bool ok = file_make_folder(reducer.folder, search->error) &&
              reduce_kernel(&reducer, &failure->kernel, &inner, search->error);
    if (ok && inner.kind != FAULT_NONE)
        finding_note(finding, arena_printf(&finding->arena,
                                           "Alone, its kernel first breaks at %s '%s', in %s: %s",
                                           fault_kind_name(inner.kind), inner.step, inner.smallest,
                                           inner.command));
    finding->runs += inner.runs;
    finding->cut_short |= inner.cut_short;
    arena_free(&inner.arena);
    return ok;
}

static bool locate(Search *search) {
    log_status("Cutting the graph down");
    cut_down(search);
    find_height(search);
    Attempt named = search->failure;
    bool is_config = search->finding->kind == FAULT_CONFIGURATION;
    log_status("Shrinking the shapes");
    cut_down(search);
    shrink(search);
    return !search->broken && save(search) &&
           (!is_config || !named.node || reduce_configuration(search, &named));
}

/* Files that even the oracle disagrees with can judge no step, so they are set aside. */
static const char *check_expected(Search *search) {
    const Problem *whole = &search->problem;
    Error why;
    for (int i = 0; search->expected && i < whole->graph.output_count; i++)
        if (search->expected[i].content &&
            !problem_accepts(whole, i, &whole->computed.values[whole->computed.outputs[i]].tensor,
                             &search->expected[i], &why)) {
            search->expected = NULL;
            finding_note(search->finding,
                         "Even the plainest run differs from --expect. Check the files and the "
                         "inputs; if they are right, the model is read wrongly.");
            return arena_strdup(&search->finding->arena, why.message);
        }
    return NULL;
}

static bool search_model(Search *search, const SuspectModel *model) {
    Problem *whole = &search->problem;
    if (!graph_cut(model->graph, NULL, &whole->graph, search->error))
        return false;
    whole->inputs = xcalloc((size_t)whole->graph.input_count + 1, sizeof(Tensor));
    for (int i = 0; i < whole->graph.input_count; i++) {
        whole->inputs[i] = model->inputs[i];
        blob_retain(model->inputs[i].content);
    }
    log_status("Evaluating the model plainly");
    if (!problem_solve(whole, search->ladder.half, search->error))
        return false;
    const char *disagreement = check_expected(search);
    Verdict verdict = attempt(search, whole, LADDER_TOP).verdict;
    if (search->broken)
        return false;
    if (verdict.kind == VERDICT_REFUSED)
        return fail_input(search->error, "%s", verdict.why.message);
    if (find_piece(search) || verdict.kind == VERDICT_WRONG)
        return locate(search);
    if (disagreement) {
        search->finding->kind = FAULT_PLAINEST;
        search->finding->step = search->ladder.rungs[0].name;
        search->finding->symptom = disagreement;
    }
    return !search->broken;
}

bool reduce_model(const Reducer *reducer, const SuspectModel *model, Finding *finding,
                  Error *error) {
    Search search = {reducer, finding, .expected = model->expected, .height = LADDER_TOP,
                     .error = error};
    ladder_init(&search.ladder, reducer, model, &finding->arena);
    bool ok = search_model(&search, model);
    log_status("");
    problem_free(&search.problem);
    for (int i = 0; i < search.retired_count; i++)
        arena_free(&search.retired[i]);
    free(search.retired);
    return ok;
}
