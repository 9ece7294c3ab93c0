/* Hand-written commands on npu-256: issue 2, start 4, latency 100, 8 bytes a cycle, bursts of 16.
 */
#include "base/half.h"
#include "base/memory.h"
#include "base/random.h"
#include "hw/dma/calls.h"
#include "hw/dma/footprint.h"
#include "hw/dma/simulator.h"
#include "hw/hardware.h"
#include "tests/support/support.h"

enum { BYTES = 8192 };

static Hardware chip;
static DmaSimulator *simulator;
static Npu *npu;
static DmaEvent events[4];
static DmaTrace trace = {events, COUNT_OF(events)};
static int8_t x[BYTES];
static union {
    int8_t bytes[BYTES];
    int32_t ints[BYTES / 4];
    float floats[BYTES / 4];
} y;

static int tear_down(void **state) {
    (void)state;
    dma_simulator_free(simulator);
    simulator = NULL;
    return 0;
}

static void begin(void) {
    tear_down(NULL);
    simulator = dma_simulator_new(&chip.dma, &trace);
    dma_simulator_allow(simulator, "x", x, sizeof x, false);
    dma_simulator_allow(simulator, "y", &y, sizeof y, true);
    npu = dma_simulator_begin(simulator);
}

static int set_up(void **state) {
    (void)state;
    bool ok = hardware_load("npu-256", &chip, &(Error){0});
    begin();
    return !ok;
}

static void succeeds(void) {
    Error error;
    assert_ok(dma_simulator_end(simulator, &error), error);
    npu = dma_simulator_begin(simulator);
}

static void fails(const char *message) {
    Error error;
    assert_false(dma_simulator_end(simulator, &error));
    assert_contains(error.message, message);
    npu = dma_simulator_begin(simulator);
}

static NpuTicket load(int channel, int sram, int bytes) {
    return npu_start_load(npu, x, &(NpuTransfer){channel, sram, bytes});
}

static NpuTicket store(int channel, int sram, int bytes) {
    return npu_start_store(npu, &y, &(NpuTransfer){channel, sram, bytes});
}

static NpuTicket copy(int to, int from, int bytes) {
    return npu_start_vector(npu,
                            &(NpuVector){NPU_COPY, 1, bytes, {NPU_INT8, to}, {NPU_INT8, from}});
}

static void a_chain_takes_the_cycles_of_the_rules(void **state) {
    (void)state;
    /* Issued at 2, on the bus from 102 to 134. */
    NpuTicket weights = load(0, 0, 256);
    /* Four runs of one burst wait for the bus: 134 to 142. */
    npu_wait(npu, npu_start_load(npu, x, &(NpuTransfer){1, 256, 5, {{4, 16, 5}}}));
    npu_wait(npu, weights);
    /* Issued at 144; 4 + 1 * 2 * 4 cycles end at 156. */
    NpuProduct product = {
        NPU_INT8,
        256,
        0,
        512,
        .clear = 1,
        .loops = {{5, 1, 1, 0, NPU_ON_ROWS}, {20, 0, 5, 4, NPU_ON_COLUMNS}, {4, 5, 0, 80}}};
    npu_wait(npu, npu_start_array(npu, &product));
    /* Issued at 158; 4 + 80 / 16 cycles end at 167. */
    NpuVector narrow = {NPU_COPY, 1, 80, {NPU_INT8, 512}, {NPU_INT32, 512}};
    npu_wait(npu, npu_start_vector(npu, &narrow));
    /* Issued at 169; the rows are one run of five bursts, which ends at 279. */
    npu_wait(npu, npu_start_store(npu, &y, &(NpuTransfer){0, 512, 20, {{1, 7}, {4, 20, 20}}}));
    succeeds();
    DmaCounts counts = dma_simulator_counts(simulator);
    DmaCounts expected = {.cycles = 279,
                          .mac_busy_cycles = 8,
                          .dma_busy_cycles = 50,
                          .vector_busy_cycles = 5,
                          .stall_cycles = 271,
                          .macs = 400,
                          .read_bytes = 276,
                          .written_bytes = 80,
                          .transfers = 3,
                          .sram_bytes = 832};
    assert_memory_equal(&counts, &expected, sizeof counts);
    assert_true(trace.truncated && trace.count == 4);
    assert_memory_equal(&events[1], (&(DmaEvent){1, DMA_EVENT_LOAD, 4, 134, 142}), sizeof *events);
}

static void a_transfer_overtakes_one_queued_on_another_channel(void **state) {
    (void)state;
    load(0, 0, 8);                      /* ends at 104 */
    NpuTicket queued = load(0, 8, 8);   /* ready at 204 */
    NpuTicket late = load(1, 16, 1024); /* on the bus from 106 to 234 */
    npu_wait(npu, queued);
    npu_wait(npu, late);
    succeeds();
    assert_int_equal(events[2].end, 234);
    assert_int_equal(dma_simulator_counts(simulator).cycles, 236);
}

static void hazards_follow_from_the_waits(void **state) {
    (void)state;
    load(0, 0, 16);
    npu_wait(npu, load(1, 64, 4096)); /* long enough for the first to have ended */
    copy(32, 15, 1);
    fails("read before its wait: command 3 (vector) reads SRAM [15, 16), which pending command 1 "
          "(load on channel 0) writes");
    npu_wait(npu, load(0, 0, 16));
    copy(32, 0, 16);
    load(0, 8, 16);
    fails("overwrite of a buffer in use: command 3 (load on channel 0) writes SRAM [8, 16), which "
          "pending command 2 (vector) reads");
    load(0, 0, 16);
    load(1, 15, 16);
    fails("writes SRAM [15, 16), which pending command 1 (load on channel 0) writes");
    load(0, 0, 16);
    store(0, 0, 16);
    npu_start_load(npu, y.bytes + 4, &(NpuTransfer){1, 32, 16});
    fails("reads y [4, 16), which pending command 2 (store on channel 0) writes");
    load(0, 0, 16);
    fails("returned with command 1 (load on channel 0) pending");
}

static void interleaved_bytes_and_shared_reads_are_no_hazard(void **state) {
    (void)state;
    NpuTicket even = npu_start_load(npu, x, &(NpuTransfer){0, 0, 1, {{8, 1, 2}}});
    npu_wait(npu, npu_start_load(npu, x, &(NpuTransfer){1, 1, 1, {{8, 1, 2}}}));
    npu_wait(npu, even);
    npu_wait(npu, even);
    npu_wait(npu, 0);
    NpuTicket reader = store(0, 0, 16);
    copy(16, 0, 16);
    npu_wait(npu, copy(32, 16, 16));
    npu_wait(npu, reader);
    succeeds();
}

static void commands_stay_within_the_chip_and_the_buffers(void **state) {
    (void)state;
    load(0, 32760, 9);
    fails("SRAM overflow: command 1 (load on channel 0) touches SRAM [32760, 32769)");
    npu_wait(npu, load(0, 0, 16));
    succeeds();
    npu_wait(npu, load(0, 0, 8));
    store(0, 0, 16);
    fails("never written: command 2 (store on channel 0) reads SRAM [8, 16)");
    load(0, 0, BYTES + 1);
    fails("DRAM access to [0, 8193) of 'x'");
    npu_start_load(npu, &chip, &(NpuTransfer){0, 0, 1});
    fails("outside the program's buffers");
    npu_start_store(npu, x, &(NpuTransfer){0, 0, 1});
    fails("'x' may only be read");
    load(2, 0, 1);
    fails("(load on channel 2): the chip has no such channel");
    load(0, 0, -1);
    fails("a count or size is -1");
    npu_start_array(npu, &(NpuProduct){NPU_FP16});
    fails("array has no fp16");
    npu_start_array(npu, &(NpuProduct){NPU_INT8, .loops = {{2, 1, 1, 4, NPU_ON_ROWS}}});
    fails("loop 0 is on rows");
    npu_start_array(npu, &(NpuProduct){NPU_INT8, 2, 8, 0});
    fails("its sums overlap its input");
    npu_start_vector(npu, &(NpuVector){NPU_GELU, 1, 1});
    fails("no gelu unit");
    npu_wait(npu, 1000);
    fails("which no command has");
}

static void only_a_checked_kernel_fails_on_overflow(void **state) {
    (void)state;
    memset(x, -128, sizeof x);
    for (int checked = 0; checked < 2; checked++) {
        if (checked)
            npu_check_overflow(npu);
        npu_wait(npu, load(0, 0, 1));
        /* 2^17 terms of 2^14. */
        npu_wait(npu, npu_start_array(npu, &(NpuProduct){NPU_INT8, 0, 0, 4, 0, 1, {{1 << 17}}}));
        npu_wait(npu, store(0, 4, 4));
        checked ? fails("command 2 (array): int32 overflow of the sum at SRAM 4") : succeeds();
        assert_int_equal(y.ints[0], INT32_MIN);
    }
}

/* Runs VECTOR on the first BYTES of DATA, and leaves them in Y. */
static void run_vector(const void *data, int bytes, NpuVector vector) {
    memcpy(x, data, (size_t)bytes);
    npu_wait(npu, load(0, 0, bytes));
    npu_wait(npu, npu_start_vector(npu, &vector));
    npu_wait(npu, store(0, 0, bytes));
    succeeds();
}

static void the_vector_unit_rounds_saturates_and_goes_in_order(void **state) {
    (void)state;
    NpuOperand bytes = {NPU_INT8}, floats = {NPU_FP32};
    NpuOperand one = {.is_constant = 1, .constant = 1}, half = {.is_constant = 1, .constant = 0.5F};
    run_vector((int32_t[]){0, 2, 4, 999, -999}, 20,
               (NpuVector){NPU_REQUANTISE, 1, 5, bytes, {NPU_INT32}, one, half, 3, -9, 100});
    assert_memory_equal(y.bytes, ((int8_t[]){3, 5, 5, 100, -9}), 5);
    run_vector((int8_t[]){10, 20}, 2,
               (NpuVector){NPU_ADD_QUANTISED,
                           1,
                           1,
                           bytes,
                           bytes,
                           {NPU_INT8, 1},
                           .zero = 1,
                           .low = -128,
                           .high = 127,
                           .a_zero = 2,
                           .b_zero = 4,
                           .a_gain = 2,
                           .b_gain = 0.25F});
    assert_int_equal(y.bytes[0], 21);
    run_vector((int8_t[]){125, 0, 0, 0}, 4, (NpuVector){NPU_ADD, 1, 3, {NPU_INT8, 1}, bytes, one});
    assert_memory_equal(y.bytes, ((int8_t[]){125, 126, 127, 127}), 4);
    run_vector((int8_t[257]){-127, [2] = 42}, 257,
               (NpuVector){NPU_SILU, 1, 1, bytes, bytes, {NPU_INT8, 1}});
    assert_int_equal(y.bytes[0], 42);
    run_vector((float[]){1}, 4, (NpuVector){NPU_SILU, 1, 1, floats, floats});
    assert_float_equal(y.floats[0], 0.7310586, 1e-6);
}

static void add_plainly(const NpuProduct *product, int depth, int input, int weights, int sums,
                        double *expected) {
    if (depth == NPU_ARRAY_LOOPS && product->type == NPU_INT8) {
        expected[sums / 4] += (x[input] - product->input_zero) * x[weights];
    } else if (depth == NPU_ARRAY_LOOPS) {
        uint16_t a, b;
        memcpy(&a, x + input, sizeof a);
        memcpy(&b, x + weights, sizeof b);
        expected[sums / 4] += half_to_float(a) * half_to_float(b);
    } else {
        const NpuArrayLoop *loop = &product->loops[depth];
        for (int i = 0; i < loop->count; i++)
            add_plainly(product, depth + 1, input + i * loop->input, weights + i * loop->weights,
                        sums + i * loop->sums, expected);
    }
}

static int random_stride(Random *random, int size) {
    return random_between(random, 0, 2) ? size * random_between(random, -9, 9) : 0;
}

static void products_with_any_strides_equal_plain_loops(void **state) {
    (void)state;
    chip.dma.step_cycles[DTYPE_FP16] = 2;
    begin();
    Random random = {7};
    for (int round = 0; round < property_cases(100); round++) {
        int size = 1 + round % 2;
        for (int i = 0; i < BYTES; i += 2) {
            uint16_t bits = size == 1 ? (uint16_t)random_next(&random)
                                      : half_from_float((float)random_between(&random, -9, 9));
            memcpy(x + i, &bits, sizeof bits);
        }
        NpuProduct product = {size == 1 ? NPU_INT8 : NPU_FP16,    2000, 6000, BYTES + 4096,
                              random_between(&random, -128, 127), 1};
        for (int i = 0; i < NPU_ARRAY_LOOPS; i++)
            product.loops[i] =
                (NpuArrayLoop){random_between(&random, 1, 4), random_stride(&random, size),
                               random_stride(&random, size), random_stride(&random, 4)};
        npu_wait(npu, load(0, 0, BYTES));
        NpuVector zero = {NPU_COPY, 1, BYTES, {NPU_INT8, BYTES}, {.is_constant = 1}};
        npu_wait(npu, npu_start_vector(npu, &zero));
        for (int pass = 0; pass < 3; pass++) {
            product.clear = pass < 2;
            npu_wait(npu, npu_start_array(npu, &product));
        }
        npu_wait(npu, store(0, BYTES, BYTES));
        succeeds();
        double expected[BYTES / 4] = {0};
        add_plainly(&product, 0, 2000, 6000, 4096, expected);
        for (int i = 0; i < BYTES / 4; i++)
            assert_true(2 * expected[i] == (size == 1 ? y.ints[i] : (double)y.floats[i]));
    }
}

static Footprint random_footprint(Random *random, char *map) {
    FootprintLoop loops[3];
    for (int i = 0; i < 3; i++)
        loops[i] = (FootprintLoop){random_between(random, 1, 4), random_between(random, -24, 24)};
    int base = random_between(random, 230, 260), run = random_between(random, 1, 3);
    for (int i = 0; i < loops[0].count; i++)
        for (int j = 0; j < loops[1].count; j++)
            for (int k = 0; k < loops[2].count; k++)
                memset(map + base + i * loops[0].stride + j * loops[1].stride + k * loops[2].stride,
                       1, (size_t)run);
    return footprint_make(base, run, loops, 3);
}

static void footprints_are_exact_to_the_byte(void **state) {
    (void)state;
    Random random = {1};
    for (int round = 0; round < property_cases(3000); round++) {
        char in_a[512] = {0}, in_b[512] = {0}, marked[512] = {0};
        Footprint a = random_footprint(&random, in_a), b = random_footprint(&random, in_b);
        footprint_mark(&a, marked);
        assert_memory_equal(marked, in_a, sizeof marked);
        bool meet = false, outside = false;
        for (int i = 0; i < COUNT_OF(marked); i++) {
            meet |= in_a[i] && in_b[i];
            outside |= in_a[i] && !in_b[i];
        }
        ByteRange range;
        assert_int_equal(footprint_find_unmarked(&a, in_b, &range), outside);
        assert_int_equal(footprints_meet(&a, &b, &range), meet);
        for (int64_t i = meet ? range.first : 0; meet && i < range.end; i++)
            assert_true(in_a[i] && in_b[i]);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    const struct CMUnitTest tests[] = {
        TEST(a_chain_takes_the_cycles_of_the_rules),
        TEST(a_transfer_overtakes_one_queued_on_another_channel),
        TEST(hazards_follow_from_the_waits),
        TEST(interleaved_bytes_and_shared_reads_are_no_hazard),
        TEST(commands_stay_within_the_chip_and_the_buffers),
        TEST(only_a_checked_kernel_fails_on_overflow),
        TEST(the_vector_unit_rounds_saturates_and_goes_in_order),
        TEST(products_with_any_strides_equal_plain_loops),
        TEST(footprints_are_exact_to_the_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
