/* The bookkeeping around each step: its module, its waits, its estimate and its name. */
#include <stdlib.h>

#include "base/hash.h"
#include "base/parallel.h"
#include "tuner/runner/builder.h"

void builder_begin(Builder *builder, uint64_t family) {
    Network *network = builder->network;
    builder->module = (int)(family % (uint64_t)builder->module_count);
    network->build.source = builder->sources[builder->module];
    builder->sources[builder->module] = (Text){0};
    builder->source_start = network->build.source.length;
    *ARRAY_PUSH(network->steps, network->step_count) =
        (NetworkStep){.plan_step = -1, .first_call = builder->program->step_count};
}

uint64_t builder_family(const Builder *builder, const Tensor *tensor, uint64_t seed) {
    return builder->trace ? hash_bytes(&tensor->rank, sizeof tensor->rank, seed)
                          : hash_bytes(tensor->dims, (size_t)tensor->rank * sizeof(Dim), seed);
}

/* A step starts when all the jobs of the one before it have ended. */
static void add_waits(Builder *builder, const NetworkStep *step) {
    if (step->call_count == 0)
        return;
    for (int queue = 1; queue <= NPU_MAX_CORES; queue++) {
        for (int i = 0; builder->last_jobs[queue] && i < step->call_count; i++)
            program_add_wait(builder->program, step->first_call + i, builder->last_jobs[queue] - 1);
        if (step->target == TARGET_CPU)
            builder->last_jobs[queue] = 0;
    }
    for (int i = step->first_call; i < builder->program->step_count; i++)
        builder->last_jobs[builder->program->steps[i].queue] = i + 1;
}

static NetworkStep *end(Builder *builder, WorkKind kind, TargetKind target, double time_us) {
    Network *network = builder->network;
    NetworkStep *step = &network->steps[network->step_count - 1];
    step->kind = kind;
    step->target = target;
    step->time_us = time_us;
    step->call_count = builder->program->step_count - step->first_call;
    const Text *source = &network->build.source;
    if (builder->trace && source->length > builder->source_start)
        step->code_hash = hash_bytes(source->data + builder->source_start,
                                     source->length - builder->source_start, 0);
    builder->sources[builder->module] = *source;
    network->build.source = (Text){0};
    for (int i = 0; i < step->call_count; i++) {
        CpuCall *call = &builder->program->steps[step->first_call + i].call;
        call->module = builder->module;
        if (target == TARGET_CPU && time_us > 0)
            call->estimated_us = time_us / step->call_count;
    }
    add_waits(builder, step);
    return step;
}

static void name_nodes(Builder *builder, NetworkStep *step, int count) {
    Arena *arena = &builder->network->arena;
    step->nodes = arena_alloc(arena, (size_t)count * sizeof(char *));
    step->node_count = count;
    for (int i = 0; i < count; i++)
        step->nodes[i] =
            arena_strdup(arena, builder->graph->nodes[builder->step->group.nodes[i]].name);
}

void builder_end_planned(Builder *builder, WorkKind kind) {
    const PlanStep *planned = builder->step;
    NetworkStep *step = end(builder, kind, kind == WORK_DENSE ? planned->target : TARGET_CPU,
                            kind == WORK_VIEW ? 0 : planned->time_us);
    const char *detail = kind == WORK_DENSE ? planned->key : planned->group.rule;
    step->plan_step = (int)(planned - builder->plan->steps);
    step->source = planned->source;
    step->detail = arena_strdup(&builder->network->arena, detail ? detail : "");
    name_nodes(builder, step, planned->group.node_count);
}

void builder_end_extra(Builder *builder, WorkKind kind, const char *purpose, double time_us) {
    NetworkStep *step = end(builder, kind, TARGET_CPU, time_us);
    step->source = SOURCE_PREDICTED;
    step->detail = purpose;
    name_nodes(builder, step, builder->step ? 1 : 0);
}

typedef struct {
    Build build;
    const CpuDescription *cpu;
    bool ok;
    Error error;
} Compilation;

static void compile_one(void *context, int index) {
    Compilation *job = (Compilation *)context + index;
    job->ok = build_compile(&job->build, job->cpu, &job->error);
}

bool builder_compile(Builder *builder) {
    Compilation *jobs = xcalloc(MAX_MODULES, sizeof *jobs);
    for (int i = 0; i < builder->module_count; i++)
        jobs[i] = (Compilation){{.source = builder->sources[i],
                                 .frugal = true,
                                 .checked = builder->network->build.checked},
                                &builder->hardware->cpu};
    parallel_for(builder->module_count, compile_one, jobs);
    bool ok = true;
    for (int i = 0; i < builder->module_count; i++) {
        if (ok && !jobs[i].ok)
            *builder->error = jobs[i].error;
        ok = ok && jobs[i].ok;
        if (jobs[i].build.program.module_count)
            builder->modules[i] = blob_retain(jobs[i].build.program.modules[0]);
        program_free(&jobs[i].build.program);
    }
    free(jobs);
    return ok;
}

void builder_link(Builder *builder) {
    Program *program = builder->program;
    int modules[MAX_MODULES] = {0};
    for (int i = 0; i < builder->module_count; i++)
        if (builder->modules[i])
            modules[i] = program_add_module(program, builder->modules[i]);
    for (int i = 0; i < program->step_count; i++)
        program->steps[i].call.module = modules[program->steps[i].call.module];
}
