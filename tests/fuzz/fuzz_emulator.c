/* Command words for the emulated RK3588 core. The first word holds the first task's length, the
 * number of linked tasks, and the behaviours that the core lacks. */
#include <string.h>

#include "base/memory.h"
#include "tests/fuzz/fuzz.h"
#include "tests/hw/core_stream.h"

enum { MAX_TASKS = 2, BUFFER_BYTES = 1 << 15, REUSE_BOTH = 3 << 12, WORD = sizeof(uint64_t) };

typedef struct {
    uint16_t words;
    uint8_t more_tasks, generic_loops;
    uint32_t lacks;
} Start;

static void seed(const Stream *streams, int count) {
    Rig rig;
    rig_open(&rig);
    Start start = {rig_write_streams(&rig, streams, count), count - 1};
    size_t size = (size_t)count * start.words * WORD;
    char *bytes = memcpy(xcalloc(sizeof start + size, 1), &start, sizeof start);
    memcpy(bytes + sizeof start, rig.buffers[RIG_COMMANDS], size);
    fuzz_seed(bytes, sizeof start + size);
    free(bytes);
    rig_close(&rig);
}

static void make_seeds(void) {
    static const Shape shapes[] = {
        {4, 4, 32, 32, 1, 1, 1, 1, 0},
        {5, 4, 32, 32, 3, 3, 2, 1, 1},
        {6, 9, 16, 64, 5, 3, 1, 1, 2},
        {4, 2, 32, 16, 1, 1, 1, 1, 0, .fp16 = true},
        {5, 5, 64, 64, 3, 3, 1, 2, 1, .depthwise = true},
        {4, 4, 32, 32, 3, 3, 1, 1, 1, .fp16 = true, .depthwise = true},
    };
    for (const Shape *shape = shapes; shape < shapes + COUNT_OF(shapes); shape++) {
        Stream streams[2] = {stream_convolution(shape), stream_convolution(shape)};
        seed(streams, 1);
        stream_set(&streams[1], CBUF_CON0, stream_get(&streams[1], CBUF_CON0) | REUSE_BOTH);
        seed(streams, 2);
        streams[1] = streams[0];
        stream_use_linear_tables(&streams[1], 2, true);
        seed(streams + 1, 1);
        streams[1] = streams[0];
        if (!shape->fp16) {
            stream_use_records(&streams[1], 8);
            seed(streams + 1, 1);
        }
        if (!shape->depthwise) {
            stream_add_residual(&streams[0], shape);
            seed(streams, 1);
        }
    }
}

static Rig *filled_rig(void) {
    static Rig rig;
    if (rig.core)
        return &rig;
    Random random = {1};
    rig_open(&rig);
    for (RigBuffer buffer = RIG_INPUT; buffer < RIG_COMMANDS; buffer++) {
        uint8_t *bytes = rig_fill(&rig, buffer, NULL, BUFFER_BYTES);
        for (int i = 0; i < BUFFER_BYTES; i++)
            bytes[i] = (uint8_t)random_between(&random, 0, 255);
    }
    return &rig;
}

static bool run(const uint8_t *data, size_t size, Error *error) {
    Start start = {0};
    if (size < sizeof start)
        return fail_input(error, "no commands");
    memcpy(&start, data, sizeof start);
    Rig rig = *filled_rig();
    rig.memory.context = &rig;
    rig.core = core_new(start.lacks);
    if (start.generic_loops & 1)
        core_use_generic_loops(rig.core);
    /* A task may write to any buffer, and must not change what the next input finds. */
    for (RigBuffer buffer = RIG_INPUT; buffer < RIG_COMMANDS; buffer++)
        rig.buffers[buffer] =
            memcpy(xrealloc(NULL, BUFFER_BYTES), rig.buffers[buffer], BUFFER_BYTES);
    rig_fill(&rig, RIG_COMMANDS, data + sizeof start, size - sizeof start);
    CoreTask tasks[MAX_TASKS];
    bool done = rig_run(&rig, start.words, 1 + start.more_tasks % MAX_TASKS, tasks) == CORE_DONE;
    *error = rig.error;
    rig_close(&rig);
    return done;
}

/* Changes a field in the value (bits 16 to 47) of a word, mostly one of the registers that precede
 * any table. */
static size_t mutate(uint8_t *data, size_t size, size_t room, Random *random) {
    (void)room;
    int words = (int)(size / WORD), registers = 256;
    if (words == 0)
        return 0;
    int most = words > registers && random_between(random, 0, 1) ? registers : words;
    uint8_t *at = data + WORD * random_between(random, 0, most - 1);
    uint64_t word;
    memcpy(&word, at, WORD);
    int kind = random_between(random, 0, 2), half = 16 * random_between(random, 1, 2);
    if (kind == 0)
        word ^= (uint64_t)1 << random_between(random, 16, 47);
    else if (kind == 1)
        word += (uint64_t)random_between(random, -2, 2) << half;
    else
        word ^= ((word >> half ^ (uint64_t)fuzz_edge_number(random)) & 0xFFFF) << half;
    memcpy(at, &word, WORD);
    return size;
}

const FuzzTarget fuzz_target = {make_seeds, run, mutate};
