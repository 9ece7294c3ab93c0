/* The generic program: traced at the samples, built for the largest shape, and patched to others.
 */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "tuner/deploy/variant.h"
#include "tuner/dynamic/members.h"
#include "tuner/dynamic/shapes.h"
#include "tuner/plan/price.h"
#include "tuner/runner/arena.h"
#include "tuner/runner/trace.h"

typedef struct {
    Family *family;
    Trace trace;
    int sample; /* the next to be probed; the last is the largest shape */
    Fit fit;
    Variant *variant;
    FamilyReport *report;
    int *step_numbers; /* by step of the program: the index of its first size in the fit */
    int port_numbers;  /* the index of the first port's first dimension */
} Tracing;

/* The shape that the table's generic entries have, or else the middle of the ranges. */
static bool find_typical(const Family *family, int64_t *sizes, Error *error) {
    const Grid *grid = &family->source.grid;
    Shapes shapes = {0};
    bool ok = !family->options.table || shapes_from_table(family->options.table, &shapes, error);
    for (int symbol = 0; symbol < grid->symbol_count; symbol++) {
        SizeRange range = grid->ranges[symbol];
        int64_t size = shapes.has_generic ? shapes.generic.sizes[symbol] : range.high / 2;
        if (family->band.band.step)
            size = family->band.sizes[symbol];
        sizes[symbol] = clamp_int(round_up(size, range.step), range.low, range.high);
    }
    shapes_free(&shapes);
    return ok;
}

static bool choose_kernel(Family *family, Pricer *pricer, PlanStep *step, FamilyReport *report,
                          Error *error) {
    const Table *table = family->options.table;
    const char *node = family->graph.nodes[step->group.nodes[0]].name;
    DensePrice *price = price_dense(pricer, &step->group.op, step->target);
    if (price->refusal)
        return fail_input(error, "node '%s': %s", node, price->refusal);
    if (table && step->group.op.varying)
        price->entry = step->fallback ? NULL : table_find_generic(table, &step->group.op);
    step->key = price->entry ? price->entry->key : price->key;
    step->config = price_config(pricer, price);
    step->from_table = price->entry != NULL;
    step->time_us = price->entry ? price->entry->time_us : price->predicted_us;
    step->source = price->entry ? price->entry->source : SOURCE_PREDICTED;
    if (plan_step_is_miss(step))
        *ARRAY_PUSH(report->misses, report->miss_count) =
            arena_printf(&report->arena, "%s (%s)", node, step->key);
    return true;
}

static bool choose_kernels(Family *family, const int64_t *typical, FamilyReport *report,
                           Error *error) {
    PlanOptions options = family->options;
    options.skip_configs = false;
    Pricer pricer = {&options, &family->arena};
    family_reshape(family, typical);
    bool ok = true;
    for (int i = 0; ok && i < family->member_count; i++)
        ok = choose_kernel(family, &pricer, &family->plan.steps[family->members[i].step], report,
                           error);
    pricer_free(&pricer);
    return ok;
}

static void sample_sizes(const Tracing *tracing, int sample, int64_t *sizes) {
    if (sample + 1 < tracing->trace.sample_count)
        grid_sample(&tracing->family->fit.grid, sample, sizes);
    else
        grid_top(&tracing->family->fit.grid, sizes);
}

/* By the ratios of their sizes. */
static int nearest_sample(const Tracing *tracing, const int64_t *shape) {
    double least = INFINITY;
    int nearest = 0;
    for (int sample = 0; sample < tracing->trace.sample_count; sample++) {
        int64_t sizes[DEPLOYMENT_MAX_SYMBOLS] = {0};
        double distance = 0;
        sample_sizes(tracing, sample, sizes);
        for (int symbol = 0; symbol < tracing->family->fit.grid.symbol_count; symbol++)
            distance += fabs(log((double)sizes[symbol] / (double)shape[symbol]));
        nearest = distance < least ? sample : nearest;
        least = fmin(least, distance);
    }
    return nearest;
}

static bool record_samples(Tracing *tracing, Error *error) {
    Family *family = tracing->family;
    Trace *trace = &tracing->trace;
    for (int sample = 0; sample < trace->sample_count; sample = trace->stale ? 0 : sample + 1) {
        int64_t sizes[DEPLOYMENT_MAX_SYMBOLS] = {0};
        sample_sizes(tracing, sample, sizes);
        family_reshape(family, sizes);
        if (!trace_record(&family->graph, &family->plan, family->options.hardware, trace, sample,
                          error))
            return false;
    }
    return true;
}

static void list_step(const Program *program, const Step *step, Numbers *numbers) {
    const CpuCall *call = &step->call;
    for (int i = 0; i < STEP_MAX_SIZES; i++)
        numbers_pass(numbers, NUMBER_FREE, call->sizes[i]);
    for (int i = 0; i < call->argument_count; i++)
        numbers_pass(numbers, NUMBER_FREE, (int64_t)call->arguments[i].offset);
    for (int i = 0; i < call->argument_count; i++) {
        Blob *content = program->buffers[call->arguments[i].buffer].content;
        numbers_pass(numbers, NUMBER_FIXED, call->arguments[i].buffer);
        numbers_pass(numbers, NUMBER_FIXED, content ? (int64_t)blob_hash(content) : 0);
    }
    for (int i = 0; i < step->job.relocation_count; i++)
        numbers_pass(numbers, NUMBER_FIXED, (int64_t)step->job.relocations[i].target.offset);
    int facts[] = {step->kind, step->queue, call->parts};
    numbers_fix_bytes(numbers, facts, sizeof facts);
    numbers_fix_bytes(numbers, call->symbol, call->symbol ? strlen(call->symbol) : 0);
}

static void list_ports(Tracing *tracing, Numbers *numbers) {
    const Graph *graph = &tracing->family->graph;
    tracing->port_numbers = numbers->count;
    for (int i = 0; i < graph->input_count + graph->output_count; i++) {
        ValueId id =
            i < graph->input_count ? graph->inputs[i] : graph->outputs[i - graph->input_count];
        numbers_own(numbers, graph->values[id].name);
        for (int axis = 0; axis < graph->values[id].tensor.rank; axis++)
            numbers_pass(numbers, NUMBER_FREE, graph->values[id].tensor.dims[axis]);
    }
}

static void list_network(Tracing *tracing, const Network *network, Numbers *numbers) {
    const Program *program = &network->build.program;
    tracing->step_numbers =
        xrealloc(tracing->step_numbers, ((size_t)program->step_count + 1) * sizeof(int));
    list_ports(tracing, numbers);
    for (const NetworkStep *step = network->steps; step < network->steps + network->step_count;
         step++) {
        numbers_own(numbers, step->node_count ? step->nodes[0] : step->detail);
        numbers_pass(numbers, NUMBER_FIXED, step->call_count);
        numbers_pass(numbers, NUMBER_FIXED, (int64_t)step->code_hash);
        for (int i = step->first_call; i < step->first_call + step->call_count; i++) {
            tracing->step_numbers[i] = numbers->count;
            list_step(program, &program->steps[i], numbers);
        }
    }
}

/* Leaves the network in the report. */
static bool probe_program(void *context, const int64_t *sizes, Numbers *numbers, Error *error) {
    Tracing *tracing = context;
    Family *family = tracing->family;
    Network *network = &tracing->report->network;
    int sample = tracing->sample++;
    family_reshape(family, sizes);
    network_free(network);
    if (!trace_build(&family->graph, &family->plan, family->options.hardware, &tracing->trace,
                     sample, tracing->sample == tracing->trace.sample_count, network, error))
        return false;
    list_network(tracing, network, numbers);
    return true;
}

static void add_patch(Tracing *tracing, Patch patch, int number, int64_t at_top) {
    int64_t top[DEPLOYMENT_MAX_SYMBOLS] = {0};
    grid_top(&tracing->fit.grid, top);
    if (tracing->fit.formulas[number].term_count == 0)
        return;
    patch.value =
        fit_formula(&tracing->fit, number, at_top - fit_value(&tracing->fit, number, top));
    *ARRAY_PUSH(tracing->variant->patches, tracing->variant->patch_count) = patch;
}

/* The offsets have moved by their temporaries' places in the arena. */
static void add_patches(Tracing *tracing) {
    const Program *program = &tracing->variant->program;
    for (int step = 0; step < program->step_count; step++) {
        const CpuCall *call = &program->steps[step].call;
        int number = tracing->step_numbers[step];
        for (int i = 0; i < STEP_MAX_SIZES; i++)
            add_patch(tracing, (Patch){PATCH_SIZE, step, i}, number++, call->sizes[i]);
        for (int i = 0; i < call->argument_count; i++)
            add_patch(tracing, (Patch){PATCH_OFFSET, step, i}, number++,
                      (int64_t)call->arguments[i].offset);
    }
}

static void fit_ports(const Fit *fit, Port *ports, int count, int *number) {
    for (Port *port = ports; port < ports + count; port++)
        for (int axis = 0; axis < port->rank; axis++) {
            free(port->dims[axis].terms);
            port->dims[axis] = fit_formula(fit, (*number)++, 0);
        }
}

static void make_variant(Tracing *tracing) {
    Network *network = &tracing->report->network;
    Variant *variant = tracing->variant;
    if (!network->build.checked)
        network->arena_bytes = arena_plan(&network->build.program);
    variant_from_network(&tracing->family->graph, network, variant);
    memcpy(variant->ranges, tracing->fit.grid.ranges, sizeof variant->ranges);
    add_patches(tracing);
    fit_ports(&tracing->fit, variant->inputs, variant->input_count, &tracing->port_numbers);
    fit_ports(&tracing->fit, variant->outputs, variant->output_count, &tracing->port_numbers);
}

void family_use_band(Family *family, const Shape *band) {
    family->band = band ? *band : (Shape){0};
}

/* Leaves of RANGE what lies in BAND. The step stays, as the patches count in it. */
static void narrow_range(SizeRange *range, SizeRange band) {
    range->low = clamp_int(round_up(band.low, range->step), range->low, range->high);
    range->high = clamp_int(band.high / range->step * range->step, range->low, range->high);
}

bool family_build(Family *family, Variant *variant, FamilyReport *report, Error *error) {
    const Grid *grid = &family->fit.grid;
    *variant = (Variant){0};
    *report = (FamilyReport){0};
    int64_t typical[DEPLOYMENT_MAX_SYMBOLS] = {0}, top[DEPLOYMENT_MAX_SYMBOLS] = {0};
    if (!find_typical(family, typical, error) || !choose_kernels(family, typical, report, error))
        return fail_within(error, "%s", family->path);
    grid_top(grid, top);
    Tracing tracing = {family, {grid_sample_count(grid) + 1}, .variant = variant, .report = report};
    tracing.trace.typical = nearest_sample(&tracing, typical);
    bool ok = record_samples(&tracing, error) &&
              fit_make(grid, probe_program, &tracing, &tracing.fit, error) &&
              fit_check(&tracing.fit, probe_program, &tracing, top, error);
    if (ok)
        make_variant(&tracing);
    if (ok && family->band.band.step)
        narrow_range(&variant->ranges[0], family->band.band);
    free(tracing.step_numbers);
    fit_free(&tracing.fit);
    trace_free(&tracing.trace);
    return ok || family_refuse(family, error);
}

void family_report_free(FamilyReport *report) {
    network_free(&report->network);
    free((void *)report->misses);
    arena_free(&report->arena);
    *report = (FamilyReport){0};
}
