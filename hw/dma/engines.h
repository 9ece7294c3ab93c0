/* The simulator's engines: the commands that no wait has covered yet, their hazards, and the
 * clock. */
#pragma once

#include "hw/dma/footprint.h"
#include "hw/dma/simulator.h"

enum { COMMAND_MAX_ACCESSES = 4 };

/* A buffer of the program. */
typedef struct {
    const char *name;
    int64_t first, end;
    bool writable;
} DramBuffer;

typedef struct {
    Footprint bytes;
    bool reads, writes;
    const DramBuffer *buffer; /* NULL for SRAM */
} Access;

typedef struct {
    DmaEvent event; /* of a transfer, the times are set once the bus has served it */
    int number;     /* from 1, in the order of issue within its kernel */
    int64_t issued, work_cycles;
    DmaEvent *traced; /* or NULL */
    Access accesses[COMMAND_MAX_ACCESSES];
    int access_count;
} DmaCommand;

typedef struct {
    DmaCommand *commands;
    int count, capacity;
    int waited, timed; /* how many of COMMANDS a wait has covered, and how many have their times */
    int64_t free_at;
} Engine;

/* Ready once it has CHIP and is otherwise zero. */
typedef struct {
    const DmaDescription *chip;
    Engine engines[DMA_ENGINE_COUNT];
    int64_t now, bus_free_at;
} Engines;

/* "command 3 (load on channel 1)". */
typedef struct {
    char text[64];
} CommandName;
CommandName dma_command_name(const DmaCommand *command);

/* Fails if COMMAND conflicts with a pending command of another engine. */
bool engines_check(const Engines *engines, const DmaCommand *command, Error *error);
void engines_issue(Engines *engines, const DmaCommand *command);

/* Waits for the commands of ENGINE up to NUMBER. */
void engines_wait(Engines *engines, int engine, int number);

/* The earliest command that no wait has covered, or NULL. */
const DmaCommand *engines_pending(const Engines *engines);
void engines_free(Engines *engines);
