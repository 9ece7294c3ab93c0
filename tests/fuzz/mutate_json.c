/* Changes one value of a JSON text, so that it still parses. */
#include <string.h>

#include "base/memory.h"
#include "tests/fuzz/fuzz.h"

typedef struct {
    cJSON *parent, *item;
    int seen;
} Choice;

/* Each value below PARENT is as likely as any other. */
static void choose(cJSON *parent, Choice *choice, Random *random) {
    for (cJSON *item = parent->child; item; item = item->next) {
        if (random_between(random, 0, choice->seen++) == 0)
            *choice = (Choice){parent, item, choice->seen};
        choose(item, choice, random);
    }
}

static cJSON *mutated_string(const char *text) {
    char bytes[300] = {0};
    size_t size = strnlen(text, sizeof bytes - 1);
    bytes[LLVMFuzzerMutate(memcpy(bytes, text, size), size, sizeof bytes - 1)] = '\0';
    return cJSON_CreateString(bytes);
}

static cJSON *replacement(const cJSON *item, const cJSON *other, Random *random) {
    int kind = random_between(random, 0, 9);
    if (kind < 2)
        return kind ? cJSON_Duplicate(other, true) : cJSON_CreateNull();
    if (cJSON_IsString(item))
        return mutated_string(item->valuestring);
    if (cJSON_IsBool(item))
        return cJSON_CreateBool(cJSON_IsFalse(item));
    double number = (double)fuzz_edge_number(random);
    return cJSON_CreateNumber(kind == 2 ? number / 1024 : kind == 3 ? number * 1e300 : number);
}

static void change(const Choice *choice, const cJSON *other, Random *random) {
    cJSON *parent = choice->parent, *item = choice->item;
    int kind = random_between(random, 0, 7);
    if (kind == 0) {
        cJSON_Delete(cJSON_DetachItemViaPointer(parent, item));
    } else if (kind == 1) {
        cJSON_AddItemToArray(parent, cJSON_Duplicate(item, true));
    } else {
        cJSON *new = replacement(item, other, random);
        free(new->string);
        new->string = item->string ? xstrdup(item->string) : NULL;
        cJSON_ReplaceItemViaPointer(parent, item, new);
    }
}

size_t mutate_json(uint8_t *data, size_t size, size_t room, Random *random) {
    cJSON *json = cJSON_ParseWithLength((const char *)data, size);
    if (!json)
        return 0;
    Choice choice = {0}, other = {0};
    choose(json, &choice, random);
    choose(json, &other, random);
    if (choice.item)
        change(&choice, other.item, random);
    char *text = cJSON_PrintUnformatted(json);
    size = strlen(text) <= room ? strlen(text) : 0;
    for (size_t i = 0; i < size; i++)
        data[i] = (uint8_t)text[i];
    free(text);
    cJSON_Delete(json);
    return size;
}
