#include <ctype.h>
#include <math.h>
#include <stdio.h>

#include "results/json.h"
#include "results/table_diff.h"
#include "tuner/cli/command.h"

typedef struct {
    Table before, after;
    double threshold_percent;
    TableDiff diff;
} Comparison;

static const struct {
    const char *field, *heading;
} kinds[CHANGE_KIND_COUNT] = {
    [CHANGE_SLOWER] = {"slower", "Slower"},
    [CHANGE_FASTER] = {"faster", "Faster"},
    [CHANGE_INCOMPARABLE] = {"incomparable",
                             "Not compared, as their times' sources or shapes differ"},
    [CHANGE_ADDED] = {"added", "Added"},
    [CHANGE_REMOVED] = {"removed", "Removed"},
    [CHANGE_OTHER] = {"changed", "Changed, with times within the threshold"},
};

static double percent_change(double before, double after) {
    return before == after ? 0 : 100 * (after / before - 1);
}

static const TableEntry *latest_entry(const EntryChange *change) {
    return change->after ? change->after : change->before;
}

static bool is_compared(const EntryChange *change) {
    return change->before && change->after && change->kind != CHANGE_INCOMPARABLE;
}

static bool has_emulated_times(const Comparison *job) {
    return table_has_source(&job->before, SOURCE_EMULATED) ||
           table_has_source(&job->after, SOURCE_EMULATED);
}

/* A name must neither break the line nor steer the terminal. */
static void print_name(const char *name) {
    for (; *name; name++)
        if (iscntrl((unsigned char)*name))
            printf("\\x%02x", (unsigned)*name);
        else
            putchar(*name);
}

static void print_fields(FieldChanges fields, int indent) {
    for (int i = 0; i < fields.count; i++) {
        const FieldChange *field = &fields.items[i];
        printf("%*s", indent, "");
        print_name(field->name);
        printf(": %s -> %s\n", field->before ? field->before : "none",
               field->after ? field->after : "none");
    }
}

static void print_hardware(const Comparison *job) {
    if (job->diff.other_hardware) {
        printf("Other hardware, so these are the times of two chips:\n  ");
        print_name(job->before.hardware.identity);
        printf(" -> ");
        print_name(job->after.hardware.identity);
        printf("\n\n");
    } else if (job->diff.hardware.count) {
        printf("The same hardware, described differently:\n");
        print_fields(job->diff.hardware, 2);
        printf("\n");
    }
}

static void print_change(const EntryChange *change) {
    const TableEntry *before = change->before, *after = change->after;
    const TableEntry *entry = latest_entry(change);
    printf("  ");
    print_name(entry->name_count ? entry->names[0] : "(unnamed)");
    printf(": ");
    print_name(entry->key);
    printf("\n    ");
    if (before && after)
        printf("%.6g us %s -> ", before->time_us, source_name(before->source));
    printf("%.6g us %s", entry->time_us, source_name(entry->source));
    if (before && after && is_compared(change))
        printf(" (%+.1f%%)", percent_change(before->time_us, after->time_us));
    if (change->kind != CHANGE_INCOMPARABLE)
        printf("; count %d, so %+.6g us", entry->count, change->weighted_us);
    printf("\n");
    print_fields(change->knobs, 4);
    print_fields(change->fields, 4);
}

static void print_steps(StepList steps, char mark) {
    for (int i = 0; i < steps.count; i++) {
        printf("  %c ", mark);
        print_name(steps.items[i]);
        printf("\n");
    }
}

static void print_plan(const TableDiff *diff) {
    if (!diff->plan.count && !diff->added_steps.count && !diff->removed_steps.count)
        return;
    printf("Plan:\n");
    print_fields(diff->plan, 2);
    print_steps(diff->removed_steps, '-');
    print_steps(diff->added_steps, '+');
    printf("\n");
}

static void print_total(const DiffTotal *total, Source source) {
    if (!total->before_entries && !total->after_entries)
        return;
    printf("Total %s: %.6g us in %d entries -> %.6g us in %d\n", source_name(source),
           total->before_us, total->before_entries, total->after_us, total->after_entries);
    if (total->shared_entries)
        printf("  the %d in both tables: %.6g -> %.6g us (%+.1f%%)\n", total->shared_entries,
               total->shared_before_us, total->shared_after_us,
               percent_change(total->shared_before_us, total->shared_after_us));
}

static void print_sums(const double sums[SOURCE_COUNT]) {
    int printed = 0;
    for (Source source = 0; source < SOURCE_COUNT; source++)
        if (sums[source] != 0)
            printf("%s%.6g us %s", printed++ ? " + " : "", sums[source], source_name(source));
    printf("%s", printed ? "" : "none");
}

static void print_shape_total(const ShapeTotal *total) {
    printf("  ");
    print_name(total->serves);
    printf(": ");
    print_sums(total->before_us);
    printf(" -> ");
    print_sums(total->after_us);
    printf("\n");
}

static void print_text(const Comparison *job) {
    const TableDiff *diff = &job->diff;
    print_hardware(job);
    const EntryChange *change = diff->changes;
    for (ChangeKind kind = 0; kind < CHANGE_KIND_COUNT; kind++) {
        if (!diff->kind_counts[kind])
            continue;
        printf("%s (%d):\n", kinds[kind].heading, diff->kind_counts[kind]);
        for (int i = 0; i < diff->kind_counts[kind]; i++)
            print_change(change++);
        printf("\n");
    }
    print_plan(diff);
    for (Source source = 0; source < SOURCE_COUNT; source++)
        print_total(&diff->totals[source], source);
    if (diff->shape_count)
        printf("Totals are for each table's hottest shape. By shape:\n");
    for (int i = 0; i < diff->shape_count; i++)
        print_shape_total(&diff->shapes[i]);
    if (has_emulated_times(job))
        printf("%s\n", emulated_note);
    if (table_diff_is_empty(diff))
        printf("No differences, at a threshold of %g%%.\n", job->threshold_percent);
    else
        printf("Unchanged, at a threshold of %g%%: %d\n", job->threshold_percent, diff->unchanged);
}

static void add_number(cJSON *json, const char *name, double value) {
    cJSON_AddNumberToObject(json, name, round_for_output(value));
}

static void add_fields(cJSON *json, const char *name, FieldChanges fields) {
    cJSON *object = cJSON_AddObjectToObject(json, name);
    for (int i = 0; i < fields.count; i++) {
        const FieldChange *field = &fields.items[i];
        cJSON *pair = cJSON_AddObjectToObject(object, field->name);
        cJSON_AddRawToObject(pair, "before", field->before ? field->before : "null");
        cJSON_AddRawToObject(pair, "after", field->after ? field->after : "null");
    }
}

static void add_side(cJSON *json, const char *name, const TableEntry *entry) {
    if (!entry)
        return;
    cJSON *side = cJSON_AddObjectToObject(json, name);
    add_number(side, "time_us", entry->time_us);
    cJSON_AddStringToObject(side, "source", source_name(entry->source));
}

static cJSON *change_to_json(const EntryChange *change) {
    const TableEntry *entry = latest_entry(change);
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "key", entry->key);
    cJSON_AddItemToObject(json, "names", json_from_names(entry->names, entry->name_count));
    add_number(json, "count", entry->count);
    add_side(json, "before", change->before);
    add_side(json, "after", change->after);
    add_number(json, "change_pct",
               is_compared(change) ? percent_change(change->before->time_us, entry->time_us) : NAN);
    add_number(json, "weighted_us", change->weighted_us);
    add_fields(json, "knobs", change->knobs);
    add_fields(json, "fields", change->fields);
    return json;
}

static void add_totals(cJSON *json, const TableDiff *diff) {
    cJSON *totals = cJSON_AddObjectToObject(json, "totals");
    for (Source source = 0; source < SOURCE_COUNT; source++) {
        const DiffTotal *total = &diff->totals[source];
        if (!total->before_entries && !total->after_entries)
            continue;
        cJSON *item = cJSON_AddObjectToObject(totals, source_name(source));
        add_number(item, "before_us", total->before_us);
        add_number(item, "after_us", total->after_us);
        add_number(item, "shared_before_us", total->shared_before_us);
        add_number(item, "shared_after_us", total->shared_after_us);
    }
}

static void add_shape_totals(cJSON *json, const TableDiff *diff) {
    cJSON *shapes = cJSON_AddObjectToObject(json, "shapes");
    for (int i = 0; i < diff->shape_count; i++) {
        const ShapeTotal *total = &diff->shapes[i];
        cJSON *shape = cJSON_AddObjectToObject(shapes, total->serves);
        for (Source source = 0; source < SOURCE_COUNT; source++) {
            if (total->before_us[source] == 0 && total->after_us[source] == 0)
                continue;
            cJSON *item = cJSON_AddObjectToObject(shape, source_name(source));
            add_number(item, "before_us", total->before_us[source]);
            add_number(item, "after_us", total->after_us[source]);
        }
    }
}

static void print_json(const Comparison *job) {
    const TableDiff *diff = &job->diff;
    cJSON *json = cJSON_CreateObject();
    cJSON_AddBoolToObject(json, "same", table_diff_is_empty(diff));
    add_number(json, "threshold_pct", job->threshold_percent);
    cJSON_AddBoolToObject(json, "other_hardware", diff->other_hardware);
    add_fields(json, "hardware", diff->hardware);
    const EntryChange *change = diff->changes;
    for (ChangeKind kind = 0; kind < CHANGE_KIND_COUNT; kind++) {
        cJSON *list = cJSON_AddArrayToObject(json, kinds[kind].field);
        for (int i = 0; i < diff->kind_counts[kind]; i++)
            cJSON_AddItemToArray(list, change_to_json(change++));
    }
    add_number(json, "unchanged", diff->unchanged);
    add_fields(json, "plan", diff->plan);
    cJSON_AddItemToObject(json, "added_steps",
                          json_from_names(diff->added_steps.items, diff->added_steps.count));
    cJSON_AddItemToObject(json, "removed_steps",
                          json_from_names(diff->removed_steps.items, diff->removed_steps.count));
    add_totals(json, diff);
    add_shape_totals(json, diff);
    if (has_emulated_times(job))
        cJSON_AddStringToObject(json, "note", emulated_note);
    command_print_json(json);
}

/* An entry that cannot be compared may hide a slow-down, so it does not pass. */
static bool check_not_slower(const Comparison *job, Error *error) {
    int slower = job->diff.kind_counts[CHANGE_SLOWER];
    int unknown = job->diff.kind_counts[CHANGE_INCOMPARABLE];
    if (slower)
        return fail_work(error, "%d %s slower by more than %g%%", slower,
                         slower == 1 ? "entry is" : "entries are", job->threshold_percent);
    return !unknown ||
           fail_work(error, "%d of the entries cannot be compared, and may be slower", unknown);
}

static bool run_diff(const Arguments *arguments, Error *error) {
    Comparison job = {.threshold_percent = 2};
    bool ok = option_real(arguments, "threshold", 0, 1e6, &job.threshold_percent, error) &&
              table_read_or_folder(arguments->operands[0], &job.before, error) &&
              table_read_or_folder(arguments->operands[1], &job.after, error);
    if (ok) {
        table_diff(&job.before, &job.after, job.threshold_percent / 100, &job.diff);
        (arguments->json ? print_json : print_text)(&job);
        ok = !option_given(arguments, "fail-if-slower") || check_not_slower(&job, error);
    }
    table_diff_free(&job.diff);
    table_free(&job.before);
    table_free(&job.after);
    return ok;
}

const Command diff_command = {
    .name = "diff",
    .operands = "A B",
    .min_operands = 2,
    .max_operands = 2,
    .summary = "show what changed between two tables, and what got slower",
    .description = "A is the earlier table and B the later; each is a file or a tuned folder.",
    .options =
        (const Option[]){
            {"threshold", "PERCENT", "ignore changes of time up to this (default: 2)"},
            {"fail-if-slower", NULL, "exit with 1 if an entry is slower, or cannot be compared"},
            {0},
        },
    .examples =
        (const char *const[]){"nputune diff table.json tuned",
                              "nputune diff old.json new.json --threshold 5 --fail-if-slower",
                              NULL},
    .run = run_diff,
};
