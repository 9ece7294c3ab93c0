#include "tuner/plan/offers.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/memory.h"

/* Costs are whole nanoseconds, so that sums do not depend on their order. */
static const double MOST_COST = 1e11;
static const int64_t SHUNNED = 1000000000000; /* for each node of a choice that is a last resort */

typedef struct {
    const Group *group;
    int *places;
} Placed;

typedef struct {
    double timed_us, predicted_us;
} Ratio;

static int64_t cost_of(double time_us) {
    return llround(fmin(1e3 * time_us, MOST_COST)) + 1;
}

static int compare_ints(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

static int compare_placed(const void *left, const void *right) {
    const Placed *a = left, *b = right;
    if (a->places[0] != b->places[0])
        return a->places[0] - b->places[0];
    if (a->group->node_count != b->group->node_count)
        return b->group->node_count - a->group->node_count;
    for (int index = 1; index < a->group->node_count; index++)
        if (a->places[index] != b->places[index])
            return a->places[index] - b->places[index];
    if (a->group->kind != b->group->kind)
        return (int)a->group->kind - (int)b->group->kind;
    return strcmp(a->group->rule, b->group->rule);
}

/* The candidates in an order that depends on the graph's structure alone. */
static Placed *place_groups(Offers *offers, const Candidates *candidates) {
    Placed *placed = arena_alloc(&offers->arena, (size_t)candidates->count * sizeof *placed);
    for (int at = 0; at < candidates->count; at++) {
        const Group *group = &candidates->groups[at];
        int *places = arena_alloc(&offers->arena, (size_t)group->node_count * sizeof *places);
        for (int index = 0; index < group->node_count; index++)
            places[index] = offers->puzzle.places[group->nodes[index]];
        qsort(places, (size_t)group->node_count, sizeof *places, compare_ints);
        placed[at] = (Placed){group, places};
    }
    qsort(placed, (size_t)candidates->count, sizeof *placed, compare_placed);
    return placed;
}

/* An epilogue does the arithmetic that a region would, and spares its traffic. Two models'
 * disagreement over that arithmetic must not split it off, so only a timing charges for it. */
static double basis_us(Offers *offers, const DensePrice *price) {
    Op bare = price->op;
    bare.activation = ACTIVATION_NONE;
    bare.residual = bare.residual_relu = false;
    const DensePrice *core = price_dense(&offers->pricer, &bare, price->target);
    return (core->refusal ? price : core)->predicted_us;
}

static void add_offer(Offers *offers, const Placed *placed, Offer offer) {
    Puzzle *puzzle = &offers->puzzle;
    const Group *group = offer.group = placed->group;
    offer.id = hash_bytes(group->rule, strlen(group->rule), offer.target);
    for (int index = 0; index < group->node_count; index++) {
        const char *type = puzzle->graph->nodes[puzzle->nodes[placed->places[index]]].type;
        offer.id = hash_bytes(&placed->places[index], sizeof(int), offer.id);
        offer.id = hash_bytes(type, strlen(type), offer.id);
    }
    if (offer.price)
        offer.basis_us = basis_us(offers, offer.price);
    offers->items[puzzle->choice_count] = offer;
    *ARRAY_PUSH(puzzle->choices, puzzle->choice_count) = (Choice){
        placed->places, group->node_count, group->priority, .cubes = offer.target == TARGET_RKNPU};
}

static bool offer_dense(Offers *offers, const Placed *placed, Error *error) {
    TargetKind chip = offers->pricer.options->hardware->target;
    Op op = placed->group->op;
    if (offers->fp16 && op.dtype == DTYPE_FP32)
        op.dtype = DTYPE_FP16;
    DensePrice *price = price_dense(&offers->pricer, &op, chip);
    if (!price->refusal)
        add_offer(offers, placed, (Offer){.target = chip, .price = price});
    DensePrice *beside = price;
    if (chip != TARGET_CPU) {
        beside = price_dense(&offers->pricer, &placed->group->op, TARGET_CPU);
        if (!beside->refusal)
            add_offer(offers, placed,
                      (Offer){.target = TARGET_CPU, .price = beside, .npu_price = price});
    }
    return !price->refusal || !beside->refusal || placed->group->node_count > 1 ||
           fail_input(error, "node '%s': %s",
                      offers->puzzle.graph->nodes[placed->group->nodes[0]].name, beside->refusal);
}

static void add_to_ratio(Ratio *ratio, double timed_us, double predicted_us) {
    ratio->timed_us += timed_us;
    ratio->predicted_us += predicted_us;
}

static double ratio_or(Ratio ratio, double fallback) {
    return ratio.predicted_us > 0 ? ratio.timed_us / ratio.predicted_us : fallback;
}

/* Adds OWN to the ratio of each of CHOICE's dense nodes, and returns their sum. */
static Ratio share_ratio(const Puzzle *puzzle, const Choice *choice, Ratio *by_place, Ratio own) {
    Ratio sum = {0};
    for (int index = 0; index < choice->count; index++) {
        Ratio *ratio = &by_place[choice->places[index]];
        if (!node_dense(&puzzle->graph->nodes[puzzle->nodes[choice->places[index]]]))
            continue;
        add_to_ratio(ratio, own.timed_us, own.predicted_us);
        add_to_ratio(&sum, ratio->timed_us, ratio->predicted_us);
    }
    return sum;
}

/* A prediction is taken to be as wrong as those of its timed rivals, or else as all were. */
static void set_times(Offers *offers) {
    const Puzzle *puzzle = &offers->puzzle;
    TargetKind chip = offers->pricer.options->hardware->target;
    Ratio all = {0}, *by_place = xcalloc((size_t)puzzle->node_count + 1, sizeof *by_place);
    for (int at = 0; at < puzzle->choice_count; at++) {
        const DensePrice *price = offers->items[at].price;
        if (price_is_timed(price) && price->target == chip) {
            Ratio own = {price->entry->time_us, offers->items[at].basis_us};
            share_ratio(puzzle, &puzzle->choices[at], by_place, own);
            add_to_ratio(&all, own.timed_us, own.predicted_us);
        }
    }
    for (int at = 0; at < puzzle->choice_count; at++) {
        Offer *offer = &offers->items[at];
        double usual = offer->target == chip ? ratio_or(all, 1) : 1;
        if (!offer->price)
            offer->time_us = offer->basis_us * fmax(usual, 1);
        else if (price_is_timed(offer->price))
            offer->time_us = offer->price->entry->time_us;
        else if (offer->target != chip)
            offer->time_us = offer->basis_us;
        else
            offer->time_us =
                offer->basis_us *
                ratio_or(share_ratio(puzzle, &puzzle->choices[at], by_place, (Ratio){0}), usual);
    }
    free(by_place);
}

/* Whether the table has OP's arithmetic under any epilogue, so that a trial would teach little. */
static bool core_is_known(const Table *table, const Op *op) {
    for (int index = 0; table && index < table->entry_count; index++) {
        Op other = table->entries[index].op;
        other.activation = op->activation;
        other.residual = op->residual;
        other.residual_relu = op->residual_relu;
        if (op_equal(&other, op))
            return true;
    }
    return false;
}

static int dense_nodes(const Graph *graph, const Group *group) {
    int count = 0;
    for (int index = 0; index < group->node_count; index++)
        count += node_dense(&graph->nodes[group->nodes[index]]) != NULL;
    return count;
}

static void set_costs(Offers *offers) {
    const PlanOptions *options = offers->pricer.options;
    for (int at = 0; at < offers->puzzle.choice_count; at++) {
        const Offer *offer = &offers->items[at];
        Choice *choice = &offers->puzzle.choices[at];
        bool untried =
            offer->price && offer->target == options->hardware->target && !offer->price->entry;
        bool hopeful =
            untried && options->optimism > 0 && !core_is_known(options->table, &offer->price->op);
        choice->cost = cost_of(offer->time_us * (hopeful ? 1 - options->optimism : 1));
        if (offer->price && !choice->cubes)
            choice->cost +=
                cost_of(price_merge_copies_us(offers->puzzle.graph, offer->group, options)) - 1;
        if (untried && options->tuned_only)
            choice->cost += SHUNNED * choice->count;
        if (offer->npu_price && options->placement == PLACEMENT_NPU)
            choice->cost += SHUNNED * dense_nodes(offers->puzzle.graph, offer->group);
    }
}

static void add_touch(Offers *offers, Choice *choice, ValueId *touches, ValueId id, int *seen) {
    int stamp = (int)(choice - offers->puzzle.choices) + 1;
    if (id == NO_VALUE || seen[id] == stamp)
        return;
    seen[id] = stamp;
    if (choice->cubes)
        offers->puzzle.conversions[id] = cost_of(
            price_conversion_us(&offers->puzzle.graph->values[id].tensor, offers->pricer.options));
    if (offers->puzzle.conversions[id])
        touches[choice->touch_count++] = id;
}

static void list_touches(Offers *offers, int at, int *seen) {
    const Graph *graph = offers->puzzle.graph;
    const Group *group = offers->items[at].group;
    Choice *choice = &offers->puzzle.choices[at];
    size_t room = (size_t)group->output_count + DENSE_SLOTS;
    for (int index = 0; index < group->node_count; index++)
        room += (size_t)graph->nodes[group->nodes[index]].input_count;
    ValueId *touches = arena_alloc(&offers->arena, room * sizeof *touches);
    choice->touches = touches;
    for (int index = 0; index < group->output_count; index++)
        add_touch(offers, choice, touches, group->outputs[index], seen);
    for (int slot = 0; group->kind == GROUP_DENSE && slot < DENSE_SLOTS; slot++)
        add_touch(offers, choice, touches, group->operands[slot], seen);
    for (int index = 0; group->kind != GROUP_DENSE && index < group->node_count; index++) {
        const Node *node = &graph->nodes[group->nodes[index]];
        for (int slot = 0; slot < node->input_count; slot++)
            add_touch(offers, choice, touches, node->inputs[slot], seen);
        for (int slot = 0; slot < node->output_count; slot++)
            if (node->outputs[slot] != NO_VALUE)
                seen[node->outputs[slot]] = at + 1;
    }
}

/* The NPU's choices go first, since they decide which values have a price. */
static void set_conversions(Offers *offers) {
    int *seen = xcalloc((size_t)offers->puzzle.graph->value_count + 1, sizeof *seen);
    for (int cubes = 1; cubes >= 0; cubes--)
        for (int at = 0; at < offers->puzzle.choice_count; at++)
            if (offers->puzzle.choices[at].cubes == cubes)
                list_touches(offers, at, seen);
    free(seen);
}

static void find_frozen(Offers *offers) {
    NameTable ids = {0};
    for (int at = 0; at < offers->puzzle.choice_count; at++)
        if (names_find(&ids, &offers->items[at].id, sizeof(uint64_t)) < 0)
            names_add(&ids, &offers->items[at].id, sizeof(uint64_t), at);
    const cJSON *step;
    cJSON_ArrayForEach(step, cJSON_GetObjectItem(offers->frozen, "steps")) {
        const char *text = cJSON_GetStringValue(cJSON_GetObjectItem(step, "id"));
        uint64_t id = text ? strtoull(text, NULL, 16) : 0;
        int at = names_find(&ids, &id, sizeof id);
        if (at >= 0)
            offers->items[at].frozen = step;
    }
    names_free(&ids);
}

/* Shuns, above all else, whatever overlaps a step of the table's plan. The rest of the graph is
 * chosen afresh. */
static void follow_frozen(Offers *offers) {
    Puzzle *puzzle = &offers->puzzle;
    find_frozen(offers);
    bool *fixed = xcalloc((size_t)puzzle->node_count + 1, sizeof *fixed);
    for (int at = 0; at < puzzle->choice_count; at++)
        for (int index = 0; offers->items[at].frozen && index < puzzle->choices[at].count; index++)
            fixed[puzzle->choices[at].places[index]] = true;
    for (int at = 0; at < puzzle->choice_count; at++)
        for (int index = 0; !offers->items[at].frozen && index < puzzle->choices[at].count; index++)
            puzzle->choices[at].cost += fixed[puzzle->choices[at].places[index]] ? 4 * SHUNNED : 0;
    free(fixed);
}

static bool add_offers(Offers *offers, const Candidates *candidates, Error *error) {
    const Graph *graph = offers->puzzle.graph;
    const Placed *placed = place_groups(offers, candidates);
    int *seen = arena_alloc(&offers->arena, (size_t)graph->value_count * sizeof *seen);
    offers->items = xcalloc(2 * (size_t)candidates->count + 1, sizeof(Offer));
    for (int at = 0; at < candidates->count; at++) {
        const Group *group = placed[at].group;
        if (group->kind != GROUP_DENSE) {
            double time_us = price_loops_us(graph, group, offers->pricer.options, seen, at + 1);
            add_offer(offers, &placed[at], (Offer){.target = TARGET_CPU, .basis_us = time_us});
        } else if (!offer_dense(offers, &placed[at], error)) {
            return false;
        }
    }
    return true;
}

bool offers_make(const Graph *graph, const Candidates *candidates, const PlanOptions *options,
                 Arena *strings, Offers *offers, Error *error) {
    *offers = (Offers){.pricer = {options, strings}};
    if (options->table && options->table->plan)
        offers->frozen = cJSON_Parse(options->table->plan);
    offers->fp16 = plan_is_fp16(options);
    puzzle_init(&offers->puzzle, graph);
    if (!add_offers(offers, candidates, error))
        return false;
    set_times(offers);
    set_costs(offers);
    if (options->hardware->target == TARGET_RKNPU)
        set_conversions(offers);
    if (offers->frozen && options->selection == SELECTION_COST)
        follow_frozen(offers);
    return true;
}

void offers_free(Offers *offers) {
    puzzle_free(&offers->puzzle);
    pricer_free(&offers->pricer);
    cJSON_Delete(offers->frozen);
    free(offers->items);
    arena_free(&offers->arena);
}
