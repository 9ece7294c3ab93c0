#include "hw/library/model.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/numbers.h"
#include "hw/rknpu/expand.h"

static bool open_npu(NputuneModel *model, bool emulate, Error *error) {
    const Hardware *tuned = &model->bundle.deployment.hardware;
    model->machine.emulated_npu = emulate;
    model->machine.hardware.rknpu.driver = tuned->rknpu.driver;
    if (!npu_open(&model->npu, &model->machine, error))
        return fail_within(error, "made for '%s' (NPUTUNE_EMULATE runs it without a board)",
                           tuned->identity);
    return bundle_check_npu(tuned, npu_driver_info(model->npu.driver)->name, !emulate, error);
}

static bool open_hardware(NputuneModel *model, unsigned flags, Error *error) {
    const Hardware *tuned = &model->bundle.deployment.hardware;
    Machine *machine = &model->machine;
    if (!probe_identify(machine, flags & NPUTUNE_LITTLE_CORES, error) ||
        !bundle_check_cpu(tuned, &machine->hardware, flags & NPUTUNE_OTHER_CPU, "NPUTUNE_OTHER_CPU",
                          error) ||
        (tuned->target == TARGET_RKNPU && !open_npu(model, flags & NPUTUNE_EMULATE, error)))
        return false;
    machine->emulated_npu |= tuned->target == TARGET_DMA;
    if (machine->emulated_npu)
        machine->source = SOURCE_EMULATED;
    return true;
}

/* Under a virtual clock one thread runs all the parts, since their real time does not count. */
static bool start_pool(NputuneModel *model, const NputuneOptions *options, Error *error) {
    const CoreSet *cores = &model->machine.cores;
    int tuned = model->bundle.deployment.variants->program.threads;
    int threads = options->threads ? options->threads : (int)clamp_int(tuned, 1, cores->count);
    model->pool = pool_create_shared(model->machine.emulated_npu ? 1 : threads,
                                     options->flags & NPUTUNE_NO_PINNING ? NULL : cores, error);
    return model->pool != NULL;
}

static int64_t common_divisor(int64_t a, int64_t b) {
    return b ? common_divisor(b, a % b) : a;
}

static void describe_symbol(const Deployment *deployment, int index, NputuneSymbol *symbol) {
    *symbol = (NputuneSymbol){deployment->symbols[index], INT64_MAX};
    for (int i = 0; i < deployment->variant_count; i++) {
        SizeRange range = deployment->variants[i].ranges[index];
        int64_t high = range.high - range.high % range.step;
        int64_t low = high - (high - range.low) / range.step * range.step;
        symbol->low = min_int(symbol->low, low);
        symbol->high = max_int(symbol->high, high);
        symbol->step = common_divisor(symbol->step, low == high ? low : range.step);
    }
    symbol->step = max_int(symbol->step, 1);
}

static bool prepare(NputuneModel *model, const NputuneOptions *options, Error *error) {
    const Deployment *deployment = &model->bundle.deployment;
    const Variant *first = deployment->variants;
    model->loaded = calloc((size_t)deployment->variant_count, sizeof *model->loaded);
    model->ports = calloc((size_t)first->input_count + first->output_count + 1, sizeof(ShownPort));
    if (!model->loaded || !model->ports)
        return fail_work(error, "out of memory");
    for (int i = 0; i < deployment->symbol_count; i++)
        describe_symbol(deployment, i, &model->symbols[i]);
    int64_t sizes[DEPLOYMENT_MAX_SYMBOLS];
    variant_largest(first, sizes);
    return open_hardware(model, options->flags, error) && start_pool(model, options, error) &&
           library_resize(model, sizes, error);
}

bool library_load(NputuneModel *model, const char *path, const NputuneOptions *options,
                  Error *error) {
    return bundle_read(path, options->flags & NPUTUNE_MAP_FILE, &model->bundle, error) &&
           (prepare(model, options, error) || fail_within(error, "%s", path));
}

static void unload_variant(LoadedVariant *loaded) {
    executor_free(loaded->executor);
    dma_simulator_free(loaded->simulator);
    *loaded = (LoadedVariant){0};
}

/* Only NPUs and their emulators allocate in a way that can be cut short. */
void library_unload(NputuneModel *model) {
    if (!model->guard.cut_short) {
        for (int i = 0; model->loaded && i < model->bundle.deployment.variant_count; i++)
            unload_variant(&model->loaded[i]);
        npu_close(&model->npu);
    }
    pool_destroy(model->pool);
    bundle_free(&model->bundle);
    free(model->loaded);
    free(model->ports);
}

static bool load_variant(NputuneModel *model, const Program *program, LoadedVariant *loaded,
                         Error *error) {
    const Hardware *tuned = &model->bundle.deployment.hardware;
    if (tuned->target == TARGET_DMA)
        loaded->simulator = dma_simulator_new(&tuned->dma, NULL);
    void **lent = calloc((size_t)program->buffer_count + 1, sizeof *lent);
    for (int i = 0; lent && i < program->buffer_count; i++)
        if (program->buffers[i].role == BUFFER_CONSTANT && program->buffers[i].space == SPACE_CPU)
            lent[i] = program->buffers[i].content->data;
    if (!lent)
        error_set(error, ERROR_FAILURE, "out of memory");
    else if (loaded->simulator)
        loaded->executor = executor_load_dma(program, lent, model->pool, loaded->simulator, error);
    else
        loaded->executor = executor_load_npu(program, lent, model->pool, model->npu.driver, error);
    free(lent);
    if (!loaded->executor)
        unload_variant(loaded);
    return loaded->executor != NULL;
}

static LoadedVariant *loaded_of(const NputuneModel *model, const Variant *variant) {
    return &model->loaded[variant - model->bundle.deployment.variants];
}

static bool show_ports(NputuneModel *model, const Variant *variant, const int64_t *sizes,
                       Error *error) {
    const Executor *executor = loaded_of(model, variant)->executor;
    for (int i = 0; i < variant->input_count + variant->output_count; i++) {
        const Port *port = i < variant->input_count ? &variant->inputs[i]
                                                    : &variant->outputs[i - variant->input_count];
        ShownPort *shown = &model->ports[i];
        shown->tensor =
            (NputuneTensor){port->name, (NputuneType)port->type, port->rank, shown->dims,
                            .data = executor_buffer(executor, port->buffer)};
        if (!port_measure(port, variant, sizes, shown->dims, &shown->tensor.bytes, error))
            return false;
    }
    return true;
}

/* Tiling rules become commands at load, so their program is loaded for each new shape. */
static bool load_for_shape(NputuneModel *model, const Variant *variant, const int64_t *sizes,
                           Error *error) {
    LoadedVariant *loaded = loaded_of(model, variant), fresh = {0};
    size_t bytes = (size_t)model->bundle.deployment.symbol_count * sizeof *sizes;
    if (loaded->executor && (!program_has_rules(&variant->program) || bytes == 0 ||
                             memcmp(loaded->sizes, sizes, bytes) == 0))
        return true;
    if (!load_variant(model, &variant->program, &fresh, error))
        return false;
    for (int i = 0; i < model->bundle.deployment.symbol_count; i++)
        fresh.sizes[i] = sizes[i];
    unload_variant(loaded);
    *loaded = fresh;
    return true;
}

static bool take_shape(NputuneModel *model, Variant *variant, const int64_t *sizes, Error *error) {
    LoadedVariant *loaded = loaded_of(model, variant);
    if (!variant_resize(variant, sizes, error) || !load_for_shape(model, variant, sizes, error))
        return false;
    executor_rebind(loaded->executor);
    return show_ports(model, variant, sizes, error);
}

bool library_resize(NputuneModel *model, const int64_t *sizes, Error *error) {
    const Deployment *deployment = &model->bundle.deployment;
    Variant *variant = deployment_choose(deployment, sizes, error);
    if (!variant)
        return false;
    if (take_shape(model, variant, sizes, error)) {
        model->variant = variant;
        for (int i = 0; i < deployment->symbol_count; i++)
            model->symbols[i].size = sizes[i];
        return true;
    }
    int64_t before[DEPLOYMENT_MAX_SYMBOLS];
    for (int i = 0; i < DEPLOYMENT_MAX_SYMBOLS; i++)
        before[i] = model->symbols[i].size;
    if (model->variant)
        take_shape(model, model->variant, before, &(Error){0});
    return false;
}

bool library_run(NputuneModel *model, Error *error) {
    Executor *executor = loaded_of(model, model->variant)->executor;
    double start = clock_seconds();
    pool_enter(model->pool);
    bool ok = executor_run(executor, NULL, error);
    pool_leave(model->pool);
    model->run_seconds =
        model->machine.emulated_npu ? executor_times(executor).seconds : clock_seconds() - start;
    return ok;
}
