/* Bundles. The header's length and checksum are put right first, so that inputs get past them. What
 * is read can be fitted to its largest shapes, and written and read again. No code is run. */
#include <string.h>

#include "base/file.h"
#include "base/memory.h"
#include "hw/bundle/bundle.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/support.h"

static SizeFormula multiple(int64_t coefficient) {
    SizeFormula formula = {0};
    *ARRAY_PUSH(formula.terms, formula.term_count) = (SizeTerm){coefficient, {1}};
    return formula;
}

static void add_job(Program *program, Blob *blob) {
    int commands =
        program_add_npu_buffer(program, "commands", BUFFER_CONSTANT, SPACE_NPU, blob->size, blob);
    int cube = program_add_npu_buffer(program, "cube", BUFFER_TEMPORARY, SPACE_NPU, 64, NULL);
    int job = program_add_job(
        program, "job", 1, &(NpuJob){commands, &(JobTask){0, 2}, 1, &(Relocation){1, {cube}}, 1});
    program_add_wait(program, job, 0);
    program_add_write(program, job, (BufferRange){cube, 0, 64});
}

static void make_variant(Variant *variant, SizeRange range) {
    Program *program = &variant->program;
    Blob *blob = blob_small("sixteen bytes...", 16);
    BufferRef arguments[] = {{program_add_buffer(program, "x", BUFFER_INPUT, 256, NULL)},
                             {program_add_buffer(program, "y", BUFFER_OUTPUT, 256, NULL)}};
    program_add_call(
        program, "call",
        &(CpuCall){program_add_module(program, blob), "f", arguments, 2, {3, -4}, .parts = 1});
    add_job(program, blob);
    blob_release(blob);
    variant->ranges[0] = range;
    *ARRAY_PUSH(variant->inputs, variant->input_count) =
        (Port){xstrdup("x"), 1, 0, 1, {multiple(1)}};
    *ARRAY_PUSH(variant->outputs, variant->output_count) =
        (Port){xstrdup("y"), 1, 1, 1, {multiple(1)}};
    *ARRAY_PUSH(variant->patches, variant->patch_count) = (Patch){PATCH_SIZE, 0, 2, multiple(3)};
    *ARRAY_PUSH(variant->patches, variant->patch_count) = (Patch){PATCH_OFFSET, 0, 1, multiple(2)};
}

static const char *written_path(void) {
    static const char *path;
    return path ? path : (path = scratch_path("written.bundle"));
}

static void seed(const char *hardware) {
    Deployment deployment = {.symbols = {xstrdup("length")}, .symbol_count = 1};
    Error error;
    size_t size;
    fuzz_require(hardware_load(hardware, &deployment.hardware, &error), hardware);
    make_variant(ARRAY_PUSH(deployment.variants, deployment.variant_count), (SizeRange){8, 8, 1});
    make_variant(ARRAY_PUSH(deployment.variants, deployment.variant_count), (SizeRange){2, 64, 2});
    fuzz_require(bundle_write(&deployment, written_path(), &size, &error), error.message);
    fuzz_seed_files(written_path(), size, false);
    deployment_free(&deployment);
}

static void make_seeds(void) {
    seed("rk3588-a76");
    seed("npu-256");
    seed("rk3588");
}

static const char *sealed_file(const uint8_t *data, size_t size) {
    if (size < sizeof(BundleHeader))
        return fuzz_file(data, size);
    BundleHeader *header = memcpy(xcalloc(size, 1), data, size);
    header->file_bytes = size;
    header->checksum = bundle_checksum(header, size);
    const char *path = fuzz_file(header, size);
    free(header);
    return path;
}

static void exercise(const Deployment *deployment) {
    Bundle again;
    Error error;
    size_t size;
    fuzz_require(bundle_write(deployment, written_path(), &size, &error), error.message);
    fuzz_require(bundle_read(written_path(), true, &again, &error), error.message);
    fuzz_require(again.deployment.variant_count == deployment->variant_count, "variants are kept");
    bundle_free(&again);
    for (int i = 0; i < deployment->variant_count; i++) {
        int64_t sizes[DEPLOYMENT_MAX_SYMBOLS];
        variant_largest(&deployment->variants[i], sizes);
        fuzz_require(deployment_choose(deployment, sizes, &error), "the largest shape is taken");
        variant_resize(&deployment->variants[i], sizes, &error);
    }
}

static bool run(const uint8_t *data, size_t size, Error *error) {
    Bundle bundle;
    bool ok = bundle_read(sealed_file(data, size), false, &bundle, error);
    if (ok)
        exercise(&bundle.deployment);
    bundle_free(&bundle);
    return ok;
}

const FuzzTarget fuzz_target = {make_seeds, run};
