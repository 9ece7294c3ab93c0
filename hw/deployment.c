#include "hw/deployment.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool fits(const Variant *variant, int symbol_count, const int64_t *sizes) {
    for (int i = 0; i < symbol_count; i++) {
        SizeRange range = variant->ranges[i];
        if (sizes[i] < range.low || sizes[i] > range.high ||
            (range.step > 1 && sizes[i] % range.step))
            return false;
    }
    return true;
}

void deployment_describe_ranges(const Deployment *deployment, const SizeRange *ranges,
                                const char *separator, char list[DEPLOYMENT_LIST_BYTES]) {
    for (int i = 0; i < deployment->symbol_count; i++) {
        char top[32] = "", step[40] = "";
        if (ranges[i].high != ranges[i].low)
            snprintf(top, sizeof top, "..%" PRId64, ranges[i].high);
        if (*top && ranges[i].step > 1)
            snprintf(step, sizeof step, " in steps of %" PRId64, ranges[i].step);
        size_t used = strlen(list);
        snprintf(list + used, DEPLOYMENT_LIST_BYTES - used, "%s%s=%" PRId64 "%s%s",
                 i ? ", " : separator, deployment->symbols[i], ranges[i].low, top, step);
    }
}

Variant *deployment_choose(const Deployment *deployment, const int64_t *sizes, Error *error) {
    for (int i = 0; i < deployment->variant_count; i++)
        if (fits(&deployment->variants[i], deployment->symbol_count, sizes))
            return &deployment->variants[i];
    char wanted[DEPLOYMENT_LIST_BYTES] = "", offered[DEPLOYMENT_LIST_BYTES] = "";
    SizeRange point[DEPLOYMENT_MAX_SYMBOLS] = {0};
    for (int i = 0; i < deployment->symbol_count; i++)
        point[i] = (SizeRange){sizes[i], sizes[i], 1};
    deployment_describe_ranges(deployment, point, "", wanted);
    for (int i = deployment->variant_count - 1; i >= 0; i--)
        deployment_describe_ranges(deployment, deployment->variants[i].ranges, *offered ? "; " : "",
                                   offered);
    error_set(error, ERROR_INPUT, "no program takes %s; there are programs for %s", wanted,
              offered);
    return NULL;
}

bool formula_value(const SizeFormula *formula, const Variant *variant, const int64_t *sizes,
                   int64_t *value) {
    *value = 0;
    for (int i = 0; i < formula->term_count; i++) {
        const SizeTerm *term = &formula->terms[i];
        int64_t product = term->coefficient;
        for (int symbol = 0; symbol < DEPLOYMENT_MAX_SYMBOLS; symbol++) {
            int64_t step = variant->ranges[symbol].step > 1 ? variant->ranges[symbol].step : 1;
            for (int power = 0; power < term->powers[symbol]; power++)
                if (__builtin_mul_overflow(product, sizes[symbol] / step, &product))
                    return false;
        }
        if (__builtin_add_overflow(*value, product, value))
            return false;
    }
    return true;
}

static bool apply_patch(Variant *variant, const Patch *patch, const int64_t *sizes, Error *error) {
    Program *program = &variant->program;
    CpuCall *call = &program->steps[patch->step].call;
    int64_t value;
    if (!formula_value(&patch->value, variant, sizes, &value))
        return fail_input(error, "a size overflows");
    if (patch->kind == PATCH_SIZE) {
        call->sizes[patch->index] = value;
        return true;
    }
    BufferRef *argument = &call->arguments[patch->index];
    const Buffer *buffer = &program->buffers[argument->buffer];
    if (value < 0 || (uint64_t)value > buffer->size)
        return fail_input(error, "offset %" PRId64 " is outside buffer '%s'", value, buffer->name);
    argument->offset = (size_t)value;
    return true;
}

bool variant_resize(Variant *variant, const int64_t *sizes, Error *error) {
    for (int i = 0; i < variant->patch_count; i++) {
        const Patch *patch = &variant->patches[i];
        if (!apply_patch(variant, patch, sizes, error))
            return fail_within(error, "step '%s'", variant->program.steps[patch->step].name);
    }
    return true;
}

static void free_ports(Port *ports, int count) {
    for (int i = 0; i < count; i++) {
        free(ports[i].name);
        for (int axis = 0; axis < PORT_MAX_RANK; axis++)
            free(ports[i].dims[axis].terms);
    }
    free(ports);
}

void variant_free(Variant *variant) {
    program_free(&variant->program);
    for (int i = 0; i < variant->patch_count; i++)
        free(variant->patches[i].value.terms);
    free(variant->patches);
    free_ports(variant->inputs, variant->input_count);
    free_ports(variant->outputs, variant->output_count);
    *variant = (Variant){0};
}

void deployment_free(Deployment *deployment) {
    for (int i = 0; i < deployment->variant_count; i++)
        variant_free(&deployment->variants[i]);
    free(deployment->variants);
    free(deployment->mixed);
    for (int i = 0; i < DEPLOYMENT_MAX_SYMBOLS; i++)
        free(deployment->symbols[i]);
    *deployment = (Deployment){0};
}
