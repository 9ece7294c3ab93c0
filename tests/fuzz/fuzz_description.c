/* Descriptions of CPUs, rknpu and dma-npu chips. What is read can be written and read again. */
#include <string.h>

#include "hw/hardware.h"
#include "tests/fuzz/fuzz.h"

static void make_seeds(void) {
    fuzz_seed_files(SOURCE_DIR "/hw/descriptions/*.json", 1 << 16, true);
    Hardware hardware;
    fuzz_require(hardware_load("npu-256", &hardware, &(Error){0}), "npu-256 is built in");
    fuzz_seed_json(hardware_to_json(&hardware));
    hardware = hardware_rk3588(RKNPU_DRIVER_ROCKET);
    fuzz_seed_json(hardware_to_json(&hardware));
}

static bool run(const uint8_t *data, size_t size, Error *error) {
    Hardware hardware, again;
    if (!hardware_load(fuzz_file(data, size), &hardware, error))
        return false;
    cJSON *json = hardware_to_json(&hardware);
    fuzz_require(hardware_from_json(json, &again, error), error->message);
    fuzz_require(strcmp(hardware.identity, again.identity) == 0, "the identity is kept");
    cJSON_Delete(json);
    return true;
}

static const char *const words[] = {"cpu",  "rknpu",  "dma-npu", "x86_64",
                                    "avx2", "rocket", "\\u00e9", NULL};

const FuzzTarget fuzz_target = {make_seeds, run, mutate_json, words};
