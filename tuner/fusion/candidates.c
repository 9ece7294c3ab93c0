#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "tuner/fusion/finder.h"
#include "tuner/graph/order.h"
#include "tuner/ops/operator.h"

typedef struct {
    int depth;
    int place;
    NodeId id;
} NodeKey;

static int compare_keys(const void *left, const void *right) {
    const NodeKey *a = left, *b = right;
    return a->depth != b->depth ? a->depth - b->depth : a->place - b->place;
}

static void rank_nodes(Finder *finder) {
    const Graph *graph = finder->graph;
    graph_canonical_order(graph, finder->order, finder->ranks);
    NodeKey *keys = xcalloc((size_t)graph->order_count + 1, sizeof *keys);
    for (int i = 0; i < graph->order_count; i++) {
        NodeId id = graph->order[i];
        keys[i] = (NodeKey){finder->reach.nodes[id].depth, finder->ranks[id], id};
    }
    qsort(keys, (size_t)graph->order_count, sizeof *keys, compare_keys);
    for (int i = 0; i < graph->order_count; i++) {
        finder->order[i] = keys[i].id;
        finder->ranks[keys[i].id] = i;
    }
    free(keys);
}

static int compare_integers(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

void finder_sort(const Finder *finder, NodeId *nodes, int count) {
    for (int i = 0; i < count; i++)
        nodes[i] = finder->ranks[nodes[i]];
    qsort(nodes, (size_t)count, sizeof *nodes, compare_integers);
    for (int i = 0; i < count; i++)
        nodes[i] = finder->order[nodes[i]];
}

/* The new group, without outputs, or NULL if it is refused. */
static Group *add_group(Finder *finder, GroupKind kind, const Match *match) {
    size_t size = (size_t)match->count * sizeof(NodeId);
    Candidates *candidates = finder->candidates;
    if (match->count > 1) {
        if (names_find(&finder->offered, match->nodes, size) >= 0 ||
            !reach_is_convex(&finder->reach, match->nodes, match->count))
            return NULL;
        names_add(&finder->offered, match->nodes, size, candidates->count);
    }
    Group *group = ARRAY_PUSH(candidates->groups, candidates->count);
    *group = (Group){
        .kind = kind,
        .rule = finder->rule->name,
        .priority = finder->rule->priority + match->count,
        .nodes = arena_copy(&candidates->arena, match->nodes, size),
        .node_count = match->count,
        .operands = {NO_VALUE, NO_VALUE, NO_VALUE},
    };
    return group;
}

static bool escapes(const Value *value, const Group *group) {
    for (int i = 0; i < value->use_count; i++)
        if (!group_holds(group, value->uses[i].node))
            return true;
    return value->is_output;
}

static void find_outputs(Finder *finder, Group *group) {
    const Graph *graph = finder->graph;
    size_t most = 0;
    for (int i = 0; i < group->node_count; i++)
        most += (size_t)graph->nodes[group->nodes[i]].output_count;
    ValueId *outputs = arena_alloc(&finder->candidates->arena, most * sizeof *outputs);
    for (int i = 0; i < group->node_count; i++) {
        const Node *node = &graph->nodes[group->nodes[i]];
        for (int slot = 0; slot < node->output_count; slot++)
            if (node->outputs[slot] != NO_VALUE &&
                escapes(&graph->values[node->outputs[slot]], group))
                outputs[group->output_count++] = node->outputs[slot];
    }
    group->outputs = outputs;
}

void finder_offer_loops(Finder *finder, const Match *match) {
    Match sorted = *match;
    finder_sort(finder, sorted.nodes, sorted.count);
    Group *group = add_group(finder, GROUP_LOOPS, &sorted);
    if (group)
        find_outputs(finder, group);
}

void finder_offer_dense(Finder *finder, const Epilogue *parts, int part_count) {
    Match match = {0};
    Op op = parts[0].dense.op;
    for (int part = 0; part < part_count; part++) {
        for (int i = 0; i < parts[part].node_count; i++)
            match_add(&match, parts[part].nodes[i]);
        op.out_c += part ? parts[part].dense.op.out_c : 0;
    }
    Error too_large;
    if (part_count > 1 && !op_validate(&op, &too_large))
        return;
    Group *group = add_group(finder, GROUP_DENSE, &match);
    if (!group)
        return;
    const Node *node = &finder->graph->nodes[match.nodes[0]];
    group->op = op;
    group->operands[DENSE_INPUT] = node_input(node, DENSE_INPUT);
    group->operands[DENSE_B] = node_input(node, DENSE_B);
    group->operands[DENSE_RESIDUAL] = parts[0].residual;
    ValueId *outputs =
        arena_alloc(&finder->candidates->arena, (size_t)part_count * sizeof *outputs);
    for (int part = 0; part < part_count; part++)
        outputs[part] = parts[part].result;
    group->outputs = outputs;
    group->output_count = part_count;
}

static bool is_view(const Node *node) {
    static const char *const strided[] = {"Transpose", "Slice", "Split", "Expand", "Concat"};
    for (int i = 0; i < COUNT_OF(strided); i++)
        if (node_is(node, strided[i]))
            return true;
    const Operator *definition = operator_find(node->type);
    return definition && (definition->flags & OPERATOR_VIEW);
}

static void match_single_nodes(Finder *finder) {
    for (int i = 0; i < finder->graph->order_count; i++) {
        NodeId id = finder->order[i];
        const Node *node = &finder->graph->nodes[id];
        if (node_dense(node)) {
            Epilogue bare = epilogue_start(finder->graph, id);
            finder_offer_dense(finder, &bare, 1);
        } else {
            find_outputs(finder, add_group(finder, is_view(node) ? GROUP_VIEW : GROUP_LOOPS,
                                           &(Match){.nodes = {id}, .count = 1}));
        }
    }
}

static const GroupRule single_rule = {"single node", 0, match_single_nodes};

/* Of two rules that find the same nodes, the earlier names the group. */
static const GroupRule *const rules[] = {&sibling_rule, &epilogue_rule, &layer_norm_rule,
                                         &elementwise_rule, &reduction_rule};

const char *fusion_rule_name(int index) {
    return index < COUNT_OF(rules) ? rules[index]->name : NULL;
}

bool fusion_find_candidates(const Graph *graph, Candidates *candidates, Error *error) {
    return fusion_find_without(graph, 0, candidates, error);
}

bool fusion_find_without(const Graph *graph, unsigned skipped, Candidates *candidates,
                         Error *error) {
    *candidates = (Candidates){0};
    if (!graph_verify(graph, error))
        return false;
    size_t room = (size_t)graph->node_count + 1;
    Finder finder = {
        .graph = graph,
        .reach = reach_new(graph),
        .order = xcalloc(room, sizeof *finder.order),
        .ranks = xcalloc(room, sizeof *finder.ranks),
        .fusibilities = xcalloc(room, sizeof *finder.fusibilities),
        .candidates = candidates,
    };
    rank_nodes(&finder);
    for (int i = 0; i < graph->order_count; i++)
        if (!node_dense(&graph->nodes[graph->order[i]]))
            finder.fusibilities[graph->order[i]] = lower_fusibility(graph, graph->order[i]);
    finder.rule = &single_rule;
    single_rule.match(&finder);
    for (int i = 0; i < COUNT_OF(rules); i++) {
        finder.rule = rules[i];
        if (!(skipped >> i & 1))
            rules[i]->match(&finder);
    }
    reach_free(&finder.reach);
    names_free(&finder.offered);
    free(finder.order);
    free(finder.ranks);
    free(finder.fusibilities);
    return true;
}

void candidates_free(Candidates *candidates) {
    free(candidates->groups);
    arena_free(&candidates->arena);
    *candidates = (Candidates){0};
}

bool group_holds(const Group *group, NodeId node) {
    for (int i = 0; i < group->node_count; i++)
        if (group->nodes[i] == node)
            return true;
    return false;
}
