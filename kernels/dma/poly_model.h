/* A pipeline as isl sets and maps, with the number of tiles as the parameter "tiles". The caller
 * frees each result, which is NULL if isl fails. */
#pragma once

#include <isl/map.h>
#include <isl/schedule.h>

#include "kernels/dma/pipeline.h"

/* From a command's instances to the [iteration, rank] of their start, or of their wait. */
isl_map *dma_times(isl_ctx *ctx, const DmaPipeline *pipeline, DmaCommandKind command, bool wait);

/* From a command's instances to the slot of BUFFER that each touches. */
isl_map *dma_slots(isl_ctx *ctx, const DmaPipeline *pipeline, DmaCommandKind command,
                   DmaBufferKind buffer);

typedef struct {
    const char *kind; /* "flow", "anti" or "output": the first that applies */
    DmaBufferKind buffer;
    DmaCommandKind source, sink;
    /* Instances that touch one slot, and of which one writes it. The source has the older content,
     * or comes first in the life of the same content. */
    isl_map *pairs;
} DmaDependence;

/* Calls VISIT, which borrows its dependence, for those through BUFFER until it returns false. */
bool dma_each_dependence(isl_ctx *ctx, const DmaPipeline *pipeline, DmaBufferKind buffer,
                         bool (*visit)(const DmaDependence *, void *), void *user);

/* The loop over steps around the sequence of starts and waits, for the pipeline's own tiles. */
isl_schedule *dma_schedule(isl_ctx *ctx, const DmaPipeline *pipeline);

/* Takes MAP, and gives it for the pipeline's own number of tiles, with no parameter. */
isl_map *dma_fix_tiles(isl_map *map, const DmaPipeline *pipeline);
