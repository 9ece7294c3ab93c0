#include "kernels/dma/poly.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include <isl/options.h>
#include <isl/set.h>

#include "kernels/dma/poly_model.h"

enum { REMEMBERED = 1024 };

/* All that the proof for one buffer depends on. Of PIPELINE, the other buffers and the commands
 * that touch only those are zero, and so is TILES where the proof is for any number. */
typedef struct {
    int64_t buffer;
    DmaPipeline pipeline;
} Family;

static Family proved[REMEMBERED]; /* the latest */
static size_t proved_count;
static pthread_mutex_t proved_lock = PTHREAD_MUTEX_INITIALIZER;

/* A ring with a slot for each of its contents is enough only up to its own number of tiles. */
static Family family_of(const DmaPipeline *pipeline, DmaBufferKind buffer) {
    const DmaRing *ring = &pipeline->rings[buffer];
    Family family = {.buffer = buffer, .pipeline.chunks = pipeline->chunks};
    family.pipeline.rings[buffer] = *ring;
    if (ring->copies * ring->reuse >= pipeline->tiles * ring->parts)
        family.pipeline.tiles = pipeline->tiles;
    for (int command = 0; command < DMA_COMMAND_COUNT; command++)
        if (dma_access(command, buffer))
            family.pipeline.commands[command] = pipeline->commands[command];
    return family;
}

static bool is_proved(const Family *family) {
    bool found = false;
    pthread_mutex_lock(&proved_lock);
    for (size_t i = 0; !found && i < proved_count && i < REMEMBERED; i++)
        found = memcmp(&proved[i], family, sizeof *family) == 0;
    pthread_mutex_unlock(&proved_lock);
    return found;
}

static void remember(const Family *family) {
    pthread_mutex_lock(&proved_lock);
    proved[proved_count++ % REMEMBERED] = *family;
    pthread_mutex_unlock(&proved_lock);
}

typedef struct {
    isl_ctx *ctx;
    const DmaPipeline *pipeline;
    Error *error;
} Proof;

static bool refuse(const DmaDependence *dependence, isl_map *broken, Error *error) {
    isl_set *pairs = isl_map_wrap(isl_map_project_out(isl_map_copy(broken), isl_dim_param, 0, 1));
    isl_set *first = isl_set_lexmin(pairs);
    char *example = isl_set_to_str(first);
    const char *source = dma_kind_name(dependence->source);
    const char *sink = dma_kind_name(dependence->sink);
    error_set(error, ERROR_FAILURE,
              "the pipeline breaks the %s dependence %s -> %s on the %s buffer: %s may start "
              "before %s has ended, first at %s",
              dependence->kind, source, sink, dma_buffer_name(dependence->buffer), sink, source,
              example ? example : "an unknown step");
    free(example);
    isl_set_free(first);
    return false;
}

/* The sink must start after the wait for the source. The array runs its own commands in order, so
 * between two of them the order of the starts is enough. */
static bool respects(const DmaDependence *dependence, void *user) {
    const Proof *proof = user;
    bool queued = dependence->source == DMA_RUN_ARRAY && dependence->sink == DMA_RUN_ARRAY;
    isl_map *too_soon =
        isl_map_lex_ge_map(dma_times(proof->ctx, proof->pipeline, dependence->source, !queued),
                           dma_times(proof->ctx, proof->pipeline, dependence->sink, false));
    if (proof->pipeline->tiles)
        too_soon = isl_map_upper_bound_si(too_soon, isl_dim_param, 0, (int)proof->pipeline->tiles);
    isl_map *broken = isl_map_intersect(isl_map_copy(dependence->pairs), too_soon);
    isl_bool empty = isl_map_is_empty(broken);
    if (empty == isl_bool_false)
        refuse(dependence, broken, proof->error);
    else if (empty == isl_bool_error)
        error_set(proof->error, ERROR_FAILURE, "isl failed on the pipeline of the %s buffer",
                  dma_buffer_name(dependence->buffer));
    isl_map_free(broken);
    return empty == isl_bool_true;
}

static bool prove_family(const Family *family, Error *error) {
    Proof proof = {isl_ctx_alloc(), &family->pipeline, error};
    if (!proof.ctx)
        return fail_work(error, "not enough memory for isl");
    isl_options_set_on_error(proof.ctx, ISL_ON_ERROR_CONTINUE);
    bool ok = dma_each_dependence(proof.ctx, proof.pipeline, (DmaBufferKind)family->buffer,
                                  respects, &proof);
    isl_ctx_free(proof.ctx);
    return ok;
}

static bool is_before(DmaMoment a, DmaMoment b) {
    return a.shift != b.shift ? a.shift < b.shift : a.rank < b.rank;
}

bool dma_prove(const DmaPipeline *pipeline, Error *error) {
    for (int kind = 0; kind < DMA_COMMAND_COUNT; kind++) {
        const DmaCommand *command = &pipeline->commands[kind];
        if (command->reuse && !is_before(command->start, command->wait))
            return fail_work(error, "the pipeline waits for %s before it starts it",
                             dma_kind_name(kind));
    }
    for (int buffer = 0; buffer < DMA_BUFFER_COUNT; buffer++) {
        Family family = family_of(pipeline, buffer);
        if (!pipeline->rings[buffer].copies || is_proved(&family))
            continue;
        if (!prove_family(&family, error))
            return false;
        remember(&family);
    }
    return true;
}

LoopDim dma_loop_dim(DmaLoop loop) {
    static const LoopDim dims[DMA_LOOP_COUNT] = {
        [DMA_G] = DIM_G,  [DMA_K] = DIM_K,  [DMA_C] = DIM_C, [DMA_R] = DIM_KY,
        [DMA_X] = DIM_OX, [DMA_Y] = DIM_OY, [DMA_N] = DIM_N};
    return dims[loop];
}

void dma_levels(const DmaPlan *plan, LoopLevel levels[DMA_LOOP_COUNT]) {
    static const DmaLoop chunk_loops[] = {DMA_R, DMA_C};
    for (int i = 0; i < DMA_LOOP_COUNT; i++) {
        DmaLoop loop = i < DMA_TILE_LOOPS ? plan->order[i] : chunk_loops[i - DMA_TILE_LOOPS];
        levels[i] = (LoopLevel){.dim = dma_loop_dim(loop), .step = plan->tile[loop]};
    }
}

bool dma_prove_pipeline(const Space *space, const Config *config, Error *error) {
    DmaPlan plan;
    LoopLevel levels[DMA_LOOP_COUNT];
    dma_plan(space, config, &plan);
    dma_levels(&plan, levels);
    DmaPipeline pipeline = dma_pipeline(&plan);
    return poly_check_epilogue(plan.op, levels, DMA_LOOP_COUNT, DMA_TILE_LOOPS, error) &&
           dma_prove(&pipeline, error);
}
