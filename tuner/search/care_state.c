#include "tuner/search/care_state.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "hw/conditions.h"

enum { LASTING_STREAK = 3, ASSUMED_SHIFTS = 3 };

static const double SAME_CLOCK = 0.03;
/* A large shift is at least LEAST_SHIFT, and this many deviations. */
static const double LEAST_SHIFT = 0.125, DEVIATIONS = 3;
static const double ASSUMED_NOISE = 0.03;

bool care_is_hot(const Conditions *now) {
    return now->throttled || (now->trip_c > 0 && now->temperature_c >= now->trip_c);
}

/* devfreq's are simple_ondemand, and Rockchip's dmc_ondemand and rknpu_ondemand. */
static bool follows_load(const char *governor) {
    return strstr(governor, "ondemand");
}

/* The CPU's own clock moves with its governor and its boost, so its limit stands for it. */
bool care_clocks_differ(const Conditions *usual, const Conditions *now, TargetKind target,
                        char reason[CARE_REASON_SIZE]) {
    const struct {
        const char *name;
        double usual, now;
        bool matters;
    } clocks[] = {
        {"CPU's top clock", usual->cpu_limit_mhz, now->cpu_limit_mhz, true},
        {"NPU clock", usual->npu_mhz, now->npu_mhz,
         target != TARGET_CPU && (!follows_load(now->npu_governor) || now->throttled)},
        {"DDR clock", usual->ddr_mhz, now->ddr_mhz, !follows_load(now->ddr_governor)},
    };
    for (int index = 0; index < COUNT_OF(clocks); index++) {
        double before = clocks[index].usual, after = clocks[index].now;
        if (clocks[index].matters && before > 0 && after > 0 &&
            fabs(after / before - 1) > SAME_CLOCK) {
            snprintf(reason, CARE_REASON_SIZE, "the %s went from %.0f to %.0f MHz",
                     clocks[index].name, before, after);
            return true;
        }
    }
    return false;
}

static void end_streak(Care *care) {
    care->noise_squares += care->streak_squares;
    care->noise_count += care->streak;
    care->streak_sum = care->streak_squares = 0;
    care->streak = 0;
}

/* A streak that ends is noise, so a machine that comes and goes soon needs very large shifts. */
double care_follow_shift(Care *care, double shift) {
    double noise = sqrt((care->noise_squares + ASSUMED_SHIFTS * ASSUMED_NOISE * ASSUMED_NOISE) /
                        (care->noise_count + ASSUMED_SHIFTS));
    bool large = fabs(shift) > fmax(LEAST_SHIFT, DEVIATIONS * noise);
    if (shift * care->streak_sum < 0)
        end_streak(care);
    care->streak_sum += shift;
    care->streak_squares += shift * shift;
    care->streak++;
    if (!large)
        end_streak(care);
    if (care->streak < LASTING_STREAK)
        return 0;
    double mean = care->streak_sum / care->streak;
    care->streak_sum = care->streak_squares = 0;
    care->streak = 0;
    return mean;
}

char *care_governor_advice(const Conditions *conditions, TargetKind target) {
    const struct {
        const char *unit, *governor, *files;
    } units[] = {
        {"CPU", conditions->governor, CPU_GOVERNORS},
        {"NPU", target == TARGET_CPU ? "" : conditions->npu_governor, NPU_DEVFREQ "governor"},
        {"DDR", conditions->ddr_governor, DDR_DEVFREQ "governor"},
    };
    Text names = {0}, files = {0};
    for (int index = 0; index < COUNT_OF(units); index++) {
        const char *governor = units[index].governor;
        if (!*governor || strcmp(governor, "performance") == 0 ||
            strcmp(governor, "userspace") == 0)
            continue;
        text_printf(&names, "%s%s: %s", names.length ? ", " : "", units[index].unit, governor);
        text_printf(&files, " %s", units[index].files);
    }
    char *advice = NULL;
    if (names.length)
        advice = xprintf("governors may move clocks while kernels are timed (%s). For steady "
                         "times, run on the device: echo performance | sudo tee%s",
                         text_string(&names), text_string(&files));
    text_free(&names);
    text_free(&files);
    return advice;
}
