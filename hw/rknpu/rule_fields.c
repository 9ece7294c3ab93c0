/* A rule as JSON, and the checks that make one from a file safe to expand. */
#include "base/numbers.h"
#include "hw/fields.h"
#include "hw/rknpu/rule.h"

enum { RULE_FORMAT = 1, MOST = 1 << 24, MOST_PITCH = 1 << 30 };

#define ROW(name, member) name, offsetof(RknpuRule, member)

const Field rknpu_rule_fields[] = {
    {ROW("kh", window.kh), FIELD_INT, 1, MOST},
    {ROW("kw", window.kw), FIELD_INT, 1, MOST},
    {ROW("stride_h", window.stride_h), FIELD_INT, 1, MOST},
    {ROW("stride_w", window.stride_w), FIELD_INT, 1, MOST},
    {ROW("dilation_h", window.dilation_h), FIELD_INT, 1, MOST},
    {ROW("dilation_w", window.dilation_w), FIELD_INT, 1, MOST},
    {ROW("pad_t", window.pad_t), FIELD_INT, 0, MOST},
    {ROW("pad_l", window.pad_l), FIELD_INT, 0, MOST},
    {FIELD_OF(RknpuRule, pad_b), FIELD_INT, 0, MOST},
    {FIELD_OF(RknpuRule, pad_r), FIELD_INT, 0, MOST},
    {FIELD_OF(RknpuRule, in_c), FIELD_INT, 1, MOST},
    {FIELD_OF(RknpuRule, out_c), FIELD_INT, 1, MOST},
    {FIELD_OF(RknpuRule, pad_value), FIELD_INT, INT8_MIN, INT8_MAX},

    {ROW("unfolded", facts.unfolded), FIELD_BOOL},
    {ROW("flat", facts.flat), FIELD_BOOL},
    {ROW("depthwise", facts.depthwise), FIELD_BOOL},
    {ROW("task_kh", facts.kh), FIELD_INT, 1, 31},
    {ROW("task_kw", facts.kw), FIELD_INT, 1, 31},
    {ROW("task_stride_h", facts.stride_h), FIELD_INT, 1, 7},
    {ROW("task_stride_w", facts.stride_w), FIELD_INT, 1, 7},
    {ROW("task_dilation_h", facts.dilation_h), FIELD_INT, 1, 32},
    {ROW("task_dilation_w", facts.dilation_w), FIELD_INT, 1, 32},
    {ROW("extent", facts.extent), FIELD_INT, 1, 1024},
    {ROW("min_rows", facts.min_rows), FIELD_INT, 1, 4},
    {ROW("element", facts.element), FIELD_INT, 1, 2},
    {ROW("group", facts.group), FIELD_INT, 16, 64},
    {ROW("bundles", facts.bundles), FIELD_INT, 1, MOST},
    {ROW("channels", facts.channels), FIELD_INT, 16, MOST},
    {ROW("kernels", facts.kernels), FIELD_INT, 16, MOST},
    {ROW("passes", facts.passes), FIELD_INT, 1, 3},
    {ROW("spare_data_banks", facts.spare_data_banks), FIELD_INT, 0, 1},
    {ROW("spare_weight_banks", facts.spare_weight_banks), FIELD_INT, 0, 1},
    {ROW("weight_reuse", facts.weight_reuse), FIELD_BOOL},
    {ROW("data_reuse", facts.data_reuse), FIELD_BOOL},
    {ROW("shared_cube", facts.shared_cube), FIELD_BOOL},
    {ROW("cpu_scaling", facts.cpu_scaling), FIELD_BOOL},
    {ROW("separate_spaces", facts.separate_spaces), FIELD_BOOL},
    {ROW("cpu_bias", facts.host.bias), FIELD_BOOL},
    {ROW("cpu_activation", facts.host.activation), FIELD_INT, 0, 255},
    {ROW("residual", facts.host.residual), FIELD_BOOL},
    {ROW("residual_relu", facts.host.residual_relu), FIELD_BOOL},

    {ROW("operands", epilogue.operands), FIELD_INT, RKNPU_NO_BIAS, RKNPU_RECORDS},
    {ROW("relu", epilogue.clamp.relu), FIELD_BOOL},
    {ROW("relu_limit", epilogue.clamp.limit), FIELD_DOUBLE, 0, INT32_MAX},
    {ROW("weight_zero_point", epilogue.weight_zero_point), FIELD_INT, INT8_MIN, INT8_MAX},
    {ROW("record_zero_points", epilogue.record_zero_points), FIELD_BOOL},
    {ROW("record_shift", epilogue.record_shift), FIELD_INT, 0, 63},
    {ROW("multiplier", epilogue.gain.multiplier), FIELD_INT, 0, INT16_MAX},
    {ROW("shift", epilogue.gain.shift), FIELD_INT, 0, 63},
    {ROW("output_zero_point", epilogue.output_zero_point), FIELD_INT, INT8_MIN, INT8_MAX},
    {FIELD_OF(RknpuRule, most_job_tasks), FIELD_INT, 1, MOST},

    {FIELD_OF(RknpuRule, width), FIELD_INT, 1, 2047},
    {FIELD_OF(RknpuRule, task_pixels), FIELD_INT, 1, MOST},
    {FIELD_OF(RknpuRule, slice_channels), FIELD_INT, 16, MOST},
    {FIELD_OF(RknpuRule, kernel_tiles), FIELD_INT, 1, MOST},
    {FIELD_OF(RknpuRule, data_banks), FIELD_INT, 1, RKNPU_BANKS - 1},
    {FIELD_OF(RknpuRule, cores), FIELD_INT, 1, 3},
    {FIELD_OF(RknpuRule, split), FIELD_INT, RKNPU_SPLIT_ROWS, RKNPU_SPLIT_KERNELS},
    {FIELD_OF(RknpuRule, order), FIELD_INT, RKNPU_KEEP_WEIGHTS, RKNPU_KEEP_DATA},
    {FIELD_OF(RknpuRule, job_tiles), FIELD_INT, 1, MOST},

    {ROW("pack_atom_us", pack.atom_us), FIELD_DOUBLE, 0, MOST},
    {ROW("pack_lone_atom_us", pack.lone_atom_us), FIELD_DOUBLE, 0, MOST},
    {ROW("pack_handoff_us", pack.handoff_us), FIELD_DOUBLE, 0, MOST},
    {ROW("pack_shared_atoms", pack.shared_atoms), FIELD_INT, 1, MOST},
    {ROW("finish_atom_us", finish.atom_us), FIELD_DOUBLE, 0, MOST},
    {ROW("finish_lone_atom_us", finish.lone_atom_us), FIELD_DOUBLE, 0, MOST},
    {ROW("finish_handoff_us", finish.handoff_us), FIELD_DOUBLE, 0, MOST},
    {ROW("finish_shared_atoms", finish.shared_atoms), FIELD_INT, 1, MOST},
    {0},
};

cJSON *rknpu_rule_to_json(const RknpuRule *rule) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "format", RULE_FORMAT);
    return fields_write(rknpu_rule_fields, rule, json);
}

bool rknpu_rule_from_json(const cJSON *json, RknpuRule *rule, Error *error) {
    *rule = (RknpuRule){0};
    if (cJSON_GetNumberValue(cJSON_GetObjectItem(json, "format")) != RULE_FORMAT)
        return fail_input(error, "not a tiling rule of format %d", RULE_FORMAT);
    return fields_read(rknpu_rule_fields, json, rule, error);
}

static bool check_ranges(const RknpuRule *rule, Error *error) {
    for (const Field *field = rknpu_rule_fields; field->name; field++) {
        if (field->type != FIELD_INT)
            continue;
        int value = *(const int *)((const char *)rule + field->offset);
        if (value < field->low || value > field->high)
            return fail_input(error, "field '%s': %d is not between %.0f and %.0f", field->name,
                              value, field->low, field->high);
    }
    return true;
}

/* Whether one axis of the tasks' window is the operator's, with at most one more tap. */
static bool axis_agrees(int taps, int dilation, int stride, int task_taps, int task_dilation,
                        int task_stride) {
    return (task_taps == taps || task_taps == taps + 1) && task_stride == stride &&
           (taps == 1 || task_dilation == dilation);
}

static bool window_agrees(const RknpuRule *rule) {
    const RknpuFacts *facts = &rule->facts;
    const PlainWindow *window = &rule->window;
    if (facts->flat)
        return facts->kh * facts->kw * facts->stride_h * facts->stride_w == 1 &&
               (facts->unfolded || (window->kh == 1 && window->kw == 1));
    return !facts->unfolded &&
           axis_agrees(window->kh, window->dilation_h, window->stride_h, facts->kh,
                       facts->dilation_h, facts->stride_h) &&
           axis_agrees(window->kw, window->dilation_w, window->stride_w, facts->kw,
                       facts->dilation_w, facts->stride_w);
}

static bool channels_agree(const RknpuRule *rule) {
    const RknpuFacts *facts = &rule->facts;
    double taps = facts->unfolded ? (double)rule->window.kh * rule->window.kw : 1;
    int run = rule->in_c / facts->bundles;
    return run * taps <= MOST && (int64_t)facts->bundles * facts->channels < MOST_PITCH &&
           facts->channels ==
               rknpu_padded_channels((int)(run * taps), facts->element, facts->depthwise);
}

/* The first field that contradicts those before it, or NULL. */
static const char *contradiction(const RknpuRule *rule) {
    const RknpuFacts *facts = &rule->facts;
    if (!window_agrees(rule))
        return "flat";
    if (facts->extent != (facts->kh - 1) * facts->dilation_h + 1)
        return "extent";
    if (facts->depthwise && (facts->unfolded || facts->cpu_scaling || facts->bundles > 1 ||
                             rule->in_c != rule->out_c || rule->slice_channels != facts->channels))
        return "depthwise";
    if (facts->group != rknpu_group(facts->element, facts->depthwise))
        return "group";
    if (rule->in_c % facts->bundles || rule->out_c % facts->bundles ||
        (facts->bundles > 1 && rule->out_c / facts->bundles % facts->group))
        return "bundles";
    if (!channels_agree(rule))
        return "channels";
    if (facts->kernels != round_up(rule->out_c / facts->bundles, facts->group))
        return "kernels";
    if (rule->slice_channels > facts->channels ||
        (rule->slice_channels < facts->channels && rule->slice_channels % RKNPU_CHANNEL_GROUP))
        return "slice_channels";
    return rule->kernel_tiles > facts->kernels / facts->group ? "kernel_tiles" : NULL;
}

bool rknpu_rule_validate(const RknpuRule *rule, Error *error) {
    if (!check_ranges(rule, error))
        return false;
    const char *field = contradiction(rule);
    if (field)
        return fail_input(error, "field '%s' contradicts the others", field);
    return rknpu_rule_fits(rule) || fail_input(error, "not even its smallest task fits the NPU");
}
