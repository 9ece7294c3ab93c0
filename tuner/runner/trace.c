#include <stdlib.h>
#include <string.h>

#include "tuner/runner/builder.h"

static bool fail_to_match(Error *error) {
    return fail_input(error, "its loops are not those that it has at other sizes");
}

static bool record(Builder *builder, const Region *region) {
    Trace *trace = builder->trace;
    if (builder->sample == 0) {
        trace->calls =
            array_grow((void *)trace->calls, (size_t)trace->call_count, sizeof(Region *));
        trace->calls[trace->call_count++] = xcalloc((size_t)trace->sample_count, sizeof(Region));
    }
    if (builder->next_call == trace->call_count)
        return fail_to_match(builder->error);
    trace->calls[builder->next_call++][builder->sample] = region_copy(region);
    return true;
}

static bool emit_generic(Builder *builder, const BufferRef *arguments, const char *name) {
    const Trace *trace = builder->trace;
    Program *program = builder->program;
    int before = program->step_count;
    int64_t(*sizes)[STEP_MAX_SIZES] = xcalloc((size_t)trace->sample_count, sizeof *sizes);
    bool ok = region_emit_generic(trace->calls[builder->next_call++], trace->sample_count,
                                  trace->typical, &builder->hardware->cpu, builder->plan->threads,
                                  arguments, name, &builder->network->build, sizes, builder->error);
    if (ok && program->step_count > before)
        memcpy(program->steps[before].call.sizes, sizes[builder->sample], sizeof *sizes);
    free(sizes);
    return ok;
}

bool builder_emit(Builder *builder, const Region *region, const BufferRef *arguments,
                  const char *name) {
    if (!builder->trace)
        return region_emit(region, &builder->hardware->cpu, builder->plan->threads, arguments, name,
                           &builder->network->build, builder->error);
    return builder->records ? record(builder, region) : emit_generic(builder, arguments, name);
}

static TracedPitch *pitch_of(const Builder *builder, Operand operand) {
    return &builder->trace->pitches[builder->step - builder->plan->steps][operand];
}

bool builder_pitch_moves(const Builder *builder, Operand operand) {
    return builder->trace && pitch_of(builder, operand)->moves;
}

void builder_note_pitches(Builder *builder, const Bindings *bindings) {
    if (!builder->records || builder->step->group.op.varying & (VARY_IN_C | VARY_OUT_C))
        return;
    for (Operand operand = 0; operand < OPERAND_COUNT; operand++) {
        TracedPitch *pitch = pitch_of(builder, operand);
        if (builder->sample == 0)
            pitch->first = bindings->pitches[operand];
        else if (!pitch->moves && pitch->first != bindings->pitches[operand])
            pitch->moves = builder->trace->stale = true;
    }
}

static void forget_calls(Trace *trace) {
    for (int call = 0; call < trace->call_count; call++) {
        for (int sample = 0; sample < trace->sample_count; sample++)
            region_free(&trace->calls[call][sample]);
        free(trace->calls[call]);
    }
    free((void *)trace->calls);
    trace->calls = NULL;
    trace->call_count = 0;
}

bool trace_record(const Graph *graph, const Plan *plan, const Hardware *hardware, Trace *trace,
                  int sample, Error *error) {
    Network network = {0};
    if (sample == 0) {
        forget_calls(trace);
        trace->stale = false;
    }
    if (!trace->pitches)
        trace->pitches = xcalloc((size_t)plan->step_count + 1, sizeof *trace->pitches);
    bool ok = builder_run((Builder){graph, plan, hardware, &network, .trace = trace,
                                    .sample = sample, .records = true, .error = error},
                          NULL);
    network_free(&network);
    return ok;
}

bool trace_build(const Graph *graph, const Plan *plan, const Hardware *hardware, Trace *trace,
                 int sample, bool compiles, Network *network, Error *error) {
    *network = (Network){0};
    return builder_run((Builder){graph, plan, hardware, network, .trace = trace, .sample = sample,
                                 .compiles = compiles, .error = error},
                       NULL);
}

void trace_free(Trace *trace) {
    forget_calls(trace);
    free(trace->pitches);
    *trace = (Trace){0};
}
