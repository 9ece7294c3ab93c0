#include "tuner/search/changing.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "tuner/dynamic/family.h"
#include "tuner/passes/passes.h"
#include "tuner/search/network.h"

/* Compiling takes as long for a cold shape as for a hot one, so this much is shared equally. */
static const double EQUAL_TIME_SHARE = 0.4;
static const double NO_TIME_S = 1e-9;

/* A hot shape is a part, as is a band, and so are the generic kernels, which come last. */
static int count_parts(const Shapes *shapes) {
    return shapes->hot_count + shapes->band_count + shapes->has_generic;
}

static Shape *part_shape(Shapes *shapes, int part) {
    int band = part - shapes->hot_count;
    if (band < 0)
        return &shapes->hot[part];
    return band < shapes->band_count ? &shapes->bands[band] : &shapes->generic;
}

/* Of a PART that is no hot shape. */
static Workload *part_workload(Changing *changing, int part) {
    int band = part - changing->shapes.hot_count;
    return band < changing->shapes.band_count ? &changing->bands[band] : &changing->generic;
}

static double family_cost(const void *context, const int64_t *sizes) {
    double macs = 1;
    for (int index = 0; index < family_layer_count(context); index++) {
        FamilyLayer layer = family_layer(context, index, sizes);
        macs += (double)op_macs(&layer.op);
    }
    return macs;
}

/* With no family to ask. */
static double volume_cost(const void *context, const int64_t *sizes) {
    const Shapes *shapes = context;
    double volume = 1;
    for (int index = 0; index < shapes->symbol_count; index++)
        volume *= (double)sizes[index];
    return volume;
}

static Family *open_family(Changing *changing, PlanOptions *planning, Error *error) {
    Shapes *shapes = &changing->shapes;
    const char *names[DEPLOYMENT_MAX_SYMBOLS];
    SizeRange ranges[DEPLOYMENT_MAX_SYMBOLS];
    for (int index = 0; index < shapes->symbol_count; index++) {
        const Symbol *symbol = &shapes->symbols[index];
        names[index] = symbol->name;
        ranges[index] = symbol->range;
        ranges[index].step *= symbol->has_step;
    }
    planning->shapes = shapes->fixed;
    Family *family =
        family_open(changing->path, planning, names, ranges, shapes->symbol_count, error);
    for (int index = 0; family && index < shapes->symbol_count; index++)
        shapes->served[index] = family_range(family, index);
    return family;
}

static OpShape layer_shape(const Family *family, int index, const int64_t *sizes) {
    Op op = family_layer(family, index, sizes).op;
    return op_shape(&op);
}

/* Gives the generic OP of layer INDEX its shapes and the ends of its ranges. */
static void spread_layer(const Shapes *shapes, const Shape *part, const Family *family, int index,
                         const Shape *samples, Op *op) {
    op->shape_count = OP_MAX_SHAPES;
    for (int sample = 0; sample < OP_MAX_SHAPES; sample++)
        op->shapes[sample] = layer_shape(family, index, samples[sample].sizes);
    Shape least = {0}, most = {0};
    for (int symbol = 0; symbol < shapes->symbol_count; symbol++) {
        SizeRange range = part->band.step ? part->band : shapes->served[symbol];
        least.sizes[symbol] = range.low;
        most.sizes[symbol] = range.high;
    }
    op->least = layer_shape(family, index, least.sizes);
    op->most = layer_shape(family, index, most.sizes);
}

static void add_generic_tasks(Changing *changing, int part, const Family *family) {
    Shape samples[OP_MAX_SHAPES];
    Shape *shape = part_shape(&changing->shapes, part);
    if (shape->band.step)
        demand_sample_band(&changing->demand, &changing->shapes, shape, samples);
    else
        demand_choose_samples(&changing->demand, &changing->shapes, samples);
    const int64_t *typical = shape->sizes;
    changing->costs[part] = family_cost(family, typical);
    int elsewhere = 0;
    for (int index = 0; index < family_layer_count(family); index++) {
        FamilyLayer layer = family_layer(family, index, typical);
        if (layer.target != changing->planning->hardware->target) {
            elsewhere++;
            continue;
        }
        if (layer.op.varying)
            spread_layer(&changing->shapes, shape, family, index, samples, &layer.op);
        for (int name = 0; name < layer.name_count; name++)
            workload_add(part_workload(changing, part), &layer.op, layer.names[name], name == 0);
    }
    if (elsewhere > 0 && !shape->band.step)
        log_warning("outside the hot shapes, %d of %d layers run on the CPU, untuned; a list of "
                    "sizes that --max-shapes covers needs no generic kernels",
                    elsewhere, family_layer_count(family));
}

static bool load_shape(Changing *changing, const Shape *shape, PlanOptions *planning, Graph *graph,
                       Error *error) {
    Shapes *shapes = &changing->shapes;
    *planning = *changing->planning;
    planning->shapes = shapes_bind(shapes, shape->sizes, &shapes->arena);
    return model_load(changing->path, &planning->shapes, graph, error) ||
           fail_within(error, "at %s", shapes_describe(shapes, shape->sizes, &shapes->arena));
}

static bool check_hot_shapes(Changing *changing, Error *error) {
    bool ok = true;
    for (int index = 0; ok && index < changing->shapes.hot_count; index++) {
        PlanOptions planning;
        Graph graph = {0};
        ok = load_shape(changing, &changing->shapes.hot[index], &planning, &graph, error);
        graph_free(&graph);
    }
    return ok;
}

static bool has_generic_tasks(const Changing *changing, const Family *family) {
    Shape least = {.sizes = {0}};
    for (int symbol = 0; symbol < changing->shapes.symbol_count; symbol++)
        least.sizes[symbol] = changing->shapes.served[symbol].low;
    for (int index = 0; index < family_layer_count(family); index++) {
        FamilyLayer layer = family_layer(family, index, least.sizes);
        if (layer.op.varying && layer.target == changing->planning->hardware->target)
            return true;
    }
    return false;
}

bool changing_choose(Changing *changing, int most, Error *error) {
    Shapes *shapes = &changing->shapes;
    PlanOptions planning = *changing->planning;
    shapes->has_generic = shapes_need_generic(shapes, most);
    Family *family = shapes->has_generic ? open_family(changing, &planning, error) : NULL;
    if (shapes->has_generic && !family)
        return false;
    if (family)
        shapes_warn_of_steps(shapes);
    ShapeCost *cost = family ? family_cost : volume_cost;
    const void *context = family ? (const void *)family : shapes;
    bool ok = demand_choose_hot(&changing->demand, most, cost, context, shapes, error);
    /* Where generic layers run on the CPU, untuned, a band gains nothing. */
    if (ok && family && has_generic_tasks(changing, family))
        demand_choose_bands(&changing->demand, cost, context, shapes);
    for (int index = 0; ok && index < shapes->hot_count; index++)
        changing->costs[index] = shape_cost(shapes, shapes->hot[index].sizes, cost, context);
    for (int part = shapes->hot_count; ok && part < count_parts(shapes); part++)
        add_generic_tasks(changing, part, family);
    if (family)
        family_close(family);
    return ok && check_hot_shapes(changing, error);
}

/* Plans a hot shape, and adds its tasks to WORKLOAD. The caller frees GRAPH and PLAN. */
static bool plan_shape(Changing *changing, const Shape *shape, PlanOptions *planning, Graph *graph,
                       Plan *plan, Workload *workload, Error *error) {
    if (!load_shape(changing, shape, planning, graph, error) ||
        !graph_plan(graph, planning, plan, error))
        return false;
    plan_add_tasks(graph, plan, planning->hardware->target, workload);
    return true;
}

/* Gives SHAPE the store's current tasks and plan. */
static bool collect(Shapes *shapes, Shape *shape, Store *store, Error *error) {
    StoredTask *tasks = NULL;
    bool ok = store_tasks(store, &shapes->arena, &tasks, &shape->task_count, error) &&
              store_plan(store, &shapes->arena, &shape->plan, error);
    shape->tasks = tasks;
    return ok;
}

static bool tune_hot(Changing *changing, Shape *shape, TuneOptions options, TuneSummary *summary,
                     Error *error) {
    double start = clock_seconds();
    PlanOptions planning;
    Graph graph = {0};
    Plan plan = {0};
    Workload workload = {0};
    bool ok = plan_shape(changing, shape, &planning, &graph, &plan, &workload, error);
    plan_free(&plan);
    shape->network_bytes = workload_network_bytes(&workload);
    options.spent_s = clock_seconds() - start;
    ok = ok && tune_network(&graph, &planning, &workload, &options, summary, error);
    workload_free(&workload);
    graph_free(&graph);
    return ok;
}

static bool tune_part(Changing *changing, int part, const TuneOptions *options,
                      TuneSummary *summary, Error *error) {
    Shapes *shapes = &changing->shapes;
    Shape *shape = part_shape(shapes, part);
    bool ok;
    if (part < shapes->hot_count) {
        ok = tune_hot(changing, shape, *options, summary, error);
    } else {
        shape->network_bytes = workload_network_bytes(part_workload(changing, part));
        ok = tune_workload(part_workload(changing, part), options, summary, error);
    }
    Error later;
    return summary->started && collect(shapes, shape, options->store, ok ? error : &later) && ok;
}

static double part_heat(Changing *changing, int part) {
    double share = changing->demand.count > 0 ? part_shape(&changing->shapes, part)->share : 1;
    return share * changing->costs[part];
}

/* Of the time that is left when PART's turn comes. */
static double time_share(Changing *changing, int part) {
    int parts = count_parts(&changing->shapes);
    double all = 0, left = 0;
    for (int index = 0; index < parts; index++) {
        all += part_heat(changing, index);
        left += index >= part ? part_heat(changing, index) : 0;
    }
    double equal = EQUAL_TIME_SHARE / parts, scale = (1 - EQUAL_TIME_SHARE) / all;
    return (equal + scale * part_heat(changing, part)) / (equal * (parts - part) + scale * left);
}

static void announce(Shapes *shapes, int part) {
    bool hot = part < shapes->hot_count;
    log_status("");
    log_note("%d of %d: %s kernels for %s", part + 1, count_parts(shapes),
             hot ? "specialised" : "generic",
             shapes_describe_part(shapes, part_shape(shapes, part), &shapes->arena));
}

/* The steps of the whole table are those of the hottest shape; without one, there are none. */
static const char *freeze_all(Changing *changing) {
    Shapes *shapes = &changing->shapes;
    const PlanOptions *planning = changing->planning;
    const char *plan = shapes->hot_count > 0 ? shapes->hot[0].plan : NULL;
    if (!plan)
        plan = plan_freeze(NULL, &(Plan){.threads = planning->threads, .fp16 = planning->fp16},
                           planning, &shapes->arena);
    return shapes_freeze(shapes, plan, &shapes->arena);
}

/* Leaves the store with the tasks of all parts, each once. */
static bool store_all(Changing *changing, Store *store, Error *error) {
    StoredTask *tasks = NULL;
    int count = 0;
    NameTable keys = {0};
    for (int part = 0; part < count_parts(&changing->shapes); part++) {
        const Shape *shape = part_shape(&changing->shapes, part);
        for (int index = 0; index < shape->task_count; index++) {
            const char *key = shape->tasks[index].key;
            if (names_find(&keys, key, strlen(key)) >= 0)
                continue;
            names_add(&keys, key, strlen(key), count);
            *ARRAY_PUSH(tasks, count) = shape->tasks[index];
        }
    }
    bool ok = store_set_workload(store, tasks, count, error) &&
              store_set_plan(store, freeze_all(changing), error);
    names_free(&keys);
    free(tasks);
    return ok;
}

/* After a failure or an interrupt, the other parts get no time: just what the store holds. */
static bool tune_parts(Changing *changing, const TuneOptions *options, TuneSummary *summary,
                       Error *error) {
    double end = clock_seconds() + options->time_limit_s - options->spent_s;
    bool ok = true;
    Error later;
    for (int part = 0; part < count_parts(&changing->shapes); part++) {
        TuneOptions own = *options;
        own.spent_s = 0;
        own.first_state = summary->last_state;
        if (!ok || options->time_limit_s > 0)
            own.time_limit_s =
                fmax(ok * (end - clock_seconds()) * time_share(changing, part), NO_TIME_S);
        if (ok)
            announce(&changing->shapes, part);
        TuneSummary more = {0};
        bool fine = tune_part(changing, part, &own, &more, ok ? error : &later);
        summary_add(summary, &more);
        summary->started |= more.started;
        summary->out_of_time |= ok && more.out_of_time;
        summary->last_state = more.last_state;
        ok = ok && fine;
    }
    return summary->started && store_all(changing, options->store, ok ? error : &later) && ok;
}

/* Adds the tasks of one part to WHOLE, and lists them in SHAPE. */
static void list_tasks(const Workload *part, const TuneOptions *options, Shape *shape, Arena *arena,
                       Workload *whole) {
    StoredTask *tasks = arena_alloc(arena, ((size_t)part->task_count + 1) * sizeof *tasks);
    shape->tasks = tasks;
    shape->network_bytes = workload_network_bytes(part);
    for (int index = 0; index < part->task_count; index++) {
        const Task *task = &part->tasks[index];
        Text key = {0};
        space_key(&(Space){.generator = task_target(options, task)->generator,
                           .op = task->op,
                           .threads = options->threads},
                  &key);
        tasks[shape->task_count++] =
            (StoredTask){.key = arena_strdup(arena, text_string(&key)), .count = task->count};
        text_free(&key);
        workload_include(whole, task, shape->network_bytes);
    }
}

/* Shards must agree without talking, so their hot shapes take greedy plans. */
static bool tune_one_shard(Changing *changing, Shard shard, const TuneOptions *options,
                           TuneSummary *summary, Error *error) {
    Shapes *shapes = &changing->shapes;
    const PlanOptions *typed = changing->planning;
    PlanOptions greedy = *typed;
    greedy.selection = SELECTION_GREEDY;
    greedy.placement = PLACEMENT_NPU;
    greedy.skip_configs = typed->hardware->target == TARGET_CPU;
    changing->planning = &greedy;
    TuneOptions timed = *options;
    double start = clock_seconds();
    Workload whole = {0};
    bool ok = true;
    for (Shape *shape = shapes->hot; ok && shape < shapes->hot + shapes->hot_count; shape++) {
        PlanOptions planning;
        Graph graph = {0};
        Plan plan = {0};
        Workload part = {0};
        ok = plan_shape(changing, shape, &planning, &graph, &plan, &part, error);
        shape->plan = ok ? plan_freeze(&graph, &plan, &planning, &shapes->arena) : NULL;
        list_tasks(&part, options, shape, &shapes->arena, &whole);
        workload_free(&part);
        plan_free(&plan);
        graph_free(&graph);
    }
    changing->planning = typed;
    for (int part = shapes->hot_count; part < count_parts(shapes); part++)
        list_tasks(part_workload(changing, part), options, part_shape(shapes, part), &shapes->arena,
                   &whole);
    timed.spent_s += clock_seconds() - start;
    ok = ok && tune_planned_shard(shard, freeze_all(changing), &whole, &timed, summary, error);
    workload_free(&whole);
    return ok;
}

bool tune_changing(Changing *changing, Shard shard, const TuneOptions *options,
                   TuneSummary *summary, Error *error) {
    *summary = (TuneSummary){0};
    return shard.count > 0 ? tune_one_shard(changing, shard, options, summary, error)
                           : tune_parts(changing, options, summary, error);
}

void changing_free(Changing *changing) {
    for (int band = 0; band < changing->shapes.band_count; band++)
        workload_free(&changing->bands[band]);
    workload_free(&changing->generic);
    demand_free(&changing->demand);
    shapes_free(&changing->shapes);
}
