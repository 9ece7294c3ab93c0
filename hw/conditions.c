/* The files are those of Linux's Documentation/ABI/testing/sysfs-class-{thermal,devfreq} and
 * Documentation/admin-guide/pm/cpufreq.rst. */
#include "hw/conditions.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/clock.h"

#define CPUFREQ "/sys/devices/system/cpu/cpu%d/cpufreq/"
#define ZONE "/sys/class/thermal/thermal_zone%d/"
#define COOLER "/sys/class/thermal/cooling_device%d/"

static const double reading_period_s = 0.25;

/* The lowest temperature at which the kernel may slow clocks for ZONE, or NAN. */
static double passive_trip_c(int zone) {
    char type[SYSTEM_TEXT_SIZE];
    double lowest = NAN;
    for (int trip = 0; system_text(type, ZONE "trip_point_%d_type", zone, trip); trip++) {
        if (strcmp(type, "passive") != 0)
            continue;
        double celsius = system_number(ZONE "trip_point_%d_temp", zone, trip) / 1000;
        if (celsius > 0) /* a disabled trip is at 0 or below */
            lowest = fmin(lowest, celsius);
    }
    return lowest;
}

/* Takes the zone that is nearest to its trip point, or the first if none has one. */
static void read_zones(Conditions *conditions) {
    char type[SYSTEM_TEXT_SIZE];
    double least_margin = INFINITY;
    conditions->temperature_c = system_number(ZONE "temp", 0) / 1000;
    for (int zone = 0; system_text(type, ZONE "type", zone); zone++) {
        if (strcmp(type, "npu-thermal") == 0)
            conditions->npu_temperature_c = system_number(ZONE "temp", zone) / 1000;
        double trip_c = passive_trip_c(zone);
        double celsius = trip_c > 0 ? system_number(ZONE "temp", zone) / 1000 : NAN;
        if (trip_c - celsius < least_margin) {
            least_margin = trip_c - celsius;
            conditions->temperature_c = celsius;
            conditions->trip_c = trip_c;
        }
    }
}

/* Coolers that lower a clock are "cpufreq-cpu4" or "devfreq-dmc", and in older kernels
 * "thermal-cpufreq-1" or "thermal-devfreq-0". A fan costs no speed. */
static bool is_throttled(void) {
    char type[SYSTEM_TEXT_SIZE];
    for (int cooler = 0; system_text(type, COOLER "type", cooler); cooler++)
        if ((strstr(type, "cpufreq") || strstr(type, "devfreq")) &&
            system_number(COOLER "cur_state", cooler) > 0)
            return true;
    return false;
}

/* scaling_setspeed is a number only under the userspace governor. */
static double cpu_limit_mhz(const CoreSet *cores) {
    double khz = NAN;
    for (int index = 0; index < cores->count; index++)
        khz = fmin(khz, fmin(system_number(CPUFREQ "scaling_max_freq", cores->ids[index]),
                             system_number(CPUFREQ "scaling_setspeed", cores->ids[index])));
    return khz / 1000;
}

static void keep_name(char name[GOVERNOR_SIZE], const char *text) {
    snprintf(name, GOVERNOR_SIZE, "%.*s", GOVERNOR_SIZE - 1, text);
}

Conditions conditions_read(const CoreSet *cores, int processor) {
    Conditions conditions = CONDITIONS_UNKNOWN;
    conditions.cpu_mhz = system_number(CPUFREQ "scaling_cur_freq", processor) / 1000;
    conditions.npu_mhz = system_number(NPU_DEVFREQ "cur_freq") / 1e6;
    conditions.ddr_mhz = system_number(DDR_DEVFREQ "cur_freq") / 1e6;
    conditions.cpu_limit_mhz = cpu_limit_mhz(cores);
    conditions.throttled = is_throttled();
    read_zones(&conditions);
    char text[SYSTEM_TEXT_SIZE];
    system_text(text, CPUFREQ "scaling_governor", processor);
    keep_name(conditions.governor, text);
    system_text(text, NPU_DEVFREQ "governor");
    keep_name(conditions.npu_governor, text);
    system_text(text, DDR_DEVFREQ "governor");
    keep_name(conditions.ddr_governor, text);
    return conditions;
}

void watch_add(Watch *watch, Conditions now) {
    const Conditions *before = &watch->worst;
    if (watch->read_s > 0) {
        now.cpu_mhz = fmin(now.cpu_mhz, before->cpu_mhz);
        now.cpu_limit_mhz = fmin(now.cpu_limit_mhz, before->cpu_limit_mhz);
        now.npu_mhz = fmin(now.npu_mhz, before->npu_mhz);
        now.ddr_mhz = fmin(now.ddr_mhz, before->ddr_mhz);
        now.npu_temperature_c = fmax(now.npu_temperature_c, before->npu_temperature_c);
        now.throttled |= before->throttled;
        if (before->temperature_c > now.temperature_c) {
            now.temperature_c = before->temperature_c;
            now.trip_c = before->trip_c;
        }
    }
    *watch = (Watch){now, clock_seconds()};
}

bool watch_is_due(const Watch *watch) {
    return watch->read_s == 0 || clock_seconds() - watch->read_s >= reading_period_s;
}
