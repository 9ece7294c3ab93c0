#include "hw/dma/engines.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"

const char *dma_event_name(DmaEventKind kind) {
    static const char *const names[] = {"load", "store", "array", "vector"};
    return names[kind];
}

CommandName dma_command_name(const DmaCommand *command) {
    CommandName name;
    const DmaEvent *event = &command->event;
    snprintf(name.text, sizeof name.text,
             event->kind <= DMA_EVENT_STORE ? "command %d (%s on channel %d)" : "command %d (%s)",
             command->number, dma_event_name(event->kind), event->engine);
    return name;
}

static bool check_pair(const DmaCommand *earlier, const Access *held, const DmaCommand *later,
                       const Access *access, Error *error) {
    ByteRange shared;
    if (held->buffer != access->buffer || !(held->writes || access->writes) ||
        !footprints_meet(&access->bytes, &held->bytes, &shared))
        return true;
    bool early_read = access->reads && held->writes;
    const DramBuffer *buffer = access->buffer;
    int64_t origin = buffer ? buffer->first : 0;
    return fail_work(error, "%s: %s %s %s [%" PRId64 ", %" PRId64 "), which pending %s %s",
                     early_read ? "read before its wait" : "overwrite of a buffer in use",
                     dma_command_name(later).text, early_read ? "reads" : "writes",
                     buffer ? buffer->name : "SRAM", shared.first - origin, shared.end - origin,
                     dma_command_name(earlier).text, held->writes ? "writes" : "reads");
}

/* What a command writes in SRAM is its first access. Going backwards names an early read first. */
static bool check_commands(const DmaCommand *earlier, const DmaCommand *later, Error *error) {
    for (int i = 0; i < earlier->access_count; i++)
        for (int j = later->access_count - 1; j >= 0; j--)
            if (!check_pair(earlier, &earlier->accesses[i], later, &later->accesses[j], error))
                return false;
    return true;
}

bool engines_check(const Engines *engines, const DmaCommand *command, Error *error) {
    for (int index = 0; index < DMA_ENGINE_COUNT; index++) {
        const Engine *engine = &engines->engines[index];
        for (int i = engine->waited; index != command->event.engine && i < engine->count; i++)
            if (!check_commands(&engine->commands[i], command, error))
                return false;
    }
    return true;
}

/* Of the engine's first command that has no times. */
static int64_t next_start(const Engine *engine) {
    return max_int(engine->commands[engine->timed].issued, engine->free_at);
}

/* Gives that command its times. Its work begins after DELAY, and not before EARLIEST. */
static void time_next(Engine *engine, int64_t delay, int64_t earliest) {
    DmaCommand *command = &engine->commands[engine->timed];
    DmaEvent *event = &command->event;
    event->start = next_start(engine);
    event->work = max_int(event->start + delay, earliest);
    event->end = engine->free_at = event->work + command->work_cycles;
    if (command->traced)
        *command->traced = *event;
    engine->timed++;
}

/* Of the transfers whose latencies end first, the bus takes the one that was issued first. This is
 * put off until a wait, because a transfer may overtake those queued on another channel. */
static void serve_transfer(Engines *engines) {
    Engine *first = NULL;
    for (Engine *next = engines->engines; next < engines->engines + DMA_MAX_CHANNELS; next++) {
        if (next->timed == next->count)
            continue;
        if (!first || next_start(next) < next_start(first) ||
            (next_start(next) == next_start(first) &&
             next->commands[next->timed].number < first->commands[first->timed].number))
            first = next;
    }
    if (!first)
        return;
    time_next(first, engines->chip->dma_latency_cycles, engines->bus_free_at);
    engines->bus_free_at = first->free_at;
}

static void make_room(Engine *engine) {
    if (engine->waited > engine->count / 2) {
        engine->count -= engine->waited;
        engine->timed -= engine->waited;
        memmove(engine->commands, engine->commands + engine->waited,
                (size_t)engine->count * sizeof(DmaCommand));
        engine->waited = 0;
    }
    if (engine->count == engine->capacity) {
        engine->capacity = 2 * engine->capacity + 8;
        engine->commands =
            xrealloc(engine->commands, (size_t)engine->capacity * sizeof(DmaCommand));
    }
}

void engines_issue(Engines *engines, const DmaCommand *command) {
    Engine *engine = &engines->engines[command->event.engine];
    make_room(engine);
    engines->now += engines->chip->issue_cycles;
    engine->commands[engine->count] = *command;
    engine->commands[engine->count++].issued = engines->now;
    if (command->event.engine >= DMA_MAX_CHANNELS)
        time_next(engine, engines->chip->start_cycles, 0);
}

void engines_wait(Engines *engines, int engine, int number) {
    Engine *queue = &engines->engines[engine];
    while (queue->waited < queue->count && queue->commands[queue->waited].number <= number) {
        while (queue->timed == queue->waited)
            serve_transfer(engines);
        engines->now = max_int(engines->now, queue->commands[queue->waited++].event.end);
    }
}

const DmaCommand *engines_pending(const Engines *engines) {
    const DmaCommand *first = NULL;
    for (int index = 0; index < DMA_ENGINE_COUNT; index++) {
        const Engine *engine = &engines->engines[index];
        if (engine->waited < engine->count &&
            (!first || engine->commands[engine->waited].number < first->number))
            first = &engine->commands[engine->waited];
    }
    return first;
}

void engines_free(Engines *engines) {
    for (int index = 0; index < DMA_ENGINE_COUNT; index++)
        free(engines->engines[index].commands);
}
