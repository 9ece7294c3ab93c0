#include "kernels/rknpu/describe.h"

#include <inttypes.h>

#include "hw/rknpu/task.h"
#include "kernels/poly/views.h"
#include "kernels/rknpu/plan.h"

enum { MOST_JOB_TASKS = 1024 };

Sizes rknpu_unlisted(const Space *space, int knob) {
    const RknpuFacts *facts = rknpu_facts(space);
    bool folds = facts->flat && facts->pixels == facts->out_h;
    switch (knob) {
    case RKNPU_KNOB_WIDTH:
        return folds ? (Sizes){1, facts->pixels, 1, facts->pixels} : (Sizes){0};
    case RKNPU_KNOB_TILE_REDUCTION:
        return facts->depthwise
                   ? (Sizes){0}
                   : (Sizes){RKNPU_CHANNEL_GROUP, facts->channels, RKNPU_CHANNEL_GROUP};
    case RKNPU_KNOB_ROW_TILES:
        return (Sizes){1, facts->out_h, 1};
    case RKNPU_KNOB_KERNEL_TILES:
        return (Sizes){1, facts->kernels / facts->group, 1};
    case RKNPU_KNOB_JOB_TASKS:
        return (Sizes){1, MOST_JOB_TASKS, 1};
    default:
        return (Sizes){0};
    }
}

/* The convolution that the NPU runs, with its channels padded and its pixels folded. */
static Op convolution_of(const Space *space, const RknpuPlan *plan) {
    const RknpuFacts *facts = plan->facts;
    int kernels = facts->kernels * facts->bundles;
    Op op =
        op_conv2d(space->op.dtype, facts->depthwise ? kernels : facts->channels * facts->bundles,
                  plan->in_h, plan->in_w, kernels, facts->kh, facts->kw);
    op.batch = facts->images;
    op.groups = facts->depthwise ? kernels : facts->bundles;
    op.stride_h = facts->stride_h;
    op.stride_w = facts->stride_w;
    op.dilation_h = facts->dilation_h;
    op.dilation_w = facts->dilation_w;
    op.pad_t = facts->pad_t;
    op.pad_l = facts->pad_l;
    int rows = (plan->out_h - 1) * op.stride_h + facts->extent;
    int columns = (plan->out_w - 1) * op.stride_w + (op.kw - 1) * op.dilation_w + 1;
    op.pad_b = (int)max_int(rows - op.pad_t - op.in_h, 0);
    op.pad_r = (int)max_int(columns - op.pad_l - op.in_w, 0);
    return op;
}

static void add_rows(const RknpuPlan *plan, int tiles, bool parallel, TiledNest *nest) {
    tiled_nest_add(nest, DIM_OY, tiles * (int)ceil_div(plan->out_h, plan->row_tiles), parallel);
}

static void add_kernels(const RknpuPlan *plan, int tiles, bool parallel, TiledNest *nest) {
    int kernels = tiles * rknpu_widest_tile(plan);
    if (plan->facts->depthwise) {
        tiled_nest_add(nest, DIM_G, kernels, parallel);
        return;
    }
    tiled_nest_add(nest, DIM_G, (int)ceil_div(tiles, plan->bundle_tiles), parallel);
    tiled_nest_add(nest, DIM_K, kernels, parallel);
}

static void add_block(const RknpuPlan *plan, int rows, int kernels, TiledNest *nest) {
    if (plan->order == RKNPU_KEEP_DATA)
        add_rows(plan, rows, false, nest);
    add_kernels(plan, kernels, false, nest);
    if (plan->order != RKNPU_KEEP_DATA)
        add_rows(plan, rows, false, nest);
}

/* Cores, images, jobs, slices of the reduction, and tasks. */
static TiledNest nest_of(const Space *space, const RknpuPlan *plan) {
    TiledNest nest = {convolution_of(space, plan)};
    if (plan->split == RKNPU_SPLIT_ROWS)
        add_rows(plan, (int)ceil_div(plan->row_tiles, plan->cores), true, &nest);
    else
        add_kernels(plan, (int)ceil_div(plan->kernel_tiles, plan->cores), true, &nest);
    tiled_nest_add(&nest, DIM_N, 1, false);
    add_block(plan, plan->job_rows, plan->job_kernels, &nest);
    tiled_nest_add(&nest, DIM_C, plan->slice_channels, false);
    add_block(plan, 1, 1, &nest);
    nest.tile_depth = nest.count;
    return nest;
}

static void describe_footprint(const RknpuPlan *plan, Text *text) {
    const RknpuFacts *facts = plan->facts;
    int64_t kernels = rknpu_widest_tile(plan), rows = rknpu_tallest_input(plan);
    int64_t channels = facts->depthwise ? kernels : plan->slice_channels;
    int64_t input = rows * round_up(plan->in_w * channels * facts->element, RKNPU_ENTRY_BYTES);
    int64_t weights =
        channels * facts->kh * facts->kw * facts->element * (facts->depthwise ? 1 : kernels);
    text_printf(text,
                "footprint of a task: %" PRId64 " (weights) + %" PRId64 " (input) = %" PRId64
                " bytes; the CBUF has %d banks of %d\n",
                weights, input, weights + input, RKNPU_BANKS, RKNPU_BANK_BYTES);
    text_printf(text,
                "input: %" PRId64 " rows x %d pixels x %" PRId64 " channels need %" PRId64
                " banks, and have %d\n",
                rows, plan->in_w, channels,
                ceil_div(input, RKNPU_BANK_BYTES) + facts->spare_data_banks, plan->data_banks);
    text_printf(text,
                "weights: %" PRId64 " kernels need %" PRId64
                " banks to stay or %d to stream, and have %d\n",
                kernels, ceil_div(weights, RKNPU_BANK_BYTES) + facts->spare_weight_banks,
                rknpu_streaming_banks(plan), plan->weight_banks);
}

bool rknpu_describe_plan(const Space *space, const RknpuPlan *plan, View view, Text *text,
                         Error *error) {
    if (view == VIEW_FOOTPRINT) {
        describe_footprint(plan, text);
        return true;
    }
    TiledNest nest = nest_of(space, plan);
    if (!poly_describe_view(&space->op, &nest, view, text, error))
        return false;
    int64_t jobs = 0, images = plan->facts->images;
    for (int core = 0; core < plan->cores; core++)
        jobs += images * rknpu_job_count(plan, rknpu_core_block(plan, core));
    int64_t tasks = images * plan->row_tiles * plan->kernel_tiles * max_int(plan->partials, 1);
    text_printf(text,
                "// tiles are evened out, and steps are the largest's: %d of rows x %d of kernels "
                "x %d of the reduction\n// cores: %d; jobs: %" PRId64 "; tasks: %" PRId64 "\n",
                plan->row_tiles, plan->kernel_tiles, plan->slices, plan->cores, jobs, tasks);
    return true;
}

bool rknpu_describe(const Space *space, const Config *config, View view, Text *text, Error *error) {
    RknpuPlan plan = rknpu_plan(space, config);
    return rknpu_describe_plan(space, &plan, view, text, error);
}
