#include "tuner/deploy/dispatch.h"

#include <string.h>

bool port_tensor(const Port *port, const Variant *variant, const int64_t *sizes, Tensor *tensor,
                 Error *error) {
    int64_t dims[PORT_MAX_RANK];
    size_t bytes;
    *tensor = (Tensor){element_type(port->type), port->rank};
    if (!port_measure(port, variant, sizes, dims, &bytes, error))
        return false;
    for (int axis = 0; axis < port->rank; axis++)
        tensor->dims[axis] = dims[axis];
    return true;
}

/* The symbol that FORMULA is, or -1 if it is anything else. */
static int lone_symbol(const SizeFormula *formula, const Variant *variant) {
    int symbol = -1, degree = 0;
    for (int i = 0; formula->term_count == 1 && i < DEPLOYMENT_MAX_SYMBOLS; i++) {
        degree += formula->terms->powers[i];
        symbol = formula->terms->powers[i] ? i : symbol;
    }
    return degree == 1 && formula->terms->coefficient == variant->ranges[symbol].step ? symbol : -1;
}

static void solve(const Variant *variant, const Tensor *inputs, int64_t *sizes) {
    for (int i = 0; i < variant->input_count; i++) {
        const Port *port = &variant->inputs[i];
        for (int axis = 0; inputs[i].rank == port->rank && axis < port->rank; axis++) {
            int symbol = lone_symbol(&port->dims[axis], variant);
            if (symbol >= 0 && !sizes[symbol])
                sizes[symbol] = inputs[i].dims[axis];
        }
    }
    int64_t largest[DEPLOYMENT_MAX_SYMBOLS];
    variant_largest(variant, largest);
    for (int i = 0; i < DEPLOYMENT_MAX_SYMBOLS; i++)
        sizes[i] = sizes[i] ? sizes[i] : largest[i];
}

static bool check_shape(const char *name, const Tensor *given, const Tensor *wanted, Error *error) {
    if (given->rank == RANK_UNKNOWN ||
        (given->rank == wanted->rank &&
         memcmp(given->dims, wanted->dims, (size_t)given->rank * sizeof(Dim)) == 0))
        return true;
    Text text = {0};
    tensor_describe(&(DimPool){0}, given, &text);
    text_printf(&text, ", but the bundle takes ");
    tensor_describe(&(DimPool){0}, wanted, &text);
    error_set(error, ERROR_INPUT, "input '%s' is %s", name, text_string(&text));
    text_free(&text);
    return false;
}

static bool check_shapes(const Variant *variant, const Tensor *inputs, const int64_t *sizes,
                         Error *error) {
    for (int i = 0; i < variant->input_count; i++) {
        Tensor wanted;
        if (!port_tensor(&variant->inputs[i], variant, sizes, &wanted, error) ||
            !check_shape(variant->inputs[i].name, &inputs[i], &wanted, error))
            return false;
    }
    return true;
}

Variant *deployment_dispatch(const Deployment *deployment, const Tensor *inputs,
                             int64_t sizes[DEPLOYMENT_MAX_SYMBOLS], Error *error) {
    for (int i = 0; i < deployment->variant_count; i++) {
        int64_t tried[DEPLOYMENT_MAX_SYMBOLS];
        memcpy(tried, sizes, sizeof tried);
        solve(&deployment->variants[i], inputs, tried);
        Variant *variant = deployment_choose(deployment, tried, error);
        if (variant && check_shapes(variant, inputs, tried, error)) {
            memcpy(sizes, tried, sizeof tried);
            return variant;
        }
    }
    return NULL;
}
