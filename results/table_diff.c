#include "results/table_diff.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "results/json.h"
#include "results/networks.h"
#include "results/table_ranges.h"

/* Something to be paired with its like in the other table. */
typedef struct Item {
    const char *label;
    const void *value;
    const struct Item *partner;
} Item;

typedef struct {
    Item *items;
    int count;
} Items;

static void add_item(Items *list, const char *label, const void *value) {
    *ARRAY_PUSH(list->items, list->count) = (Item){label, value, NULL};
}

static int compare_items(const void *left, const void *right) {
    const Item *a = *(Item *const *)left, *b = *(Item *const *)right;
    int order = strcmp(a->label, b->label);
    return order ? order : (a > b) - (a < b);
}

/* Those without a partner, by label, with a NULL after them. The caller frees the array. */
static Item **sorted_singles(Items list) {
    Item **singles = (Item **)xcalloc((size_t)list.count + 1, sizeof *singles);
    size_t count = 0;
    for (int i = 0; i < list.count; i++)
        if (!list.items[i].partner)
            singles[count++] = &list.items[i];
    qsort((void *)singles, count, sizeof *singles, compare_items);
    return singles;
}

/* Gives partners to the items of equal labels that have none. */
static void pair_items(Items before, Items after) {
    Item **earlier = sorted_singles(before), **later = sorted_singles(after);
    for (Item **a = earlier, **b = later; *a && *b;) {
        int order = strcmp((*a)->label, (*b)->label);
        if (order == 0) {
            (*a)->partner = *b;
            (*b)->partner = *a;
        }
        a += order <= 0;
        b += order >= 0;
    }
    free((void *)earlier);
    free((void *)later);
}

/* Lists OBJECT's fields, and those of the objects in it as "outer.inner". */
static void flatten(const cJSON *object, const char *prefix, Arena *arena, Items *fields) {
    for (const cJSON *item = cJSON_IsObject(object) ? object->child : NULL; item;
         item = item->next) {
        const char *name = arena_printf(arena, "%s%s%s", prefix, *prefix ? "." : "", item->string);
        if (cJSON_IsObject(item))
            flatten(item, name, arena, fields);
        else
            add_item(fields, name, item);
    }
}

static const char *value_text(const Item *item, Arena *arena) {
    return item ? json_take_text(cJSON_Duplicate(item->value, true), arena) : NULL;
}

static int compare_field_changes(const void *left, const void *right) {
    return strcmp(((const FieldChange *)left)->name, ((const FieldChange *)right)->name);
}

/* Deletes both objects, either of which may be NULL. */
static FieldChanges changed_fields(cJSON *before, cJSON *after, Arena *arena) {
    Items earlier = {0}, later = {0};
    flatten(before, "", arena, &earlier);
    flatten(after, "", arena, &later);
    pair_items(earlier, later);
    FieldChanges changes = {
        arena_alloc(arena, ((size_t)earlier.count + later.count) * sizeof(FieldChange)), 0};
    for (int i = 0; i < earlier.count; i++) {
        const Item *item = &earlier.items[i];
        if (!item->partner || !cJSON_Compare(item->value, item->partner->value, true))
            changes.items[changes.count++] = (FieldChange){item->label, value_text(item, arena),
                                                           value_text(item->partner, arena)};
    }
    for (int i = 0; i < later.count; i++)
        if (!later.items[i].partner)
            changes.items[changes.count++] =
                (FieldChange){later.items[i].label, NULL, value_text(&later.items[i], arena)};
    qsort(changes.items, changes.count, sizeof(FieldChange), compare_field_changes);
    free(earlier.items);
    free(later.items);
    cJSON_Delete(before);
    cJSON_Delete(after);
    return changes;
}

static cJSON *entry_fields(const TableEntry *entry) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddStringToObject(json, "key", entry->key);
    cJSON_AddItemToObject(json, "names", json_from_names(entry->names, entry->name_count));
    cJSON_AddNumberToObject(json, "count", entry->count);
    op_ranges_to_json(&entry->op, json);
    return json;
}

static void record(TableDiff *diff, EntryChange change) {
    diff->changes[diff->change_count++] = change;
    diff->kind_counts[change.kind]++;
}

/* USES is how often AFTER counts in the totals. */
static void compare_entries(const TableEntry *before, const TableEntry *after, int uses,
                            double threshold, TableDiff *diff) {
    Arena *arena = &diff->arena;
    EntryChange change = {
        CHANGE_OTHER,
        before,
        after,
        after->count * (after->time_us - before->time_us),
        changed_fields(cJSON_Parse(before->config), cJSON_Parse(after->config), arena),
        changed_fields(entry_fields(before), entry_fields(after), arena),
    };
    bool other_shapes = after->op.varying && !op_equal(&before->op, &after->op);
    if (before->source != after->source || other_shapes || !isfinite(change.weighted_us)) {
        change.kind = CHANGE_INCOMPARABLE;
        change.weighted_us = NAN;
    } else {
        DiffTotal *total = &diff->totals[after->source];
        total->shared_before_us += uses * before->time_us;
        total->shared_after_us += uses * after->time_us;
        total->shared_entries += uses > 0;
        if (fabs(after->time_us - before->time_us) > threshold * before->time_us)
            change.kind = change.weighted_us > 0 ? CHANGE_SLOWER : CHANGE_FASTER;
    }
    if (change.kind != CHANGE_OTHER || change.knobs.count || change.fields.count)
        record(diff, change);
    else
        diff->unchanged++;
}

static Items list_entries(const Table *table) {
    Items list = {0};
    for (int i = 0; i < table->entry_count; i++)
        add_item(&list, table->entries[i].key, &table->entries[i]);
    return list;
}

static void label_by_operator(Items list, Arena *arena) {
    for (int i = 0; i < list.count; i++) {
        Text text = {0};
        op_describe(&((const TableEntry *)list.items[i].value)->op, &text);
        list.items[i].label = arena_strdup(arena, text_string(&text));
        text_free(&text);
    }
}

/* A generic entry's operator follows the ranges, but its first layer does not. A band's entries
 * pair only with a band's. */
static void label_generic_by_layer(const Table *table, Items list, Arena *arena) {
    TableNetworks networks = table_networks(table, arena);
    for (int i = 0; i < list.count; i++) {
        const TableEntry *entry = list.items[i].value;
        if (entry->op.varying && entry->name_count)
            list.items[i].label = table_entry_in_band(networks, i)
                                      ? arena_printf(arena, "%s in a band", entry->names[0])
                                      : entry->names[0];
    }
}

static int compare_changes(const void *left, const void *right) {
    const EntryChange *a = left, *b = right;
    if (a->kind != b->kind)
        return (int)a->kind - (int)b->kind;
    double weight_a = fmax(fabs(a->weighted_us), 0), weight_b = fmax(fabs(b->weighted_us), 0);
    if (weight_a != weight_b)
        return weight_a > weight_b ? -1 : 1;
    return strcmp((a->after ? a->after : a->before)->key, (b->after ? b->after : b->before)->key);
}

static void diff_entries(const Table *before, const Table *after, double threshold,
                         TableDiff *diff) {
    Items earlier = list_entries(before), later = list_entries(after);
    pair_items(earlier, later);
    label_by_operator(earlier, &diff->arena);
    label_by_operator(later, &diff->arena);
    pair_items(earlier, later);
    label_generic_by_layer(before, earlier, &diff->arena);
    label_generic_by_layer(after, later, &diff->arena);
    pair_items(earlier, later);
    const int *counts_before = table_networks(before, &diff->arena).items->counts;
    const int *counts_after = table_networks(after, &diff->arena).items->counts;
    diff->changes =
        arena_alloc(&diff->arena, ((size_t)earlier.count + later.count) * sizeof(EntryChange));
    for (int i = 0; i < earlier.count; i++) {
        const TableEntry *entry = earlier.items[i].value;
        diff->totals[entry->source].before_us += counts_before[i] * entry->time_us;
        diff->totals[entry->source].before_entries += counts_before[i] > 0;
        const Item *partner = earlier.items[i].partner;
        if (partner)
            compare_entries(entry, partner->value, counts_after[partner - later.items], threshold,
                            diff);
        else
            record(diff,
                   (EntryChange){CHANGE_REMOVED, entry, NULL, -entry->count * entry->time_us});
    }
    for (int i = 0; i < later.count; i++) {
        const TableEntry *entry = later.items[i].value;
        diff->totals[entry->source].after_us += counts_after[i] * entry->time_us;
        diff->totals[entry->source].after_entries += counts_after[i] > 0;
        if (!later.items[i].partner)
            record(diff, (EntryChange){CHANGE_ADDED, NULL, entry, entry->count * entry->time_us});
    }
    qsort(diff->changes, diff->change_count, sizeof(EntryChange), compare_changes);
    free(earlier.items);
    free(later.items);
}

/* What was decided for STEP. Not its id, which moves when a layer is added before it. */
static const char *describe_step(const cJSON *step, const char *shape, Arena *arena) {
    Text text = {0};
    const cJSON *nodes = cJSON_GetObjectItem(step, "nodes"), *node;
    cJSON_ArrayForEach(node, nodes) {
        text_printf(&text, "%s%s", text.length ? ", " : "",
                    cJSON_IsString(node) ? node->valuestring : "");
    }
    text_printf(&text, " (%s, on %s)", json_text(step, "rule"), json_text(step, "target"));
    const char *description =
        arena_printf(arena, "%s%s%s", shape, *shape ? ": " : "", text_string(&text));
    text_free(&text);
    return description;
}

/* Takes the steps out of PLAN, which may be NULL. */
static void take_steps(cJSON *plan, const char *shape, Arena *arena, Items *list) {
    cJSON *steps = cJSON_DetachItemFromObject(plan, "steps");
    const cJSON *step;
    cJSON_ArrayForEach(step, steps) add_item(list, describe_step(step, shape, arena), NULL);
    cJSON_Delete(steps);
}

/* Such as "sequence=128". */
static const char *shape_name(const cJSON *shape, Arena *arena) {
    const cJSON *sizes = cJSON_GetObjectItem(shape, "sizes");
    return json_describe_config(json_take_text(cJSON_Duplicate(sizes, true), arena), arena);
}

static bool has_hot_shape(const cJSON *plan, const cJSON *shape) {
    const cJSON *other;
    cJSON_ArrayForEach(other, cJSON_GetObjectItem(cJSON_GetObjectItem(plan, "shapes"), "hot")) {
        if (cJSON_Compare(cJSON_GetObjectItem(other, "sizes"), cJSON_GetObjectItem(shape, "sizes"),
                          true))
            return true;
    }
    return false;
}

/* Takes the steps out of PLAN, and lists those of its hot shapes that the plan OTHER has too. With
 * hot shapes, its own steps only repeat those of the first. */
static Items take_all_steps(cJSON *plan, const cJSON *other, Arena *arena) {
    Items list = {0};
    cJSON *hot = cJSON_GetObjectItem(cJSON_GetObjectItem(plan, "shapes"), "hot"), *shape;
    if (hot)
        cJSON_DeleteItemFromObject(plan, "steps");
    take_steps(plan, "", arena, &list);
    cJSON_ArrayForEach(shape, hot) {
        if (has_hot_shape(other, shape))
            take_steps(cJSON_GetObjectItem(shape, "plan"), shape_name(shape, arena), arena, &list);
    }
    return list;
}

/* Leaves of PLAN's shapes what was decided, without what follows from that: their tasks show as
 * entries. */
static void summarise_shapes(cJSON *plan, Arena *arena) {
    cJSON *shapes = cJSON_GetObjectItem(plan, "shapes");
    cJSON *hot = cJSON_DetachItemFromObject(shapes, "hot"), *shape;
    cJSON *names = hot ? cJSON_AddArrayToObject(shapes, "hot") : NULL;
    cJSON_ArrayForEach(shape, hot) {
        cJSON_AddItemToArray(names, cJSON_CreateString(shape_name(shape, arena)));
    }
    cJSON_Delete(hot);
    cJSON *bands = cJSON_DetachItemFromObject(shapes, "bands");
    names = bands ? cJSON_AddArrayToObject(shapes, "bands") : NULL;
    cJSON_ArrayForEach(shape, bands) {
        cJSON_AddItemToArray(names, cJSON_Duplicate(cJSON_GetObjectItem(shape, "serves"), false));
    }
    cJSON_Delete(bands);
    static const char *const derived[] = {"plan", "tasks", "network_bytes"};
    for (int i = 0; i < COUNT_OF(derived); i++)
        cJSON_DeleteItemFromObject(cJSON_GetObjectItem(shapes, "generic"), derived[i]);
}

static StepList single_steps(Items list, Arena *arena) {
    StepList steps = {(const char **)arena_alloc(arena, list.count * sizeof(char *)), 0};
    for (int i = 0; i < list.count; i++)
        if (!list.items[i].partner)
            steps.items[steps.count++] = list.items[i].label;
    return steps;
}

static void diff_plans(const Table *before, const Table *after, TableDiff *diff) {
    cJSON *earlier = cJSON_Parse(before->plan), *later = cJSON_Parse(after->plan);
    Items removed = take_all_steps(earlier, later, &diff->arena);
    Items added = take_all_steps(later, earlier, &diff->arena);
    pair_items(removed, added);
    diff->removed_steps = single_steps(removed, &diff->arena);
    diff->added_steps = single_steps(added, &diff->arena);
    summarise_shapes(earlier, &diff->arena);
    summarise_shapes(later, &diff->arena);
    diff->plan = changed_fields(earlier, later, &diff->arena);
    free(removed.items);
    free(added.items);
}

static void add_shape_totals(const Table *table, TableNetworks networks, bool is_later,
                             TableDiff *diff) {
    for (const TableNetwork *network = networks.items; network < networks.items + networks.count;
         network++) {
        if (!network->serves)
            continue;
        ShapeTotal *total = diff->shapes, *end = diff->shapes + diff->shape_count;
        while (total < end && strcmp(total->serves, network->serves) != 0)
            total++;
        diff->shape_count += total == end;
        total->serves = network->serves;
        double *sums = is_later ? total->after_us : total->before_us;
        for (int i = 0; i < table->entry_count; i++)
            if (network->counts[i])
                sums[table->entries[i].source] += network->counts[i] * table->entries[i].time_us;
    }
}

static void total_shapes(const Table *before, const Table *after, TableDiff *diff) {
    TableNetworks earlier = table_networks(before, &diff->arena);
    TableNetworks later = table_networks(after, &diff->arena);
    diff->shapes =
        arena_alloc(&diff->arena, ((size_t)earlier.count + later.count) * sizeof(ShapeTotal));
    add_shape_totals(before, earlier, false, diff);
    add_shape_totals(after, later, true, diff);
}

void table_diff(const Table *before, const Table *after, double threshold, TableDiff *diff) {
    *diff = (TableDiff){0};
    diff->other_hardware = strcmp(before->hardware.identity, after->hardware.identity) != 0;
    diff->hardware = changed_fields(hardware_to_json(&before->hardware),
                                    hardware_to_json(&after->hardware), &diff->arena);
    diff_entries(before, after, threshold, diff);
    diff_plans(before, after, diff);
    total_shapes(before, after, diff);
}

void table_diff_free(TableDiff *diff) {
    arena_free(&diff->arena);
    *diff = (TableDiff){0};
}

bool table_diff_is_empty(const TableDiff *diff) {
    return !diff->change_count && !diff->hardware.count && !diff->plan.count &&
           !diff->added_steps.count && !diff->removed_steps.count;
}
