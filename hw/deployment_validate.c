#include <string.h>

#include "base/memory.h"
#include "hw/deployment.h"

/* By ONNX's number; 0 where a port cannot have the type. */
static const int type_sizes[] = {0, 4, 1, 1, 2, 2, 4, 8, 0, 1, 2, 8, 4, 8};

void variant_largest(const Variant *variant, int64_t sizes[DEPLOYMENT_MAX_SYMBOLS]) {
    for (int i = 0; i < DEPLOYMENT_MAX_SYMBOLS; i++) {
        SizeRange range = variant->ranges[i];
        sizes[i] = range.step > 1 ? range.high - range.high % range.step : range.high;
    }
}

bool port_measure(const Port *port, const Variant *variant, const int64_t *sizes,
                  int64_t dims[PORT_MAX_RANK], size_t *bytes, Error *error) {
    bool ok = true;
    *bytes = (size_t)type_sizes[port->type];
    for (int axis = 0; ok && axis < port->rank; axis++)
        ok = formula_value(&port->dims[axis], variant, sizes, &dims[axis]) && dims[axis] >= 0 &&
             !__builtin_mul_overflow(*bytes, dims[axis], bytes);
    return (ok && *bytes <= variant->program.buffers[port->buffer].size) ||
           fail_input(error, "'%s' does not fit its buffer", port->name);
}

/* FIRST has the same ports of the first variant. */
static bool validate_ports(const Variant *variant, const Port *ports, const Port *first, int count,
                           BufferRole role, Error *error) {
    const Program *program = &variant->program;
    int64_t sizes[DEPLOYMENT_MAX_SYMBOLS], dims[PORT_MAX_RANK];
    variant_largest(variant, sizes);
    for (int i = 0; i < count; i++) {
        const Port *port = &ports[i];
        size_t bytes;
        if (port->type < 0 || port->type >= COUNT_OF(type_sizes) || !type_sizes[port->type])
            return fail_input(error, "'%s' has the unknown type %d", port->name, port->type);
        if (port->buffer < 0 || port->buffer >= program->buffer_count ||
            program->buffers[port->buffer].role != role)
            return fail_input(error, "'%s' has no buffer", port->name);
        if (strcmp(port->name, first[i].name) != 0 || port->type != first[i].type ||
            port->rank != first[i].rank)
            return fail_input(error, "'%s' differs from the first variant's", port->name);
        if (!port_measure(port, variant, sizes, dims, &bytes, error))
            return false;
    }
    return true;
}

static bool patch_has_place(const Program *program, const Patch *patch) {
    if (patch->step < 0 || patch->step >= program->step_count || patch->index < 0)
        return false;
    const Step *step = &program->steps[patch->step];
    return step->kind != STEP_NPU &&
           patch->index < (patch->kind == PATCH_SIZE ? STEP_MAX_SIZES : step->call.argument_count);
}

static bool validate_variant(const Deployment *deployment, const Variant *variant, Error *error) {
    const Variant *first = deployment->variants;
    for (int i = 0; i < deployment->symbol_count; i++) {
        SizeRange range = variant->ranges[i];
        if (range.low < 0 || range.high < range.low || range.step < 1 ||
            range.high - range.high % range.step < range.low)
            return fail_input(error, "the range of '%s' is empty", deployment->symbols[i]);
    }
    if (!program_validate(&variant->program, error))
        return false;
    for (int i = 0; i < variant->patch_count; i++)
        if (!patch_has_place(&variant->program, &variant->patches[i]))
            return fail_input(error, "patch %d changes nothing in the program", i);
    if (variant->input_count != first->input_count || variant->output_count != first->output_count)
        return fail_input(error, "its ports differ from the first variant's");
    return validate_ports(variant, variant->inputs, first->inputs, variant->input_count,
                          BUFFER_INPUT, error) &&
           validate_ports(variant, variant->outputs, first->outputs, variant->output_count,
                          BUFFER_OUTPUT, error);
}

bool deployment_validate(const Deployment *deployment, Error *error) {
    for (int i = 0; i < deployment->variant_count; i++)
        if (!validate_variant(deployment, &deployment->variants[i], error))
            return fail_within(error, "variant %d", i);
    return deployment->variant_count > 0 || fail_input(error, "it has no program");
}
