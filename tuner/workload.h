/* What is to be tuned: the distinct operators of an ONNX model or an operator list. */
#pragma once

#include "base/arena.h"
#include "kernels/op.h"
#include "results/store.h"
#include "tuner/graph/names.h"

typedef struct {
    Op op;
    int count;
    const char **names; /* the rows or nodes that it serves */
    int name_count;
    size_t network_bytes; /* where a workload holds several networks, that of its own; or 0 */
} Task;

typedef struct {
    Task *tasks; /* in order of first appearance */
    int task_count;
    NameTable keys; /* finds a task by its description */
    Arena arena;    /* holds the names */
} Workload;

/* The values of --shape and --dim, as typed. */
typedef struct {
    const char *const *shapes;
    int shape_count;
    const char *const *dims;
    int dim_count;
} ShapeOptions;

/* Whether PATH names an ONNX model, by its extension, and not an operator list. */
bool workload_is_model(const char *path);

extern const char nothing_to_tune[];

/* A model gives the tasks of its greedy plan, which needs no chip. The caller frees WORKLOAD, even
 * after a failure. */
bool workload_load(const char *path, const ShapeOptions *options, Workload *workload, Error *error);

/* Adds COUNT occurrences of OP, to an equal task if there is one. Copies NAME. */
void workload_add(Workload *workload, const Op *op, const char *name, int count);

/* Adds TASK, of a network that touches NETWORK_BYTES, unless an equal one is there. */
void workload_include(Workload *workload, const Task *task, size_t network_bytes);

/* Turns the fp32 tasks into fp16 ones, merging those that become equal. */
void workload_to_fp16(Workload *workload);

/* What one pass of the network touches, for TimingOptions; 0 if it is a single layer. */
size_t workload_network_bytes(const Workload *workload);

/* The same for each of STORE's COUNT current TASKS, in the network that it belongs to. ARENA holds
 * the result. */
const size_t *stored_network_bytes(Store *store, const StoredTask *tasks, int count, Arena *arena,
                                   Error *error);

/* Says how many of TASKS are generic, for a command that leaves those out. */
void note_generic_tasks(const StoredTask *tasks, int count);
void workload_free(Workload *workload);
