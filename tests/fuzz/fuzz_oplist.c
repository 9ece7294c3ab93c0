/* Operator lists. Each operator that is read survives a round trip through JSON. */
#include <string.h>

#include "results/op_columns.h"
#include "results/oplist.h"
#include "tests/fuzz/fuzz.h"

/* The list as we write it, with every column. */
static void seed_rewritten(const char *path) {
    OpList list;
    Text text = {0};
    CsvWriter writer = {&text};
    fuzz_require(oplist_read(path, &list, &(Error){0}), path);
    op_put_header(&writer);
    csv_end_row(&writer);
    op_put_cells(&writer, &list.rows[0].op);
    csv_end_row(&writer);
    fuzz_seed_text(text_string(&text));
    text_free(&text);
    oplist_free(&list);
}

static void make_seeds(void) {
    fuzz_seed_files(SOURCE_DIR "/workloads/*.csv", 400, true);
    seed_rewritten(SOURCE_DIR "/workloads/yolov5s-int8.csv");
    seed_rewritten(SOURCE_DIR "/workloads/bert-base-fp16.csv");
    fuzz_seed_text("\uFEFFLayers\r\n\r\nOp;dtype;M;K;N;time_us\r\n# first\r\n"
                   "\"matmul\";fp32;8.0;16;4\u00A0;1,5\r\n");
}

static void check_round_trip(const Op *op) {
    Op again;
    Text before = {0}, after = {0};
    cJSON *json = op_to_json(op);
    fuzz_require(op_from_json(json, &again, &(Error){0}), "an operator's JSON can be read");
    op_describe(op, &before);
    op_describe(&again, &after);
    fuzz_require(strcmp(before.data, after.data) == 0 && op_macs(op) > 0,
                 "it is the same operator");
    cJSON_Delete(json);
    text_free(&before);
    text_free(&after);
}

static bool run(const uint8_t *data, size_t size, Error *error) {
    OpList list;
    bool ok = oplist_read(fuzz_file(data, size), &list, error);
    for (int i = 0; ok && i < list.row_count; i++) {
        check_round_trip(&list.rows[i].op);
        ok = oplist_number(&list, &list.rows[i], "time_us", &(double){0}, error);
    }
    oplist_free(&list);
    return ok;
}

static const char *const words[] = {"conv2d", "matmul", "int8", "fp16",    "relu6",     "silu",
                                    "true",   ",count", ",pad", ",stride", ",dilation", ",groups",
                                    "65536",  "\u00A0", "\"\"", "\r\n",    NULL};

const FuzzTarget fuzz_target = {make_seeds, run, NULL, words};
