#include "kernels/dma/pipeline.h"

#include "base/numbers.h"

int dma_access(DmaCommandKind command, DmaBufferKind buffer) {
    static const int accesses[DMA_COMMAND_COUNT][DMA_BUFFER_COUNT] = {
        [DMA_LOAD_TABLE] = {[DMA_TABLE] = DMA_WRITES},
        [DMA_LOAD_INPUT] = {[DMA_INPUT] = DMA_WRITES},
        [DMA_LOAD_WEIGHTS] = {[DMA_WEIGHTS] = DMA_WRITES},
        [DMA_LOAD_CONSTANTS] = {[DMA_CONSTANTS] = DMA_WRITES},
        [DMA_LOAD_RESIDUAL] = {[DMA_RESIDUAL] = DMA_WRITES},
        [DMA_RUN_ARRAY] = {[DMA_INPUT] = DMA_READS,
                           [DMA_WEIGHTS] = DMA_READS,
                           [DMA_SUMS] = DMA_READS | DMA_WRITES},
        [DMA_RUN_EPILOGUE] = {[DMA_SUMS] = DMA_READS | DMA_WRITES,
                              [DMA_CONSTANTS] = DMA_READS,
                              [DMA_RESIDUAL] = DMA_READS,
                              [DMA_TABLE] = DMA_READS,
                              [DMA_SCRATCH] = DMA_READS | DMA_WRITES},
        [DMA_STORE_OUTPUT] = {[DMA_SUMS] = DMA_READS},
    };
    return accesses[command][buffer];
}

/* The temporaries of an epilogue are all in use at once, so they make one slot. */
static DmaRing ring_of(const DmaPlan *plan, DmaBufferKind kind) {
    const DmaBuffer *buffer = &plan->buffers[kind];
    if (!buffer->bytes)
        return (DmaRing){0};
    return (DmaRing){.copies = kind == DMA_SCRATCH ? 1 : buffer->copies,
                     .reuse = buffer->reuse,
                     .parts = kind == DMA_INPUT || kind == DMA_WEIGHTS ? plan->chunks : 1};
}

/* The body of the loop, as it is written statement by statement. */
typedef struct {
    DmaCommand *commands;
    int64_t rank;
} Body;

static void start(Body *body, DmaCommandKind kind, int64_t shift) {
    body->commands[kind].start = (DmaMoment){shift, body->rank++};
}

static void await(Body *body, DmaCommandKind kind, int64_t shift) {
    body->commands[kind].wait = (DmaMoment){shift, body->rank++};
}

static void order_in_turn(Body *body) {
    for (int kind = DMA_LOAD_TABLE; kind <= DMA_LOAD_RESIDUAL; kind++)
        start(body, kind, 0);
    for (int kind = DMA_LOAD_TABLE; kind <= DMA_LOAD_RESIDUAL; kind++)
        await(body, kind, 0);
    for (int kind = DMA_RUN_ARRAY; kind <= DMA_STORE_OUTPUT; kind++) {
        start(body, kind, 0);
        await(body, kind, 0);
    }
}

static void order_overlapped(Body *body, const DmaPlan *plan) {
    int ahead = plan->depth - 1;
    start(body, DMA_LOAD_TABLE, -ahead);
    start(body, DMA_LOAD_CONSTANTS, 0);
    start(body, DMA_LOAD_RESIDUAL, 0);
    await(body, DMA_LOAD_INPUT, 0);
    await(body, DMA_LOAD_WEIGHTS, 0);
    await(body, DMA_STORE_OUTPUT,
          max_int(plan->buffers[DMA_SUMS].copies - 1, 1) * plan->chunks + 1);
    start(body, DMA_RUN_ARRAY, 0);
    await(body, DMA_RUN_ARRAY, 1);
    start(body, DMA_LOAD_INPUT, -ahead);
    start(body, DMA_LOAD_WEIGHTS, -ahead);
    await(body, DMA_LOAD_TABLE, plan->chunks);
    await(body, DMA_LOAD_CONSTANTS, plan->chunks);
    await(body, DMA_LOAD_RESIDUAL, plan->chunks);
    start(body, DMA_RUN_EPILOGUE, 1);
    await(body, DMA_RUN_EPILOGUE, 1);
    start(body, DMA_STORE_OUTPUT, 1);
}

DmaPipeline dma_pipeline(const DmaPlan *plan) {
    DmaPipeline pipeline = {.tiles = plan->tiles, .chunks = plan->chunks};
    DmaCommand *commands = pipeline.commands;
    int64_t last = plan->chunks - 1;
    for (int buffer = 0; buffer < DMA_BUFFER_COUNT; buffer++) {
        DmaRing ring = pipeline.rings[buffer] = ring_of(plan, buffer);
        for (int load = DMA_LOAD_TABLE; load <= DMA_LOAD_RESIDUAL; load++)
            if (dma_access(load, buffer))
                commands[load] = (DmaCommand){.reuse = ring.reuse, .last_chunk = ring.parts - 1};
    }
    commands[DMA_RUN_ARRAY] = (DmaCommand){.reuse = 1, .last_chunk = last};
    commands[DMA_RUN_EPILOGUE] = commands[DMA_STORE_OUTPUT] =
        (DmaCommand){.reuse = 1, .first_chunk = last, .last_chunk = last};
    Body body = {.commands = commands};
    if (plan->depth == 1)
        order_in_turn(&body);
    else
        order_overlapped(&body, plan);
    return pipeline;
}
