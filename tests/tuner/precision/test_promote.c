/* The rewrite alone, on every choice of a small network's layers. */
#include "base/memory.h"
#include "tests/support/support.h"
#include "tests/tuner/precision/flawed_network.h"
#include "tuner/precision/promote.h"

enum { CHAIN_LAYERS = 5, POOL = 2 };

static int count_nodes(const Graph *graph, const char *type) {
    int count = 0;
    for (int i = 0; i < graph->order_count; i++)
        count += node_is(&graph->nodes[graph->order[i]], type);
    return count;
}

/* The input and each result are quantised if an int8 layer computes or reads them. */
static int needed_quantisers(const bool *moved) {
    bool in_float[CHAIN_LAYERS + 1] = {[CHAIN_LAYERS] = true};
    for (int i = 0; i < CHAIN_LAYERS; i++)
        in_float[i] = moved[i == POOL ? i - 1 : i];
    int count = !in_float[0];
    for (int i = 0; i < CHAIN_LAYERS; i++)
        count += !in_float[i] || !in_float[i + 1];
    return count;
}

static void check_choices(NetworkForm form) {
    Error error;
    Pairing pairing;
    ShapeOptions shapes = {(const char *const[]){"x=1x16x8x8"}, 1};
    assert_ok(pairing_load(chain_network(FORM_FLOAT, FLAW_NONE), chain_network(form, FLAW_NONE),
                           &shapes, &pairing, &error),
              error);
    assert_int_equal(pairing.layer_count, CHAIN_LAYERS);
    for (unsigned choice = 0; choice < 1U << CHAIN_LAYERS; choice++) {
        bool moved[CHAIN_LAYERS];
        int convolutions = 0;
        for (int i = 0; i < CHAIN_LAYERS; i++) {
            moved[i] = i != POOL && choice >> i & 1;
            convolutions += moved[i];
        }
        Graph mixed;
        assert_ok(promote_layers(&pairing, moved, NULL, &mixed, &error), error);
        assert_int_equal(count_nodes(&mixed, "QuantizeLinear"), needed_quantisers(moved));
        assert_int_equal(count_nodes(&mixed, "Conv"), 4);
        assert_int_equal(count_nodes(&mixed, "Relu"), convolutions);
        assert_string_equal(mixed.values[mixed.outputs[0]].name, "y");
        graph_free(&mixed);
    }
    pairing_free(&pairing);
}

static void no_needless_quantiser_stays(void **state) {
    (void)state;
    check_choices(FORM_QDQ);
    check_choices(FORM_QOPERATOR);
}

static void only_a_bad_scale_is_replaced(void **state) {
    (void)state;
    LayerValue output = {.scale = 0.1, .zero_point = 0, .lowest = -128, .highest = 127};
    Quantisation fitted;
    assert_false(promote_rescale(&output, (ValueRange){-10, 11}, &fitted));
    assert_false(promote_rescale(&output, (ValueRange){0, 0}, &fitted));
    static const ValueRange bad[] = {{-0.5, 1}, {0, 100}, {-90, -3}};
    for (const ValueRange *range = bad; range < bad + COUNT_OF(bad); range++) {
        assert_true(promote_rescale(&output, *range, &fitted));
        assert_true((INT8_MIN - fitted.zero_point) * (double)fitted.scale <= range->low);
        assert_true((INT8_MAX - fitted.zero_point) * (double)fitted.scale >= range->high);
        assert_true(fitted.scale < (range->high - range->low) / 128);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_needless_quantiser_stays),
        cmocka_unit_test(only_a_bad_scale_is_replaced),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
