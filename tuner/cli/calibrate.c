#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "base/memory.h"
#include "tuner/cli/calibrate_output.h"
#include "tuner/cli/command.h"
#include "tuner/targets.h"

enum { LEAST_TIMINGS = 4 };

static const char emulated_mark[] = " (fitted to emulated times)";

static bool check_fittable(const Hardware *prior, Error *error) {
    return prior->target != TARGET_DMA ||
           fail_input(error,
                      "%s is a dma-npu, whose description gives exact cycle counts and has no "
                      "constant to fit; edit its JSON file instead",
                      prior->name);
}

static bool read_store(const Arguments *arguments, Hardware *prior, Measurements *measurements,
                       Error *error) {
    const char *folder = arguments->operands[0], *name = option_text(arguments, "hw", NULL);
    Store *store = store_open_existing(folder, error);
    if (!store)
        return false;
    *prior = *store_hardware(store);
    bool ok = (!name || rows_describe_hardware(name, prior, error)) &&
              check_fittable(prior, error) &&
              (measurements_read_store(store, prior, measurements, error) ||
               fail_within(error, "%s", folder));
    store_close(store);
    return ok;
}

static bool read_timings(const Arguments *arguments, RowOptions *options,
                         Measurements *measurements, Error *error) {
    const char *path = arguments->operands[0], *name = option_text(arguments, "hw", NULL);
    struct stat input, output;
    if (stat(path, &input) != 0)
        return fail_input(error, "%s: no such file or folder", path);
    if (stat(option_text(arguments, "out", ""), &output) == 0 && input.st_dev == output.st_dev &&
        input.st_ino == output.st_ino)
        return fail_input(error, "--out would replace %s; name a new JSON file", path);
    if (S_ISDIR(input.st_mode))
        return read_store(arguments, &options->hardware, measurements, error);
    if (!name)
        return fail_input(error, "%s: say with --hw which chip was timed, such as rk3588 or cpu",
                          path);
    return rows_describe_hardware(name, &options->hardware, error) &&
           check_fittable(&options->hardware, error) &&
           measurements_read_list(path, options, measurements, error);
}

/* Moves the observations of held-out layers to the end, and returns how many come before them. */
static int set_aside(Measurements *measurements) {
    int count = measurements->count, placed = 0, kept = 0;
    Observation *sorted = xcalloc(count + 1, sizeof *sorted);
    for (int held_out = 0; held_out <= 1; held_out++) {
        kept = placed;
        for (int i = 0; i < count; i++)
            if (measurements->layers[measurements->observations[i].layer].held_out == held_out)
                sorted[placed++] = measurements->observations[i];
    }
    free(measurements->observations);
    measurements->observations = sorted;
    return kept;
}

static bool choose_timings(const Arguments *arguments, Calibration *calibration, Error *error) {
    Measurements *measurements = &calibration->measurements;
    const char *path = arguments->operands[0];
    int count = 0;
    const char *const *names = option_list(arguments, "hold-out", &count);
    for (int i = 0; i < count; i++)
        if (!measurements_hold_out(measurements, names[i], error))
            return fail_within(error, "%s", path);
    if (measurements->skipped)
        log_note("%s: skipped %d with no usable time", path, measurements->skipped);
    calibration->fitted_count = set_aside(measurements);
    return calibration->fitted_count >= LEAST_TIMINGS ||
           fail_input(error, "%s: has %d timings to fit, but calibration needs at least %d", path,
                      calibration->fitted_count, LEAST_TIMINGS);
}

static double *predict_all(const FitProblem *problem, const Hardware *hardware,
                           Measurements *measurements) {
    double *times = arena_alloc(&measurements->arena, measurements->count * sizeof *times);
    for (int i = 0; i < measurements->count; i++)
        times[i] = fit_predict_us(problem, hardware, &measurements->observations[i]);
    return times;
}

static void calibrate(const Hardware *prior, Calibration *calibration) {
    Measurements *measurements = &calibration->measurements;
    FitProblem problem = rows_problem(prior);
    problem.observations = measurements->observations;
    problem.count = calibration->fitted_count;
    fit_constants(&problem, &calibration->fit);
    calibration->prior_us = predict_all(&problem, prior, measurements);
    calibration->fitted_us = predict_all(&problem, &calibration->fit.hardware, measurements);
    calibration->unseen_us = arena_copy(&measurements->arena, calibration->fitted_us,
                                        measurements->count * sizeof(double));
    calibration->folds = fit_cross_validate(&problem, calibration->unseen_us);
}

/* The name is what tables and predictions made from the description will show. */
static void mark_emulated(Hardware *hardware) {
    log_warning("these times are emulated, so the fit is no evidence about a chip");
    if (strstr(hardware->name, emulated_mark))
        return;
    size_t length = strnlen(hardware->name, sizeof hardware->name - sizeof emulated_mark);
    memcpy(hardware->name + length, emulated_mark, sizeof emulated_mark);
}

static bool write_description(const Calibration *calibration, const Hardware *prior,
                              const char *path, Error *error) {
    cJSON *json = hardware_to_json(&calibration->fit.hardware);
    char *source = xprintf("%s, calibrated on %d %s times", prior->name, calibration->fitted_count,
                           source_name(calibration->measurements.source));
    cJSON_AddStringToObject(json, "source", source);
    char *printed = cJSON_Print(json), *text = xprintf("%s\n", printed);
    bool ok = file_write(path, text, strlen(text), error);
    free(text);
    cJSON_free(printed);
    free(source);
    cJSON_Delete(json);
    return ok;
}

static bool run_calibrate(const Arguments *arguments, Error *error) {
    const char *out = option_text(arguments, "out", NULL);
    RowOptions options = {.fp16 = option_given(arguments, "precision"),
                          .with_driver = option_given(arguments, "with-driver")};
    Calibration calibration = {0};
    bool ok = option_int(arguments, "threads", 1, ROW_MAX_CORES, &options.threads, error) &&
              read_timings(arguments, &options, &calibration.measurements, error) &&
              choose_timings(arguments, &calibration, error);
    if (ok) {
        calibrate(&options.hardware, &calibration);
        if (calibration.measurements.source == SOURCE_EMULATED)
            mark_emulated(&calibration.fit.hardware);
        ok = write_description(&calibration, &options.hardware, out, error);
    }
    if (ok)
        (arguments->json ? calibration_print_json : calibration_print)(&calibration, out);
    measurements_free(&calibration.measurements);
    return ok;
}

const Command calibrate_command = {
    .name = "calibrate",
    .operands = "DIR|MEASURED.csv",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "fit a chip's constants to a tuning folder, or to a list of timed operators",
    .description = "Prints each constant with its uncertainty, and the cross-validated error.\n"
                   "Give the result to predict or tune as --hw.",
    .options =
        (const Option[]){
            {"hw", "HW", "where to start: a built-in name, a JSON file or cpu (default: DIR's)"},
            {"out", "FILE.json", "the description to write", .required = true},
            {"hold-out", "NAME", "predict this layer, but do not fit to it", .repeatable = true},
            {"threads", "N", "for a list, as in predict"},
            {"precision", "TYPE", "for a list, as in predict", precision_names},
            {"with-driver", NULL, "for a list, as in predict"},
            {0},
        },
    .examples =
        (const char *const[]){"nputune calibrate tuned --out mine.json",
                              "nputune calibrate layers.csv --hw rk3588 --out board.json", NULL},
    .run = run_calibrate,
};
