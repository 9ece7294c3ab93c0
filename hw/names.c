/* How the enumerations of this folder are spelled in files and messages. */
#include "hw/names.h"

const char *const source_names[] = {"measured", "emulated", "predicted", NULL};
const char *const outcome_names[] = {
    "ok",     "build_failed", "load_failed", "wrong_result", "crashed", "illegal_instruction",
    "exited", "timed_out",    "broke_rule",  "hung",         "not_run", NULL};
const char *const target_names[] = {"cpu", "rknpu", "dma-npu", NULL};
const char *const rknpu_driver_names[] = {"rknpu", "rocket", NULL};
const char *const arch_names[] = {"x86_64", "aarch64", "other", NULL};
const char *const isa_names[] = {"portable", "avx2",     "avx512", "avx512-vnni",
                                 "neon",     "neon-dot", NULL};

const char *source_name(Source source) {
    return source_names[source];
}

const char *outcome_name(Outcome outcome) {
    return outcome_names[outcome];
}

const char *target_name(TargetKind target) {
    return target_names[target];
}

const char *arch_name(Arch arch) {
    return arch_names[arch];
}

const char *isa_name(Isa isa) {
    return isa_names[isa];
}

const char *rknpu_driver_name(RknpuDriverKind driver) {
    return rknpu_driver_names[driver];
}
