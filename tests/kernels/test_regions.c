/* Random regions, compiled together and checked against an interpreter. */
#include <math.h>

#include "base/random.h"
#include "hw/device.h"
#include "hw/runtime/executor.h"
#include "kernels/loop/nest.h"
#include "tests/kernels/region_oracle.h"
#include "tests/support/support.h"

enum { MAX_ARGUMENTS = 12, AXES = 3, ALL_AXES = 7, WINDOW_AXIS = 3, MAX_POINTS = 1500 };

typedef struct {
    Region region;
    Random *random; /* drawn from equally often at every shape */
    void *data[MAX_ARGUMENTS];
    ScalarType types[MAX_ARGUMENTS];
    int64_t counts[MAX_ARGUMENTS];
    BufferRef buffers[MAX_ARGUMENTS];
    double relative, absolute;
} Case;

static int below(Case *test, int count) {
    return random_between(test->random, 0, count - 1);
}

static Random contents(Case *test) {
    return (Random){1 + below(test, 1 << 20)};
}

/* A tensor of small whole numbers, so that sums are exact in any order. */
static Access add_tensor(Case *test, ScalarType type, Position *positions, int count) {
    int64_t size = 1;
    for (int i = 0; i < count; i++) {
        positions[i].stride = size;
        size *= positions[i].size + (below(test, 6) == 0);
    }
    int argument = test->region.argument_count++;
    void *data = arena_alloc(&test->region.arena, size * scalar_facts[type].bytes);
    int reach = scalar_facts[type].bytes == 1 ? 127 : 9;
    Random random = contents(test);
    for (int64_t i = 0; i < size; i++)
        element_write(data, type, i,
                      random_between(&random, 0, 2 * reach - 1) -
                          (type == SCALAR_UINT64 ? 0 : reach));
    test->data[argument] = data, test->types[argument] = type, test->counts[argument] = size;
    return (Access){argument, type,
                    arena_copy(&test->region.arena, positions, count * sizeof *positions), count};
}

/* Positions over AXES, usually in the same order. */
static int lay_out(Case *test, uint32_t axes, Position *positions) {
    int count = 0, first = below(test, 3) ? 0 : below(test, AXES);
    for (int i = 0; i < AXES; i++) {
        int axis = (first + i) % AXES;
        if (!(axes >> axis & 1))
            continue;
        positions[count] = (Position){.index = NO_EXPRESSION, .size = test->region.extents[axis]};
        positions[count++].steps[axis] = 1;
    }
    return count;
}

static int add_load(Case *test, ScalarType type, Position *positions, int count, double outside) {
    Expression load = {EXPRESSION_LOAD, type, .access = add_tensor(test, type, positions, count)};
    load.access.outside = outside;
    return region_add(&test->region, load);
}

static int load(Case *test, ScalarType type, uint32_t axes) {
    Position positions[AXES];
    return add_load(test, type, positions, lay_out(test, axes, positions), 0);
}

static int apply(Case *test, ExpressionKind kind, ScalarType type, int a, int b) {
    return region_add(&test->region, (Expression){kind, type, {a, b}});
}

static int reduce(Case *test, ExpressionKind kind, int value, uint32_t axes) {
    ScalarType type = test->region.expressions[value].type;
    return region_add(&test->region, (Expression){kind, type, {value}, axes});
}

static void store(Case *test, int value, uint32_t axes) {
    Position positions[AXES];
    int count = lay_out(test, axes, positions);
    Access access = add_tensor(test, test->region.expressions[value].type, positions, count);
    *ARRAY_PUSH(test->region.stores, test->region.store_count) = (RegionStore){value, access};
}

static ScalarType common_type(Case *test) {
    const ScalarType types[] = {SCALAR_FLOAT, SCALAR_FLOAT, SCALAR_HALF, SCALAR_INT8, SCALAR_UINT8};
    return types[below(test, COUNT_OF(types))];
}

static void make_chain(Case *test) {
    const ExpressionKind kinds[] = {EXPRESSION_ADD,    EXPRESSION_SUBTRACT,  EXPRESSION_MIN,
                                    EXPRESSION_MAX,    EXPRESSION_NEGATE,    EXPRESSION_ABS,
                                    EXPRESSION_DIVIDE, EXPRESSION_REMAINDER, EXPRESSION_XOR};
    ScalarType type = (ScalarType)below(test, SCALAR_UINT64);
    int value = load(test, type, ALL_AXES);
    for (int i = 0; i < 3; i++) {
        int other = load(test, type, below(test, ALL_AXES + 1));
        int choice = below(test, COUNT_OF(kinds) - (scalar_facts[type].real ? 3 : 0));
        value = apply(test, kinds[choice], type, value, other);
    }
    int other = load(test, type, below(test, ALL_AXES + 1));
    int flag = apply(test, EXPRESSION_EQUAL + below(test, 3), SCALAR_BOOL, value, other);
    flag = apply(test, EXPRESSION_NOT, SCALAR_BOOL, flag, 0);
    value = region_add(&test->region, (Expression){EXPRESSION_SELECT, type, {flag, value, other}});
    store(test, apply(test, EXPRESSION_CAST, below(test, SCALAR_UINT32), value, 0), ALL_AXES);
}

static void make_quantised(Case *test) {
    int value = load(test, below(test, 2) ? SCALAR_INT8 : SCALAR_FLOAT, ALL_AXES);
    if (test->region.expressions[value].type == SCALAR_FLOAT) {
        int gain = region_add(&test->region, (Expression){EXPRESSION_CONSTANT, .real = 17.5});
        value = apply(test, EXPRESSION_MULTIPLY, SCALAR_FLOAT, value, gain);
        value = apply(test, EXPRESSION_SATURATE, SCALAR_INT8, value, 0);
    }
    int8_t *table = arena_alloc(&test->region.arena, 256);
    for (int i = 0; i < 256; i++)
        table[i] = (int8_t)(below(test, 256) - 128);
    Expression look_up = {EXPRESSION_TABLE, SCALAR_INT8, {value}, .table = table};
    store(test, region_add(&test->region, look_up), ALL_AXES);
}

/* A copy that may be padded, resized or gathered along one axis. */
static void make_movement(Case *test) {
    Position positions[AXES];
    int count = lay_out(test, ALL_AXES, positions), form = below(test, 6);
    Position *position = &positions[below(test, AXES)];
    if (form == 0)
        position->start = -1, position->size = position->size / 2 + 1;
    if (form == 1) {
        int64_t *table = arena_alloc(&test->region.arena, position->size * sizeof *table);
        Random random = contents(test);
        for (int i = 0; i < position->size; i++)
            table[i] = i / 2 - random_between(&random, 0, 1);
        position->table = table, position->table_count = position->size;
    }
    position->clamps = true;
    if (form == 2)
        position->index = load(test, below(test, 2) ? SCALAR_INT32 : SCALAR_INT64, below(test, 8));
    store(test, add_load(test, common_type(test), positions, count, 3), ALL_AXES);
}

static void make_pool(Case *test) {
    Position positions[AXES];
    int count = lay_out(test, ALL_AXES, positions), form = below(test, 3);
    test->region.extents[test->region.axis_count++] = 3 + below(test, 8);
    Position *position = &positions[below(test, AXES)];
    position->start = -2, position->steps[WINDOW_AXIS] = 1 + below(test, 2);
    ScalarType type = common_type(test);
    int value = add_load(test, type, positions, count, form == 0 ? scalar_facts[type].low : 0);
    store(test,
          reduce(test, form < 2 ? EXPRESSION_GREATEST : EXPRESSION_SUM, value, 1 << WINDOW_AXIS),
          ALL_AXES);
}

/* The second reduction may run over axes along which the first varies. */
static void make_reductions(Case *test) {
    ScalarType type = below(test, 3) ? SCALAR_FLOAT : SCALAR_INT8 + below(test, 7);
    uint32_t first = 1U << below(test, AXES), second = 1 + below(test, ALL_AXES);
    int x = load(test, type, ALL_AXES);
    int extreme = reduce(test, EXPRESSION_LEAST + below(test, 2), x, first);
    int difference = apply(test, EXPRESSION_SUBTRACT, type, x, extreme);
    store(test, reduce(test, EXPRESSION_SUM, difference, second), ALL_AXES & ~second);
    if (below(test, 2))
        store(test, difference, ALL_AXES);
}

static void make_softmax(Case *test) {
    int axis = below(test, AXES);

    int x = load(test, SCALAR_FLOAT, ALL_AXES);
    int top = reduce(test, EXPRESSION_GREATEST, x, 1U << axis);
    x = apply(test, EXPRESSION_SUBTRACT, SCALAR_FLOAT, x, top);
    x = apply(test, EXPRESSION_EXP, SCALAR_FLOAT, x, 0);
    int sum = reduce(test, EXPRESSION_SUM, x, 1U << axis);
    store(test, apply(test, EXPRESSION_DIVIDE, SCALAR_FLOAT, x, sum), ALL_AXES);
    test->relative = 1e-5;
}

static void make_any(Case *test, int index) {
    void (*const makers[])(Case *) = {make_chain, make_quantised, make_movement,  make_movement,
                                      make_pool,  make_softmax,   make_reductions};
    makers[index % COUNT_OF(makers)](test);
}

static void make_random(Case *test, int index) {
    const int64_t extents[] = {1, 2, 3, 3, 4, 5, 8, 16, 19, 32, 40, 85};
    int64_t *box = test->region.extents;
    do
        for (int axis = 0; axis < AXES; axis++)
            box[axis] = extents[below(test, COUNT_OF(extents))];
    while (box[0] * box[1] * box[2] > MAX_POINTS);
    make_any(test, index);
}

/* One operand is broadcast. */
static void transpose_box(Case *test, int index) {
    const int64_t *box = test->region.extents;
    (void)index;
    Position positions[AXES];
    for (int axis = 0; axis < AXES; axis++) {
        positions[axis] = (Position){.index = NO_EXPRESSION, .size = box[axis]};
        positions[axis].steps[axis] = 1;
    }
    ScalarType type = common_type(test);
    Access target = add_tensor(test, type, positions, AXES);
    int value =
        add_load(test, type, (Position[]){positions[1], positions[0], positions[2]}, AXES, 0);
    value = apply(test, EXPRESSION_ADD, type, value, load(test, type, 1U << below(test, AXES)));
    *ARRAY_PUSH(test->region.stores, test->region.store_count) = (RegionStore){value, target};
}

/* Large enough for strips, or with few enough channels to interleave. */
static void make_transpose(Case *test, int index) {
    int64_t *box = test->region.extents;
    box[0] = index % 2 ? 2 + index / 2 % 3 : 33 + below(test, 70);
    box[1] = 33 + below(test, 70);
    box[2] = 1 + below(test, 2);
    transpose_box(test, index);
}

static const ExpressionKind functions[] = {
    EXPRESSION_SQRT, EXPRESSION_EXP,   EXPRESSION_LOG,      EXPRESSION_ERF,   EXPRESSION_SIN,
    EXPRESSION_COS,  EXPRESSION_FLOOR, EXPRESSION_CEIL,     EXPRESSION_ROUND, EXPRESSION_POWER,
    EXPRESSION_MIN,  EXPRESSION_MAX,   EXPRESSION_REMAINDER};

/* Each function on floats and on doubles, at every pair of awkward values; then the activations. */
static void make_function(Case *test, int index) {
    const double values[] = {0,    1,   -1,    0.5,  -0.2, 2.5, -3,    1e-5, 0.26,     -1.5,     7,
                             88.5, -80, 100.5, -200, 3e4,  2,   1e-30, NAN,  INFINITY, -INFINITY};
    int activation = index - 2 * COUNT_OF(functions), count = COUNT_OF(values);
    ScalarType type = activation < 0 && index % 2 ? SCALAR_DOUBLE : SCALAR_FLOAT;
    test->region.extents[0] = test->region.extents[1] = activation < 0 ? count : count - 3;
    test->region.extents[2] = 1;
    Expression e = {activation < 0 ? functions[index / 2] : EXPRESSION_ACTIVATION, type,
                    .activation = activation < 0 ? 0 : activation, .alpha = 0.25F, .beta = 0.5F};
    for (int k = 0; k < 2; k++) {
        e.operands[k] = load(test, type, 1U << k);
        for (int i = 0; i < test->region.extents[k]; i++)
            element_write(test->data[k], type, i, values[i]);
    }
    store(test, region_add(&test->region, e), ALL_AXES);
    test->relative = type == SCALAR_DOUBLE ? 1e-11 : 1e-5;
    test->absolute = activation < 0 ? 1e-37 : 2e-6;
}

static void add_buffers(Case *test, Build *build) {
    for (int i = 0; i < test->region.argument_count; i++) {
        size_t size = test->counts[i] * scalar_facts[test->types[i]].bytes;
        test->buffers[i].buffer =
            program_add_buffer(&build->program, "t", BUFFER_INPUT, size, NULL);
    }
}

static void emit_case(Case *test, const CpuDescription *cpu, Build *build) {
    Error error;
    add_buffers(test, build);
    assert_ok(region_emit(&test->region, cpu, 2, test->buffers, "case", build, &error), error);
}

/* Compares every element of every tensor, so that a stray write shows. */
static void check_case(Case *test, int index, const Executor *executor) {
    region_interpret(&test->region, test->data);
    for (int k = 0; k < test->region.argument_count; k++)
        for (int64_t i = 0; i < test->counts[k]; i++) {
            void *data = executor_buffer(executor, test->buffers[k].buffer);
            double got = element_read(data, test->types[k], i);
            double want = element_read(test->data[k], test->types[k], i);
            bool near =
                isfinite(want) && fabs(got - want) <= test->absolute + test->relative * fabs(want);
            if (!near && got != want && !(isnan(got) && isnan(want)))
                fail_msg("case %d, argument %d[%ld]: %.15g, not %.15g", index, k, (long)i, got,
                         want);
        }
}

static void run_cases(Case *cases, int count, const Program *program) {
    Error error;
    CoreSet cores;
    system_cores(&cores, false);
    Pool *pool = pool_create(1, &cores, &error);
    assert_ok(pool, error);
    Executor *executor = executor_load(program, NULL, pool, &error);
    assert_ok(executor, error);
    for (Case *test = cases; test < cases + count; test++)
        for (int i = 0; i < test->region.argument_count; i++)
            memcpy(executor_buffer(executor, test->buffers[i].buffer), test->data[i],
                   program->buffers[test->buffers[i].buffer].size);
    assert_ok(executor_run(executor, NULL, &error) && executor_check_guards(executor, &error),
              error);
    for (int i = 0; i < count; i++)
        check_case(&cases[i], i, executor);
    executor_free(executor);
    pool_destroy(pool);
}

static CpuDescription host;
static bool checked;

/* A slow clock makes even these small regions worth splitting into parts. */
static void check_regions(Arch arch, Isa isa, void (*make)(Case *, int), int count) {
    CpuDescription cpu = {arch, isa, .ghz = 0.1};
    Random random = {1 + isa};
    Case *cases = xcalloc((size_t)count, sizeof *cases);
    Build build = {.checked = checked};
    Error error;
    for (int i = 0; i < count; i++) {
        cases[i] = (Case){.region.axis_count = AXES, .random = &random};
        make(&cases[i], i);
        emit_case(&cases[i], &cpu, &build);
    }
    assert_ok(build_compile(&build, &cpu, &error), error);
    if (arch == host.arch && isa <= host.isa)
        run_cases(cases, count, &build.program);
    for (int i = 0; i < count; i++)
        region_free(&cases[i].region);
    free(cases);
    build_free(&build);
}

static void random_regions_match_the_interpreter(void **state) {
    (void)state;
    check_regions(host.arch, host.isa, make_random, property_cases(105));
    check_regions(host.arch, ISA_PORTABLE, make_random, property_cases(35));
}

static void transposes_match_the_interpreter(void **state) {
    (void)state;
    check_regions(host.arch, host.isa, make_transpose, property_cases(18));
    check_regions(host.arch, ISA_PORTABLE, make_transpose, property_cases(6));
}

static void functions_match_libm(void **state) {
    (void)state;
    check_regions(host.arch, host.isa, make_function, 2 * COUNT_OF(functions) + ACTIVATION_COUNT);
}

static void other_instruction_sets_compile_and_match_where_they_run(void **state) {
    (void)state;
    if (host.arch == ARCH_X86_64)
        check_regions(ARCH_X86_64, ISA_AVX512, make_random, 14);
    const char *agent = getenv("NPUTUNE_AARCH64_AGENT");
    if (agent && *agent) {
        setenv("NPUTUNE_CC_AARCH64", "aarch64-linux-gnu-gcc", 0);
        check_regions(ARCH_AARCH64, ISA_NEON, make_random, 14);
    }
}

/* Chains, which come first among each 7, overflow their types on purpose. */
static void make_in_range(Case *test, int index) {
    make_random(test, 1 + index % 6);
}

static void checked_regions_raise_no_false_alarm(void **state) {
    (void)state;
    checked = true;
    check_regions(host.arch, host.isa, make_in_range, property_cases(18));
    check_regions(host.arch, host.isa, make_transpose, property_cases(6));
    checked = false;
}

/* A family is one region at several shapes. The first SAMPLES make its function. */
enum { SAMPLES = 3, SHAPES = 8, TYPICAL = 1 };

/* Two symbols at each shape, the largest first. */
static const int64_t symbols[SHAPES][2] = {{70, 19}, {41, 17}, {23, 18}, {1, 1},
                                           {3, 19},  {64, 2},  {16, 16}, {37, 9}};

/* Sets the extents: one is the first symbol, one may be the second, and the rest are fixed. */
static void shape_family(Case *test, int shape) {
    const int64_t fixed[] = {1, 2, 3, 8, 19};
    int64_t *box = test->region.extents;
    int first = below(test, AXES), second = (first + 1 + below(test, 2)) % AXES;
    box[first] = symbols[shape][0];
    box[second] = below(test, 2) ? symbols[shape][1] : fixed[below(test, COUNT_OF(fixed))];
    box[AXES - first - second] = fixed[below(test, 3)];
}

/* Compiles from the samples alone, and adds a step for every shape. A second build, which sees all
 * the shapes and is thrown away, tells their sizes. */
static void emit_family(Case *family, const CpuDescription *cpu, Build *build) {
    Region regions[SHAPES];
    int64_t sizes[SHAPES][STEP_MAX_SIZES], sampled[SAMPLES][STEP_MAX_SIZES];
    Build all = {0};
    Error error;
    for (int i = 0; i < SHAPES; i++) {
        regions[i] = region_copy(&family[i].region);
        add_buffers(&family[i], build);
    }
    const BufferRef *buffers = family[TYPICAL].buffers;
    assert_ok(region_emit_generic(regions, SHAPES, TYPICAL, cpu, 2, buffers, "all", &all, sizes,
                                  &error) &&
                  region_emit_generic(regions, SAMPLES, TYPICAL, cpu, 2, buffers, "case", build,
                                      sampled, &error),
              error);
    assert_memory_equal(sizes, sampled, sizeof sampled);
    CpuCall call = build->program.steps[build->program.step_count - 1].call;
    for (int i = 0; i < SHAPES; i++) {
        call.arguments = family[i].buffers;
        memcpy(call.sizes, sizes[i], sizeof call.sizes);
        if (i != TYPICAL)
            program_add_call(&build->program, "case", &call);
        region_free(&regions[i]);
    }
    build_free(&all);
}

static void check_families(Isa isa, void (*make)(Case *, int), int count) {
    CpuDescription cpu = {host.arch, isa, .ghz = 0.1};
    Case *cases = xcalloc((size_t)count * SHAPES, sizeof *cases);
    Build build = {.checked = checked};
    Error error;
    for (int i = 0; i < count; i++) {
        Case *family = cases + i * SHAPES;
        for (int shape = 0; shape < SHAPES; shape++) {
            Random random = {1000 * isa + i + 1};
            family[shape] = (Case){.region.axis_count = AXES, .random = &random};
            shape_family(&family[shape], shape);
            make(&family[shape], i);
        }
        emit_family(family, &cpu, &build);
    }
    assert_ok(build_compile(&build, &cpu, &error), error);
    run_cases(cases, count * SHAPES, &build.program);
    for (int i = 0; i < count * SHAPES; i++)
        region_free(&cases[i].region);
    free(cases);
    build_free(&build);
}

static int constant(Case *test, ScalarType type, double real) {
    return region_add(&test->region, (Expression){EXPRESSION_CONSTANT, type, .real = real,
                                                  .integer = (int64_t)real});
}

/* A mean that divides or multiplies, plus an integer size. */
static void make_mean(Case *test, int index) {
    int axis = below(test, AXES), rest = ALL_AXES & ~(1 << axis);
    double count = (double)test->region.extents[axis];
    int sum = reduce(test, EXPRESSION_SUM, load(test, SCALAR_FLOAT, ALL_AXES), 1U << axis);
    int mean = apply(test, index % 2 ? EXPRESSION_DIVIDE : EXPRESSION_MULTIPLY, SCALAR_FLOAT, sum,
                     constant(test, SCALAR_FLOAT, index % 2 ? count : (float)(1 / count)));
    int size =
        apply(test, EXPRESSION_CAST, SCALAR_FLOAT, constant(test, SCALAR_INT64, count + 9), 0);
    store(test, apply(test, EXPRESSION_ADD, SCALAR_FLOAT, mean, size), rest);
    test->relative = 1e-6;
}

static void generic_regions_match_the_interpreter_at_any_size(void **state) {
    (void)state;
    check_families(host.isa, make_any, property_cases(28));
    check_families(ISA_PORTABLE, make_any, property_cases(7));
    check_families(host.isa, transpose_box, property_cases(8));
    check_families(host.isa, make_mean, property_cases(6));
}

static void make_any_in_range(Case *test, int index) {
    make_any(test, 1 + index % 6);
}

static void checked_generic_regions_raise_no_false_alarm(void **state) {
    (void)state;
    checked = true;
    check_families(host.isa, make_any_in_range, property_cases(12));
    checked = false;
}

static void samples_that_differ_in_more_than_sizes_are_refused(void **state) {
    (void)state;
    Random random = {1};
    Case test = {.region = {{4, 5, 6}, AXES}, .random = &random};
    int gain = constant(&test, SCALAR_FLOAT, 0.3);
    int product =
        apply(&test, EXPRESSION_MULTIPLY, SCALAR_FLOAT, load(&test, SCALAR_FLOAT, ALL_AXES), gain);
    store(&test, product, ALL_AXES);
    Region pair[] = {test.region, region_copy(&test.region)};
    int64_t sizes[2][STEP_MAX_SIZES];
    Build build = {0};
    Error error;
    pair[1].expressions[gain].real = 0.7;
    assert_false(
        region_emit_generic(pair, 2, 0, &host, 1, test.buffers, "r", &build, sizes, &error));
    assert_non_null(strstr(error.message, "the constant 0.3 changes"));
    pair[1].expressions[product].kind = EXPRESSION_ADD;
    assert_false(
        region_emit_generic(pair, 2, 0, &host, 1, test.buffers, "r", &build, sizes, &error));
    assert_non_null(strstr(error.message, "expression 2 changes"));
    region_free(&pair[0]);
    region_free(&pair[1]);
    build_free(&build);
}

static void equal_regions_share_a_function(void **state) {
    (void)state;
    Random random = {1};
    Case test = {.region.axis_count = AXES, .random = &random};
    Build build = {0};
    make_random(&test, 0);
    emit_case(&test, &host, &build);
    size_t length = build.source.length;
    emit_case(&test, &host, &build);
    assert_int_equal(build.source.length, length);
    assert_int_equal(build.program.step_count, 2);
    region_free(&test.region);
    build_free(&build);
}

static int find_host(void **state) {
    (void)state;
    Error error;
    Device *device = device_open("cpu", &error);
    assert_ok(device, error);
    host = device->hardware.cpu;
    device->close(device);
    return 0;
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(random_regions_match_the_interpreter),
        cmocka_unit_test(transposes_match_the_interpreter),
        cmocka_unit_test(functions_match_libm),
        cmocka_unit_test(other_instruction_sets_compile_and_match_where_they_run),
        cmocka_unit_test(checked_regions_raise_no_false_alarm),
        cmocka_unit_test(generic_regions_match_the_interpreter_at_any_size),
        cmocka_unit_test(checked_generic_regions_raise_no_false_alarm),
        cmocka_unit_test(samples_that_differ_in_more_than_sizes_are_refused),
        cmocka_unit_test(equal_regions_share_a_function),
    };
    setenv("NPUTUNE_AGENT", BINARY_DIR "/nputune-agent", 0);
    return cmocka_run_group_tests(tests, find_host, NULL);
}
