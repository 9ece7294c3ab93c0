#include "tuner/cli/tune_devices.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/parallel.h"
#include "tuner/doctor/features.h"

enum {
    MAX_DEVICES = 256,
    MAX_LOGINS = 8, /* at once; the sshd of a jump host usually starts to drop them at 10 */
};

/* One attempt to open a device. */
typedef struct {
    const char *spec;
    const Hardware *chip; /* or NULL */
    Device *device;       /* NULL after a failure, and once a board has it */
    Error error;
} Opening;

static Device *reopen(const TuneOptions *options, const char *name, Error *error) {
    return device_open_for(name, &options->device->hardware, error);
}

/* Beside a device, --hw (NAME, or NULL) gives other constants for the same chip. It defines
 * dma-sim's. HARDWARE holds those, and then what tuning on BOARD would use. */
static bool describe(const Board *board, const char *name, Hardware *hardware, Error *error) {
    Device *device = board->device;
    if (!name || device_takes_chip(board->name)) {
        *hardware = device->hardware;
        return features_learn(device, hardware, error);
    }
    if (strcmp(hardware->identity, device->hardware.identity) != 0)
        return fail_input(error,
                          "--hw %s describes \"%s\", but device %s is \"%s\"; "
                          "add --device none to predict for it",
                          name, hardware->identity, board->name, device->hardware.identity);
    return features_check_proof(device, hardware, error) || fail_within(error, "--hw %s", name);
}

static bool check_alike(const Board *first, const Hardware *first_hardware, const Board *board,
                        const Hardware *hardware, Error *error) {
    Source first_source = first->device->source, source = board->device->source;
    Error cause;
    return (board_check_alike(&first->device->hardware, first_source, &board->device->hardware,
                              source, &cause) &&
            board_check_alike(first_hardware, first_source, hardware, source, &cause)) ||
           fail_input(error,
                      "devices '%s' and '%s' cannot share a pool: %s. Tune each into a folder of "
                      "its own, or make them alike",
                      first->name, board->name, cause.message);
}

/* The pool keeps local devices from timing at once, but not remote ones. */
static void warn_of_twin(const Board *boards, const Board *board) {
    const Device *device = board->device;
    if (device->local || device->deterministic || !*device->platform.boot)
        return;
    for (const Board *other = boards; other < board; other++) {
        if (strcmp(other->device->platform.boot, device->platform.boot) == 0) {
            log_warning("'%s' and '%s' are on one machine, and may disturb each other's times",
                        other->name, board->name);
            return;
        }
    }
}

static void note_turns(const TuneOptions *options) {
    int count = 0;
    for (int index = 0; index < options->board_count; index++)
        count += board_needs_quiet(&options->boards[index]);
    if (count > 1)
        log_note("%d devices measure on this machine, so they time one after another", count);
}

static void open_one(void *context, int index) {
    Opening *opening = (Opening *)context + index;
    opening->device = device_open_for(opening->spec, opening->chip, &opening->error);
}

/* A pool does without a device that cannot be reached, if it has another. Bad usage is fatal. */
static bool check_openings(const Opening *openings, int count, Error *error) {
    const Opening *fatal = openings;
    for (const Opening *opening = openings; opening < openings + count; opening++) {
        if (opening->device) {
            fatal = NULL;
        } else if (opening->error.kind != ERROR_FAILURE) {
            fatal = opening;
            break;
        }
    }
    if (fatal) {
        *error = fatal->error;
        return false;
    }
    for (const Opening *opening = openings; opening < openings + count; opening++)
        if (!opening->device)
            log_warning("the pool starts without %s: %s", opening->spec, opening->error.message);
    return true;
}

/* Makes a board of each open device, with NAME and HARDWARE as for describe. */
static bool add_boards(Opening *openings, int count, const char *name, Hardware *hardware,
                       TuneOptions *options, Error *error) {
    const Hardware given = *hardware;
    options->boards = xcalloc((size_t)count, sizeof *options->boards);
    for (Opening *opening = openings; opening < openings + count; opening++) {
        if (!opening->device)
            continue;
        bool first = options->board_count == 0;
        Board *board = &options->boards[options->board_count++];
        *board = board_new(opening->device, opening->spec);
        opening->device = NULL;
        warn_of_twin(options->boards, board);
        Hardware own = given;
        if (!describe(board, name, first ? hardware : &own, error) ||
            (!first && !check_alike(options->boards, hardware, board, &own, error)))
            return false;
    }
    options->device = options->boards[0].device;
    options->reopen = reopen;
    note_turns(options);
    return true;
}

static bool open_pool(const char *const *specs, int count, const char *name, Hardware *hardware,
                      TuneOptions *options, Error *error) {
    Opening *openings = xcalloc((size_t)count, sizeof *openings);
    int width = count;
    for (int index = 0; index < count; index++) {
        openings[index] = (Opening){specs[index], name ? hardware : NULL};
        if (strcasestr(specs[index], "@ssh:"))
            width = MAX_LOGINS;
    }
    parallel_for_on(width, count, open_one, openings);
    bool ok = check_openings(openings, count, error) &&
              add_boards(openings, count, name, hardware, options, error);
    for (int index = 0; index < count; index++)
        if (openings[index].device)
            openings[index].device->close(openings[index].device);
    free(openings);
    return ok;
}

bool tune_open_devices(const Arguments *arguments, Hardware *hardware, TuneOptions *options,
                       Error *error) {
    const char *name = option_text(arguments, "hw", NULL);
    if (name && !hardware_load(name, hardware, error))
        return false;
    const char *usual = name && hardware->target == TARGET_DMA ? "dma-sim" : "cpu";
    int count;
    const char *const *specs = option_list(arguments, "device", &count);
    if (count == 0) {
        specs = &usual;
        count = 1;
    }
    if (count > MAX_DEVICES)
        return fail_input(error, "a pool takes at most %d devices, not %d", MAX_DEVICES, count);
    for (int index = 0; index < count; index++)
        if (strcmp(specs[index], "none") == 0)
            return (count == 1 || fail_input(error, "--device none goes with no other device")) &&
                   (name || fail_input(error, "--device none needs --hw, the chip to predict for"));
    return open_pool(specs, count, name, hardware, options, error);
}

static void close_one(void *context, int index) {
    Board *board = (Board *)context + index;
    board_release(board);
    board->device->close(board->device);
}

void tune_close_devices(TuneOptions *options) {
    parallel_for_on(options->board_count, options->board_count, close_one, options->boards);
    free(options->boards);
}
