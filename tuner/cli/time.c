/* The time command: builds a table's winners again, checks them and times them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "kernels/checked.h"
#include "kernels/trial.h"
#include "results/json.h"
#include "results/networks.h"
#include "tuner/cli/command.h"
#include "tuner/targets.h"
#include "tuner/workload.h"

typedef struct {
    Table table;
    TableNetworks networks;
    size_t network_bytes; /* where the table has one network */
    bool hot;
    Device *device;
    TimingOptions options;
    bool *chosen;    /* for each entry */
    Timing *timings; /* likewise */
} Retiming;

/* A changing model has an entry for NAME at each hot shape. False if there is none at all. */
static bool choose_named(Retiming *job, const char *name) {
    const Table *table = &job->table;
    bool found = false;
    for (int i = 0; i < table->entry_count && (!found || job->networks.count > 1); i++)
        for (int j = 0; j < table->entries[i].name_count; j++)
            if (strcmp(table->entries[i].names[j], name) == 0)
                found = job->chosen[i] = true;
    return found;
}

static bool choose_entries(const Arguments *arguments, Retiming *job, Error *error) {
    Table *table = &job->table;
    job->networks = table_networks(table, &table->arena);
    job->chosen = arena_alloc(&table->arena, table->entry_count * sizeof *job->chosen);
    job->timings = arena_alloc(&table->arena, table->entry_count * sizeof *job->timings);
    int count;
    const char *const *names = option_list(arguments, "op", &count);
    for (int i = 0; i < table->entry_count; i++)
        job->chosen[i] = count == 0;
    for (int i = 0; i < count; i++)
        if (!choose_named(job, names[i]))
            return fail_input(error, "%s: no entry serves '%s'", arguments->operands[0], names[i]);
    return true;
}

static bool open_device(const Arguments *arguments, Retiming *job, Error *error) {
    const Hardware *chip = &job->table.hardware;
    const char *usual = chip->target == TARGET_DMA ? "dma-sim" : "cpu";
    job->device = device_open_for(option_text(arguments, "device", usual), chip, error);
    if (!job->device)
        return false;
    if (option_given(arguments, "checked")) {
        checked_mark(&job->table.hardware);
        checked_mark(&job->device->hardware);
    }
    const char *tuned = job->table.hardware.identity, *here = job->device->hardware.identity;
    return strcmp(tuned, here) == 0 || fail_input(error, "%s: tuned for '%s', not for '%s'",
                                                  arguments->operands[0], tuned, here);
}

static size_t network_bytes(const Table *table) {
    Workload workload = {0};
    for (int i = 0; i < table->entry_count; i++)
        workload_add(&workload, &table->entries[i].op, "", table->entries[i].count);
    size_t bytes = workload_network_bytes(&workload);
    workload_free(&workload);
    return bytes;
}

static bool time_config(Retiming *job, const Space *space, const Config *config, Timing *timing,
                        Error *error) {
    TrialData *data = trial_data_new(space, 1, error);
    if (!data)
        return false;
    Build build = {0};
    Candidate candidate;
    bool ok = trial_build(data, config, &build, &candidate, error) &&
              job->device->time(job->device, &candidate, 1, &job->options, timing, error);
    trial_take_mean(&space->op, timing);
    build_free(&build);
    trial_data_free(data);
    return ok && (timing->outcome == OUTCOME_OK ||
                  fail_work(error, "%s: %s", outcome_name(timing->outcome), timing->detail));
}

static bool time_entry(Retiming *job, const TableEntry *entry, Timing *timing, Error *error) {
    const Hardware *hardware = &job->table.hardware;
    Space space;
    if (!space_open(&space, target_for_op(hardware, &entry->op)->generator, hardware, &entry->op,
                    entry->threads, error))
        return false;
    cJSON *knobs = cJSON_Parse(entry->config);
    Config config;
    bool ok = config_from_json(&space, knobs, &config, error) &&
              time_config(job, &space, &config, timing, error);
    cJSON_Delete(knobs);
    space_close(&space);
    return ok;
}

static const char *entry_name(const TableEntry *entry) {
    return entry->name_count ? entry->names[0] : entry->key;
}

static bool time_chosen(Retiming *job, Error *error) {
    for (int i = 0; i < job->table.entry_count; i++) {
        const TableEntry *entry = &job->table.entries[i];
        char status[80];
        snprintf(status, sizeof status, "Timing %d of %d", i + 1, job->table.entry_count);
        log_status(status);
        const TableNetwork *owner = networks_owner(job->networks, i);
        if (!job->hot)
            job->options.network_bytes = owner->serves ? owner->bytes : job->network_bytes;
        if (job->chosen[i] && !time_entry(job, entry, &job->timings[i], error))
            return fail_within(error, "%s", entry_name(entry));
    }
    log_status("");
    return true;
}

static double total_us(const Retiming *job, const TableNetwork *network) {
    double total = 0;
    for (int i = 0; i < job->table.entry_count; i++)
        total += job->timings[i].time_us * network->counts[i];
    return total;
}

static cJSON *timing_to_json(const TableEntry *entry, const Timing *timing) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "key", entry->key);
    cJSON_AddItemToObject(json, "names", json_from_names(entry->names, entry->name_count));
    cJSON_AddNumberToObject(json, "count", entry->count);
    cJSON_AddNumberToObject(json, "time_us", round_for_output(timing->time_us));
    cJSON_AddNumberToObject(json, "min_us", round_for_output(timing->min_us));
    cJSON_AddNumberToObject(json, "median_us", round_for_output(timing->median_us));
    if (timing->npu_us > 0) {
        cJSON_AddNumberToObject(json, "npu_us", round_for_output(timing->npu_us));
        cJSON_AddNumberToObject(json, "cpu_us", round_for_output(timing->cpu_us));
    }
    cJSON_AddNumberToObject(json, "runs", timing->runs);
    cJSON_AddNumberToObject(json, "table_us", entry->time_us);
    cJSON_AddStringToObject(json, "table_source", source_name(entry->source));
    return json;
}

static void print_json(const Retiming *job) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "source", source_name(job->device->source));
    if (job->device->source == SOURCE_EMULATED)
        cJSON_AddStringToObject(json, "note", emulated_note);
    cJSON_AddBoolToObject(json, "checked", checked_is_marked(&job->table.hardware));
    cJSON_AddNumberToObject(json, "total_us", round_for_output(total_us(job, job->networks.items)));
    cJSON *totals = job->networks.items->serves ? cJSON_AddObjectToObject(json, "totals_us") : NULL;
    for (int i = 0; totals && i < job->networks.count; i++)
        cJSON_AddNumberToObject(totals, job->networks.items[i].serves,
                                round_for_output(total_us(job, &job->networks.items[i])));
    cJSON *entries = cJSON_AddArrayToObject(json, "entries");
    for (int i = 0; i < job->table.entry_count; i++)
        if (job->chosen[i])
            cJSON_AddItemToArray(entries, timing_to_json(&job->table.entries[i], &job->timings[i]));
    command_print_json(json);
}

static void print_network(const Retiming *job, const TableNetwork *network) {
    if (network->serves)
        printf("%s%s\n", network->serves, network->generic ? " (means over its shapes)" : "");
    printf("%-32s %5s %11s %11s\n", "layer", "count", "now us", "table us");
    for (int i = 0; i < job->table.entry_count; i++) {
        const TableEntry *entry = &job->table.entries[i];
        if (job->chosen[i] && network->counts[i] > 0)
            printf("%-32s %5d %11.1f %11.1f %s\n", entry_name(entry), network->counts[i],
                   job->timings[i].time_us, entry->time_us, source_name(entry->source));
    }
    printf("Sum of layers now: %.3f ms (%s)\n", total_us(job, network) / 1e3,
           source_name(job->device->source));
}

static void print_text(const Retiming *job) {
    for (int i = 0; i < job->networks.count; i++)
        print_network(job, &job->networks.items[i]);
    if (job->device->source == SOURCE_EMULATED)
        puts(emulated_note);
    if (checked_is_marked(&job->table.hardware))
        puts(checked_note);
}

static bool run_time(const Arguments *arguments, Error *error) {
    Retiming job = {.options = {.min_runs = 5, .max_runs = 2000, .seconds = 0.1, .deadline_s = 60}};
    bool ok = option_real(arguments, "seconds", 0, 3600, &job.options.seconds, error) &&
              table_read_or_folder(arguments->operands[0], &job.table, error) &&
              choose_entries(arguments, &job, error) && open_device(arguments, &job, error);
    if (ok && job.device->deterministic)
        job.options.min_runs = job.options.max_runs = 1;
    job.hot = option_given(arguments, "hot");
    job.network_bytes = network_bytes(&job.table);
    ok = ok && time_chosen(&job, error);
    if (ok)
        (arguments->json ? print_json : print_text)(&job);
    if (job.device)
        job.device->close(job.device);
    table_free(&job.table);
    return ok;
}

const Command time_command = {
    .name = "time",
    .operands = "DIR",
    .min_operands = 1,
    .max_operands = 1,
    .summary = "check and time a table's winners again",
    .description = "DIR is a tuned folder or a table's JSON file. Nothing is written to it.",
    .options =
        (const Option[]){
            {"device", "DEV", "where to run (default: cpu, or dma-sim for a dma-npu's table)"},
            {"op", "NAME", "only the entry that serves this row or node", .repeatable = true},
            {"seconds", "SECONDS", "of timed runs for each entry (default: 0.1)"},
            {"checked", NULL, "build slow kernels that assert bounds, ranges and int32 sums"},
            {"hot", NULL, "time a hot loop, not the caches that a layer meets in its network"},
            {0},
        },
    .examples =
        (const char *const[]){"nputune time tuned", "nputune time tuned --op conv3 --hot", NULL},
    .run = run_time,
};
