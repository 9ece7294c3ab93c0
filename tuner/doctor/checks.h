/* Checks of the tools and of the machine's settings, for any device. */
#pragma once

#include "hw/device.h"

typedef enum { CHECK_OK, CHECK_WARNING, CHECK_FAILED } CheckStatus;

typedef struct {
    const char *name;
    CheckStatus status;
    char *detail;
} Check;

/* A zeroed list is empty and ready. */
typedef struct {
    Check *items;
    int count;
} CheckList;

const char *check_status_name(CheckStatus status);
void checks_free(CheckList *checks);

/* Each adds what it found to CHECKS. Those that return false or NULL have added a failure. */
Device *check_device(const char *spec, const Hardware *chip, CheckList *checks, Error *error);
bool check_compiler(const Hardware *hardware, CheckList *checks, Error *error);
bool check_cpu_kernel(Device *device, CheckList *checks, Error *error);
void check_governor(const Device *device, const Conditions *conditions, CheckList *checks);
void check_npu_clock(const Device *device, const Conditions *conditions, CheckList *checks);
