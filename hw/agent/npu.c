#include "hw/agent/npu.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "hw/conditions.h"

bool npu_open(Npu *npu, const Machine *machine, Error *error) {
    *npu = (Npu){0};
    if (machine->emulated_npu) {
        bool rocket = machine->hardware.rknpu.driver == RKNPU_DRIVER_ROCKET;
        const char *lacks = getenv("NPUTUNE_EMULATED_LACKS");
        npu->board =
            board_new(&(BoardOptions){rocket ? BOARD_ROCKET : BOARD_RKNPU,
                                      .lacks = lacks ? (unsigned)strtoul(lacks, NULL, 0) : 0});
        const char *hang = getenv("NPUTUNE_EMULATED_HANG");
        if (hang && *hang)
            board_inject_hang(npu->board, (int)strtol(hang, NULL, 10));
    }
    npu->system = npu->board ? board_system(npu->board) : npu_system_linux();
    npu->driver = npu_driver_open(npu->system, error);
    return npu->driver != NULL;
}

void npu_close(Npu *npu) {
    npu_driver_close(npu->driver);
    if (npu->system)
        npu->system->free(npu->system);
    *npu = (Npu){0};
}

static void describe_platform(Platform *platform, const NpuDriverInfo *info) {
    char version[40] = "";
    if (info->version)
        snprintf(version, sizeof version, " %d.%d.%d", info->version / 10000,
                 info->version / 100 % 100, info->version % 100);
    if (!info->emulated)
        platform_read(platform);
    else
        system_text(platform->boot, BOOT_ID);
    snprintf(platform->driver, sizeof platform->driver, "%s%s", info->name, version);
}

/* The emulated board's CPU is priced as the RK3588's, but its steps are built for this machine. */
static void describe(Machine *machine, NpuDriver *driver) {
    CpuDescription host = machine->hardware.cpu;
    Hardware *hardware = &machine->hardware;
    bool rocket = strcmp(npu_driver_info(driver)->name, "rocket") == 0;
    *hardware = hardware_rk3588(rocket ? RKNPU_DRIVER_ROCKET : RKNPU_DRIVER_RKNPU);
    describe_platform(&machine->platform, npu_driver_info(driver));
    double mhz = npu_driver_mhz(driver);
    if (mhz > 0)
        hardware->rknpu.mhz = mhz;
    if (machine->emulated_npu) {
        hardware->cpu.arch = host.arch;
        hardware->cpu.isa = host.isa;
        machine->source = SOURCE_EMULATED;
    } else {
        hardware->cpu = host;
    }
}

bool npu_identify(Machine *machine, const char *name, Error *error) {
    machine->emulated_npu = strcmp(name, "rknpu") != 0;
    if (strcmp(name, "rknpu-emu:rocket") == 0)
        machine->hardware.rknpu.driver = RKNPU_DRIVER_ROCKET;
    Npu npu;
    bool ok = npu_open(&npu, machine, error);
    if (ok)
        describe(machine, npu.driver);
    npu_close(&npu);
    return ok;
}

NpuCounts npu_counts(const Npu *npu) {
    BoardCounts board = npu->board ? board_counts(npu->board) : (BoardCounts){0};
    return (NpuCounts){.macs = board.macs,
                       .read_bytes = board.feature_bytes + board.weight_bytes + board.operand_bytes,
                       .written_bytes = board.output_bytes,
                       .tasks = board.tasks,
                       .submits = board.submits,
                       .syncs = board.syncs,
                       .synced_bytes = board.sync_bytes};
}

NpuCounts npu_counts_since(const Npu *npu, NpuCounts before) {
    NpuCounts counts = npu_counts(npu);
    counts.macs -= before.macs;
    counts.read_bytes -= before.read_bytes;
    counts.written_bytes -= before.written_bytes;
    counts.tasks -= before.tasks;
    counts.submits -= before.submits;
    counts.syncs -= before.syncs;
    counts.synced_bytes -= before.synced_bytes;
    return counts;
}

/* From rknpu's line "NPU load:  Core0: 12%, Core1:  5%, Core2:  0%,". */
static double npu_load(void) {
    char text[SYSTEM_TEXT_SIZE];
    if (!system_text(text, "/sys/kernel/debug/rknpu/load"))
        system_text(text, "/proc/rknpu/load");
    double sum = 0;
    int cores = 0;
    for (char *colon = strchr(text, ':'); colon; colon = strchr(colon + 1, ':')) {
        char *end;
        double percent = strtod(colon + 1, &end);
        if (*end == '%') {
            sum += percent;
            cores++;
        }
    }
    return cores ? sum / cores : NAN;
}

/* The state of the host says nothing about an emulated time. */
Conditions npu_conditions(const Npu *npu, const CoreSet *cores, int processor) {
    Conditions conditions = CONDITIONS_UNKNOWN;
    if (!npu->board) {
        conditions = conditions_read(cores, processor);
        conditions.npu_load_pct = npu_load();
    }
    double mhz = npu_driver_mhz(npu->driver);
    conditions.npu_mhz = mhz > 0 ? mhz : conditions.npu_mhz;
    return conditions;
}
