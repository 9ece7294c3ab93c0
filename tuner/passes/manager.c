#include "tuner/passes/manager.h"

#include <string.h>
#include <strings.h>

#include "tuner/passes/dense.h"
#include "tuner/passes/list.h"
#include "tuner/passes/passes.h"
#include "tuner/passes/quant.h"

enum { DEFAULT_ROUNDS = 2 };

/* Rows that share a name are switched together. */
const PassRow pass_list[PASS_COUNT] = {
    {"order", pass_canonical, PASS_ONCE | PASS_REQUIRED},
    {"constants", pass_infer},
    {"no-ops", pass_no_ops},
    {"common", pass_common},
    {"dead", pass_dead},
    {"int8", pass_quantised, PASS_ONCE},
    {"float-weights", pass_float_weights, PASS_ONCE | PASS_REQUIRED},
    {"batch-norm", pass_fold_affine, PASS_ONCE},
    {"remap-batch-norm", pass_remap_batch_norm, PASS_ONCE | PASS_REQUIRED},
    {"pad", pass_fold_pad, PASS_ONCE},
    {"dense", pass_dense, PASS_ONCE | PASS_REQUIRED},
    {"pools", pass_pools, PASS_ONCE | PASS_REQUIRED},
    /* A second sweep would push an input's conversion on, past the skip connections. */
    {"layout", pass_layout, PASS_ONCE},
};

static void list_optional(Text *text) {
    for (int row = 0; row < PASS_COUNT; row++) {
        int first = 0;
        while (strcmp(pass_list[first].name, pass_list[row].name) != 0)
            first++;
        if (first == row && !(pass_list[row].flags & PASS_REQUIRED))
            text_printf(text, "%s%s", text->length ? ", " : "", pass_list[row].name);
    }
}

static bool apply_switch(const char *text, bool *skipped, Error *error) {
    size_t length = strcspn(text, "=");
    bool off = strcasecmp(text + length, "=off") == 0, found = false;
    if (!off && strcasecmp(text + length, "=on") != 0 && strcasecmp(text + length, "=default") != 0)
        return fail_input(error, "expected NAME=on or NAME=off, such as layout=off");
    for (int row = 0; row < PASS_COUNT; row++) {
        if (strlen(pass_list[row].name) != length ||
            strncasecmp(pass_list[row].name, text, length) != 0)
            continue;
        if (off && pass_list[row].flags & PASS_REQUIRED)
            return fail_input(error, "no model runs without that pass");
        skipped[row] = off;
        found = true;
    }
    if (found)
        return true;
    Text names = {0};
    list_optional(&names);
    error_set(error, ERROR_INPUT, "there is no such pass; choose from %s", text_string(&names));
    text_free(&names);
    return false;
}

static bool read_switches(const PassOptions *options, bool *skipped, Error *error) {
    for (int i = 0; options && i < options->switch_count; i++)
        if (!apply_switch(options->switches[i], skipped, error))
            return fail_within(error, "--pass %s", options->switches[i]);
    return true;
}

bool passes_check(const PassOptions *options, Error *error) {
    bool skipped[PASS_COUNT] = {0};
    return read_switches(options, skipped, error);
}

/* Most passes find nothing to do, and then the last order and verdict still hold. */
static bool run_verified(Graph *graph, const char *name, Pass *run, Error *error) {
    int64_t revision = graph->revision;
    return (run(graph, error) && (graph->revision == revision ||
                                  (graph_sort(graph, error) && graph_verify(graph, error)))) ||
           fail_within(error, "pass %s", name);
}

bool passes_run(Graph *graph, const PassOptions *options, Error *error) {
    bool skipped[PASS_COUNT] = {0};
    if (!read_switches(options, skipped, error))
        return false;
    const PassRow *list = options && options->list ? options->list : pass_list;
    int rounds = options && options->rounds > 0 ? options->rounds : DEFAULT_ROUNDS;
    for (int round = 0; round < rounds; round++)
        for (int row = 0; row < PASS_COUNT; row++)
            if (!skipped[row] && (round == 0 || !(pass_list[row].flags & PASS_ONCE)) &&
                !run_verified(graph, pass_list[row].name, list[row].run, error))
                return false;
    if (!run_verified(graph, "order", pass_canonical, error))
        return false;
    dense_warn_of_rest(graph);
    return true;
}
