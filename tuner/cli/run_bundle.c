/* The run command, given a bundle. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "hw/bundle/bundle.h"
#include "results/json.h"
#include "tuner/cli/bundles.h"
#include "tuner/deploy/dispatch.h"
#include "tuner/precision/record.h"
#include "tuner/runner/files.h"

typedef struct {
    const Arguments *arguments;
    const char *path;
    RunOptions options;
    Bundle bundle;
    Tensor *inputs; /* for each port; of unknown rank until an option gives it */
    int input_count;
    int64_t sizes[DEPLOYMENT_MAX_SYMBOLS];
    Variant *variant;
    Device *device;
    RunResult result;
    const char **paths; /* of the outputs, or NULL */
    Arena arena;
} BundleRun;

static bool check_options(const Arguments *arguments, Error *error) {
    static const char *const settled[] = {"table",     "checked",   "hw",       "pass",
                                          "precision", "selection", "placement"};
    for (int i = 0; i < COUNT_OF(settled); i++)
        if (option_given(arguments, settled[i]))
            return fail_input(error, "--%s is for a model, and %s is a bundle", settled[i],
                              arguments->operands[0]);
    return true;
}

/* What follows "NAME=" in TYPED, or NULL if it starts otherwise. */
static const char *value_for(const char *typed, const char *name) {
    size_t length = strlen(name);
    return strncmp(typed, name, length) == 0 && typed[length] == '=' ? typed + length + 1 : NULL;
}

static bool parse_size(const char **text, int64_t *size) {
    char *end;
    *size = strtoll(*text, &end, 10);
    *text = end;
    return *size >= 1 && *size <= INT32_MAX;
}

static bool parse_shape(const char *text, Tensor *tensor, Error *error) {
    for (tensor->rank = 0; tensor->rank < MAX_RANK; text++) {
        if (!parse_size(&text, &tensor->dims[tensor->rank++]) || (*text && *text != 'x'))
            break;
        if (!*text)
            return true;
    }
    return fail_input(error, "expected sizes such as 1x3x640x640");
}

static bool read_file(const char *path, Tensor *tensor, Error *error) {
    return tensor->content ? fail_input(error, "it is given twice")
                           : tensor_read_npy(path, tensor, error);
}

/* Applies READ to the input that each value of OPTION names. */
static bool read_inputs(BundleRun *job, const char *option,
                        bool (*read)(const char *value, Tensor *tensor, Error *error),
                        Error *error) {
    const Port *ports = job->bundle.deployment.variants->inputs;
    int count;
    const char *const *typed = option_list(job->arguments, option, &count);
    for (int i = 0; i < count; i++) {
        int port = 0;
        while (port < job->input_count && !value_for(typed[i], ports[port].name))
            port++;
        if (port == job->input_count)
            return fail_input(error, "--%s %s: %s has no such input", option, typed[i], job->path);
        if (!read(value_for(typed[i], ports[port].name), &job->inputs[port], error))
            return fail_within(error, "--%s %s", option, typed[i]);
    }
    return true;
}

static bool read_dims(BundleRun *job, Error *error) {
    const Deployment *deployment = &job->bundle.deployment;
    int count;
    const char *const *typed = option_list(job->arguments, "dim", &count);
    for (int i = 0; i < count; i++) {
        int symbol = 0;
        while (symbol < deployment->symbol_count &&
               !value_for(typed[i], deployment->symbols[symbol]))
            symbol++;
        if (symbol == deployment->symbol_count)
            return fail_input(error, "--dim %s: %s has no such dimension that may change", typed[i],
                              job->path);
        const char *text = value_for(typed[i], deployment->symbols[symbol]);
        if (!parse_size(&text, &job->sizes[symbol]) || *text)
            return fail_input(error, "--dim %s: expected one size", typed[i]);
    }
    return true;
}

static bool choose_variant(BundleRun *job, Error *error) {
    const Deployment *deployment = &job->bundle.deployment;
    job->input_count = deployment->variants->input_count;
    job->inputs = arena_alloc(&job->arena, (size_t)job->input_count * sizeof(Tensor));
    for (int i = 0; i < job->input_count; i++)
        job->inputs[i] = (Tensor){element_type(deployment->variants->inputs[i].type), RANK_UNKNOWN};
    if (!read_dims(job, error) || !read_inputs(job, "shape", parse_shape, error) ||
        !read_inputs(job, "input", read_file, error))
        return false;
    job->variant = deployment_dispatch(deployment, job->inputs, job->sizes, error);
    return (job->variant && variant_resize(job->variant, job->sizes, error)) ||
           fail_within(error, "%s", job->path);
}

/* The buffer suffices for the largest shape, and the input lies at its start. */
static bool fill_input(BundleRun *job, int index, Error *error) {
    const Port *port = &job->variant->inputs[index];
    Tensor *input = &job->inputs[index];
    if (!input->content) {
        log_note("Input '%s' gets random values; give it with --input %s=FILE.npy", port->name,
                 port->name);
        if (!port_tensor(port, job->variant, job->sizes, input, error) ||
            !tensor_randomise(input, (uint64_t)index, error))
            return false;
    }
    ElementType type = element_type(port->type);
    if (input->type != type) {
        log_note("Input '%s' holds %s, and is converted to the model's %s", port->name,
                 element_name(input->type), element_name(type));
        if (!tensor_convert(input, type, error))
            return fail_within(error, "input '%s'", port->name);
    }
    Buffer *buffer = &job->variant->program.buffers[port->buffer];
    blob_release(buffer->content);
    buffer->content = blob_new(buffer->size, error);
    if (buffer->content)
        memcpy(buffer->content->data, input->content->data, input->content->size);
    return buffer->content != NULL;
}

static bool check_device(const BundleRun *job, Error *error) {
    const Hardware *tuned = &job->bundle.deployment.hardware, *here = &job->device->hardware;
    if (tuned->target != here->target)
        return fail_input(error, "made for '%s', not for '%s'", tuned->identity, here->identity);
    return bundle_check_cpu(tuned, here, option_given(job->arguments, "other-cpu"), "--other-cpu",
                            error) &&
           (tuned->target != TARGET_RKNPU ||
            bundle_check_npu(tuned, rknpu_driver_name(here->rknpu.driver),
                             job->device->source == SOURCE_MEASURED, error));
}

static bool open_device(BundleRun *job, Error *error) {
    static const char *const usual[TARGET_COUNT] = {"cpu", "rknpu", "dma-sim"};
    const Hardware *tuned = &job->bundle.deployment.hardware;
    job->device = device_open_for(option_text(job->arguments, "device", usual[tuned->target]),
                                  tuned->target == TARGET_DMA ? tuned : NULL, error);
    if (!job->device || !check_device(job, error))
        return fail_within(error, "%s", job->path);
    int *threads = &job->variant->program.threads, cores = job->device->hardware.cpu.cores;
    *threads = *threads > cores ? cores : *threads;
    return option_int(job->arguments, "threads", 1, cores, threads, error);
}

static bool write_outputs(BundleRun *job, const char *folder, Error *error) {
    const Variant *variant = job->variant;
    NameTable taken = {0};
    job->paths = arena_alloc(&job->arena, (size_t)variant->output_count * sizeof(char *));
    bool ok = true;
    for (int i = 0; ok && i < variant->output_count; i++) {
        const Port *port = &variant->outputs[i];
        Tensor tensor;
        ok = port_tensor(port, variant, job->sizes, &tensor, error);
        tensor.content = &(Blob){job->result.buffers[port->buffer]->data,
                                 (size_t)(tensor_count(&tensor) * element_size(tensor.type))};
        job->paths[i] = output_path(folder, port->name, &taken, &job->arena);
        ok = ok && tensor_write_npy(job->paths[i], &tensor, error);
    }
    names_free(&taken);
    return ok;
}

static const char *step_target(const Step *step) {
    return target_name(step->kind != STEP_CPU  ? TARGET_RKNPU
                       : step->call.drives_npu ? TARGET_DMA
                                               : TARGET_CPU);
}

/* On the emulator the CPU's steps take their estimates. */
static const char *step_source(const BundleRun *job, const Step *step) {
    bool estimated = job->device->deterministic && step->kind == STEP_CPU && !step->call.drives_npu;
    return source_name(estimated ? SOURCE_PREDICTED : job->device->source);
}

static void add_steps(const BundleRun *job, cJSON *steps) {
    const Program *program = &job->variant->program;
    for (int i = 0; i < program->step_count; i++) {
        const Step *step = &program->steps[i];
        cJSON *json = cJSON_CreateObject();
        cJSON_AddStringToObject(json, "target", step_target(step));
        cJSON_AddItemToObject(json, "nodes", json_from_names(&(const char *){step->name}, 1));
        cJSON_AddNumberToObject(json, "time_us", round_for_output(job->result.step_us[i]));
        cJSON_AddStringToObject(json, "source", step_source(job, step));
        cJSON_AddItemToArray(steps, json);
    }
}

static void print_json(const BundleRun *job) {
    const Deployment *deployment = &job->bundle.deployment;
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "min_ms", round_for_output(job->result.min_us / 1e3));
    cJSON_AddNumberToObject(json, "median_ms", round_for_output(job->result.median_us / 1e3));
    cJSON_AddStringToObject(json, "source", source_name(job->device->source));
    if (job->device->source == SOURCE_EMULATED)
        cJSON_AddStringToObject(json, "note", emulated_note);
    cJSON_AddNumberToObject(json, "threads", job->variant->program.threads);
    cJSON_AddBoolToObject(json, "specialised", job->variant->patch_count == 0);
    cJSON_AddItemToObject(json, "mixed", cJSON_Parse(deployment->mixed));
    cJSON *dims = cJSON_AddObjectToObject(json, "dims");
    for (int i = 0; i < deployment->symbol_count; i++)
        cJSON_AddNumberToObject(dims, deployment->symbols[i], (double)job->sizes[i]);
    cJSON *outputs = cJSON_AddObjectToObject(json, "outputs");
    for (int i = 0; job->paths && i < job->variant->output_count; i++)
        cJSON_AddStringToObject(outputs, job->variant->outputs[i].name, job->paths[i]);
    add_steps(job, cJSON_AddArrayToObject(json, "steps"));
    command_print_json(json);
}

static void print_precisions(const Deployment *deployment) {
    cJSON *record = cJSON_Parse(deployment->mixed);
    Text text = {0};
    if (record) {
        mixed_describe(record, &text);
        puts(text_string(&text));
    }
    text_free(&text);
    cJSON_Delete(record);
}

static void print_text(const BundleRun *job) {
    const Deployment *deployment = &job->bundle.deployment;
    const Program *program = &job->variant->program;
    printf("%10s %-9s %-7s %s\n", "time us", "source", "target", "step");
    for (int i = 0; i < program->step_count; i++)
        printf("%10.1f %-9s %-7s %s\n", job->result.step_us[i],
               step_source(job, &program->steps[i]), step_target(&program->steps[i]),
               program->steps[i].name);
    for (int i = 0; i < deployment->symbol_count; i++)
        printf("%s=%" PRId64 " ", deployment->symbols[i], job->sizes[i]);
    if (deployment->symbol_count)
        printf("(%s kernels)\n", job->variant->patch_count ? "generic" : "specialised");
    for (int i = 0; job->paths && i < job->variant->output_count; i++)
        printf("Output '%s': %s\n", job->variant->outputs[i].name, job->paths[i]);
    print_precisions(deployment);
    printf("Whole bundle: median %.3f ms, least %.3f ms (%s; threads: %d)\n",
           job->result.median_us / 1e3, job->result.min_us / 1e3, source_name(job->device->source),
           program->threads);
    if (job->device->source == SOURCE_EMULATED)
        puts(emulated_note);
}

static bool execute(BundleRun *job, Error *error) {
    const Arguments *arguments = job->arguments;
    const char *folder = option_text(arguments, "output-dir", NULL);
    bool ok = check_options(arguments, error) &&
              option_int(arguments, "repeat", 1, RUN_MAX_REPEAT, &job->options.repeat, error) &&
              option_int(arguments, "warm-up", 0, RUN_MAX_REPEAT, &job->options.warm_up, error) &&
              bundle_read(job->path, true, &job->bundle, error) && choose_variant(job, error);
    for (int i = 0; ok && i < job->input_count; i++)
        ok = fill_input(job, i, error);
    if (!ok || !open_device(job, error) || (folder && !file_make_folder(folder, error)))
        return false;
    if (!job->device->run(job->device, &job->variant->program, &job->options, &job->result, error))
        return fail_within(error, "%s", job->path);
    return !folder || write_outputs(job, folder, error);
}

bool run_bundle(const Arguments *arguments, Error *error) {
    BundleRun job = {arguments, arguments->operands[0],
                     .options = {.warm_up = 2, .repeat = 10, .time_steps = true}};
    bool ok = execute(&job, error);
    if (ok)
        (arguments->json ? print_json : print_text)(&job);
    for (int i = 0; i < job.input_count; i++)
        tensor_release(&job.inputs[i]);
    if (job.device)
        job.device->close(job.device);
    run_result_free(&job.result);
    bundle_free(&job.bundle);
    arena_free(&job.arena);
    return ok;
}
