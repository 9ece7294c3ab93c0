/* Tables. What is read can be exported as CSV, and written and read again. */
#include <math.h>
#include <stdlib.h>

#include "results/oplist.h"
#include "results/table.h"
#include "tests/fuzz/fuzz.h"

static void seed(const char *hardware, const char *path, Source source, const char *plan) {
    static const char *const names[] = {"first", "=second"};
    OpList list;
    Table table = {.entry_count = 1, .plan = plan};
    fuzz_require(hardware_load(hardware, &table.hardware, &(Error){0}), hardware);
    fuzz_require(oplist_read(path, &list, &(Error){0}), path);
    table.entries = &(TableEntry){.key = "key",
                                  .op = list.rows[0].op,
                                  .names = names,
                                  .name_count = 2,
                                  .count = 1,
                                  .target = table.hardware.target,
                                  .threads = 1,
                                  .config = "{\"rows\":4,\"order\":\"mn\"}",
                                  .source = source,
                                  .time_us = 1.5,
                                  .default_us = NAN};
    Text text = {0};
    table_format_json(&table, &text);
    fuzz_seed_text(text_string(&text));
    /* Without a checksum, an edited table is still accepted. */
    cJSON *json = cJSON_Parse(text_string(&text));
    cJSON_DeleteItemFromObject(json, "checksum");
    char *unchecked = cJSON_PrintUnformatted(json);
    fuzz_seed_text(unchecked);
    free(unchecked);
    cJSON_Delete(json);
    text_free(&text);
    oplist_free(&list);
}

static void make_seeds(void) {
    seed("rk3588-a76", SOURCE_DIR "/workloads/yolov5s-fp32.csv", SOURCE_MEASURED,
         "{\"threads\":1,\"steps\":[{\"key\":\"key\",\"nodes\":[\"first\"]}]}");
    seed("npu-256", SOURCE_DIR "/workloads/mobilenetv2-int8.csv", SOURCE_EMULATED, NULL);
    seed("rk3588", SOURCE_DIR "/workloads/bert-base-fp16.csv", SOURCE_EMULATED, NULL);
}

static bool run(const uint8_t *data, size_t size, Error *error) {
    Table table, again = {0};
    Text json = {0}, csv = {0};
    bool ok = table_read(fuzz_file(data, size), &table, error);
    if (ok) {
        table_format_csv(&table, &csv);
        table_format_json(&table, &json);
        fuzz_require(table_read(fuzz_file(json.data, json.length), &again, error), error->message);
        fuzz_require(again.entry_count == table.entry_count, "the entries are kept");
    }
    text_free(&json);
    text_free(&csv);
    table_free(&table);
    table_free(&again);
    return ok;
}

const FuzzTarget fuzz_target = {make_seeds, run, mutate_json};
