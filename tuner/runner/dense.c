/* Dense steps: their operands as cubes for the RK3588's NPU, and otherwise as pitched rows. */
#include <string.h>

#include "base/half.h"
#include "base/hash.h"
#include "hw/rknpu/layout.h"
#include "kernels/rknpu/facts.h"
#include "tuner/runner/builder.h"
#include "tuner/search/enumerate.h"
#include "tuner/targets.h"

static const Operand operands[DENSE_SLOTS] = {OPERAND_INPUT, OPERAND_B, OPERAND_RESIDUAL};
static const ElementType element_types[DTYPE_COUNT] = {ELEMENT_FLOAT, ELEMENT_HALF, ELEMENT_INT8};

int dense_channels(const Op *op, DenseSlot slot) {
    return slot == DENSE_INPUT ? op->in_c : op->out_c;
}

static Array rows_at(ElementType type, int64_t count, int channels, BufferRef start, int pitch) {
    return (Array){{type, 2, {count / channels, channels}}, {start, {pitch, 1}}};
}

static Array new_rows(Builder *builder, ElementType type, int64_t count, int channels) {
    Array rows = rows_at(type, count, channels, (BufferRef){0}, channels);
    rows.storage = builder_temporary(builder, &rows.tensor);
    return rows;
}

/* VALUE as rows of CHANNELS of TYPE: in place if it can be, and otherwise copied once. COMPACT rows
 * have no gaps. */
static bool read_rows(Builder *builder, ValueId value, ElementType type, int channels, bool compact,
                      Array *rows) {
    Array array;
    if (!builder_read(builder, value, &array))
        return false;
    Place *place = &builder->places[value];
    int64_t count = tensor_count(&array.tensor);
    int pitch = storage_pitch(&array.tensor, &array.storage, channels);
    if (pitch && (!compact || pitch == channels) && array.tensor.type == type) {
        *rows = rows_at(type, count, channels, array.storage.start, pitch);
        return true;
    }
    if (place->compact_type != type) {
        Array copy = array;
        copy.tensor.type = place->compact_type = type;
        copy.storage = place->compact = builder_temporary(builder, &copy.tensor);
        if (!builder_copy(builder, &array, &copy, value, "into rows for a dense kernel"))
            return false;
    }
    *rows = rows_at(type, count, channels, place->compact.start, channels);
    return true;
}

/* Results that lie side by side in rows of CHANNELS. */
typedef struct {
    const ValueId *values;
    int count;
    int64_t pixels;
    int channels;
} Results;

static Results results_of(const Group *group) {
    return (Results){group->outputs, group->output_count,
                     op_output_elements(&group->op) / group->op.out_c, group->op.out_c};
}

static int width_of(const Builder *builder, const Results *results, int index) {
    return (int)(tensor_count(builder_tensor(builder, results->values[index])) / results->pixels);
}

/* Result INDEX as a view of ROWS, in which it starts at channel FIRST. */
static bool view_result(const Builder *builder, const Results *results, int index, int first,
                        Array rows, Array *view) {
    view->tensor = *builder_tensor(builder, results->values[index]);
    view->tensor.type = rows.tensor.type;
    rows.storage = storage_from(&rows.tensor, rows.storage, 1, first);
    rows.tensor.dims[1] = width_of(builder, results, index);
    return storage_reshape(&rows.tensor, &rows.storage, &view->tensor, &view->storage);
}

/* Rows of TYPE that grant every result its wish if there are such, and otherwise new ones. */
static Array choose_rows(Builder *builder, const Results *results, ElementType type) {
    const Place *lead = &builder->places[results->values[0]];
    const Tensor *tensor = builder_tensor(builder, results->values[0]);
    int64_t count = results->pixels * results->channels;
    int pitch = lead->wish_kind && tensor->type == type
                    ? storage_pitch(tensor, &lead->wish, width_of(builder, results, 0))
                    : 0;
    Array rows = rows_at(type, count, results->channels, lead->wish.start, pitch), view;
    bool granted = pitch >= results->channels;
    for (int i = 0, first = 0; granted && i < results->count; i++) {
        const Place *place = &builder->places[results->values[i]];
        granted = place->wish_kind && view_result(builder, results, i, first, rows, &view) &&
                  storage_equal(&view.tensor, &view.storage, &place->wish);
        first += width_of(builder, results, i);
    }
    return granted ? rows : new_rows(builder, type, count, results->channels);
}

static bool settle_results(Builder *builder, const Results *results, Array rows) {
    for (int i = 0, first = 0; i < results->count; i++) {
        ValueId value = results->values[i];
        Array view;
        if (!view_result(builder, results, i, first, rows, &view))
            return fail_work(builder->error, "the shape of '%s' does not end in its channels",
                             builder->graph->values[value].name);
        first += width_of(builder, results, i);
        if (view.tensor.type == builder_tensor(builder, value)->type) {
            builder_settle(builder, value, view.storage);
            continue;
        }
        Array own = builder_write(builder, value);
        if (!builder_copy(builder, &view, &own, value, "back from half precision"))
            return false;
    }
    return true;
}

static bool choose_config(const PlanStep *step, const Space *space, Config *config, Error *error) {
    if (!step->config) {
        *config = enumerate_best(space, target_for_op(space->hardware, &space->op)->model).config;
        return true;
    }
    cJSON *knobs = cJSON_Parse(step->config);
    bool ok = config_from_json(space, knobs, config, error);
    cJSON_Delete(knobs);
    return ok;
}

/* For an fp32 layer that the plan runs in half precision. */
static const void *narrow_weights(const Dense *dense, Arena *arena) {
    int64_t count = op_weight_elements(&dense->op);
    const float *wide = dense->constants.weights;
    uint16_t *narrow = arena_alloc(arena, (size_t)count * sizeof *narrow);
    for (int64_t i = 0; i < count; i++)
        narrow[i] = half_from_float(wide[i]);
    return narrow;
}

static bool emit_with_weights(Builder *builder, const Space *space, const Config *config,
                              const Bindings *bindings) {
    const Group *group = &builder->step->group;
    const Node *node = &builder->graph->nodes[group->nodes[0]];
    Arena arena = {0};
    Dense dense;
    bool ok = group_dense(builder->graph, group, &arena, &dense, builder->error);
    if (ok && space->op.const_b && space->op.dtype == DTYPE_FP16 &&
        builder_tensor(builder, node->outputs[0])->type == ELEMENT_FLOAT)
        dense.constants.weights = narrow_weights(&dense, &arena);
    ok = ok && space->generator->emit(space, config, &dense.constants, bindings,
                                      &builder->network->build, builder->error);
    arena_free(&arena);
    return ok;
}

static bool generate(Builder *builder, const Bindings *bindings) {
    const PlanStep *step = builder->step;
    Error *error = builder->error;
    Hardware hardware = *builder->hardware;
    hardware.target = step->target;
    const Generator *generator = target_for_op(&hardware, &step->group.op)->generator;
    Space space;
    if (!space_open(&space, generator, &hardware, &step->group.op, builder->plan->threads, error))
        return false;
    Config config;
    bool ok = choose_config(step, &space, &config, error) &&
              (builder->draft ? generator->emit(&space, &config, NULL, bindings,
                                                &builder->network->build, error)
                              : emit_with_weights(builder, &space, &config, bindings));
    space_close(&space);
    return ok;
}

static bool add_kernel(Builder *builder, const Bindings *bindings) {
    const char *key = builder->step->key;
    builder_begin(builder, key ? hash_bytes(key, strlen(key), 0) : 0);
    bool ok = builder->outline || builder->records || generate(builder, bindings);
    builder_end_planned(builder, WORK_DENSE);
    return ok;
}

static void bind_rows(Bindings *bindings, Operand operand, const Array *rows) {
    int64_t pitch = rows->storage.strides[0];
    bindings->tensors[operand] = rows->storage.start;
    bindings->pitches[operand] = pitch == rows->tensor.dims[1] ? 0 : (int)pitch;
}

static bool add_with_rows(Builder *builder, const Group *group) {
    ElementType type = element_types[group->op.dtype];
    Bindings bindings = {0};
    Array rows;
    for (int slot = 0; slot < DENSE_SLOTS; slot++) {
        if (group->operands[slot] == NO_VALUE)
            continue;
        if (!read_rows(builder, group->operands[slot], type, dense_channels(&group->op, slot),
                       builder_pitch_moves(builder, operands[slot]), &rows))
            return false;
        bind_rows(&bindings, operands[slot], &rows);
    }
    Results results = results_of(group);
    rows = builder_pitch_moves(builder, OPERAND_OUTPUT)
               ? new_rows(builder, type, results.pixels * results.channels, results.channels)
               : choose_rows(builder, &results, type);
    bind_rows(&bindings, OPERAND_OUTPUT, &rows);
    builder_note_pitches(builder, &bindings);
    return add_kernel(builder, &bindings) && settle_results(builder, &results, rows);
}

static Cube cube_for(const Op *op, bool input) {
    Cube cube = {.type = element_types[op->dtype],
                 .images = rknpu_images(op),
                 .channels = input ? op->in_c : op->out_c,
                 .padded_channels = input ? rknpu_input_channels(op) : rknpu_output_channels(op)};
    cube.pixels =
        (input ? op_input_elements(op) : op_output_elements(op)) / cube.channels / cube.images;
    return cube;
}

static void allocate_cube(Builder *builder, Cube *cube) {
    size_t size = (size_t)(cube->images * cube->pixels * cube->padded_channels) *
                  (size_t)element_size(cube->type);
    cube->start.buffer =
        program_add_npu_buffer(builder->program, "cube", BUFFER_TEMPORARY, SPACE_NPU, size, NULL);
}

/* Surfaces after the last that a layer reads do no harm, unless another image follows them. */
static bool cube_serves(const Cube *held, const Cube *needed) {
    return held->type == needed->type && held->images == needed->images &&
           held->pixels == needed->pixels && held->channels == needed->channels &&
           (held->padded_channels == needed->padded_channels ||
            (held->images == 1 && held->padded_channels > needed->padded_channels));
}

static bool read_cube(Builder *builder, ValueId value, Cube needed, BufferRef *start) {
    Cube *held = &builder->places[value].cube;
    if (!cube_serves(held, &needed)) {
        Array rows;
        allocate_cube(builder, &needed);
        if (!read_rows(builder, value, builder_tensor(builder, value)->type, needed.channels, false,
                       &rows) ||
            !builder_pack(builder, &rows, &needed, value))
            return false;
        *held = needed;
    }
    *start = held->start;
    return true;
}

static bool unpack_results(Builder *builder, const Results *results, const Cube *cube) {
    ValueId lead = results->values[0];
    Array rows = choose_rows(builder, results, builder_tensor(builder, lead)->type);
    return builder_unpack(builder, cube, &rows, lead) && settle_results(builder, results, rows);
}

bool builder_leave_npu(Builder *builder, ValueId value) {
    const Cube *cube = &builder->places[value].cube;
    return unpack_results(builder,
                          &(Results){&value, 1, cube->images * cube->pixels, cube->channels}, cube);
}

/* The results of a merge are cubes of their own where each starts on a surface. */
static bool keep_as_cubes(Builder *builder, const Results *results, Cube rest) {
    int element = element_size(rest.type);
    for (int i = 0; i + 1 < results->count; i++)
        if (rest.images > 1 || width_of(builder, results, i) * element % RKNPU_ATOM)
            return false;
    for (int i = 0; i < results->count; i++) {
        rest.channels = width_of(builder, results, i);
        builder->places[results->values[i]].cube = rest;
        rest.start.offset += (size_t)(rest.pixels * rest.channels * element);
        rest.padded_channels -= rest.channels;
    }
    return true;
}

static bool add_with_cubes(Builder *builder, const Group *group) {
    Bindings bindings = {0};
    for (int slot = 0; slot < DENSE_SLOTS; slot++)
        if (group->operands[slot] != NO_VALUE &&
            !read_cube(builder, group->operands[slot], cube_for(&group->op, slot == DENSE_INPUT),
                       &bindings.tensors[operands[slot]]))
            return false;
    Cube cube = cube_for(&group->op, false);
    allocate_cube(builder, &cube);
    bindings.tensors[OPERAND_OUTPUT] = cube.start;
    Results results = results_of(group);
    return add_kernel(builder, &bindings) &&
           (keep_as_cubes(builder, &results, cube) || unpack_results(builder, &results, &cube));
}

bool builder_add_dense(Builder *builder) {
    const PlanStep *step = builder->step;
    bool takes_cubes = step->target == TARGET_RKNPU && !step->group.op.varying;
    return step->group.output_count == 0 ||
           (takes_cubes ? add_with_cubes : add_with_rows)(builder, &step->group);
}
