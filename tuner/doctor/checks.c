#include "tuner/doctor/checks.h"

#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "kernels/generator.h"
#include "tuner/doctor/cases.h"

static const double slow_npu_mhz = 200;

const char *check_status_name(CheckStatus status) {
    static const char *const names[] = {"ok", "warning", "failed"};
    return names[status];
}

/* Takes DETAIL. Returns false for a failure. */
static bool add(CheckList *checks, const char *name, CheckStatus status, char *detail) {
    Check *check = ARRAY_PUSH(checks->items, checks->count);
    check->name = name;
    check->status = status;
    check->detail = detail;
    return status != CHECK_FAILED;
}

void checks_free(CheckList *checks) {
    for (int index = 0; index < checks->count; index++)
        free(checks->items[index].detail);
    free(checks->items);
}

Device *check_device(const char *spec, const Hardware *chip, CheckList *checks, Error *error) {
    Device *device = device_open_for(spec, chip, error);
    if (!device) {
        add(checks, "device", CHECK_FAILED, xstrdup(error->message));
        return NULL;
    }
    const Hardware *hardware = &device->hardware;
    add(checks, "agent", CHECK_OK,
        xprintf("answers from %s machine", device->local ? "this" : "another"));
    add(checks, "description", CHECK_OK,
        xprintf("%s; %d cores; times are %s", hardware->identity,
                hardware->target == TARGET_RKNPU ? hardware->rknpu.cores : hardware->cpu.cores,
                source_name(device->source)));
    if (hardware->target == TARGET_RKNPU)
        add(checks, "driver", CHECK_OK, xstrdup(device->platform.driver));
    return device;
}

bool check_compiler(const Hardware *hardware, CheckList *checks, Error *error) {
    Build build = {.uncached = true};
    text_line(&build.source, "int nputune_compiles(void) { return 1; }");
    bool ok = build_compile(&build, &hardware->cpu, error);
    build_free(&build);
    return add(checks, "compiler", ok ? CHECK_OK : CHECK_FAILED,
               ok ? xprintf("builds kernels for %s with %s", arch_name(hardware->cpu.arch),
                            isa_name(hardware->cpu.isa))
                  : xstrdup(error->message));
}

bool check_cpu_kernel(Device *device, CheckList *checks, Error *error) {
    ProbeCase small = {{DTYPE_FP32, 24, 9, 13, 40, 3}, .activation = ACTIVATION_RELU};
    for (DType dtype = 0; device->hardware.target == TARGET_DMA && dtype < DTYPE_COUNT; dtype++)
        if (device->hardware.dma.step_cycles[dtype])
            small.layer.dtype = dtype;
    Timing timing;
    if (!case_run_generated(device, &device->hardware, &small, 1, &timing, error))
        return add(checks, "kernel", CHECK_FAILED, xstrdup(error->message));
    if (timing.outcome != OUTCOME_OK) {
        error_set(error, ERROR_FAILURE, "a small convolution failed: %s: %s",
                  outcome_name(timing.outcome), timing.detail);
        return add(checks, "kernel", CHECK_FAILED, xstrdup(error->message));
    }
    add(checks, "kernel", CHECK_OK, xstrdup("a small convolution matches the reference"));
    check_governor(device, &timing.conditions, checks);
    return true;
}

void check_governor(const Device *device, const Conditions *conditions, CheckList *checks) {
    const char *governor = conditions->governor;
    if (device->source != SOURCE_MEASURED)
        return;
    if (!*governor || strcmp(governor, "performance") == 0)
        add(checks, "governor", CHECK_OK, xstrdup(*governor ? governor : "the system shows none"));
    else
        add(checks, "governor", CHECK_WARNING,
            xprintf("'%s' may move the clock while kernels are timed. For steady times: echo "
                    "performance | sudo tee /sys/devices/system/cpu/cpu*/cpufreq/scaling_governor",
                    governor));
}

void check_npu_clock(const Device *device, const Conditions *conditions, CheckList *checks) {
    const RknpuDescription *npu = &device->hardware.rknpu;
    bool known = conditions->npu_mhz > 0;
    double mhz = known ? conditions->npu_mhz : npu->mhz;
    const char *advice =
        mhz > slow_npu_mhz ? ""
        : npu->driver == RKNPU_DRIVER_ROCKET
            ? ", a fifth of what the chip can do. Stock rocket stays there; Rockchip's rknpu "
              "driver "
              "reaches 1000 MHz. Raising it by device tree, or above 600 MHz, locks boards up"
            : ", a fifth of what the chip can do. See the NPU's governor in /sys/class/devfreq";
    add(checks, "clock", *advice ? CHECK_WARNING : CHECK_OK,
        xprintf("%s%.0f MHz%s", known ? "" : "not readable, and taken to be ", mhz, advice));
}
