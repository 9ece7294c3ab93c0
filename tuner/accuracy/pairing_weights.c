/* Whether quantised weights were made from given float ones. */
#include <math.h>

#include "tuner/accuracy/pairing_parts.h"
#include "tuner/passes/quant_parts.h"

/* Rounding to nearest leaves an error of 0.29 steps, and cleverer roundings a little more. */
static const double steps_explained = 0.6, share_explained = 1e-3;

/* A constant as rows, one for each output channel. */
typedef struct {
    Tensor tensor;
    const Tensor *scales; /* or NULL */
    int64_t rows, length, row_stride, stride;
} Rows;

static ValueId first_constant(const Graph *graph, const Node *node) {
    for (int slot = 0; slot < node->input_count; slot++) {
        ValueId id = node->inputs[slot];
        if (id != NO_VALUE && !value_varies(graph, id) &&
            element_is_real(graph->values[id].tensor.type))
            return id;
    }
    return NO_VALUE;
}

static bool read_rows(Graph *graph, const Node *node, Rows *rows) {
    ValueId id = first_constant(graph, node);
    if (id == NO_VALUE || !quant_constant(graph, id, &rows->tensor))
        return false;
    const Node *dequantiser = graph_producer(graph, id, DEQUANTISE);
    rows->scales = dequantiser ? graph_known(graph, dequantiser->inputs[1]) : NULL;
    const Tensor *tensor = &rows->tensor;
    int64_t count = tensor_count(tensor);
    bool matrix = node_is_among(node, "Gemm MatMul") && tensor->rank == 2 && count > 0;
    bool by_columns = matrix && !node_integer(node, "transB", 0);
    rows->rows = matrix || (node_is(node, "Conv") && count > 0) ? tensor->dims[by_columns] : 1;
    rows->length = count / rows->rows;
    rows->row_stride = by_columns ? 1 : rows->length;
    rows->stride = by_columns ? rows->rows : 1;
    return true;
}

static double step_of(const Rows *rows, int64_t row) {
    if (!rows->scales || tensor_count(rows->scales) == 0)
        return 0;
    return tensor_real(rows->scales, tensor_count(rows->scales) == rows->rows ? row : 0);
}

/* A folded batch norm multiplies each channel of a product, so there the best factor is taken. */
static Likeness compare_rows(const Rows *ours, const Rows *theirs, bool any_factor) {
    double energy = 0, residue = 0, rounding = 0;
    for (int64_t row = 0; row < ours->rows; row++) {
        double aa = 0, ab = 0, bb = 0;
        for (int64_t i = 0; i < ours->length; i++) {
            double a = tensor_real(&ours->tensor, row * ours->row_stride + i * ours->stride);
            double b = tensor_real(&theirs->tensor, row * theirs->row_stride + i * theirs->stride);
            aa += a * a;
            ab += a * b;
            bb += b * b;
        }
        double factor = any_factor && bb > 0 ? ab / bb : 1;
        energy += aa;
        residue += fmax(0, aa - 2 * factor * ab + factor * factor * bb);
        rounding += (double)ours->length * pow(steps_explained * step_of(ours, row), 2);
    }
    return (Likeness){residue > 0 ? fmin(1, residue / energy) : 0,
                      residue <= rounding + share_explained * share_explained * energy};
}

bool weights_compare(Pairing *pairing, const Node *node, const Node *twin, Likeness *likeness) {
    Rows ours = {0}, theirs = {0};
    *likeness = (Likeness){0, true};
    bool fit = true;
    if (read_rows(&pairing->quantised, node, &ours) &&
        read_rows(&pairing->reference, twin, &theirs)) {
        fit = ours.rows == theirs.rows && ours.length == theirs.length;
        if (fit)
            *likeness = compare_rows(&ours, &theirs, node_is_product(node));
    }
    tensor_release(&ours.tensor);
    tensor_release(&theirs.tensor);
    return fit || !node_is_product(node);
}
