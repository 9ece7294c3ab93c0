/* nputune accuracy */
#include <stdio.h>

#include "base/file.h"
#include "base/log.h"
#include "results/json.h"
#include "tuner/accuracy/chart.h"
#include "tuner/accuracy/summary.h"
#include "tuner/cli/command.h"

typedef struct {
    const Arguments *arguments;
    const char *spec; /* of the device */
    Samples samples;
    Pairing pairing;
    Accuracy accuracy;
    Causes causes;
} Study;

static bool measure(Study *study, Error *error) {
    const char *name = option_text(study->arguments, "hw", NULL);
    Hardware chip;
    if (name && !hardware_load(name, &chip, error))
        return false;
    study->spec = option_text(study->arguments, "device",
                              name && chip.target == TARGET_DMA ? "dma-sim" : "cpu");
    if (name && !device_takes_chip(study->spec))
        return fail_input(error, "--hw is for --device dma-sim; device %s describes itself",
                          study->spec);
    Device *device = device_open_for(study->spec, name ? &chip : NULL, error);
    if (!device)
        return false;
    bool ok = accuracy_measure(&study->pairing, &study->samples, device, &study->accuracy, error);
    device->close(device);
    return ok;
}

static bool find_causes(Study *study, Error *error) {
    Device *host = device_open("cpu", error);
    if (!host)
        return false;
    bool ok = causes_find(&study->pairing, &study->samples, &study->accuracy, host, &study->causes,
                          error);
    host->close(host);
    return ok;
}

static cJSON *to_json(const Study *study) {
    cJSON *json = accuracy_to_json(&study->pairing, &study->accuracy);
    cJSON_AddStringToObject(json, "device", study->spec);
    cJSON_AddItemToObject(json, "causes",
                          causes_to_json(&study->causes, &study->pairing, &study->accuracy));
    return json;
}

static bool save(const Study *study, const char *folder, Error *error) {
    Arena arena = {0};
    const char *const *models = study->arguments->operands;
    const char *page = arena_printf(&arena, "%s/accuracy.html", folder),
               *data = arena_printf(&arena, "%s/accuracy.json", folder);
    Text html = {0}, json = {0};
    accuracy_format_html(
        arena_printf(&arena, "%s against %s, on %s", models[1], models[0], study->spec),
        &study->pairing, &study->accuracy, &study->causes, &html);
    text_printf(&json, "%s\n", json_take_text(to_json(study), &arena));
    bool ok = file_write(page, html.data, html.length, error) &&
              file_write(data, json.data, json.length, error);
    if (ok)
        log_note("Wrote %s and %s", page, data);
    text_free(&html);
    text_free(&json);
    arena_free(&arena);
    return ok;
}

static void show(const Study *study) {
    if (study->arguments->json) {
        command_print_json(to_json(study));
        return;
    }
    Text text = {0};
    accuracy_describe_layers(&study->pairing, &study->accuracy, &text);
    text_printf(&text, "\n");
    accuracy_describe_outputs(&study->accuracy, study->spec, &text);
    text_printf(&text, "\n");
    causes_describe(&study->causes, &study->pairing, &study->accuracy, &text);
    fputs(text_string(&text), stdout);
    text_free(&text);
}

static bool run_accuracy(const Arguments *arguments, Error *error) {
    const char *const *models = arguments->operands;
    const char *folder = option_text(arguments, "out", NULL);
    Study study = {arguments};
    bool ok =
        samples_open(option_text(arguments, "inputs", NULL), models[0], &study.samples, error) &&
        pairing_load(models[0], models[1], &study.samples.shapes, &study.pairing, error) &&
        (!folder || file_make_folder(folder, error)) && measure(&study, error) &&
        find_causes(&study, error);
    if (ok)
        show(&study);
    ok = ok && (!folder || save(&study, folder, error));
    causes_free(&study.causes);
    accuracy_free(&study.accuracy);
    pairing_free(&study.pairing);
    samples_free(&study.samples);
    return ok;
}

const Command accuracy_command = {
    .name = "accuracy",
    .operands = "FLOAT.onnx INT8.onnx",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "show where a quantised model loses accuracy, and why",
    .description = "Ranks the layers by what each one's own error does to the outputs.",
    .options =
        (const Option[]){
            {"inputs", "DIR",
             "a .npy file for each sample, or a subfolder with NAME.npy for each input",
             .required = true},
            {"device", "DEV", "whose arithmetic the int8 model gets (default: cpu)"},
            {"hw", "HW", "the chip that dma-sim simulates"},
            {"out", "DIR", "write the chart, accuracy.html, and accuracy.json there"},
            {NULL},
        },
    .examples =
        (const char *const[]){
            "nputune accuracy model.onnx model-int8.onnx --inputs samples --device rknpu-emu",
            NULL},
    .run = run_accuracy,
};
