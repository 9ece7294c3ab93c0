#include "costmodel/dma_pipeline.h"

#include <string.h>

#include "base/numbers.h"

void dma_pipeline_start(DmaPipeline *pipeline, const DmaPlan *plan) {
    memset(pipeline, 0, offsetof(DmaPipeline, channels));
    pipeline->plan = plan;
    for (int kind = 0; kind < DMA_BUFFER_COUNT; kind++)
        pipeline->channel_count =
            (int)max_int(pipeline->channel_count, plan->buffers[kind].channel + 1);
    memset(pipeline->channels, 0, (size_t)pipeline->channel_count * sizeof(DmaChannelState));
}

static DmaStepState *step_at(DmaPipeline *pipeline, int64_t step) {
    return &pipeline->steps[step % DMA_STEPS_HELD];
}

static DmaChannelState *channel_of(DmaPipeline *pipeline, DmaBufferKind kind) {
    return &pipeline->channels[pipeline->plan->buffers[kind].channel];
}

static void wait_until(DmaPipeline *pipeline, int64_t time) {
    pipeline->clock = max_int(pipeline->clock, time);
}

static void start_transfer(DmaPipeline *pipeline, DmaStepState *step, DmaBufferKind kind) {
    if (!step->work.bus[kind])
        return;
    DmaChannelState *channel = channel_of(pipeline, kind);
    pipeline->clock += pipeline->plan->chip->issue_cycles;
    channel->queue[channel->issued % DMA_TRANSFERS_HELD].issue = pipeline->clock;
    channel->queue[channel->issued % DMA_TRANSFERS_HELD].bus = step->work.bus[kind];
    step->tickets[kind] = ++channel->issued;
}

/* These two are of the first transfer that CHANNEL has queued. */
static int64_t issue_of(const DmaChannelState *channel) {
    return channel->served == channel->issued
               ? INT64_MAX
               : channel->queue[channel->served % DMA_TRANSFERS_HELD].issue;
}

static int64_t begin_of(const DmaChannelState *channel) {
    return max_int(channel->free, issue_of(channel));
}

static bool goes_before(const DmaChannelState *a, const DmaChannelState *b) {
    return begin_of(a) == begin_of(b) ? issue_of(a) < issue_of(b) : begin_of(a) < begin_of(b);
}

/* The bus's order is settled only at a wait, since nothing issued after it can go first. */
static void wait_for(DmaPipeline *pipeline, DmaBufferKind kind, unsigned ticket) {
    const DmaChannelState *awaited = channel_of(pipeline, kind);
    while (awaited->served < ticket) {
        DmaChannelState *next = pipeline->channels;
        for (int index = 1; index < pipeline->channel_count; index++)
            if (goes_before(&pipeline->channels[index], next))
                next = &pipeline->channels[index];
        int64_t ready = begin_of(next) + pipeline->plan->chip->dma_latency_cycles;
        next->free = pipeline->bus_free = max_int(ready, pipeline->bus_free) +
                                          next->queue[next->served++ % DMA_TRANSFERS_HELD].bus;
        wait_until(pipeline, next->free);
    }
}

/* Returns when the last command ends. */
static int64_t start_vectors(DmaPipeline *pipeline, DmaVectorWork work) {
    if (!work.commands)
        return 0;
    int64_t issue = pipeline->plan->chip->issue_cycles;
    int64_t begin = max_int(pipeline->clock + issue, pipeline->vector_free);
    pipeline->clock += issue * work.commands;
    return pipeline->vector_free =
               max_int(begin + work.cycles, pipeline->clock + work.cycles / work.commands);
}

static void load(DmaPipeline *pipeline, DmaStepState *step) {
    start_transfer(pipeline, step, DMA_TABLE);
    step->fills_end = start_vectors(pipeline, step->work.fills);
    start_transfer(pipeline, step, DMA_INPUT);
    start_transfer(pipeline, step, DMA_WEIGHTS);
}

static void open_tile(DmaPipeline *pipeline, DmaStepState *step) {
    int64_t replaced = pipeline->opened - pipeline->plan->buffers[DMA_SUMS].copies;
    if (replaced >= 0)
        wait_for(pipeline, DMA_SUMS, pipeline->stores[replaced % DMA_STEPS_HELD]);
    start_transfer(pipeline, step, DMA_CONSTANTS);
    start_transfer(pipeline, step, DMA_RESIDUAL);
    pipeline->extras[pipeline->opened++ % DMA_STEPS_HELD] =
        (unsigned)max_int(step->tickets[DMA_CONSTANTS], step->tickets[DMA_RESIDUAL]);
}

static void wait_for_extras(DmaPipeline *pipeline) {
    wait_for(pipeline, DMA_CONSTANTS, pipeline->extras[pipeline->closed % DMA_STEPS_HELD]);
}

static void compute(DmaPipeline *pipeline, DmaStepState *step) {
    if (step->work.opens)
        open_tile(pipeline, step);
    wait_until(pipeline, step->fills_end);
    wait_for(pipeline, DMA_INPUT, step->tickets[DMA_INPUT]);
    wait_for(pipeline, DMA_WEIGHTS, step->tickets[DMA_WEIGHTS]);
    if (pipeline->plan->depth == 1)
        wait_for_extras(pipeline);
    pipeline->clock += pipeline->plan->chip->issue_cycles;
    if (!pipeline->array_free)
        pipeline->array_first = pipeline->clock;
    step->array_end = pipeline->array_free =
        max_int(pipeline->clock, pipeline->array_free) + step->work.array;
}

static void finish(DmaPipeline *pipeline, DmaStepState *step) {
    if (!step->work.closes)
        return;
    wait_for_extras(pipeline);
    wait_until(pipeline, start_vectors(pipeline, step->work.epilogue));
    start_transfer(pipeline, step, DMA_SUMS);
    pipeline->stores[pipeline->closed++ % DMA_STEPS_HELD] = step->tickets[DMA_SUMS];
}

static void run_alone(DmaPipeline *pipeline, DmaStepState *step) {
    load(pipeline, step);
    compute(pipeline, step);
    wait_until(pipeline, step->array_end);
    finish(pipeline, step);
    wait_for(pipeline, DMA_SUMS, step->tickets[DMA_SUMS]);
}

/* The turn of the kernel's loop that loads step AHEAD, which may lie past the last. */
static void run_overlapped(DmaPipeline *pipeline, int64_t ahead) {
    int64_t step = ahead - pipeline->plan->depth + 1;
    if (step >= 0 && step < pipeline->fed)
        compute(pipeline, step_at(pipeline, step));
    if (step > 0)
        wait_until(pipeline, step_at(pipeline, step - 1)->array_end);
    if (ahead < pipeline->fed)
        load(pipeline, step_at(pipeline, ahead));
    if (step > 0)
        finish(pipeline, step_at(pipeline, step - 1));
}

void dma_pipeline_feed(DmaPipeline *pipeline, const DmaWork *work) {
    DmaStepState *step = step_at(pipeline, pipeline->fed++);
    step->work = *work;
    memset(step->tickets, 0, sizeof step->tickets);
    if (pipeline->plan->depth == 1)
        run_alone(pipeline, step);
    else
        run_overlapped(pipeline, pipeline->fed - 1);
}

int64_t dma_pipeline_drain(DmaPipeline *pipeline) {
    int depth = pipeline->plan->depth;
    for (int turn = 0; depth > 1 && turn < depth; turn++)
        run_overlapped(pipeline, pipeline->fed + turn);
    wait_for(pipeline, DMA_SUMS, channel_of(pipeline, DMA_SUMS)->issued);
    return pipeline->clock;
}
