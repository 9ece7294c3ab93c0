/* A tiling rule: a layer on the NPU with its shape left open. See docs/internals/npu-kernels.md.
 *
 * The CPU cuts each image into strips of columns, pads them, and stacks these panels into one tall
 * cube. The NPU convolves that with no padding of its own, and the CPU picks out the real results.
 * A flat layer's pixels are simply folded into rows. */
#pragma once

#include <cjson/cJSON.h>

#include "hw/fields.h"
#include "hw/rknpu/plain_shapes.h"
#include "hw/rknpu/tiling.h"

/* The sizes of a rule's call. Pitches count the elements from one pixel to the next. */
enum {
    RULE_BATCH,
    RULE_HEIGHT,
    RULE_WIDTH,
    RULE_INPUT_PITCH,
    RULE_OUTPUT_PITCH,
    RULE_RESIDUAL_PITCH,
};

/* The arguments of a rule's call. The first four are in the CPU's space, and the tensors are plain.
 * The last two come once for each core. The input stands in for an absent residual, and the weights
 * for absent operands. */
enum { RULE_INPUT, RULE_OUTPUT, RULE_CONSTANTS, RULE_RESIDUAL, RULE_WEIGHTS, RULE_OPERANDS };

/* What the CPU takes for each atom that it writes. */
typedef struct {
    double atom_us;      /* with all the call's parts at work */
    double lone_atom_us; /* on one thread */
    double handoff_us;   /* to share a step among threads */
    int shared_atoms;    /* the fewest that are worth another thread */
} RulePace;

typedef struct {
    /* The operator. */
    PlainWindow window;
    int pad_b, pad_r, in_c, out_c;
    int pad_value;

    /* What the NPU runs. Of the facts, all that follows the shape is 0, and HOST is what the CPU
     * does with the tasks' output, be that partial sums. */
    RknpuFacts facts;
    RknpuEpilogue epilogue; /* with no table and no second operand */
    int most_job_tasks;     /* that the driver takes */

    /* The knobs. Those of sizes are upper limits. */
    int width, task_pixels; /* outputs in a row, and in a task */
    int slice_channels, kernel_tiles, data_banks;
    int cores, split, order, job_tiles;

    RulePace pack, finish;
} RknpuRule;

extern const Field rknpu_rule_fields[];

/* The caller deletes the result. */
cJSON *rknpu_rule_to_json(const RknpuRule *rule);

/* An error of either names the field. */
bool rknpu_rule_from_json(const cJSON *json, RknpuRule *rule, Error *error);
bool rknpu_rule_validate(const RknpuRule *rule, Error *error);

/* The plan of a task that is one pixel wide and as short as can be: enough to pack the weights and
 * to count banks. It borrows FACTS, which it sets. */
RknpuPlan rknpu_rule_least_plan(const RknpuRule *rule, RknpuFacts *facts);

/* Whether that task fits the NPU. Every shape then has a tiling. */
bool rknpu_rule_fits(const RknpuRule *rule);

/* A rule at one shape. Not to be copied: the plan points at the facts. */
typedef struct {
    RknpuFacts facts;
    RknpuPlan plan; /* of the stacked cube */
    Panels panels;
} RuleTiling;

/* For a valid rule, and a shape with an output and fewer than 2^31 elements in each tensor. False
 * if the stacked cube would have 2^30 pixels or more. */
bool rknpu_rule_tile(const RknpuRule *rule, const int64_t *sizes, RuleTiling *tiling);

/* The output's height and width; not positive if the window does not fit. */
int64_t rknpu_rule_out_h(const RknpuRule *rule, int64_t in_h);
int64_t rknpu_rule_out_w(const RknpuRule *rule, int64_t in_w);

/* The threads and the estimated time of a CPU step that writes ATOMS. */
int rule_pace_parts(const RulePace *pace, int64_t atoms, int most_parts);
double rule_pace_us(const RulePace *pace, int64_t atoms, int most_parts);
