/* The cost of a point, in a column beside the winner's. */
#include "hw/wire.h"
#include "results/json.h"
#include "tuner/explain/code.h"
#include "tuner/explain/subject.h"
#include "tuner/targets.h"

enum { POINT, WINNER, SIDES };

typedef struct {
    Text *text;
    int sides;
    const Config *configs[SIDES];
    cJSON *costs[SIDES], *groups[SIDES];
} Columns;

/* Starts the rows that go to the JSON object KEY. */
static void put_heading(Columns *columns, const char *title, const char *key) {
    text_printf(columns->text, "%-26s %14s", title, "this point");
    if (columns->sides > 1)
        text_printf(columns->text, " %14s %8s", "winner", "ratio");
    text_printf(columns->text, "\n");
    for (int side = 0; side < columns->sides; side++)
        columns->groups[side] = cJSON_AddObjectToObject(columns->costs[side], key);
}

static void put_row(const Columns *columns, const char *name, int decimals, double point,
                    double winner) {
    const double values[SIDES] = {point, winner};
    text_printf(columns->text, "  %-24s", name);
    for (int side = 0; side < columns->sides; side++) {
        text_printf(columns->text, " %14.*f", decimals, values[side]);
        cJSON_AddNumberToObject(columns->groups[side], name, round_for_output(values[side]));
    }
    if (columns->sides > 1 && winner > 0)
        text_printf(columns->text, " %8.2f", point / winner);
    text_printf(columns->text, "\n");
}

static const char *bottleneck_of(const CostModel *model, const Prediction *prediction) {
    int largest = 0;
    for (int i = 1; i < model->term_count; i++)
        if (prediction->terms_us[i] > prediction->terms_us[largest])
            largest = i;
    return model->terms[largest];
}

static void put_predictions(const Space *space, Columns *columns) {
    const CostModel *model = target_for(space->hardware)->model;
    Prediction sides[SIDES] = {0};
    for (int side = 0; side < columns->sides; side++) {
        cJSON *cost = columns->costs[side];
        model->predict(space, columns->configs[side], &sides[side]);
        cJSON_AddNumberToObject(cost, "predicted_us", round_for_output(sides[side].time_us));
        cJSON_AddStringToObject(cost, "bottleneck", bottleneck_of(model, &sides[side]));
    }
    double bound_us = model->bound_us(space, columns->configs[POINT], 0);
    double peak_us = model->peak_us(space);
    cJSON_AddNumberToObject(columns->costs[POINT], "bound_us", round_for_output(bound_us));
    cJSON_AddNumberToObject(columns->costs[POINT], "peak_us", round_for_output(peak_us));
    text_printf(columns->text, "predicted %.2f us; lower bound %.2f us; at peak %.2f us\n",
                sides[POINT].time_us, bound_us, peak_us);
    text_printf(columns->text, "bottleneck: %s\n", bottleneck_of(model, &sides[POINT]));
    if (columns->sides > 1)
        text_printf(columns->text,
                    "predicted to take %.2f times the winner's %.2f us, whose bottleneck is %s\n",
                    sides[POINT].time_us / sides[WINNER].time_us, sides[WINNER].time_us,
                    bottleneck_of(model, &sides[WINNER]));
    put_heading(columns, "terms in us, predicted", "terms_us");
    for (int i = 0; i < model->term_count; i++)
        put_row(columns, model->terms[i], 2, sides[POINT].terms_us[i], sides[WINNER].terms_us[i]);
    put_heading(columns, "counts, predicted", "counts");
    for (int i = 0; i < model->count_count; i++)
        put_row(columns, model->counts[i], 0, sides[POINT].counts[i], sides[WINNER].counts[i]);
}

static void put_counts(Columns *columns, const DmaCounts *point, const DmaCounts *winner,
                       double mhz) {
    put_heading(columns, "simulator, emulated", "emulated");
    put_row(columns, "time_us", 2, (double)point->cycles / mhz, (double)winner->cycles / mhz);
    put_row(columns, "mac_busy_pct", 1,
            100.0 * (double)point->mac_busy_cycles / (double)point->cycles,
            100.0 * (double)winner->mac_busy_cycles / (double)winner->cycles);
    for (const Field *field = dma_count_fields; field->name; field++)
        put_row(columns, field->name, 0,
                (double)*(const size_t *)((const char *)point + field->offset),
                (double)*(const size_t *)((const char *)winner + field->offset));
}

/* The predictions stand without it, so a failure is only reported. */
static void put_simulation(const Space *space, Columns *columns) {
    DmaCounts counts[SIDES] = {0};
    Error error;
    for (int side = 0; side < columns->sides; side++)
        if (!code_simulate(space, columns->configs[side], &counts[side], NULL, &error)) {
            text_printf(columns->text, "not simulated: %s\n", error.message);
            cJSON_AddStringToObject(columns->costs[side], "simulator_error", error.message);
            return;
        }
    put_counts(columns, &counts[POINT], &counts[columns->sides - 1], space->hardware->dma.mhz);
}

/* The latest finished trial of the point, or NULL. */
static const StoredTrial *find_trial(const Subject *subject) {
    cJSON *knobs = config_to_json(&subject->space, &subject->point);
    const StoredTrial *found = NULL;
    for (int i = subject->trial_count - 1; !found && i >= 0; i--) {
        cJSON *tried = cJSON_Parse(subject->trials[i].config);
        if (subject->trials[i].finished && cJSON_Compare(knobs, tried, true))
            found = &subject->trials[i];
        cJSON_Delete(tried);
    }
    cJSON_Delete(knobs);
    return found;
}

static void put_time(const char *key, double time_us, Source source, Text *text, cJSON *json) {
    cJSON *item = cJSON_AddObjectToObject(json, key);
    cJSON_AddNumberToObject(item, "time_us", round_for_output(time_us));
    cJSON_AddStringToObject(item, "source", source_name(source));
    text_printf(text, "%.2f us, %s\n", time_us, source_name(source));
}

static void put_trial(const Subject *subject, Text *text, cJSON *json) {
    const StoredTrial *trial = find_trial(subject);
    text_printf(text, "this point in trials.db: ");
    if (!trial) {
        text_printf(text, "not tried\n");
    } else if (trial->timing.outcome == OUTCOME_OK) {
        put_time("trial", trial->timing.time_us, trial->source, text, json);
    } else {
        const char *outcome = outcome_name(trial->timing.outcome);
        text_printf(text, "%s: %s\n", outcome, trial->timing.detail);
        cJSON_AddStringToObject(cJSON_AddObjectToObject(json, "trial"), "outcome", outcome);
    }
}

bool cost_describe(const Subject *subject, Text *text, cJSON *json, Error *error) {
    const Space *space = &subject->space;
    bool differs = !config_equal(&subject->point, &subject->winner);
    Columns columns = {text, differs ? SIDES : 1, {&subject->point, &subject->winner}};
    columns.costs[POINT] = cJSON_AddObjectToObject(json, "cost");
    if (differs)
        columns.costs[WINNER] = cJSON_AddObjectToObject(json, "winner_cost");
    if (!footprint_describe(subject, text, json, error))
        return false;
    put_predictions(space, &columns);
    if (space->hardware->target == TARGET_DMA)
        put_simulation(space, &columns);
    if (subject->entry) {
        text_printf(text, "the winner in the table: ");
        put_time("table", subject->entry->time_us, subject->entry->source, text, json);
    }
    if (subject->typed && subject->trial_count)
        put_trial(subject, text, json);
    return true;
}
