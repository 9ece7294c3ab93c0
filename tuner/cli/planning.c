#include "tuner/cli/planning.h"

#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "kernels/checked.h"
#include "results/json.h"
#include "tuner/dynamic/request.h"
#include "tuner/dynamic/shapes.h"
#include "tuner/passes/manager.h"

enum { NODES_SHOWN = 4 };

static bool has_type(const Table *table, DType dtype) {
    for (int i = 0; i < table->entry_count; i++)
        if (table->entries[i].op.dtype == dtype)
            return true;
    return false;
}

/* A table brings the threads and the precision that it was tuned with. */
static bool load_table(Planning *planning, const char *path, Error *error) {
    Table *table = &planning->table;
    bool ok = table_read_or_folder(path, table, error);
    PlanOptions *options = &planning->options;
    options->table = table;
    options->fp16 |= has_type(table, DTYPE_FP16) && !has_type(table, DTYPE_FP32);
    if (!options->threads && table->entry_count)
        options->threads = table->entries[0].threads;
    return ok;
}

/* dma-sim simulates the chip of --hw, or else the table's. */
static bool open_device(Planning *planning, const Arguments *arguments, Error *error) {
    const Hardware *chip = planning->options.table ? &planning->table.hardware : NULL;
    const char *name = option_text(arguments, "hw", NULL);
    if (name && !hardware_load(name, &planning->hardware, error))
        return false;
    if (name)
        chip = &planning->hardware;
    bool is_dma = chip && chip->target == TARGET_DMA;
    const char *spec = option_text(arguments, "device", is_dma ? "dma-sim" : "cpu");
    if (name && !device_takes_chip(spec))
        return fail_input(error, "--hw is for --device dma-sim; device %s describes itself", spec);
    planning->device = device_open_for(spec, chip, error);
    return planning->device != NULL;
}

static bool find_hardware(Planning *planning, const Arguments *arguments, const char *name,
                          Error *error) {
    if (name)
        return hardware_load(name, &planning->hardware, error);
    if (open_device(planning, arguments, error))
        planning->hardware = planning->device->hardware;
    return planning->device != NULL;
}

/* The table's description is the one that its configurations are legal under. */
static bool adopt_tuned_hardware(Planning *planning, const char *path, Error *error) {
    const Hardware *tuned = &planning->table.hardware;
    Hardware *here = &planning->hardware;
    if (strcmp(tuned->identity, here->identity) != 0)
        return fail_input(error, "%s: tuned for '%s', not for '%s'", path, tuned->identity,
                          here->identity);
    bool on_board = planning->device && planning->device->source == SOURCE_MEASURED;
    if (on_board && tuned->rknpu.emulated_proof)
        return fail_input(error, "%s: tuned with features proved on the emulator, not on a board",
                          path);
    CpuDescription cpu = here->cpu;
    *here = *tuned;
    if (here->target != TARGET_CPU)
        here->cpu = cpu;
    here->cpu.cores = cpu.cores;
    return true;
}

/* A checked run takes a table of either kind. */
static bool choose_checks(Planning *planning, const Arguments *arguments) {
    if (option_given(arguments, "checked")) {
        checked_mark(&planning->hardware);
        checked_mark(&planning->table.hardware);
    }
    return true;
}

static bool choose_threads(Planning *planning, Error *error) {
    int cores = planning->hardware.cpu.cores, *threads = &planning->options.threads;
    *threads = *threads ? *threads : cores;
    return *threads <= cores ||
           fail_input(error, "%d threads are more than the %d cores of %s; lower --threads",
                      *threads, cores, planning->hardware.name);
}

bool planning_open(Planning *planning, const Arguments *arguments, const char *hardware,
                   Error *error) {
    return planning_open_with(planning, arguments, hardware, option_text(arguments, "table", NULL),
                              error);
}

bool planning_open_with(Planning *planning, const Arguments *arguments, const char *hardware,
                        const char *table, Error *error) {
    PlanOptions *options = &planning->options;
    *planning = (Planning){0};
    options->hardware = &planning->hardware;
    options->fp16 = option_given(arguments, "precision");
    options->selection = option_choice(arguments, "selection", SELECTION_COST);
    options->placement = option_choice(arguments, "placement", PLACEMENT_NPU);
    options->shapes.shapes = option_list(arguments, "shape", &options->shapes.shape_count);
    options->shapes.dims = option_list(arguments, "dim", &options->shapes.dim_count);
    options->passes = option_list(arguments, "pass", &options->pass_count);
    return passes_check(&(PassOptions){options->passes, options->pass_count}, error) &&
           option_int(arguments, "threads", 1, PROGRAM_MAX_THREADS, &options->threads, error) &&
           (!table || load_table(planning, table, error)) &&
           find_hardware(planning, arguments, hardware, error) &&
           choose_checks(planning, arguments) &&
           (!table || adopt_tuned_hardware(planning, table, error)) &&
           choose_threads(planning, error);
}

bool planning_follow_shape(Planning *planning, const char *path, ShapeOptions bound, Error *error) {
    Shapes shapes;
    int64_t sizes[DEPLOYMENT_MAX_SYMBOLS];
    bool ok = shapes_from_table(&planning->table, &shapes, error);
    if (ok && shapes.symbol_count > 0 &&
        request_find_sizes(path, &shapes, &bound, sizes, &shapes.arena)) {
        const Shape *hot = shapes_find_hot(&shapes, sizes);
        if (hot && hot->plan)
            planning->table.plan = arena_strdup(&planning->table.arena, hot->plan);
        if (!hot && shapes.has_generic)
            log_warning("%s is no hot shape of the table, so these kernels are planned afresh; "
                        "they are not its generic ones",
                        shapes_describe(&shapes, sizes, &shapes.arena));
    }
    shapes_free(&shapes);
    return ok;
}

void planning_close(Planning *planning) {
    if (planning->device)
        planning->device->close(planning->device);
    table_free(&planning->table);
}

cJSON *step_to_json(const NetworkStep *step, double time_us, Source source) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "kind", work_kind_name(step->kind));
    cJSON_AddStringToObject(json, "target", target_name(step->target));
    cJSON_AddItemToObject(json, "nodes", json_from_names(step->nodes, step->node_count));
    cJSON_AddStringToObject(json, step->kind == WORK_DENSE ? "key" : "detail", step->detail);
    cJSON_AddNumberToObject(json, "time_us", round_for_output(time_us));
    cJSON_AddStringToObject(json, "source", source_name(source));
    return json;
}

void step_print_heading(void) {
    printf("%10s %-9s %-6s %-10s %s\n", "time us", "source", "target", "kind", "nodes");
}

void step_print(const NetworkStep *step, double time_us, Source source) {
    printf("%10.1f %-9s %-6s %-10s", time_us, source_name(source), target_name(step->target),
           work_kind_name(step->kind));
    for (int i = 0; i < step->node_count && i < NODES_SHOWN; i++)
        printf("%s %s", i ? "," : "", step->nodes[i]);
    if (step->node_count > NODES_SHOWN)
        printf(" and %d more", step->node_count - NODES_SHOWN);
    printf(" (%s)\n", step->detail);
}
