/* The options --shape and --dim. */
#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tuner/passes/passes.h"

/* SIZES has an entry for each expression of the graph's pool: its size, or 0 while unbound. */
static bool bind_symbol(int64_t *sizes, int symbol, int64_t size, Error *error) {
    if (sizes[symbol] && sizes[symbol] != size)
        return fail_input(error, "the same dimension is given as both %" PRId64 " and %" PRId64,
                          sizes[symbol], size);
    sizes[symbol] = size;
    return true;
}

static bool read_size(const char **text, int64_t *size) {
    char *end;
    *size = strtoll(*text, &end, 10);
    *text = end;
    while (isspace((unsigned char)**text))
        ++*text;
    return *size > 0 && *size <= INT32_MAX;
}

static bool bind_dim(const Graph *graph, const char *option, int64_t *sizes, Error *error) {
    const char *equals = strrchr(option, '='), *rest = equals ? equals + 1 : "";
    int64_t size;
    if (strstr(rest, "..") || strchr(rest, ','))
        return fail_input(error, "only 'nputune tune' takes a range or a list; give one size");
    if (!equals || !read_size(&rest, &size) || *rest)
        return fail_input(error, "expected NAME=SIZE with a positive size, such as sequence=128");
    int symbol = names_find(&graph->dims.symbols, option, (size_t)(equals - option));
    if (symbol < 0)
        return fail_input(error, "the model has no dimension of that name");
    return bind_symbol(sizes, symbol, size, error);
}

static bool read_shape(const char *text, Tensor *shape) {
    for (shape->rank = 0; shape->rank < MAX_RANK; text++) {
        if (!read_size(&text, &shape->dims[shape->rank++]))
            return false;
        if (!*text || !strchr("xX,", *text))
            return !*text;
    }
    return false;
}

static bool bind_shape(Graph *graph, const char *option, int64_t *sizes, Error *error) {
    const char *equals = strrchr(option, '=');
    Tensor shape = {0};
    if (!equals || !read_shape(equals + 1, &shape))
        return fail_input(error, "expected INPUT=SIZES with positive sizes, such as x=1x3x640x640");
    ValueId id = names_find(&graph->value_names, option, (size_t)(equals - option));
    if (id == NO_VALUE || !graph->values[id].is_input)
        return fail_input(error, "the model has no input of that name");
    Tensor *input = &graph->values[id].tensor;
    if (input->rank != RANK_UNKNOWN && input->rank != shape.rank)
        return fail_input(error, "the input has %d dimensions, not %d", input->rank, shape.rank);
    for (int axis = 0; axis < input->rank; axis++) {
        Dim dim = input->dims[axis];
        if (dim_is_number(dim) && dim != shape.dims[axis])
            return fail_input(error, "the model fixes axis %d at %" PRId64, axis, dim);
        if (!dim_is_number(dim) && !bind_symbol(sizes, dim_index(dim), shape.dims[axis], error))
            return false;
    }
    shape.type = input->type;
    *input = shape;
    return true;
}

static void substitute(Tensor *tensor, const int64_t *sizes) {
    for (int axis = 0; axis < tensor->rank; axis++)
        if (!dim_is_number(tensor->dims[axis]) && sizes[dim_index(tensor->dims[axis])])
            tensor->dims[axis] = sizes[dim_index(tensor->dims[axis])];
}

static void describe_inputs(const Graph *graph, Text *text) {
    for (int i = 0; i < graph->input_count; i++) {
        const Value *input = &graph->values[graph->inputs[i]];
        text_printf(text, "%s%s ", i ? ", " : "", input->name);
        tensor_describe(&graph->dims, &input->tensor, text);
    }
}

bool pass_bind(Graph *graph, const ShapeOptions *options, Error *error) {
    int64_t *sizes = xcalloc((size_t)graph->dims.count + 1, sizeof *sizes);
    Text inputs = {0};
    describe_inputs(graph, &inputs);
    bool ok = true;
    for (int i = 0; ok && options && i < options->dim_count + options->shape_count; i++) {
        bool is_dim = i < options->dim_count;
        const char *option = is_dim ? options->dims[i] : options->shapes[i - options->dim_count];
        ok = is_dim ? bind_dim(graph, option, sizes, error)
                    : bind_shape(graph, option, sizes, error);
        if (!ok) {
            Error cause = *error;
            error_set(error, ERROR_INPUT, "--%s %s: %s (inputs: %s)", is_dim ? "dim" : "shape",
                      option, cause.message, text_string(&inputs));
        }
    }
    for (ValueId id = 0; ok && id < graph->value_count; id++)
        substitute(&graph->values[id].tensor, sizes);
    text_free(&inputs);
    free(sizes);
    return ok;
}

static void describe_gaps(const DimPool *pool, const Value *input, Text *text) {
    const Tensor *tensor = &input->tensor;
    text_printf(text, "; input '%s' needs --shape %s=%s", input->name, input->name,
                tensor->rank < 0 ? "SIZES, as it declares no shape" : "");
    for (int axis = 0; axis < tensor->rank; axis++) {
        text_printf(text, "%s", axis ? "x" : "");
        if (dim_is_number(tensor->dims[axis]))
            dim_describe(pool, tensor->dims[axis], text);
        else
            text_printf(text, "N");
    }
    for (int axis = 0, listed = 0; axis < tensor->rank; axis++) {
        if (dim_is_number(tensor->dims[axis]))
            continue;
        text_printf(text, "%s --dim ", listed++ ? "" : " or");
        dim_describe(pool, tensor->dims[axis], text);
        text_printf(text, "=N");
    }
}

bool pass_require_bound(const Graph *graph, Error *error) {
    Text gaps = {0};
    for (int i = 0; i < graph->input_count; i++)
        if (!tensor_is_sized(&graph->values[graph->inputs[i]].tensor))
            describe_gaps(&graph->dims, &graph->values[graph->inputs[i]], &gaps);
    bool ok = gaps.length == 0 || fail_input(error, "unbound dimensions:%s", gaps.data + 1);
    text_free(&gaps);
    return ok;
}

bool pass_require_small_interface(const Graph *graph, Error *error) {
    for (ValueId id = 0; id < graph->value_count; id++) {
        const Value *value = &graph->values[id];
        int size = element_size(value->tensor.type);
        if ((value->is_input || value->is_output) && size && tensor_is_sized(&value->tensor) &&
            tensor_count(&value->tensor) > MAX_TENSOR_BYTES / size)
            return fail_input(error, "'%s' is larger than the limit of 2 GiB for one tensor",
                              value->name);
    }
    return true;
}
