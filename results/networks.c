#include "results/networks.h"

#include <cjson/cJSON.h>
#include <limits.h>

/* 0 if it is absent or absurd. */
static double amount(const cJSON *object, const char *name, double most) {
    double value = cJSON_GetNumberValue(cJSON_GetObjectItemCaseSensitive(object, name));
    return value > 0 && value <= most ? value : 0;
}

/* JSON is NULL for the whole table. */
static TableNetwork read_network(const Table *table, const cJSON *json, Arena *arena) {
    const char *serves = cJSON_GetStringValue(cJSON_GetObjectItem(json, "serves"));
    TableNetwork network = {
        .serves = json ? arena_strdup(arena, serves ? serves : "") : NULL,
        .share = amount(json, "share", 1),
        .bytes = (size_t)amount(json, "network_bytes", 1e15),
        .counts = arena_alloc(arena, ((size_t)table->entry_count + 1) * sizeof(int)),
    };
    const cJSON *tasks = cJSON_GetObjectItem(json, "tasks");
    for (int i = 0; i < table->entry_count; i++)
        network.counts[i] =
            json ? (int)amount(tasks, table->entries[i].key, INT_MAX) : table->entries[i].count;
    return network;
}

TableNetworks table_networks(const Table *table, Arena *arena) {
    cJSON *plan = table->plan ? cJSON_Parse(table->plan) : NULL;
    const cJSON *shapes = cJSON_GetObjectItem(plan, "shapes"), *shape;
    const cJSON *hot = cJSON_GetObjectItem(shapes, "hot");
    const cJSON *generic = cJSON_GetObjectItem(shapes, "generic");
    const cJSON *bands = cJSON_GetObjectItem(shapes, "bands");
    TableNetworks networks = {
        arena_alloc(arena, ((size_t)cJSON_GetArraySize(hot) + cJSON_GetArraySize(bands) + 1) *
                               sizeof(TableNetwork))};
    cJSON_ArrayForEach(shape, hot) {
        networks.items[networks.count++] = read_network(table, shape, arena);
    }
    cJSON_ArrayForEach(shape, bands) {
        TableNetwork *network = &networks.items[networks.count++];
        *network = read_network(table, shape, arena);
        network->generic = network->band = true;
    }
    if (generic || networks.count == 0) {
        networks.items[networks.count] = read_network(table, generic, arena);
        networks.items[networks.count++].generic = generic != NULL;
    }
    cJSON_Delete(plan);
    return networks;
}

const TableNetwork *networks_owner(TableNetworks networks, int entry) {
    for (int i = 0; i < networks.count; i++)
        if (networks.items[i].counts[entry] > 0)
            return &networks.items[i];
    return networks.items;
}

const char *networks_served(TableNetworks networks, int entry, Arena *arena) {
    const char *text = NULL;
    for (const TableNetwork *one = networks.items; one < networks.items + networks.count; one++)
        if (one->serves && one->counts[entry] > 0)
            text = text ? arena_printf(arena, "%s; %s", text, one->serves) : one->serves;
    return text;
}

bool table_entry_in_band(TableNetworks networks, int index) {
    for (int i = 0; i < networks.count; i++)
        if (networks.items[i].band && networks.items[i].counts[index] > 0)
            return true;
    return false;
}
