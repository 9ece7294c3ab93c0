#include "tuner/cli/tune_devices.h"

#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "tuner/doctor/features.h"

enum { MAX_DEVICES = 256 };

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

    const Hardware given = *hardware;
    options->reopen = reopen;
    options->boards = xcalloc((size_t)count, sizeof *options->boards);
    for (int index = 0; index < count; index++) {
        Device *device = device_open_for(specs[index], name ? &given : NULL, error);
        if (!device)
            return false;
        Board *board = &options->boards[options->board_count++];
        *board = board_new(device, specs[index]);
        warn_of_twin(options->boards, board);
        Hardware own = given;
        if (!describe(board, name, index == 0 ? hardware : &own, error) ||
            (index > 0 && !check_alike(options->boards, hardware, board, &own, error)))
            return false;
    }
    options->device = options->boards[0].device;
    return true;
}

void tune_close_devices(TuneOptions *options) {
    for (int index = 0; index < options->board_count; index++) {
        Board *board = &options->boards[index];
        board_release(board);
        board->device->close(board->device);
    }
    free(options->boards);
}
