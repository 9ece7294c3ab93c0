#include "tuner/search/board.h"

#include <math.h>
#include <string.h>

#include "base/log.h"
#include "hw/frame.h"
#include "tuner/search/hang.h"

/* The waits double, and add up to two minutes, in which a board can restart. An agent on this
 * machine has nothing like that to wait for. */
enum { REMOTE_RETRIES = 9, LOCAL_RETRIES = 4 };
static const double FIRST_WAIT_S = 0.25;

Board board_new(Device *device, const char *name) {
    return (Board){.device = device, .first = device, .name = name, .speed = 1};
}

void board_release(Board *board) {
    if (board->device != board->first)
        board->device->close(board->device);
    board->device = board->first;
}

bool board_works(const Board *board) {
    return !board->lost && !board->hung;
}

double board_ratio(const Board *board, const Board *other) {
    return board->speed / (other ? other->speed : 1);
}

bool board_needs_quiet(const Board *board) {
    return board->device->local && !board->device->deterministic;
}

bool board_check_alike(const Hardware *one, Source one_source, const Hardware *other,
                       Source other_source, Error *error) {
    if (strcmp(one->identity, other->identity) != 0)
        return fail_input(error, "one is \"%s\" and the other \"%s\"", one->identity,
                          other->identity);
    if (one_source != other_source)
        return fail_input(error, "one's times are %s and the other's %s", source_name(one_source),
                          source_name(other_source));
    if (one->target == TARGET_CPU && one->cpu.cores != other->cpu.cores)
        return fail_input(error, "one has %d cores and the other %d", one->cpu.cores,
                          other->cpu.cores);
    if (one->target != TARGET_RKNPU)
        return true;
    if (one->rknpu.mhz != other->rknpu.mhz)
        return fail_input(error, "one's NPU runs at %g MHz and the other's at %g MHz",
                          one->rknpu.mhz, other->rknpu.mhz);
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        if (one->rknpu.features[feature] != other->rknpu.features[feature])
            return fail_input(error, "only one has proved the NPU feature %s",
                              rknpu_feature_name(feature));
    return one->rknpu.cpu_scaling == other->rknpu.cpu_scaling ||
           fail_input(error, "only one's NPU gets per-channel scales right");
}

static bool is_ending(void *tuning) {
    tuning_lock(tuning);
    bool ending = tuning_is_ending(tuning);
    tuning_unlock(tuning);
    return ending;
}

static bool reopen(Tuning *tuning, Board *board) {
    const TuneOptions *options = tuning->options;
    Error error;
    tuning_unlock(tuning);
    frame_give_up_when(is_ending, tuning);
    Device *device = options->reopen(options, board->name, &error);
    frame_give_up_when(NULL, NULL);
    if (device && !board_check_alike(&board->first->hardware, board->first->source,
                                     &device->hardware, device->source, &error)) {
        error_prefix(&error, "it came back as other hardware");
        device->close(device);
        device = NULL;
    }
    tuning_lock(tuning);
    if (!device) {
        error.kind = ERROR_FAILURE;
        if (!tuning_is_ending(tuning))
            board->error = error;
        return false;
    }
    board_release(board);
    board->device = device;
    board->lost = false;
    return true;
}

void board_recover(Tuning *tuning, Board *board) {
    int most = !tuning->options->reopen ? 0 : board->first->local ? LOCAL_RETRIES : REMOTE_RETRIES;
    if (board->retries < most)
        log_warning("lost %s, and will try it again: %s", board->name, board->error.message);
    while (board->retries < most) {
        tuning_sleep(tuning, ldexp(FIRST_WAIT_S, board->retries));
        if (tuning_is_ending(tuning))
            return;
        board->retries++;
        if (reopen(tuning, board)) {
            log_note("%s is back", board->name);
            hang_welcome_back(tuning, board);
            return;
        }
    }
    board->abandoned = true;
    if (tuning->board_count > 1)
        log_warning("giving up on %s: %s", board->name, board->error.message);
}
