/* Exported headers are compiled and run, and names of any bytes harm no export or report. */
#include <math.h>

#include "base/file.h"
#include "base/memory.h"
#include "base/random.h"
#include "base/utf8.h"
#include "results/header.h"
#include "results/oplist.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/model_builder.h"
#include "tests/tuner/sshd.h"

static Error error;
static Arena arena;

static const char *const awkward_names[] = {
    "*/ \"x\" <b>=1",
    "=1+1",
    "+a",
    "-inf",
    "@SUM(A1)",
    "'=quoted",
    "two\nlines",
    "end\\",
    "?\?/ ?\?= ?\?)",
    "%s%n @ $",
    "caf\303\251\0011",
    "</script><script>",
};

/* Prints what the look-ups of the table with the prefix "one" return. The second file shows that a
 * header links twice, and lives beside another. */
static const char main_source[] =
    "#include \"one.h\"\n#include \"one.h\"\n#include \"two.h\"\n#include <stdio.h>\n"
    "int other(void);\n"
    "static void show(one_op op, int generic) {\n"
    "    const one_entry *entry = generic ? one_find_generic(&op) : one_find(&op);\n"
    "    if (!entry) { puts(\"miss\"); return; }\n"
    "    printf(\"%s|%g %s|%d %d|\", entry->key, entry->time_us, one_source_name(entry->source),\n"
    "           entry->count, entry->threads);\n"
    "    for (int i = 0; i < entry->name_count; i++) printf(\"%s|\", entry->names[i]);\n"
    "    puts(\"\");\n"
    "}\n"
    "static void show_knob(const one_entry *entry, const char *name) {\n"
    "    const one_knob *knob = one_find_knob(entry, name);\n"
    "    if (knob) printf(\"%d %s\\n\", knob->value, knob->label ? knob->label : \"-\");\n"
    "}\n"
    "int main(void) {\n"
    "    one_op op = one_matmul(ONE_FP32, 7777, 1, 1);\n"
    "    puts(one_hardware()->identity);\n"
    "    show(op, 0);\n"
    "    show_knob(one_find(&op), \"absent\");\n"
    "#include \"queries.inc\"\n"
    "    return other() != ONE_ENTRY_COUNT + TWO_ENTRY_COUNT;\n"
    "}\n";
static const char other_source[] =
    "#include \"two.h\"\n#include \"one.h\"\n"
    "int other(void) { return ONE_ENTRY_COUNT + TWO_ENTRY_COUNT; }\n";

typedef struct {
    Text queries, expected;
} Check;

static const char *contents(const char *name) {
    char *text = file_read(scratch_path(name), 1 << 24, NULL, &error);
    assert_ok(text, error);
    const char *kept = arena_strdup(&arena, text);
    free(text);
    return kept;
}

static void write_header(const Table *table, const char *prefix, const char *name) {
    Text text = {0};
    assert_ok(table_format_header(table, prefix, &text, &error), error);
    scratch_file(name, text.data);
    text_free(&text);
}

/* The look-up of OP must give ENTRY, which may be NULL. */
static void expect_entry(Check *check, const Op *op, bool only_generic, const TableEntry *entry) {
    Text *code = &check->queries;
    text_printf(code, "op = one_conv2d(%d, %d, %d, %d, %d, %d, %d, %d, %d);\n", op->dtype, op->in_c,
                op->in_h, op->in_w, op->out_c, op->kh, op->kw, op->stride_h, op->pad_t);
    text_printf(code, "op.kind = %d; op.batch = %d; op.groups = %d; op.activation = %d;\n",
                op->kind, op->batch, op->groups, op->activation);
    text_printf(code, "op.stride_w = %d; op.dilation_h = %d; op.dilation_w = %d;\n", op->stride_w,
                op->dilation_h, op->dilation_w);
    text_printf(code, "op.pad_l = %d; op.pad_b = %d; op.pad_r = %d; op.const_b = %d;\n", op->pad_l,
                op->pad_b, op->pad_r, op->const_b);
    text_printf(code, "op.asymmetric_weights = %d; op.residual = %d; op.residual_relu = %d;\n",
                op->asymmetric_weights, op->residual, op->residual_relu);
    text_printf(code, "show(op, %d);\n", only_generic);
    if (!entry) {
        text_printf(&check->expected, "miss\n");
        return;
    }
    text_printf(&check->expected, "%s|%g %s|%d %d|", entry->key, entry->time_us,
                source_name(entry->source), entry->count, entry->threads);
    for (int i = 0; i < entry->name_count; i++)
        text_printf(&check->expected, "%s|", entry->names[i]);
    text_printf(&check->expected, "\n");
}

/* Each knob of ENTRY, by name and as a field. */
static void expect_knobs(Check *check, const TableEntry *entry) {
    const char *found = entry->op.varying ? "one_find_generic(&op)" : "one_find(&op)";
    cJSON *config = cJSON_Parse(entry->config);
    for (const cJSON *knob = config->child; knob; knob = knob->next) {
        bool is_choice = cJSON_IsString(knob);
        text_printf(&check->queries, "show_knob(%s, \"%s\"); printf(\"%%%c\\n\", %s->config.%s);\n",
                    found, knob->string, is_choice ? 's' : 'd', found, knob->string);
        if (is_choice)
            text_printf(&check->expected, "-1 %s\n%s\n", knob->valuestring, knob->valuestring);
        else
            text_printf(&check->expected, "%d -\n%d\n", knob->valueint, knob->valueint);
    }
    cJSON_Delete(config);
}

static Check expect_every_row(const Table *table) {
    Check check = {0};
    text_printf(&check.expected, "%s\nmiss\n", table->hardware.identity);
    for (int i = 0; i < table->entry_count; i++) {
        const TableEntry *entry = &table->entries[i];
        expect_entry(&check, &entry->op, entry->op.varying, entry);
        expect_knobs(&check, entry);
    }
    return check;
}

/* Runs CHECK, which it frees, on one.h as C and as C++. */
static void run_check(Check *check) {
    static const char *const compilers[] = {"gcc -std=c99", "g++ -std=c++98 -x c++",
                                            "clang -std=c99", "clang++ -std=c++17 -x c++"};
    write_header(&(Table){0}, "two_", "two.h");
    scratch_file("main.c", main_source);
    scratch_file("other.c", other_source);
    scratch_file("queries.inc", text_string(&check->queries));
    for (int i = 0; i < COUNT_OF(compilers); i++) {
        expect_shell(0,
                     "cd '%s' && %s -Wall -Wextra -pedantic -Wshadow -Wconversion -Werror main.c "
                     "other.c -o check && ./check > printed",
                     scratch_path(""), compilers[i]);
        assert_string_equal(contents("printed"), check->expected.data);
    }
    text_free(&check->queries);
    text_free(&check->expected);
}

/* Tunes WORKLOAD into FOLDER, checks its header, and reads its table. */
static void check_export(const char *workload, const char *hardware, const char *folder,
                         Table *table) {
    const char *out = scratch_path(folder);
    assert_cli(
        cli_run("tune", workload, "--out", out, "--device=none", "--threads=1", "--hw", hardware),
        0, "");
    assert_cli(cli_run("export", out, "--format=c", "--prefix=one", "--out", scratch_path("one.h")),
               0, "Wrote");
    assert_ok(table_read_or_folder(out, table, &error), error);
    Check check = expect_every_row(table);
    run_check(&check);
}

static void every_row_is_found_on_every_target(void **state) {
    (void)state;
    static const char *const chips[] = {"rk3588-a76", "rk3588", "npu-256"};
    const char *list = scratch_file(
        "ops.csv", "op,dtype,in_c,in_h,in_w,out_c,kh,kw,stride,pad,groups,m,k,n,activation,count\n"
                   "conv2d,int8,32,8,6,16,3,3,1,1,1,,,,relu,3\n"
                   "conv2d,int8,32,8,6,16,3,3,1,1,1,,,,none,1\n"
                   "conv2d,int8,32,8,6,32,3,3,2,0,32,,,,none,1\n"
                   "matmul,int8,,,,,,,,,,5,32,16,none,2\n");
    for (int i = 0; i < COUNT_OF(chips); i++) {
        Table table;
        check_export(list, chips[i], chips[i], &table);
        assert_int_equal(table.entry_count, 4);
        table_free(&table);
    }
}

static TableEntry made_entry(Op op, int number) {
    return (TableEntry){.key = arena_printf(&arena, "entry %d", number),
                        .op = op,
                        .count = 1,
                        .threads = 1,
                        .config = number % 2 ? "{\"rows\":4}" : "{\"order\":\"a\",\"row\":0}",
                        .source = (Source)(number % SOURCE_COUNT),
                        .time_us = number + 0.5,
                        .default_us = NAN};
}

static Op generic_matmul(int typical, int least, int most) {
    Op op = op_matmul(DTYPE_FP32, typical, 8, 8);
    op.varying = VARY_IN_W;
    op.least.sizes[2] = least;
    op.most.sizes[2] = most;
    return op;
}

static void specialised_comes_before_generic(void **state) {
    (void)state;
    TableEntry entries[] = {
        made_entry(generic_matmul(128, 2, 512), 0),
        made_entry(generic_matmul(16, 2, 64), 1),
        made_entry(op_matmul(DTYPE_FP32, 128, 8, 8), 2),
    };
    static const struct {
        int m, k, entry;
    } cases[] = {{128, 8, 2}, {127, 8, 0}, {512, 8, 0}, {513, 8, -1},
                 {1, 8, -1},  {2, 8, 1},   {60, 8, 0},  {100, 9, -1}};
    Table table = {.entries = entries, .entry_count = COUNT_OF(entries)}, back;
    assert_ok(hardware_load("rk3588-a76", &table.hardware, &error), error);
    assert_ok(table_write(&table, scratch_path("generic.json"), &error), error);
    assert_ok(table_read(scratch_path("generic.json"), &back, &error), error);
    write_header(&back, "one", "one.h");
    table_free(&back);
    Check check = expect_every_row(&table);
    for (int i = 0; i < COUNT_OF(cases); i++) {
        Op op = op_matmul(DTYPE_FP32, cases[i].m, cases[i].k, 8);
        expect_entry(&check, &op, false, cases[i].entry < 0 ? NULL : &entries[cases[i].entry]);
    }
    run_check(&check);
}

/* For a table of one layer. */
static const TableEntry *fittest_entry(const Table *table, const Op *op) {
    int generic = -1;
    for (int i = 0; i < table->entry_count; i++) {
        if (op_equal(&table->entries[i].op, op))
            return &table->entries[i];
        if (table->entries[i].op.varying)
            generic = i;
    }
    return generic < 0 ? NULL : &table->entries[generic];
}

static void tuned_ranges_reach_header_and_diff(void **state) {
    (void)state;
    ModelBuilder model = {.opset = 13};
    model_input(&model, "x", "rows,8");
    model_constant(&model, "w", 1, "8,16", NULL, sizeof(float) * 8 * 16);
    model_node(&model, "MatMul", "x,w", "y", "");
    model_output(&model, "y");
    const char *out = scratch_path("ranges");
    assert_cli(cli_run("tune", model_save(&model, "ranges.onnx"), "--dim=rows=4..50", "--out", out,
                       "--device=none", "--hw=rk3588-a76"),
               0, "");
    Table table;
    assert_ok(table_read_or_folder(out, &table, &error), error);
    write_header(&table, "one", "one.h");
    Check check = expect_every_row(&table);
    for (int rows = 1; rows <= 51; rows++) {
        Op op = op_matmul(DTYPE_FP32, rows, 8, 16);
        const TableEntry *best = rows <= 50 ? fittest_entry(&table, &op) : NULL;
        assert_true(best || rows > 50);
        expect_entry(&check, &op, false, best);
    }
    run_check(&check);
    table_free(&table);
    assert_contains(cli_run("diff", out, out).out, "\n  rows=1..50: ");
}

static void every_field_tells_operators_apart(void **state) {
    (void)state;
    Op base = op_conv2d(DTYPE_INT8, 4, 5, 6, 8, 1, 1), op = base;
    int *const sizes[] = {&op.batch,    &op.in_c,     &op.in_h,       &op.in_w,
                          &op.out_c,    &op.kh,       &op.kw,         &op.groups,
                          &op.pad_t,    &op.pad_l,    &op.pad_b,      &op.pad_r,
                          &op.stride_h, &op.stride_w, &op.dilation_h, &op.dilation_w};
    bool *const flags[] = {&op.const_b, &op.asymmetric_weights, &op.residual, &op.residual_relu};
    TableEntry entries[COUNT_OF(sizes) + COUNT_OF(flags) + 3];
    for (int i = 0; i < COUNT_OF(entries); i++) {
        op = base;
        if (i >= 3 + COUNT_OF(sizes))
            *flags[i - 3 - COUNT_OF(sizes)] ^= true;
        else if (i >= 3)
            ++*sizes[i - 3];
        op.dtype = i == 1 ? DTYPE_FP16 : op.dtype;
        op.kind = i == 2 ? OP_MATMUL : op.kind;
        entries[i] = made_entry(op, i);
    }
    char *long_name = memset(arena_alloc(&arena, 5001), '?', 5000);
    entries[0].names = (const char *const[]){long_name};
    entries[0].name_count = 1;
    Table table = {.entries = entries, .entry_count = COUNT_OF(entries)};
    write_header(&table, "one", "one.h");
    Check check = expect_every_row(&table);
    run_check(&check);
}

static void names_that_would_clash_are_refused(void **state) {
    (void)state;
    TableEntry entry = made_entry(op_matmul(DTYPE_FP32, 1, 2, 3), 0);
    Table table = {.entries = &entry, .entry_count = 1};
    write_header(&table, "same", "first.h");
    write_header(&(Table){0}, "same", "second.h");
    expect_shell(0,
                 "cd '%s' && cat first.h second.h | gcc -fsyntax-only -x c - 2>&1 | grep -q "
                 "'another --prefix'",
                 scratch_path(""));
    Text text = {0};
    assert_false(table_format_header(&table, "a-b", &text, &error));
    assert_contains(error.message, "prefix 'a-b'");
    entry.config = "{\"a; int b\":1}";
    assert_false(table_format_header(&table, "one", &text, &error));
    assert_contains(error.message, "entry 1: knob 'a; int b'");
    assert_int_equal(text.length, 0);
}

/* A chain of layers of different shapes, with the awkward names and then one that is not UTF-8. */
static const char *awkward_model(void) {
    ModelBuilder model = {.opset = 13};
    model_input(&model, "v0", "3,1");
    for (int i = 0; i <= COUNT_OF(awkward_names); i++) {
        const char *weights = arena_printf(&arena, "w%d", i);
        model_constant(&model, weights, 1, arena_printf(&arena, "%d,%d", i + 1, i + 2), NULL,
                       sizeof(float) * (i + 1) * (i + 2));
        model_node(&model, "MatMul", arena_printf(&arena, "v%d,%s", i, weights),
                   arena_printf(&arena, "v%d", i + 1), "");
        model.graph->node[i]->name =
            arena_strdup(&arena, i < COUNT_OF(awkward_names) ? awkward_names[i] : "bad\377\303");
    }
    model_node(&model, "Softmax", arena_printf(&arena, "v%d", COUNT_OF(awkward_names) + 1), "y",
               "");
    model.graph->node[model.graph->n_node - 1]->name = arena_strdup(&arena, "*/ \"x\"\n<b>=1 ?\?/");
    model_output(&model, "y");
    return model_save(&model, "awkward.onnx");
}

static void awkward_names_harm_nothing(void **state) {
    (void)state;
    const char *model = awkward_model(), *folder = scratch_path("awkward");
    Table table;
    OpList list;
    check_export(model, "rk3588-a76", "awkward", &table);
    assert_cli(cli_run("export", folder, "--format=csv", "--out", scratch_path("back.csv")), 0, "");
    assert_ok(oplist_read(scratch_path("back.csv"), &list, &error), error);
    assert_int_equal(list.row_count, COUNT_OF(awkward_names) + 1);
    for (int i = 0; i < list.row_count; i++) {
        const char *name = i < COUNT_OF(awkward_names) ? awkward_names[i] : "bad\uFFFD\uFFFD";
        assert_string_equal(table.entries[i].names[0], name);
        assert_string_equal(list.rows[i].name, name);
        assert_true(op_equal(&list.rows[i].op, &table.entries[i].op));
    }
    oplist_free(&list);
    table_free(&table);
    expect_shell(1, "cd '%s' && grep -E '^\"?[-+=@]' back.csv awkward/report.csv",
                 scratch_path(""));
    expect_shell(1, "cd '%s' && LC_ALL=C.UTF-8 grep -axv '.*' table.json report.*", folder);
    assert_contains(contents("awkward/report.csv"), "\n\"*/ \"\"x\"\" <b>=1\",");
    const char *page = contents("awkward/report.html");
    assert_contains(page, "*/ &quot;x&quot; &lt;b&gt;=1");
    assert_null(strstr(page, "<b>=1"));
    assert_null(strstr(page, "<script"));
    assert_cli(cli_run("run", model, "--repeat=1", "--output-dir", scratch_path("outputs")), 0, "");
}

/* The C library's converter is the oracle. */
static void repaired_text_is_utf8(void **state) {
    (void)state;
    static const char bytes[] = "a\x80\x8f\x90\x9f\xa0\xbf\xc0\xc2\xe0\xe1\xed\xf0\xf4\xf5\xff";
    Random random = {1};
    Text text = {0};
    for (int i = 0; i < property_cases(50000); i++)
        text_append(&text, &bytes[random_next(&random) % (sizeof bytes - 1)], 1);
    text_printf(&text, "a\u00e9\u20ac\U0001F600\U0010FFFF");
    utf8_repair(&text);
    assert_contains(text.data, "a\u00e9\u20ac\U0001F600\U0010FFFF");
    expect_shell(0, "iconv -f UTF-8 -t UTF-16 '%s' >/dev/null", scratch_file("random", text.data));
    text_free(&text);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_row_is_found_on_every_target),
        cmocka_unit_test(specialised_comes_before_generic),
        cmocka_unit_test(tuned_ranges_reach_header_and_diff),
        cmocka_unit_test(every_field_tells_operators_apart),
        cmocka_unit_test(names_that_would_clash_are_refused),
        cmocka_unit_test(awkward_names_harm_nothing),
        cmocka_unit_test(repaired_text_is_utf8),
    };
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    arena_free(&arena);
    return failures;
}
