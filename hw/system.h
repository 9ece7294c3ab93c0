/* What Linux says about this machine. Its files are read below $NPUTUNE_SYSROOT when that is set,
 * so that a board can be mocked. */
#pragma once

#include <sched.h>
#include <stddef.h>

#include "hw/device.h"

/* Two processes that read the same text here share a machine. */
#define BOOT_ID "/proc/sys/kernel/random/boot_id"

enum { MAX_CORES = 1024, SYSTEM_TEXT_SIZE = 96 };

/* Processors of one kind. The first DISTINCT share no core with each other. */
typedef struct {
    int count, distinct;
    int ids[MAX_CORES];
} CoreSet;

/* What goes before every absolute path: "" unless a board is mocked. */
const char *system_root(void);

/* The first line of a file, cut to fit; false, with "", when it is absent. */
bool system_text(char text[SYSTEM_TEXT_SIZE], const char *path_format, ...) PRINTF_LIKE(2);

/* The number that a file starts with, or NAN. */
double system_number(const char *path_format, ...) PRINTF_LIKE(1);

/* The value of KEY for one processor in /proc/cpuinfo, or "". */
void system_cpuinfo(char text[SYSTEM_TEXT_SIZE], int processor, const char *key);

/* The fastest or slowest kind among the processors that this process may use; never empty. */
void system_cores(CoreSet *cores, bool little);

/* The same among the processors in ALLOWED that are online. */
void system_cores_among(const cpu_set_t *allowed, CoreSet *cores, bool little);

/* Whether an emulator such as qemu-user runs this process. */
bool system_is_emulated(void);
