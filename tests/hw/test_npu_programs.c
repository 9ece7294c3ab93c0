/* NPU programs through the executor and the agent, on the emulator. */
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "hw/agent/npu_bench.h"
#include "hw/emulator/board.h"
#include "hw/rknpu/task.h"
#include "hw/runtime/executor.h"
#include "hw/wire.h"
#include "tests/hw/mock_counters.h"
#include "tests/hw/specimens.h"
#include "tests/support/support.h"

enum { HEIGHT = 20, WIDTH = 24, CHANNELS = 32, CUBE = HEIGHT * WIDTH * CHANNELS, STEP_US = 100 };

static const char add_one[] =
    "void add_one(signed char **a, const long *n, void *scratch, int part, int parts) {\n"
    "  for (long i = part; i < n[0]; i += parts) a[1][i] = a[0][i] + 1;\n"
    "}\n";

static const TimingOptions options = {.min_runs = 5, .max_runs = 5, .deadline_s = 10};
static const char *const emulators[] = {"rknpu-emu:rknpu", "rknpu-emu:rocket"};
static Blob *module;

typedef enum {
    SOUND,
    SERIAL,
    NO_WAIT,
    NO_WRITE_LISTED,
    OVERRUNS,
    REUSES_NOTHING,
    HALF_SYNCED
} Flaw;

/* For each core: the CPU adds one to a cube, a job copies it, and the CPU adds one again. */
typedef struct {
    Program program;
    Candidate candidate;
} Sample;

static Blob *ramp(size_t size, int first) {
    Blob *blob = blob_new(size, &(Error){0});
    for (size_t i = 0; i < size; i++)
        ((int8_t *)blob->data)[i] = (int8_t)(first + i % 101);
    return blob;
}

static int add_constant(Program *program, const char *name, int space, const void *data,
                        size_t size) {
    Blob *blob = blob_copy(data, size, &(Error){0});
    int buffer = program_add_npu_buffer(program, name, BUFFER_CONSTANT, space, size, blob);
    blob_release(blob);
    return buffer;
}

static int add_call(Program *program, BufferRef from, BufferRef to) {
    CpuCall call = {0, "add_one", (BufferRef[]){from, to}, 2, {CUBE}, 0, 2, STEP_US};
    int step = program_add_call(program, "add one", &call);
    program_add_read(program, step, (BufferRange){from.buffer, from.offset, CUBE});
    program_add_write(program, step, (BufferRange){to.buffer, to.offset, CUBE});
    return step;
}

static int add_copy(Program *program, int queue, int from, int to, Flaw flaw) {
    RknpuConv task = {RKNPU_INT8,
                      false,
                      HEIGHT,
                      WIDTH,
                      HEIGHT,
                      WIDTH,
                      CHANNELS,
                      1,
                      1,
                      1,
                      1,
                      1,
                      1,
                      .epilogue = {RKNPU_BIAS, .gain = {16384, 14}},
                      .out_rows = HEIGHT,
                      .kernels = CHANNELS,
                      .data_banks = 6,
                      .weight_reuse = flaw == REUSES_NOTHING};
    task.at[RKNPU_AT_OUTPUT] = flaw == OVERRUNS ? RKNPU_ATOM : 0;
    uint64_t words[RKNPU_TASK_WORDS];
    RknpuAddresses addresses;
    Error error;
    assert_ok(rknpu_task_encode(&task, words, &addresses, &error), error);
    int8_t identity[CHANNELS][CHANNELS] = {0};
    for (int i = 0; i < CHANNELS; i++)
        identity[i][i] = 1;
    int space = program->buffers[from].space,
        places[RKNPU_AT_COUNT] = {[RKNPU_AT_INPUT] = from, [RKNPU_AT_OUTPUT] = to};
    places[RKNPU_AT_WEIGHTS] = add_constant(program, "weights", space, identity, sizeof identity);
    places[RKNPU_AT_BIAS] =
        add_constant(program, "bias", space, (int32_t[CHANNELS]){0}, 4 * CHANNELS);
    Relocation relocations[RKNPU_MAX_TASK_ADDRESSES];
    for (int i = 0; i < addresses.count; i++) {
        int word = addresses.items[i].word;
        relocations[i] =
            (Relocation){word, {places[addresses.items[i].place], rknpu_word_value(words[word])}};
    }
    NpuJob job = {add_constant(program, "commands", space, words, sizeof words),
                  &(JobTask){0, RKNPU_TASK_WORDS}, 1, relocations, addresses.count};
    int step = program_add_job(program, "copy", queue, &job);
    program_add_read(program, step, (BufferRange){from, 0, CUBE});
    program_add_write(program, step, (BufferRange){to, 0, flaw == HALF_SYNCED ? CUBE / 2 : CUBE});
    return step;
}

static void add_last_call(Program *program, int job, BufferRef to, Flaw flaw) {
    int step = add_call(program, (BufferRef){program->steps[job].writes->buffer}, to);
    if (flaw != NO_WAIT)
        program_add_wait(program, step, job);
}

static void make_sample(Sample *sample, Blob *code, RknpuDriverKind driver, Flaw flaw) {
    Program *program = &sample->program;
    *program = (Program){.threads = 2};
    Blob *input = ramp(NPU_MAX_CORES * CUBE, -50);
    int x = program_add_buffer(program, "x", BUFFER_INPUT, input->size, input);
    int y = program_add_buffer(program, "y", BUFFER_OUTPUT, input->size, NULL), jobs[NPU_MAX_CORES];
    program_add_module(program, code);
    for (int core = 0; core < NPU_MAX_CORES; core++) {
        int space = SPACE_NPU + (driver == RKNPU_DRIVER_ROCKET ? core : 0);
        int from = program_add_npu_buffer(program, "from", BUFFER_TEMPORARY, space, CUBE, NULL);
        int to = program_add_npu_buffer(program, "to", BUFFER_TEMPORARY, space, CUBE, NULL);
        int call = add_call(program, (BufferRef){x, (size_t)core * CUBE}, (BufferRef){from});
        program->steps[call].write_count = flaw != NO_WRITE_LISTED;
        jobs[core] = add_copy(program, core + 1, from, to, flaw);
        program_add_wait(program, jobs[core], call);
        if (flaw == SERIAL)
            add_last_call(program, jobs[core], (BufferRef){y, (size_t)core * CUBE}, flaw);
    }
    for (int core = 0; flaw != SERIAL && core < NPU_MAX_CORES; core++)
        add_last_call(program, jobs[core], (BufferRef){y, (size_t)core * CUBE}, flaw);
    sample->candidate = (Candidate){program, {y, DTYPE_INT8, ramp(input->size, -48)}};
    blob_release(input);
}

static bool time_flaws(Device *device, Blob *code, const Flaw *flaws, int count, Timing *timings,
                       Error *error) {
    Sample samples[8];
    Candidate candidates[8] = {0};
    for (int i = 0; i < count; i++) {
        make_sample(&samples[i], code, device->hardware.rknpu.driver, flaws[i]);
        candidates[i] = samples[i].candidate;
    }
    bool ok = device->time(device, candidates, count, &options, timings, error);
    for (int i = 0; i < count; i++)
        specimen_free(&samples[i].program, &samples[i].candidate);
    return ok;
}

static Device *open_device(const char *spec) {
    Error error;
    Device *device = device_open(spec, &error);
    assert_ok(device, error);
    return device;
}

static void check_sound(const Timing *timing, const Hardware *hardware) {
    assert_string_equal(timing->detail, "");
    assert_int_equal(timing->runs, 1);
    assert_float_equal(timing->cpu_us, 2 * NPU_MAX_CORES * STEP_US, 1e-3);
    assert_float_equal(timing->cpu_us + timing->npu_us, timing->time_us, 1e-3);
    assert_float_equal(timing->conditions.npu_mhz, hardware->rknpu.mhz, 1e-3);
    assert_int_equal(timing->counts.macs, NPU_MAX_CORES * CUBE * CHANNELS);
    assert_int_equal(timing->counts.read_bytes, NPU_MAX_CORES * (CUBE + CHANNELS * (CHANNELS + 4)));
    assert_int_equal(timing->counts.written_bytes, NPU_MAX_CORES * CUBE);
    assert_int_equal(timing->counts.tasks, NPU_MAX_CORES);
    assert_int_equal(timing->counts.submits, NPU_MAX_CORES);
    assert_int_equal(timing->counts.syncs, 2 * NPU_MAX_CORES);
}

/* Gives the time of the sound program. */
static double check_device(const char *spec, Blob *code, RknpuDriverKind driver) {
    static const Flaw flaws[] = {SOUND,    SERIAL,         NO_WAIT,     NO_WRITE_LISTED,
                                 OVERRUNS, REUSES_NOTHING, HALF_SYNCED, SOUND};
    Device *device = open_device(spec);
    assert_int_equal(device->source, SOURCE_EMULATED);
    assert_true(device->deterministic);
    assert_string_equal(device->hardware.identity, hardware_rk3588(driver).identity);
    Timing timings[COUNT_OF(flaws)];
    Error error;
    assert_ok(time_flaws(device, code, flaws, COUNT_OF(flaws), timings, &error), error);
    check_sound(&timings[SOUND], &device->hardware);
    check_sound(&timings[SERIAL], &device->hardware);
    assert_true(timings[SOUND].npu_us > 0 && timings[SOUND].npu_us < timings[SERIAL].npu_us);
    assert_true(timings[SOUND].time_us == timings[COUNT_OF(flaws) - 1].time_us);
    bool syncs_wait = driver == RKNPU_DRIVER_ROCKET;
    assert_int_equal(timings[NO_WAIT].outcome, syncs_wait ? OUTCOME_OK : OUTCOME_WRONG_RESULT);
    assert_int_equal(timings[NO_WRITE_LISTED].outcome, OUTCOME_BROKE_RULE);
    assert_contains(timings[NO_WRITE_LISTED].detail, "sync");
    assert_contains(timings[OVERRUNS].detail, "outside buffer 'to'");
    assert_int_equal(timings[REUSES_NOTHING].outcome, OUTCOME_BROKE_RULE);
    assert_contains(timings[REUSES_NOTHING].detail, "reuse");
    assert_int_equal(timings[HALF_SYNCED].outcome, syncs_wait ? OUTCOME_OK : OUTCOME_BROKE_RULE);
    assert_contains(timings[HALF_SYNCED].detail, syncs_wait ? "" : "missing-sync");
    device->close(device);
    return timings[SOUND].time_us;
}

static void both_drivers_count_overlap_and_name_each_flaw(void **state) {
    (void)state;
    for (int driver = 0; driver < RKNPU_DRIVER_COUNT; driver++)
        check_device(emulators[driver], module, driver);
}

static void the_aarch64_agent_gives_the_same_times(void **state) {
    (void)state;
    const char *agent = getenv("NPUTUNE_AARCH64_AGENT");
    if (!agent)
        skip();
    Blob *code = specimen_compile("aarch64-linux-gnu-gcc", add_one);
    for (int driver = 0; driver < RKNPU_DRIVER_COUNT; driver++) {
        char *spec = xprintf("%s@exec:qemu-aarch64 -cpu cortex-a76 '%s'", emulators[driver], agent);
        assert_float_equal(check_device(spec, code, driver),
                           check_device(emulators[driver], module, driver), 0.01);
        free(spec);
    }
    blob_release(code);
}

static void nothing_runs_after_a_hang(void **state) {
    (void)state;
    for (int driver = 0; driver < RKNPU_DRIVER_COUNT; driver++) {
        setenv("NPUTUNE_EMULATED_HANG", "4", 1);
        Device *device = open_device(emulators[driver]);
        unsetenv("NPUTUNE_EMULATED_HANG");
        Timing timings[3];
        Error error;
        assert_ok(time_flaws(device, module, (Flaw[3]){SOUND}, 3, timings, &error), error);
        assert_int_equal(timings[0].outcome, OUTCOME_OK);
        assert_int_equal(timings[1].outcome, OUTCOME_HUNG);
        assert_int_equal(timings[2].outcome, OUTCOME_NOT_RUN);
        assert_false(time_flaws(device, module, (Flaw[1]){SOUND}, 1, timings, &error));
        assert_contains(error.message, "after a hung job");
        device->close(device);
    }
}

static void without_a_board_the_emulator_is_suggested(void **state) {
    (void)state;
    Error error;
    setenv("NPUTUNE_SYSROOT", scratch_path("empty"), 1);
    assert_null(device_open("rknpu", &error));
    unsetenv("NPUTUNE_SYSROOT");
    assert_contains(error.message, "/dev/accel");
    assert_contains(error.message, "/dev/dri");
    assert_contains(error.message, "rknpu-emu");
    assert_contains(error.message, "rknpu@ssh:HOST");
}

static Pool *new_pool(void) {
    CoreSet cores;
    system_cores(&cores, false);
    return pool_create(2, &cores, &(Error){0});
}

/* The input and output lie in NPU memory here, and each run has other data. */
static void run_with_new_inputs(NpuDriver *driver, Pool *pool) {
    Program program = {0};
    int x = program_add_npu_buffer(&program, "x", BUFFER_INPUT, SPACE_NPU, CUBE, NULL);
    int y = program_add_npu_buffer(&program, "y", BUFFER_OUTPUT, SPACE_NPU, CUBE, NULL);
    int between = program_add_npu_buffer(&program, "t", BUFFER_TEMPORARY, SPACE_NPU, CUBE, NULL);
    program_add_module(&program, module);
    add_last_call(&program, add_copy(&program, 1, x, between, SOUND), (BufferRef){between}, SOUND);
    add_copy(&program, 1, between, y, SOUND);
    Error error;
    Executor *executor = executor_load_npu(&program, NULL, pool, driver, &error);
    assert_ok(executor, error);
    for (int run = 0; run < 3; run++) {
        Blob *input = ramp(CUBE, run), *expected = ramp(CUBE, run + 1);
        double seconds[3];
        memcpy(executor_buffer(executor, x), input->data, CUBE);
        assert_ok(executor_run(executor, seconds, &error), error);
        assert_memory_equal(executor_buffer(executor, y), expected->data, CUBE);
        assert_true(seconds[0] > 0 && seconds[1] > 1e-6 * STEP_US && seconds[2] > 0);
        assert_true(seconds[0] + seconds[1] + seconds[2] <=
                    executor_times(executor).seconds + 1e-9);
        blob_release(input);
        blob_release(expected);
    }
    executor_free(executor);
    program_free(&program);
}

static void an_executor_runs_again_and_again(void **state) {
    (void)state;
    Pool *pool = new_pool();
    for (BoardKernel kernel = BOARD_RKNPU; kernel <= BOARD_ROCKET; kernel++) {
        Error error;
        Board *board = board_new(&(BoardOptions){kernel});
        NpuDriver *driver = npu_driver_open(board_system(board), &error);
        assert_ok(driver, error);
        run_with_new_inputs(driver, pool);
        npu_driver_close(driver);
        board_free(board);
    }
    pool_destroy(pool);
}

enum { ENTRANTS = 2 };

typedef struct {
    Timing timings[ENTRANTS];
    int64_t submits;
} BoardResult;

/* The agent is not told that the system is emulated, so it treats it as a board. */
static void bench_in_child(const Group *group, BoardKernel kernel, int hang, BoardResult *result) {
    Board *board = board_new(&(BoardOptions){kernel});
    if (hang)
        board_inject_hang(board, hang);
    Npu npu = {board_system(board), NULL, npu_driver_open(board_system(board), &(Error){0})};
    Progress *progress = xcalloc(1, sizeof *progress + sizeof result->timings);
    npu_bench_run_on(group, progress, npu, mock_open_event);
    memcpy(result->timings, progress->timings, sizeof result->timings);
    result->submits = board_counts(board).submits;
    _exit(progress->finished == !hang ? 0 : 1);
}

/* Times a sound and a serial program. HANG is 0, or the number of jobs before one hangs. */
static BoardResult bench_as_board(BoardKernel kernel, double drop_ratio, int hang) {
    RknpuDriverKind driver = kernel == BOARD_ROCKET ? RKNPU_DRIVER_ROCKET : RKNPU_DRIVER_RKNPU;
    Machine machine = {0};
    system_cores(&machine.cores, false);
    Sample samples[ENTRANTS];
    make_sample(&samples[0], module, driver, SOUND);
    make_sample(&samples[1], module, driver, SERIAL);
    Group group = {&machine, (Candidate[]){samples[0].candidate, samples[1].candidate}, ENTRANTS,
                   options};
    group.options.drop_ratio = drop_ratio;
    BoardResult *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    mock_board_begin();
    pid_t child = fork();
    if (child == 0)
        bench_in_child(&group, kernel, hang, shared);
    mock_board_end();
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    BoardResult result = *shared;
    munmap(shared, sizeof *shared);
    for (int i = 0; i < ENTRANTS; i++)
        specimen_free(&samples[i].program, &samples[i].candidate);
    return result;
}

static void check_board_timing(const Timing *sent, BoardKernel kernel) {
    Timing timing;
    Error error;
    cJSON *json = timing_to_json(sent);
    assert_ok(timing_from_json(json, &timing, &error), error);
    cJSON_Delete(json);
    assert_string_equal(timing.detail, "");
    assert_int_equal(timing.runs, options.max_runs);
    assert_float_equal(timing.cpu_us, 2 * NPU_MAX_CORES * STEP_US, 1);
    assert_true(timing.npu_us > 0 && timing.job_us < timing.time_us);
    assert_int_equal(timing.job_us > 0, kernel != BOARD_ROCKET);
    assert_int_equal(timing.counts.macs, 0);
    assert_true(timing.counters.values[COUNTER_CYCLES] == 2 * MOCK_CYCLES);
    assert_true(timing.counters.values[COUNTER_DDR_WRITTEN_BYTES] == MOCK_WRITTEN_BYTES);
    assert_true(timing.conditions.npu_mhz == (kernel == BOARD_ROCKET ? 200 : 1000));
    assert_true(timing.conditions.ddr_mhz == 2112);
    assert_true(timing.conditions.npu_temperature_c == 61.5);
    assert_true(timing.conditions.npu_load_pct == 40);
}

static void a_board_is_checked_then_timed_then_counted(void **state) {
    (void)state;
    for (BoardKernel kernel = BOARD_RKNPU; kernel <= BOARD_ROCKET; kernel++) {
        BoardResult result = bench_as_board(kernel, 0, 0);
        assert_int_equal(result.submits, ENTRANTS * NPU_MAX_CORES * (1 + options.max_runs + 1));
        for (int i = 0; i < ENTRANTS; i++)
            check_board_timing(&result.timings[i], kernel);
        assert_true(result.timings[0].time_us < result.timings[1].time_us);
    }
}

static void a_board_drops_the_slower_uncounted_and_stops_at_a_hang(void **state) {
    (void)state;
    BoardResult result = bench_as_board(BOARD_RKNPU, 1.001, 0);
    assert_true(!result.timings[0].dropped && result.timings[1].dropped);
    assert_true(result.timings[1].runs < options.max_runs);
    assert_false(result.timings[1].counters.present[COUNTER_CYCLES]);
    int before_timing = ENTRANTS * NPU_MAX_CORES;
    result = bench_as_board(BOARD_RKNPU, 0, before_timing);
    assert_int_equal(result.timings[0].outcome, OUTCOME_HUNG);
    assert_int_equal(result.timings[1].runs, 0);
    assert_true(result.submits <= before_timing + NPU_MAX_CORES);
}

static void assert_invalid(Program *program, int *field, int value, const char *message) {
    int sound = *field;
    Error error;
    *field = value;
    assert_false(program_validate(program, &error));
    assert_contains(error.message, message);
    *field = sound;
}

static void an_invalid_job_is_named(void **state) {
    (void)state;
    Sample sample;
    make_sample(&sample, module, RKNPU_DRIVER_ROCKET, SOUND);
    Program *program = &sample.program;
    Step *step = &program->steps[1];
    assert_invalid(program, &step->queue, 0, "step 'copy': a job belongs on queues 1 to 3");
    assert_invalid(program, &step->job.commands, 0, "must be a constant in an NPU space");
    assert_invalid(program, &step->job.tasks->first_word, 2, "not within buffer 'commands'");
    assert_invalid(program, &step->job.relocations->word, RKNPU_TASK_WORDS, "there is no word");
    assert_invalid(program, &step->read_count, 0, "'from' is listed as neither read nor written");
    assert_invalid(program, &step->writes->buffer, 99, "write 0: there is no buffer 99");
    assert_invalid(program, &program->buffers[step->reads->buffer].space, 2, "is in space 2");
    Pool *pool = new_pool();
    Error error;
    assert_null(executor_load(program, NULL, pool, &error));
    assert_contains(error.message, "not an NPU");
    pool_destroy(pool);
    specimen_free(program, &sample.candidate);
}

static void the_description_has_every_feature_off_and_survives_json(void **state) {
    (void)state;
    Hardware hardware, again;
    Error error;
    assert_ok(hardware_load("rk3588-rocket", &hardware, &error), error);
    assert_int_equal(hardware.rknpu.driver, RKNPU_DRIVER_ROCKET);
    assert_string_not_equal(hardware.identity, hardware_rk3588(RKNPU_DRIVER_RKNPU).identity);
    for (int feature = 0; feature < FEATURE_COUNT; feature++)
        assert_false(hardware.rknpu.features[feature]);
    hardware.rknpu.features[FEATURE_INT8_TABLE] = true;
    cJSON *json = hardware_to_json(&hardware);
    assert_ok(hardware_from_json(json, &again, &error), error);
    assert_memory_equal(hardware.rknpu.features, again.rknpu.features, sizeof again.rknpu.features);
    assert_memory_equal(&hardware.rknpu.limits, &again.rknpu.limits, sizeof again.rknpu.limits);
    cJSON_Delete(json);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(both_drivers_count_overlap_and_name_each_flaw),
        cmocka_unit_test(the_aarch64_agent_gives_the_same_times),
        cmocka_unit_test(nothing_runs_after_a_hang),
        cmocka_unit_test(without_a_board_the_emulator_is_suggested),
        cmocka_unit_test(an_executor_runs_again_and_again),
        cmocka_unit_test(a_board_is_checked_then_timed_then_counted),
        cmocka_unit_test(a_board_drops_the_slower_uncounted_and_stops_at_a_hang),
        cmocka_unit_test(an_invalid_job_is_named),
        cmocka_unit_test(the_description_has_every_feature_off_and_survives_json),
    };
    setenv("NPUTUNE_AGENT", BINARY_DIR "/nputune-agent", 1);
    module = specimen_compile("cc", add_one);
    int failures = cmocka_run_group_tests(tests, NULL, NULL);
    blob_release(module);
    return failures;
}
