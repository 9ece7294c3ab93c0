/* From the chosen cover to the steps of a plan, each with its reason. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "results/json.h"
#include "tuner/plan/offers.h"

const char *const selection_names[] = {"cost", "greedy", NULL};
const char *const placement_names[] = {"npu", "cost", NULL};

enum { TOUCHED_PLAIN = 1, TOUCHED_CUBE = 2, CHARGED = 4 };

/* What the explanations compare a step with, for each place. */
typedef struct {
    double alone_us;    /* on the chip, if it can run there */
    const Group *rival; /* the fusion of the highest priority that holds it, or NULL */
} Alternative;

static Alternative *find_alternatives(const Offers *offers) {
    const Puzzle *puzzle = &offers->puzzle;
    Alternative *all = xcalloc((size_t)puzzle->node_count + 1, sizeof *all);
    for (int place = 0; place < puzzle->node_count; place++)
        all[place].alone_us = INFINITY;
    for (int at = 0; at < puzzle->choice_count; at++) {
        const Choice *choice = &puzzle->choices[at];
        for (int index = 0; index < choice->count; index++) {
            Alternative *one = &all[choice->places[index]];
            if (choice->count == 1)
                one->alone_us = isinf(one->alone_us) ? offers->items[at].time_us : one->alone_us;
            else if (!one->rival || choice->priority > one->rival->priority)
                one->rival = offers->items[at].group;
        }
    }
    return all;
}

static void explain_group(const Offers *offers, int at, const Alternative *all, Text *text) {
    const Offer *offer = &offers->items[at];
    const Choice *choice = &offers->puzzle.choices[at];
    bool greedy = offers->pricer.options->selection == SELECTION_GREEDY;
    const Group *rival = NULL;
    double apart_us = 0;
    for (int index = 0; index < choice->count; index++) {
        const Alternative *one = &all[choice->places[index]];
        apart_us += one->alone_us;
        if (one->rival && (choice->count == 1 || one->rival->priority > choice->priority))
            rival = one->rival;
    }
    if (choice->count == 1)
        text_printf(text, "%s", offer->group->kind == GROUP_VIEW ? "a view" : "not fused");
    else if (greedy)
        text_printf(text, "%s, by its priority", offer->group->rule);
    else
        text_printf(text, "%s: about %.1f us %s than its %d nodes apart", offer->group->rule,
                    fabs(apart_us - offer->time_us),
                    apart_us < offer->time_us ? "more, before transfers," : "less", choice->count);
    if (rival)
        text_printf(text, "; %s also matches, but %s", rival->rule,
                    greedy ? "overlaps an earlier choice or closes a cycle"
                           : "no cheaper plan without a cycle was found with it");
}

/* A group's offer for the NPU comes just before that for the CPU, and a blank one ends the list. */
static void explain_target(const Offer *offer, const PlanStep *step, Text *text) {
    if (offer->npu_price && offer->npu_price->refusal)
        text_printf(text, "; on the CPU because %s", offer->npu_price->refusal);
    else if (offer->npu_price)
        text_printf(text, "; on the CPU because the NPU's %.1f us and its transfers cost more",
                    offer[-1].time_us);
    else if (offer->target != TARGET_CPU && offer[1].npu_price == offer->price &&
             offer[1].time_us < offer->time_us)
        text_printf(text,
                    "; on the NPU, though the CPU is predicted to take %.1f us before transfers",
                    offer[1].time_us);
    else if (!offer->price && step->transfer_us > 0)
        text_printf(text, "; on the CPU because the NPU runs only convolutions and products");
    if (step->fallback || step->transfer_us > 0)
        text_printf(text, "; its transfers cost a predicted %.1f us", step->transfer_us);
}

/* Charges each conversion to the first CPU step that touches the value, or else to the NPU's. */
static void charge_transfers(const Puzzle *puzzle, const Cover *cover, Plan *plan) {
    unsigned char *marks = xcalloc((size_t)puzzle->graph->value_count + 1, 1);
    for (int index = 0; index < cover->count; index++) {
        const Choice *choice = &puzzle->choices[cover->choices[index]];
        for (int touch = 0; touch < choice->touch_count; touch++)
            marks[choice->touches[touch]] |= choice->cubes ? TOUCHED_CUBE : TOUCHED_PLAIN;
    }
    for (int index = 0; index < cover->count; index++) {
        const Choice *choice = &puzzle->choices[cover->choices[index]];
        for (int touch = 0; touch < choice->touch_count; touch++) {
            ValueId id = choice->touches[touch];
            if (choice->cubes
                    ? marks[id] == TOUCHED_CUBE && value_is_plain(&puzzle->graph->values[id])
                    : marks[id] == (TOUCHED_CUBE | TOUCHED_PLAIN)) {
                plan->steps[index].transfer_us += 1e-3 * (double)puzzle->conversions[id];
                marks[id] |= CHARGED;
            }
        }
    }
    free(marks);
}

/* A step on the CPU beside an NPU has no entry, so the table's plan holds its configuration. */
static const cJSON *frozen_config(const Offer *offer) {
    const char *key = cJSON_GetStringValue(cJSON_GetObjectItem(offer->frozen, "key"));
    const cJSON *config = cJSON_GetObjectItem(offer->frozen, "config");
    return key && strcmp(key, offer->price->key) == 0 && cJSON_IsObject(config) ? config : NULL;
}

static void fill_dense(Offers *offers, const Offer *offer, Arena *arena, PlanStep *step) {
    const TableEntry *entry = offer->price->entry;
    const cJSON *config = frozen_config(offer);
    step->group.op = offer->price->op;
    step->key = offer->price->key;
    step->config = config ? json_take_text(cJSON_Duplicate(config, true), arena)
                          : price_config(&offers->pricer, offer->price);
    step->from_table = entry || config;
    step->fallback = offer->npu_price != NULL;
    step->refusal = offer->npu_price ? offer->npu_price->refusal : NULL;
    step->time_us = entry ? entry->time_us : offer->price->predicted_us;
    step->source = entry ? entry->source : SOURCE_PREDICTED;
}

static void fill_step(Offers *offers, int at, const Alternative *all, Arena *arena,
                      PlanStep *step) {
    const Offer *offer = &offers->items[at];
    Group *group = &step->group;
    *group = *offer->group;
    group->rule = arena_strdup(arena, group->rule);
    group->nodes = arena_copy(arena, group->nodes, (size_t)group->node_count * sizeof(NodeId));
    group->outputs =
        arena_copy(arena, group->outputs, (size_t)group->output_count * sizeof(ValueId));
    step->id = offer->id;
    step->target = offer->target;
    step->time_us = offer->time_us;
    step->source = SOURCE_PREDICTED;
    if (offer->price)
        fill_dense(offers, offer, arena, step);

    const char *frozen = cJSON_GetStringValue(cJSON_GetObjectItem(offer->frozen, "reason"));
    Text reason = {0};
    if (frozen) {
        text_printf(&reason, "as in the table: %s", frozen);
    } else {
        explain_group(offers, at, all, &reason);
        explain_target(offer, step, &reason);
    }
    step->reason = arena_strdup(arena, text_string(&reason));
    text_free(&reason);
}

static void fill_plan(Offers *offers, const Cover *cover, Plan *plan) {
    plan->step_count = cover->count;
    plan->steps = arena_alloc(&plan->arena, (size_t)cover->count * sizeof(PlanStep));
    plan->fp16 = offers->fp16;
    charge_transfers(&offers->puzzle, cover, plan);
    Alternative *all = find_alternatives(offers);
    for (int index = 0; index < cover->count; index++)
        fill_step(offers, cover->choices[index], all, &plan->arena, &plan->steps[index]);
    free(all);
}

bool plan_select(const Graph *graph, const PlanOptions *options, Plan *plan, Error *error) {
    *plan = (Plan){.threads = options->threads};
    Candidates candidates = {0};
    Offers offers = {0};
    bool ok = fusion_find_without(graph, options->skipped_fusions, &candidates, error) &&
              offers_make(graph, &candidates, options, &plan->arena, &offers, error);
    if (ok) {
        bool greedy = options->selection == SELECTION_GREEDY;
        Cover cover = cover_acyclic(&offers.puzzle, greedy ? cover_greedy : cover_cheapest);
        fill_plan(&offers, &cover, plan);
        free(cover.choices);
    }
    offers_free(&offers);
    candidates_free(&candidates);
    return ok;
}

void plan_free(Plan *plan) {
    arena_free(&plan->arena);
    *plan = (Plan){0};
}
