/* Reads a board's clocks, governors and temperatures from Linux's files. */
#pragma once

#include "hw/system.h"

#define CPU_GOVERNORS "/sys/devices/system/cpu/cpu*/cpufreq/scaling_governor"

/* The RK3588's devfreq devices. Only Rockchip's kernels have them. */
#define NPU_DEVFREQ "/sys/class/devfreq/fdab0000.npu/"
#define DDR_DEVFREQ "/sys/class/devfreq/dmc/"

/* The state now, of PROCESSOR and of its kind, CORES. */
Conditions conditions_read(const CoreSet *cores, int processor);

/* The worst that readings during one timing have shown. Zero it to start. */
typedef struct {
    Conditions worst;
    double read_s; /* when the latest was taken */
} Watch;

/* Enters a reading: the lowest clocks, the highest temperatures and any throttling stay. */
void watch_add(Watch *watch, Conditions now);

/* Whether it is time for another reading. */
bool watch_is_due(const Watch *watch);
