#include "tuner/workload.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "results/networks.h"
#include "results/oplist.h"
#include "tuner/plan/model.h"

const char nothing_to_tune[] = "the model has no Conv, Gemm or MatMul that can be tuned";

static Task *task_for(Workload *workload, const Op *op) {
    Text key = {0};
    op_describe(op, &key);
    int index = names_find(&workload->keys, key.data, key.length);
    if (index < 0) {
        index = workload->task_count;
        names_add(&workload->keys, key.data, key.length, index);
        ARRAY_PUSH(workload->tasks, workload->task_count)->op = *op;
    }
    text_free(&key);
    return &workload->tasks[index];
}

void workload_add(Workload *workload, const Op *op, const char *name, int count) {
    Task *task = task_for(workload, op);
    task->count = (int)min_int((int64_t)task->count + count, INT_MAX);
    *ARRAY_PUSH(task->names, task->name_count) = arena_strdup(&workload->arena, name);
}

void workload_include(Workload *workload, const Task *task, size_t network_bytes) {
    Task *own = task_for(workload, &task->op);
    if (own->name_count > 0)
        return;
    own->network_bytes = network_bytes;
    for (int name = 0; name < task->name_count; name++)
        workload_add(workload, &task->op, task->names[name], name ? 0 : task->count);
}

static bool load_list(const char *path, const ShapeOptions *options, Workload *workload,
                      Error *error) {
    OpList list = {0};
    bool ok = oplist_read(path, &list, error);
    if (ok && options && options->shape_count + options->dim_count > 0)
        ok = fail_input(error, "%s: --shape and --dim apply only to ONNX models", path);
    for (int i = 0; ok && i < list.row_count; i++)
        workload_add(workload, &list.rows[i].op, list.rows[i].name, list.rows[i].count);
    oplist_free(&list);
    return ok;
}

/* Greedy selection on a CPU reads no cost, so any CPU gives the same tasks. */
static bool load_model(const char *path, const ShapeOptions *shapes, Workload *workload,
                       Error *error) {
    Hardware hardware;
    PlanOptions options = {.shapes = shapes ? *shapes : (ShapeOptions){0},
                           .hardware = &hardware,
                           .threads = 1,
                           .selection = SELECTION_GREEDY,
                           .skip_configs = true,
                           .keep_unsupported = true};
    Graph graph = {0};
    Plan plan = {0};
    bool ok = hardware_load("rk3588-a76", &hardware, error) &&
              model_plan(path, &options, &graph, &plan, error);
    plan_add_tasks(&graph, &plan, TARGET_CPU, workload);
    plan_free(&plan);
    graph_free(&graph);
    return ok && (workload->task_count > 0 || fail_input(error, "%s: %s", path, nothing_to_tune));
}

bool workload_is_model(const char *path) {
    const char *extension = strrchr(path, '.');
    return extension && strcasecmp(extension, ".onnx") == 0;
}

bool workload_load(const char *path, const ShapeOptions *options, Workload *workload,
                   Error *error) {
    *workload = (Workload){0};
    return workload_is_model(path) ? load_model(path, options, workload, error)
                                   : load_list(path, options, workload, error);
}

void workload_to_fp16(Workload *workload) {
    Workload converted = {0};
    for (int i = 0; i < workload->task_count; i++) {
        const Task *task = &workload->tasks[i];
        Op op = task->op;
        if (op.dtype == DTYPE_FP32)
            op.dtype = DTYPE_FP16;
        for (int name = 0; name < task->name_count; name++)
            workload_add(&converted, &op, task->names[name], name == 0 ? task->count : 0);
    }
    workload_free(workload);
    *workload = converted;
}

/* All the weights, and an arena about as large as the largest layer's tensors. */
size_t workload_network_bytes(const Workload *workload) {
    int64_t weights = 0, tensors = 0, layers = 0;
    for (int i = 0; i < workload->task_count; i++) {
        const Op *op = &workload->tasks[i].op;
        int64_t count = workload->tasks[i].count, size = dtype_size(op->dtype);
        weights += op->const_b ? count * size * op_weight_elements(op) : 0;
        tensors = max_int(tensors, size * (op_input_elements(op) + op_output_elements(op)));
        layers += count;
    }
    return layers > 1 ? (size_t)(weights + tensors) : 0;
}

const size_t *stored_network_bytes(Store *store, const StoredTask *tasks, int count, Arena *arena,
                                   Error *error) {
    Table table = {.entries = arena_alloc(arena, ((size_t)count + 1) * sizeof(TableEntry)),
                   .entry_count = count};
    if (!store_plan(store, arena, &table.plan, error))
        return NULL;
    Workload workload = {0};
    for (int index = 0; index < count; index++) {
        table.entries[index].key = tasks[index].key;
        workload_add(&workload, &tasks[index].op, "", tasks[index].count);
    }
    TableNetworks networks = table_networks(&table, arena);
    size_t whole = workload_network_bytes(&workload);
    size_t *bytes = arena_alloc(arena, ((size_t)count + 1) * sizeof *bytes);
    for (int index = 0; index < count; index++)
        bytes[index] = networks.items->serves ? networks_owner(networks, index)->bytes : whole;
    workload_free(&workload);
    return bytes;
}

void note_generic_tasks(const StoredTask *tasks, int count) {
    int generic = 0;
    for (int index = 0; index < count; index++)
        generic += tasks[index].op.varying != 0;
    if (generic > 0)
        log_note("left out %d generic task%s, whose times are means over several shapes", generic,
                 generic == 1 ? "" : "s");
}

void workload_free(Workload *workload) {
    for (int i = 0; i < workload->task_count; i++)
        free((void *)workload->tasks[i].names);
    free(workload->tasks);
    names_free(&workload->keys);
    arena_free(&workload->arena);
    *workload = (Workload){0};
}
