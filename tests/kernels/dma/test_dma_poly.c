/* The pipeline's proof, and the plan's closed forms against isl's counts. */
#include <isl/point.h>
#include <isl/space.h>
#include <isl/union_map.h>
#include <isl/union_set.h>
#include <isl/val.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "hw/dma/simulator.h"
#include "kernels/dma/generator.h"
#include "kernels/dma/poly.h"
#include "kernels/dma/poly_model.h"
#include "kernels/poly/tiling.h"
#include "kernels/trial.h"
#include "tests/kernels/dma/random_chips.h"
#include "tests/kernels/random_cases.h"
#include "tests/support/support.h"

/* PLAN borrows from SPACE, and that from HARDWARE. */
typedef struct {
    Hardware hardware;
    Space space;
    Config config;
    DmaPlan plan;
} Point;

static void open_space(Point *point, const Op *op) {
    Error error;
    assert_ok(space_open(&point->space, &dma_generator, &point->hardware, op, 1, &error), error);
}

/* A small array cuts small operators into many tiles and chunks. */
static void open_random_point(Point *point, Random *random) {
    point->hardware = npu_256();
    DmaDescription *chip = &point->hardware.dma;
    chip->rows = random_between(random, 2, 8);
    chip->columns = random_between(random, 2, 8);
    chip->dma_channels = random_between(random, 1, 4);
    chip->step_cycles[DTYPE_FP32] = 1;
    Op op = random_op(random, random_between(random, 0, 1) ? DTYPE_INT8 : DTYPE_FP32);
    op.asymmetric_weights = false;
    open_space(point, &op);
    point->config = random_config(random, &point->space);
    dma_plan(&point->space, &point->config, &point->plan);
}

/* 32 output channels, 16 input channels and one output point of a grouped convolution. */
static void open_grouped_point(Point *point, DmaKeep keep, int depth, bool every_buffer) {
    Op op = op_conv2d(DTYPE_INT8, 128, 56, 56, 128, 3, 3);
    op.groups = 4;
    op.pad_t = op.pad_l = op.pad_b = op.pad_r = 1;
    op.residual = every_buffer;
    op.activation = every_buffer ? ACTIVATION_SILU : ACTIVATION_NONE;
    point->hardware = npu_256();
    open_space(point, &op);
    point->config = (Config){{[DMA_G] = 1,
                              [DMA_K] = 32,
                              [DMA_C] = 16,
                              [DMA_R] = 3,
                              [DMA_X] = 1,
                              [DMA_Y] = 1,
                              [DMA_KNOB_KEEP] = keep,
                              [DMA_KNOB_DEPTH] = depth}};
    dma_plan(&point->space, &point->config, &point->plan);
}

static DmaPipeline grouped_pipeline(DmaKeep keep, int depth) {
    Point point;
    open_grouped_point(&point, keep, depth, true);
    DmaPipeline pipeline = dma_pipeline(&point.plan);
    space_close(&point.space);
    Error error;
    assert_ok(dma_prove(&pipeline, &error), error);
    return pipeline;
}

static void assert_refused(const DmaPipeline *pipeline, const char *reason) {
    Error error;
    assert_false(dma_prove(pipeline, &error));
    assert_contains(error.message, reason);
}

static void random_points_are_proved(void **state) {
    (void)state;
    Random random = {1};
    for (int i = 0; i < property_cases(40); i++) {
        Point point;
        Error error;
        open_random_point(&point, &random);
        if (!dma_prove_pipeline(&point.space, &point.config, &error))
            fail_case(&point.space, &point.config, error.message);
        space_close(&point.space);
    }
}

static void prefetching_past_the_buffers_is_refused(void **state) {
    (void)state;
    for (int depth = 2; depth <= DMA_MAX_DEPTH; depth++) {
        DmaPipeline pipeline = grouped_pipeline(DMA_KEEP_NONE, depth);
        pipeline.commands[DMA_LOAD_INPUT].start.shift--;
        assert_refused(&pipeline, "anti dependence Array -> LoadInput on the input buffer");
        pipeline.rings[DMA_INPUT].copies++;
        Error error;
        assert_ok(dma_prove(&pipeline, &error), error);
    }
}

static void kept_weights_need_a_slot_for_each_chunk(void **state) {
    (void)state;
    DmaPipeline pipeline = grouped_pipeline(DMA_KEEP_WEIGHTS, 1);
    pipeline.rings[DMA_WEIGHTS].copies--;
    assert_refused(&pipeline, "anti dependence Array -> LoadWeights on the weights buffer");
}

static void a_proof_for_few_tiles_does_not_serve_for_more(void **state) {
    (void)state;
    DmaPipeline pipeline = grouped_pipeline(DMA_KEEP_NONE, 2);
    Error error;
    pipeline.rings[DMA_RESIDUAL].copies = 1;
    pipeline.tiles = 1;
    assert_ok(dma_prove(&pipeline, &error), error);
    pipeline.tiles = 2;
    assert_refused(&pipeline, "output dependence LoadResidual -> LoadResidual");
}

static void a_wait_before_its_start_is_refused(void **state) {
    (void)state;
    DmaPipeline pipeline = grouped_pipeline(DMA_KEEP_NONE, 2);
    pipeline.commands[DMA_LOAD_INPUT].wait.shift--;
    assert_refused(&pipeline, "waits for LoadInput before it starts");
}

static void dropping_any_wait_is_refused(void **state) {
    (void)state;
    for (int depth = 1; depth <= DMA_MAX_DEPTH; depth++)
        for (int kind = 0; kind < DMA_COMMAND_COUNT; kind++) {
            DmaPipeline pipeline = grouped_pipeline(DMA_KEEP_WEIGHTS, depth);
            pipeline.commands[kind].wait.shift = pipeline.tiles * pipeline.chunks + depth;
            char *reason = xprintf("before %s has ended", dma_kind_name(kind));
            assert_refused(&pipeline, reason);
            free(reason);
        }
}

static int64_t bytes_moved(const DmaPlan *plan, const DmaStep *step, DmaBufferKind kind) {
    NpuTransfer transfer = dma_transfer(plan, step, kind);
    int64_t bytes = transfer.bytes;
    for (int i = 0; i < NPU_TRANSFER_LOOPS; i++)
        bytes *= transfer.loops[i].count ? transfer.loops[i].count : 1;
    return bytes;
}

static Footprint count_step(const DmaPlan *plan, const DmaStep *step) {
    int first[DIM_COUNT] = {0}, size[DIM_COUNT] = {[DIM_KX] = plan->op->kw};
    for (int loop = 0; loop < DMA_LOOP_COUNT; loop++) {
        first[dma_loop_dim(loop)] = step->first[loop];
        size[dma_loop_dim(loop)] = plan->tile[loop];
    }
    Footprint footprint;
    Error error;
    assert_ok(poly_count_footprint(plan->op, first, size, &footprint, &error), error);
    return footprint;
}

/* Whether the input's window may hold elements that no product reads. */
static bool has_gaps(const DmaPlan *plan, const DmaStep *step) {
    const Op *op = plan->op;
    return (plan->tile[DMA_R] > 1 && (op->dilation_h > 1 || op->stride_h > step->size[DMA_R])) ||
           (op->kw > 1 && (op->dilation_w > 1 || op->stride_w > op->kw));
}

static void check_step(const DmaPlan *plan, int64_t index) {
    DmaStep step = dma_step(plan, index);
    Footprint counted = count_step(plan, &step);
    int64_t fills[4], input = bytes_moved(plan, &step, DMA_INPUT);
    dma_fills(&step, fills);
    input += (fills[0] + fills[1] + fills[2] + fills[3]) * plan->element;
    assert_true(has_gaps(plan, &step) ? input >= counted.input * plan->element
                                      : input == counted.input * plan->element);
    assert_int_equal(bytes_moved(plan, &step, DMA_WEIGHTS), counted.weights * plan->element);
    assert_int_equal(bytes_moved(plan, &step, DMA_SUMS), counted.output * plan->element);
    if (index > 0)
        return;
    assert_int_equal(plan->buffers[DMA_INPUT].bytes, input);
    assert_int_equal(plan->buffers[DMA_WEIGHTS].bytes, counted.weights * plan->element);
    assert_int_equal(plan->buffers[DMA_SUMS].bytes, counted.output * sizeof(int32_t));
}

static void buffers_and_transfers_equal_isls_counts(void **state) {
    (void)state;
    Random random = {2};
    for (int i = 0; i < property_cases(25); i++) {
        Point point;
        open_random_point(&point, &random);
        check_step(&point.plan, 0);
        check_step(&point.plan, random_between(&random, 0, (int)point.plan.steps - 1));
        check_step(&point.plan, point.plan.steps - 1);
        space_close(&point.space);
    }
}

/* An instance of the schedule. */
typedef struct {
    long iteration, rank, step;
    DmaCommandKind command;
    bool wait;
} Instance;

typedef struct {
    const DmaPlan *plan;
    Instance *items;
    int count;
} Instances;

static long coordinate(isl_point *point, int index) {
    isl_val *value = isl_point_get_coordinate_val(point, isl_dim_set, index);
    long number = isl_val_get_num_si(value);
    isl_val_free(value);
    return number;
}

/* POINT is [X[t, c] -> [iteration, rank]]. */
static isl_stat add_instance(isl_point *point, void *user) {
    Instances *all = user;
    isl_space *space = isl_space_unwrap(isl_point_get_space(point));
    const char *name = isl_space_get_tuple_name(space, isl_dim_in);
    Instance *instance = ARRAY_PUSH(all->items, all->count);
    instance->step = coordinate(point, 0) * all->plan->chunks + coordinate(point, 1);
    instance->iteration = coordinate(point, 2);
    instance->rank = coordinate(point, 3);
    instance->wait = strncmp(name, "Wait", 4) == 0;
    while (strcmp(instance->wait ? name + 4 : name, dma_kind_name(instance->command)) != 0)
        instance->command++;
    isl_space_free(space);
    isl_point_free(point);
    return isl_stat_ok;
}

static int compare_times(const void *left, const void *right) {
    const Instance *a = left, *b = right;
    return (int)(a->iteration != b->iteration ? a->iteration - b->iteration : a->rank - b->rank);
}

static Instances run_schedule(const DmaPlan *plan) {
    Instances all = {.plan = plan, .items = NULL};
    DmaPipeline pipeline = dma_pipeline(plan);
    isl_ctx *ctx = isl_ctx_alloc();
    isl_schedule *schedule = dma_schedule(ctx, &pipeline);
    isl_union_set *times = isl_union_map_wrap(isl_union_map_intersect_domain(
        isl_schedule_get_map(schedule), isl_schedule_get_domain(schedule)));
    assert_int_equal(isl_union_set_foreach_point(times, add_instance, &all), isl_stat_ok);
    qsort(all.items, (size_t)all.count, sizeof *all.items, compare_times);
    isl_union_set_free(times);
    isl_schedule_free(schedule);
    isl_ctx_free(ctx);
    return all;
}

/* A walk through the simulator's trace. */
typedef struct {
    const DmaTrace *trace;
    int next;
    int64_t awaited; /* the latest end of a command that the schedule has waited for */
} Replay;

/* Passes COUNT events, and returns the later of END and their ends. */
static int64_t expect(Replay *replay, int count, DmaEventKind kind, int engine, int64_t end) {
    for (int i = 0; i < count; i++) {
        assert_true(replay->next < replay->trace->count);
        const DmaEvent *event = &replay->trace->events[replay->next++];
        assert_string_equal(dma_event_name(event->kind), dma_event_name(kind));
        assert_int_equal(event->engine, engine);
        assert_true(event->start >= replay->awaited);
        end = max_int(end, event->end);
    }
    return end;
}

/* Passes the events that INSTANCE starts, and returns when they end. */
static int64_t expect_command(Replay *replay, const DmaPlan *plan, const Instance *instance) {
    if (instance->command == DMA_RUN_ARRAY)
        return expect(replay, 1, DMA_EVENT_ARRAY, DMA_ENGINE_ARRAY, 0);
    if (instance->command == DMA_RUN_EPILOGUE)
        return expect(replay, plan->epilogue->count, DMA_EVENT_VECTOR, DMA_ENGINE_VECTOR, 0);
    DmaBufferKind buffer = DMA_INPUT;
    while (!dma_access(instance->command, buffer))
        buffer++;
    DmaStep step = dma_step(plan, instance->step);
    int64_t fills[4], end = 0;
    dma_fills(&step, fills);
    for (int side = 0; buffer == DMA_INPUT && side < COUNT_OF(fills); side++)
        end = expect(replay, fills[side] > 0, DMA_EVENT_VECTOR, DMA_ENGINE_VECTOR, end);
    return expect(replay, bytes_moved(plan, &step, buffer) > 0,
                  buffer == DMA_SUMS ? DMA_EVENT_STORE : DMA_EVENT_LOAD,
                  plan->buffers[buffer].channel, end);
}

static void replay_schedule(const DmaPlan *plan, const DmaTrace *trace) {
    Instances all = run_schedule(plan);
    int64_t(*ends)[DMA_COMMAND_COUNT] = xcalloc((size_t)plan->steps, sizeof *ends);
    Replay replay = {.trace = trace};
    for (int i = 0; i < all.count; i++) {
        const Instance *instance = &all.items[i];
        int64_t *end = &ends[instance->step][instance->command];
        if (instance->wait)
            replay.awaited = max_int(replay.awaited, *end);
        else
            *end = expect_command(&replay, plan, instance);
    }
    assert_int_equal(replay.next, trace->count);
    free(ends);
    free(all.items);
}

static void check_kernel(const Point *point) {
    Error error;
    Build build = {0};
    Candidate candidate;
    DmaCounts counts;
    DmaTrace trace = {.capacity = (int)point->plan.steps * 2 * DMA_MAX_EPILOGUE};
    trace.events = xcalloc((size_t)trace.capacity, sizeof *trace.events);
    TrialData *data = trial_data_new(&point->space, 1, &error);
    assert_ok(data && trial_build(data, &point->config, &build, &candidate, &error), error);
    assert_ok(dma_simulate(&build.program, &point->hardware.dma, NULL, &counts, &trace, &error),
              error);
    replay_schedule(&point->plan, &trace);
    free(trace.events);
    build_free(&build);
    trial_data_free(data);
}

static void kernels_issue_and_wait_as_the_schedule_says(void **state) {
    (void)state;
    Random random = {3};
    for (int checked = 0; checked < property_cases(16);) {
        Point point;
        open_random_point(&point, &random);
        if (point.plan.steps <= 150 && point.plan.depth == 1 + checked % DMA_MAX_DEPTH) {
            check_kernel(&point);
            checked++;
        }
        space_close(&point.space);
    }
}

static void assert_view(const Point *point, View view, const char *part) {
    Text text = {0};
    Error error;
    assert_ok(dma_describe(&point->space, &point->config, view, &text, &error), error);
    assert_contains(text_string(&text), part);
    text_free(&text);
}

static void views_describe_the_grouped_convolution(void **state) {
    (void)state;
    Point point;
    open_grouped_point(&point, DMA_KEEP_NONE, 1, false);
    assert_view(&point, VIEW_FOOTPRINT, "4,608 + 144 + 128 = 4,880 bytes");
    assert_view(&point, VIEW_FOOTPRINT, "SRAM: 5,136 of 32,768 bytes");
    point.config.values[DMA_KNOB_DEPTH] = 3;
    point.config.values[DMA_KNOB_KEEP] = DMA_KEEP_WEIGHTS;
    assert_view(&point, VIEW_LOOPS, "start LoadInput     of step s + 2");
    assert_view(&point, VIEW_SETS, "anti dependence on the input buffer");
    assert_view(&point, VIEW_SCHEDULE, "filter: \"{ WaitLoadInput[t, c] }\"");
    space_close(&point.space);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_points_are_proved),
        cmocka_unit_test(prefetching_past_the_buffers_is_refused),
        cmocka_unit_test(kept_weights_need_a_slot_for_each_chunk),
        cmocka_unit_test(a_proof_for_few_tiles_does_not_serve_for_more),
        cmocka_unit_test(a_wait_before_its_start_is_refused),
        cmocka_unit_test(dropping_any_wait_is_refused),
        cmocka_unit_test(buffers_and_transfers_equal_isls_counts),
        cmocka_unit_test(kernels_issue_and_wait_as_the_schedule_says),
        cmocka_unit_test(views_describe_the_grouped_convolution),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
