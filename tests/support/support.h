/* What every test includes: cmocka, scratch folders and the optional shared material. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "base/error.h"

/* Fails the test with ERROR's message unless CALL is true. The abort is never reached; it tells
 * static analysis that cmocka does not return. */
#define assert_ok(call, error)                                                                     \
    do {                                                                                           \
        if (!(call)) {                                                                             \
            fail_msg("%s: %s", #call, (error).message);                                            \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

void assert_contains(const char *text, const char *part);

/* The path NAME in a folder that is removed at exit. The string lives until then. */
const char *scratch_path(const char *name);

/* Writes TEXT to scratch_path(NAME) and returns that path. */
const char *scratch_file(const char *name, const char *text);

/* The path of NAME in the shared material beside the checkout (or in $NPUTUNE_SHARED). Skips the
 * test when it is absent. The string lives until exit. */
const char *shared_path(const char *name);

/* How many cases a property test runs: QUICK times $NPUTUNE_TEST_SCALE. */
int property_cases(int quick);

/* The device "KIND@exec:..." that runs $NPUTUNE_AARCH64_AGENT under qemu, with kernels compiled for
 * it. Skips the test without that agent. The string lives until exit. */
const char *aarch64_device(const char *kind);
