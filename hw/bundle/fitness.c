/* Whether a bundle is for this machine. */
#include <string.h>

#include "hw/bundle/bundle.h"

/* Within an architecture, each set includes those that are listed before it. */
static bool runs_code_of(const CpuDescription *here, const CpuDescription *tuned) {
    return here->arch == tuned->arch && here->isa >= tuned->isa;
}

bool bundle_check_cpu(const Hardware *tuned, const Hardware *here, bool other_cpu, const char *hint,
                      Error *error) {
    if (!runs_code_of(&here->cpu, &tuned->cpu))
        return fail_input(error,
                          "made for '%s': its code needs %s with %s, and this CPU is %s with %s",
                          tuned->identity, arch_name(tuned->cpu.arch), isa_name(tuned->cpu.isa),
                          arch_name(here->cpu.arch), isa_name(here->cpu.isa));
    if (tuned->target != TARGET_CPU || other_cpu || strcmp(tuned->identity, here->identity) == 0)
        return true;
    return fail_input(error, "tuned for '%s', not for '%s'; %s runs it all the same",
                      tuned->identity, here->identity, hint);
}

bool bundle_check_npu(const Hardware *tuned, const char *driver, bool on_board, Error *error) {
    if (strcmp(driver, rknpu_driver_name(tuned->rknpu.driver)) != 0)
        return fail_input(error, "made for '%s', but this NPU's driver is %s", tuned->identity,
                          driver);
    return !on_board || !tuned->rknpu.emulated_proof ||
           fail_input(error, "tuned with features proved on the emulator, not on a board");
}
