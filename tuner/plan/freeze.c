/* A plan as the store and the table keep it. */
#include <inttypes.h>
#include <stdio.h>

#include "results/json.h"
#include "tuner/dynamic/shapes.h"

static const char *const kind_names[] = {
    [GROUP_DENSE] = "dense", [GROUP_LOOPS] = "loops", [GROUP_VIEW] = "view"};

static cJSON *step_to_json(const Graph *graph, const PlanStep *step) {
    cJSON *json = cJSON_CreateObject(), *nodes = cJSON_AddArrayToObject(json, "nodes");
    for (int index = 0; index < step->group.node_count; index++)
        cJSON_AddItemToArray(nodes,
                             cJSON_CreateString(graph->nodes[step->group.nodes[index]].name));
    char id[24];
    snprintf(id, sizeof id, "%016" PRIx64, step->id);
    cJSON_AddStringToObject(json, "id", id);
    cJSON_AddStringToObject(json, "kind", kind_names[step->group.kind]);
    cJSON_AddStringToObject(json, "rule", step->group.rule);
    cJSON_AddStringToObject(json, "target", target_name(step->target));
    cJSON_AddStringToObject(json, "layout", step->target == TARGET_RKNPU ? "cube" : "plain");
    if (step->key)
        cJSON_AddStringToObject(json, "key", step->key);
    if (step->fallback)
        cJSON_AddTrueToObject(json, "fallback");
    if (step->fallback && step->config)
        cJSON_AddItemToObject(json, "config", cJSON_Parse(step->config));
    cJSON_AddNumberToObject(json, "time_us", round_for_output(step->time_us));
    cJSON_AddStringToObject(json, "source", source_name(step->source));
    cJSON_AddNumberToObject(json, "transfer_us", round_for_output(step->transfer_us));
    cJSON_AddStringToObject(json, "reason", step->reason);
    return json;
}

const char *plan_freeze(const Graph *graph, const Plan *plan, const PlanOptions *options,
                        Arena *arena) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "selection", selection_names[options->selection]);
    cJSON_AddStringToObject(json, "placement", placement_names[options->placement]);
    cJSON_AddStringToObject(json, "precision", plan->fp16 ? "fp16" : "model");
    cJSON_AddNumberToObject(json, "threads", plan->threads);
    cJSON_AddItemToObject(json, "passes", json_from_names(options->passes, options->pass_count));
    if (options->mixed)
        cJSON_AddItemToObject(json, "mixed", cJSON_Parse(options->mixed));
    cJSON *steps = cJSON_AddArrayToObject(json, "steps");
    for (int index = 0; index < plan->step_count; index++)
        cJSON_AddItemToArray(steps, step_to_json(graph, &plan->steps[index]));
    return shapes_freeze(&(Shapes){.fixed = options->shapes}, json_take_text(json, arena), arena);
}
