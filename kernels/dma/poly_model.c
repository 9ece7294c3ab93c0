#include "kernels/dma/poly_model.h"

#include <inttypes.h>
#include <stdlib.h>

#include <isl/aff.h>
#include <isl/schedule_node.h>
#include <isl/union_map.h>
#include <isl/union_set.h>

#include "base/memory.h"

/* Maps the instances of a command to IMAGE, which it frees. */
static isl_map *map_instances(isl_ctx *ctx, const DmaPipeline *pipeline, DmaCommandKind kind,
                              char *image) {
    const DmaCommand *command = &pipeline->commands[kind];
    char *notation = xprintf("[tiles] -> { %s[t, c] -> %s : 0 <= t < tiles and t mod %" PRId64
                             " = 0 and %" PRId64 " <= c <= %" PRId64 " }",
                             dma_kind_name(kind), image, command->reuse, command->first_chunk,
                             command->last_chunk);
    isl_map *map = isl_map_read_from_str(ctx, notation);
    free(notation);
    free(image);
    return map;
}

isl_map *dma_times(isl_ctx *ctx, const DmaPipeline *pipeline, DmaCommandKind command, bool wait) {
    DmaMoment moment = wait ? pipeline->commands[command].wait : pipeline->commands[command].start;
    char *iteration = xprintf("%" PRId64 "t + c + %" PRId64, pipeline->chunks, moment.shift);
    /* The stores that are left when the steps run out are waited for after the last one starts. */
    char *time = wait && command == DMA_STORE_OUTPUT
                     ? xprintf("[(%s < %" PRId64 "tiles ? %s : %s + 1), %" PRId64 "]", iteration,
                               pipeline->chunks, iteration, iteration, moment.rank)
                     : xprintf("[%s, %" PRId64 "]", iteration, moment.rank);
    free(iteration);
    return map_instances(ctx, pipeline, command, time);
}

/* The number of the content that instance [t, c] touches. The caller frees it. */
static char *print_content(const DmaRing *ring) {
    return xprintf("%" PRId64 " * floor(t / %" PRId64 ")%s", ring->parts, ring->reuse,
                   ring->parts > 1 ? " + c" : "");
}

isl_map *dma_slots(isl_ctx *ctx, const DmaPipeline *pipeline, DmaCommandKind command,
                   DmaBufferKind buffer) {
    char *content = print_content(&pipeline->rings[buffer]);
    char *slot = xprintf("%s[(%s) mod %" PRId64 "]", dma_buffer_name(buffer), content,
                         pipeline->rings[buffer].copies);
    free(content);
    return map_instances(ctx, pipeline, command, slot);
}

/* The order in which a kernel with a slot for every content could touch BUFFER. */
static isl_map *content_order(isl_ctx *ctx, const DmaPipeline *pipeline, DmaCommandKind command,
                              DmaBufferKind buffer) {
    char *content = print_content(&pipeline->rings[buffer]);
    char *place = xprintf("[%s, %" PRId64 "t + c, %d]", content, pipeline->chunks, (int)command);
    free(content);
    return map_instances(ctx, pipeline, command, place);
}

/* NULL if the accesses do not conflict. */
static const char *dependence_kind(int source, int sink) {
    if ((source & DMA_WRITES) && (sink & DMA_READS))
        return "flow";
    if (!source || !(sink & DMA_WRITES))
        return NULL;
    return source & DMA_READS ? "anti" : "output";
}

bool dma_each_dependence(isl_ctx *ctx, const DmaPipeline *pipeline, DmaBufferKind buffer,
                         bool (*visit)(const DmaDependence *, void *), void *user) {
    if (!pipeline->rings[buffer].copies)
        return true;
    isl_map *slots[DMA_COMMAND_COUNT] = {0}, *orders[DMA_COMMAND_COUNT] = {0};
    for (int command = 0; command < DMA_COMMAND_COUNT; command++)
        if (dma_access(command, buffer)) {
            slots[command] = dma_slots(ctx, pipeline, command, buffer);
            orders[command] = content_order(ctx, pipeline, command, buffer);
        }
    bool ok = true;
    for (int source = 0; source < DMA_COMMAND_COUNT; source++)
        for (int sink = 0; ok && sink < DMA_COMMAND_COUNT; sink++) {
            const char *kind =
                dependence_kind(dma_access(source, buffer), dma_access(sink, buffer));
            if (!kind)
                continue;
            isl_map *sharing = isl_map_apply_range(isl_map_copy(slots[source]),
                                                   isl_map_reverse(isl_map_copy(slots[sink])));
            isl_map *earlier =
                isl_map_lex_lt_map(isl_map_copy(orders[source]), isl_map_copy(orders[sink]));
            DmaDependence dependence = {kind, buffer, source, sink,
                                        isl_map_intersect(sharing, earlier)};
            ok = visit(&dependence, user);
            isl_map_free(dependence.pairs);
        }
    for (int command = 0; command < DMA_COMMAND_COUNT; command++) {
        isl_map_free(slots[command]);
        isl_map_free(orders[command]);
    }
    return ok;
}

isl_map *dma_fix_tiles(isl_map *map, const DmaPipeline *pipeline) {
    map = isl_map_fix_si(map, isl_dim_param, 0, (int)pipeline->tiles);
    return isl_map_project_out(map, isl_dim_param, 0, 1);
}

/* From the statement of that RANK to its iterations; empty if the kernel has no such statement. */
static isl_union_map *iterations_at(isl_ctx *ctx, const DmaPipeline *pipeline, int rank) {
    for (int kind = 0; kind < DMA_COMMAND_COUNT; kind++) {
        const DmaCommand *command = &pipeline->commands[kind];
        bool wait = command->wait.rank == rank;
        if (!command->reuse || (!wait && command->start.rank != rank))
            continue;
        char *name = xprintf("%s%s", wait ? "Wait" : "", dma_kind_name(kind));
        isl_map *times = dma_fix_tiles(dma_times(ctx, pipeline, kind, wait), pipeline);
        times = isl_map_set_tuple_name(times, isl_dim_in, name);
        free(name);
        return isl_union_map_from_map(isl_map_project_out(times, isl_dim_out, 1, 1));
    }
    return isl_union_map_empty_ctx(ctx);
}

isl_schedule *dma_schedule(isl_ctx *ctx, const DmaPipeline *pipeline) {
    isl_union_map *loop = isl_union_map_empty_ctx(ctx);
    isl_union_set_list *body = isl_union_set_list_alloc(ctx, 0);
    for (int rank = 0; rank < 2 * DMA_COMMAND_COUNT; rank++) {
        isl_union_map *iterations = iterations_at(ctx, pipeline, rank);
        if (isl_union_map_n_map(iterations) > 0)
            body = isl_union_set_list_add(
                body, isl_union_set_universe(isl_union_map_domain(isl_union_map_copy(iterations))));
        loop = isl_union_map_union(loop, iterations);
    }
    isl_union_set *domain = isl_union_map_domain(isl_union_map_copy(loop));
    isl_multi_union_pw_aff *band = isl_multi_union_pw_aff_gist(
        isl_multi_union_pw_aff_from_union_map(loop), isl_union_set_copy(domain));
    isl_schedule_node *node = isl_schedule_node_child(isl_schedule_node_from_domain(domain), 0);
    node = isl_schedule_node_insert_sequence(node, body);
    node = isl_schedule_node_insert_partial_schedule(node, band);
    isl_schedule *schedule = isl_schedule_node_get_schedule(node);
    isl_schedule_node_free(node);
    return schedule;
}
