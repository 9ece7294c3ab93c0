#include "tuner/explain/subject.h"

#include "kernels/poly/statements.h"
#include "tuner/explain/code.h"

void operator_describe(const Op *op, bool fused, Text *text) {
    const char *steps[6] = {op_kind_name(op->kind), "add_bias"};
    int count = 2;
    if (op->dtype == DTYPE_INT8)
        steps[count++] = "requantise";
    if (op->activation != ACTIVATION_NONE)
        steps[count++] = activation_name(op->activation);
    if (op->residual)
        steps[count++] = "add_residual";
    if (op->residual_relu)
        steps[count++] = "relu";
    const char *second = op->const_b ? "weights" : "b";
    text_printf(text, "input: %s [%d, %d, %d, %d]\n", dtype_name(op->dtype), op->batch, op->in_h,
                op->in_w, op->in_c);
    if (fused) {
        for (int i = 0; i < count; i++)
            text_printf(text, "%s%s", i ? " + " : "t0 = {", steps[i]);
        text_printf(text, "}(input, %s)\n", second);
    } else {
        text_printf(text, "t0 = %s(input, %s)\n", steps[0], second);
        for (int i = 1; i < count; i++)
            text_printf(text, "t%d = %s(t%d)\n", i, steps[i], i - 1);
    }
    text_printf(text, "output: t%d, %s [%d, %d, %d, %d]\n", fused ? 0 : count - 1,
                dtype_name(op->dtype), op->batch, op_out_h(op), op_out_w(op), op->out_c);
}

static const char *winner_name(const Subject *subject) {
    return subject->entry ? "the table's" : "the cost model's pick";
}

static void describe_changes(const Subject *subject, Text *text, cJSON *json) {
    const Space *space = &subject->space;
    cJSON *changed = cJSON_AddArrayToObject(json, "changed");
    text_printf(text, "// against the winner, %s:", winner_name(subject));
    for (int i = 0; i < space->knob_count; i++) {
        const Knob *knob = &space->knobs[i];
        if (subject->point.values[i] == subject->winner.values[i])
            continue;
        text_printf(text, "%s %s ", changed->child ? "," : "", knob->name);
        knob_describe_value(knob, subject->winner.values[i], text);
        text_printf(text, " -> ");
        knob_describe_value(knob, subject->point.values[i], text);
        cJSON_AddItemToArray(changed, cJSON_CreateString(knob->name));
    }
    text_printf(text, "%s\n", changed->child ? "" : " the same point");
}

static void describe_point(const Subject *subject, Text *text, cJSON *json) {
    const Space *space = &subject->space;
    text_printf(text, "// %s: ", subject->typed ? "the given point" : winner_name(subject));
    config_describe(space, &subject->point, text);
    text_printf(text, "\n");
    cJSON_AddItemToObject(json, "config", config_to_json(space, &subject->point));
    cJSON_AddItemToObject(json, "winner", config_to_json(space, &subject->winner));
    cJSON_AddStringToObject(json, "winner_from", subject->entry ? "table" : "model");
    if (subject->typed)
        describe_changes(subject, text, json);
}

bool footprint_describe(const Subject *subject, Text *text, cJSON *json, Error *error) {
    const Space *space = &subject->space;
    size_t start = text->length;
    if (!space->generator->describe(space, &subject->point, VIEW_FOOTPRINT, text, error))
        return false;
    cJSON_AddStringToObject(json, "footprint", text_string(text) + start);
    return true;
}

bool subject_describe(const Subject *subject, Stage stage, Text *text, cJSON *json, Error *error) {
    const Space *space = &subject->space;
    const Config *point = &subject->point;
    const char *refusal = point_refusal(space, point);
    describe_point(subject, text, json);
    cJSON_AddBoolToObject(json, "legal", !refusal);
    if (refusal) {
        text_printf(text, "illegal: %s\n", refusal);
        cJSON_AddStringToObject(json, "reason", refusal);
        return footprint_describe(subject, text, json, error);
    }
    switch (stage) {
    case STAGE_LOOPS:
        return space->generator->describe(space, point, VIEW_LOOPS, text, error);
    case STAGE_ISL:
        return poly_describe_sets(&space->op, text, error) &&
               space->generator->describe(space, point, VIEW_SETS, text, error);
    case STAGE_SCHEDULE:
        return poly_describe_schedule(&space->op, text, error) &&
               space->generator->describe(space, point, VIEW_SCHEDULE, text, error);
    case STAGE_CODE:
        return code_describe(space, point, text, error);
    default:
        return cost_describe(subject, text, json, error);
    }
}
