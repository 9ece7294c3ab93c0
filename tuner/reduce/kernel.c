/* Reduces one kernel that disagrees with the reference. */
#include <stddef.h>

#include "base/memory.h"
#include "kernels/trial.h"
#include "results/json.h"
#include "results/op_columns.h"
#include "tuner/explain/point.h"
#include "tuner/reduce/finding.h"
#include "tuner/reduce/plain.h"

enum { SAMPLE_SEED = 1, RUN_DEADLINE_S = 30 };

/* SPACE and POINT are the smallest kernel so far that fails. */
typedef struct {
    const Reducer *reducer;
    Finding *finding;
    Space space;
    Config point;
    Text source;
    bool broken; /* the device, or memory: ERROR says how */
    Error *error;
} Search;

static bool time_point(Search *search, const TrialData *data, const Config *point, Build *build,
                       Timing *timing, Error *why) {
    Device *device = search->reducer->device;
    Candidate candidate;
    if (!trial_build(data, point, build, &candidate, why)) {
        timing->outcome = OUTCOME_BUILD_FAILED;
        return true;
    }
    TimingOptions once = {.min_runs = 1, .max_runs = 1, .deadline_s = RUN_DEADLINE_S};
    if (!device->time(device, &candidate, 1, &once, timing, search->error))
        return false;
    error_set(why, ERROR_FAILURE, "%s", timing->detail);
    return true;
}

/* A failure's symptom and source become the search's, so the caller must adopt the kernel. */
static bool fails(Search *search, const Space *space, const Config *point) {
    if (search->broken)
        return false;
    Finding *finding = search->finding;
    Build build = {0};
    Timing timing = {0};
    Error why;
    TrialData *data = trial_data_new(space, SAMPLE_SEED, search->error);
    search->broken = !data || !time_point(search, data, point, &build, &timing, &why);
    bool failed = !search->broken && timing.outcome != OUTCOME_OK;
    finding->runs++;
    if (failed) {
        finding->symptom =
            arena_printf(&finding->arena, "%s: %s", outcome_name(timing.outcome), why.message);
        text_free(&search->source);
        text_printf(&search->source, "%s", text_string(&build.source));
    }
    build_free(&build);
    trial_data_free(data);
    return failed;
}

/* Adopts OP on THREADS if the likest point fails there too. */
static VerdictKind try_operator(Search *search, const Op *op, int threads) {
    Space space;
    Config point;
    Error why;
    if (!op_validate(op, &why) ||
        !space_open(&space, search->space.generator, search->space.hardware, op, threads, &why))
        return VERDICT_REFUSED;
    bool legal = point_adapt(&search->space, &search->point, &space, &point);
    if (!legal || !fails(search, &space, &point)) {
        space_close(&space);
        return legal ? VERDICT_RIGHT : VERDICT_REFUSED;
    }
    space_close(&search->space);
    search->space = space;
    search->point = point;
    return VERDICT_WRONG;
}

/* Each of these switches its part off, unless that cures the fault, and then is true. */
static bool needs_knob(Search *search, int knob, bool may_move_others) {
    Config plainer;
    if (!point_plainer(&search->space, &search->point, knob, may_move_others, &plainer))
        return false;
    if (!fails(search, &search->space, &plainer))
        return true;
    search->point = plainer;
    return false;
}

static bool needs_epilogue(Search *search, bool residual) {
    Op op = search->space.op;
    if (residual)
        op.residual = op.residual_relu = false;
    else
        op.activation = ACTIVATION_NONE;
    return !op_equal(&op, &search->space.op) &&
           try_operator(search, &op, search->space.threads) == VERDICT_RIGHT;
}

static bool needs_threads(Search *search) {
    Op op = search->space.op;
    return search->space.threads > 1 && try_operator(search, &op, 1) == VERDICT_RIGHT;
}

static void switch_off(Search *search) {
    needs_epilogue(search, true);
    needs_epilogue(search, false);
    for (int round = 0; round < 2; round++)
        for (int knob = search->space.knob_count - 1; knob >= 0; knob--)
            if (finding_has_time(search->finding, search->reducer))
                needs_knob(search, knob, round > 0);
    needs_threads(search);
}

static void blame(Finding *finding, FaultKind kind, const char *step) {
    if (finding->kind == FAULT_NONE) {
        finding->kind = kind;
        finding->step = arena_strdup(&finding->arena, step);
    } else {
        finding_note(finding, arena_printf(&finding->arena, "The fault also needs %s '%s'.",
                                           fault_kind_name(kind), step));
    }
}

/* A knob that can be switched off alone is a surer culprit than one that takes others along. */
static void name_culprits(Search *search) {
    Finding *finding = search->finding;
    for (int round = 0; round < 2 && finding->kind == FAULT_NONE; round++)
        for (int knob = 0; knob < search->space.knob_count; knob++)
            if (needs_knob(search, knob, round > 0))
                blame(finding, FAULT_KNOB, search->space.knobs[knob].name);
    if (needs_epilogue(search, false))
        blame(finding, FAULT_EPILOGUE, activation_name(search->space.op.activation));
    if (needs_epilogue(search, true))
        blame(finding, FAULT_EPILOGUE, "residual");
    if (needs_threads(search))
        blame(finding, FAULT_THREADS, "threads");
    if (finding->kind == FAULT_NONE)
        blame(finding, FAULT_PLAINEST, "the plainest kernel");
}

static int *field_of(Op *op, size_t offset) {
    return (int *)((char *)op + offset);
}

/* Fewer groups keep their channels, and a smaller window first keeps its output's size. */
static bool shrink_field(Search *search, size_t offset, int least) {
    Op start = search->space.op;
    int64_t sizes[SMALLER_SIZES];
    int count = smaller_sizes(*field_of(&start, offset), least, sizes);
    for (int i = 0; i < count && finding_has_time(search->finding, search->reducer); i++) {
        Op op = start;
        *field_of(&op, offset) = (int)sizes[i];
        if (op.groups != start.groups) {
            op.in_c = start.in_c / start.groups * op.groups;
            op.out_c = start.out_c / start.groups * op.groups;
        }
        Op same_output = op;
        same_output.in_h += (op_out_h(&start) - op_out_h(&op)) * op.stride_h;
        same_output.in_w += (op_out_w(&start) - op_out_w(&op)) * op.stride_w;
        int threads = search->space.threads;
        if ((op_input_elements(&same_output) < op_input_elements(&op) &&
             try_operator(search, &same_output, threads) == VERDICT_WRONG) ||
            try_operator(search, &op, threads) == VERDICT_WRONG)
            return true;
    }
    return false;
}

static void shrink(Search *search) {
    static const struct {
        size_t offset;
        int least;
    } fields[] = {
        {offsetof(Op, batch), 1},    {offsetof(Op, groups), 1},     {offsetof(Op, in_c), 1},
        {offsetof(Op, out_c), 1},    {offsetof(Op, in_h), 1},       {offsetof(Op, in_w), 1},
        {offsetof(Op, kh), 1},       {offsetof(Op, kw), 1},         {offsetof(Op, stride_h), 1},
        {offsetof(Op, stride_w), 1}, {offsetof(Op, dilation_h), 1}, {offsetof(Op, dilation_w), 1},
        {offsetof(Op, pad_t), 0},    {offsetof(Op, pad_l), 0},      {offsetof(Op, pad_b), 0},
        {offsetof(Op, pad_r), 0},
    };
    for (bool shrunk = true; shrunk;) {
        shrunk = false;
        for (int i = 0; i < COUNT_OF(fields); i++)
            while (shrink_field(search, fields[i].offset, fields[i].least))
                shrunk = true;
    }
}

static bool save(Search *search, Error *error) {
    const Reducer *reducer = search->reducer;
    const Space *space = &search->space;
    Finding *finding = search->finding;
    Arena *arena = &finding->arena;
    Text list = {0}, shape = {0};
    CsvWriter writer = {&list};
    op_put_header(&writer);
    csv_end_row(&writer);
    op_put_cells(&writer, &space->op);
    csv_end_row(&writer);
    op_describe(&space->op, &shape);
    const char *config = json_take_text(config_to_json(space, &search->point), arena);
    finding->smallest =
        arena_printf(arena, "%s with %s", shape.data, json_describe_config(config, arena));
    const char *options =
        arena_printf(arena, " --config %s --threads %d", shell_word(config, arena), space->threads);
    bool ok = finding_save(finding, reducer, "reproducer.csv", list.data, error) &&
              finding_save(finding, reducer, "reproducer.json", arena_printf(arena, "%s\n", config),
                           error) &&
              (!search->source.length ||
               finding_save(finding, reducer, "reproducer.c", search->source.data, error)) &&
              finding_save_command(finding, reducer, "reproducer.csv", options, error);
    text_free(&list);
    text_free(&shape);
    return ok;
}

bool reduce_kernel(const Reducer *reducer, const Suspect *suspect, Finding *finding, Error *error) {
    Search search = {reducer, finding, .error = error};
    if (!space_open(&search.space, suspect->generator, reducer->hardware, &suspect->op,
                    suspect->threads, error))
        return false;
    Config usual = suspect->generator->default_config(&search.space);
    bool ok = point_parse(&search.space, suspect->config, &usual, &search.point, error) &&
              point_check(&search.space, &search.point, error);
    if (ok && fails(&search, &search.space, &search.point)) {
        switch_off(&search);
        shrink(&search);
        name_culprits(&search);
        ok = !search.broken && save(&search, error);
    }
    space_close(&search.space);
    text_free(&search.source);
    return ok && !search.broken;
}
