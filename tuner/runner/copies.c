/* Steps that only move data: between strides, and into and out of the NPU's cubes. */
#include "costmodel/loop.h"
#include "hw/rknpu/layout.h"
#include "tuner/lower/lower.h"
#include "tuner/runner/builder.h"

static Access access_of(Region *region, int argument, const Array *array) {
    int rank = array->tensor.rank;
    Position *positions = arena_alloc(&region->arena, (size_t)rank * sizeof(Position));
    for (int axis = 0; axis < rank; axis++) {
        positions[axis] = (Position){.index = NO_EXPRESSION,
                                     .size = array->tensor.dims[axis],
                                     .stride = array->storage.strides[axis]};
        positions[axis].steps[axis] = 1;
    }
    return (Access){argument, scalar_type(array->tensor.type), positions, rank};
}

static bool emit_copy(Builder *builder, const Array *from, const Array *to) {
    if (builder->outline || tensor_count(&to->tensor) == 0)
        return true;
    Region region = {.axis_count = to->tensor.rank, .argument_count = 2};
    for (int axis = 0; axis < region.axis_count; axis++)
        region.extents[axis] = to->tensor.dims[axis];
    Access source = access_of(&region, 0, from);
    int value = region_add(
        &region, (Expression){.kind = EXPRESSION_LOAD,
                              .type = source.type == SCALAR_HALF ? SCALAR_FLOAT : source.type,
                              .operands = {NO_EXPRESSION, NO_EXPRESSION, NO_EXPRESSION},
                              .access = source});
    *ARRAY_PUSH(region.stores, region.store_count) =
        (RegionStore){value, access_of(&region, 1, to)};
    BufferRef arguments[] = {from->storage.start, to->storage.start};
    bool ok = builder_emit(builder, &region, arguments, "copy");
    region_free(&region);
    return ok;
}

/* Of the axes longer than 1, the one along which the elements lie closest. */
static int fastest_axis(const Array *array) {
    int best = -1;
    for (int axis = 0; axis < array->tensor.rank; axis++)
        if (array->tensor.dims[axis] > 1 &&
            (best < 0 || array->storage.strides[axis] <= array->storage.strides[best]))
            best = axis;
    return best;
}

static void begin_moving(Builder *builder, const Tensor *tensor) {
    builder_begin(builder, builder_family(builder, tensor, 0));
}

static void end_moving(Builder *builder, WorkKind kind, LoopWork work, ValueId value,
                       const char *purpose) {
    const char *detail = arena_printf(&builder->network->arena, "'%s' %s",
                                      builder->graph->values[value].name, purpose);
    builder_end_extra(builder, kind, detail,
                      loop_estimate_us(&builder->hardware->cpu, builder->plan->threads, work));
}

bool builder_copy(Builder *builder, const Array *from, const Array *to, ValueId value,
                  const char *purpose) {
    if (tensor_count(&to->tensor) == 0 || storage_equal(&to->tensor, &from->storage, &to->storage))
        return true;
    begin_moving(builder, &to->tensor);
    bool ok = emit_copy(builder, from, to);
    LoopWork work = {.bytes = (double)(tensor_bytes(&from->tensor) + tensor_bytes(&to->tensor))};
    if (fastest_axis(from) != fastest_axis(to))
        work.gathered = (double)tensor_count(&to->tensor);
    end_moving(builder, WORK_COPY, work, value, purpose);
    return ok;
}

/* The same elements in both layouts, by image, surface, pixel and lane. */
typedef struct {
    Array plain, packed;
} Surfaces;

enum { AXIS_SURFACE = 1 };

static int lanes_of(const Cube *cube) {
    return RKNPU_ATOM / element_size(cube->type);
}

static Surfaces surfaces_of(const Array *rows, const Cube *cube, int first, int count, int used) {
    int lanes = lanes_of(cube);
    int64_t pitch = rows->storage.strides[0];
    Tensor shape = {cube->type, 4, {cube->images, count, cube->pixels, used}};
    Surfaces both = {
        {shape, {rows->storage.start, {cube->pixels * pitch, lanes, pitch, 1}}},
        {shape,
         {cube->start, {cube->pixels * cube->padded_channels, cube->pixels * lanes, lanes, 1}}}};
    both.plain.tensor.type = rows->tensor.type;
    both.plain.storage = storage_from(&both.plain.tensor, both.plain.storage, AXIS_SURFACE, first);
    both.packed.storage = storage_from(&shape, both.packed.storage, AXIS_SURFACE, first);
    return both;
}

static void end_conversion(Builder *builder, const Array *rows, const Cube *cube, ValueId value,
                           bool packs) {
    size_t bytes = (size_t)(cube->images * cube->pixels * cube->padded_channels) *
                   (size_t)element_size(cube->type);
    const Network *network = builder->network;
    for (int i = network->steps[network->step_count - 1].first_call;
         i < builder->program->step_count; i++)
        (packs ? program_add_write : program_add_read)(
            builder->program, i, (BufferRange){cube->start.buffer, cube->start.offset, bytes});
    end_moving(builder, WORK_CONVERSION,
               (LoopWork){.bytes = (double)(bytes + tensor_bytes(&rows->tensor))}, value,
               packs ? "into the NPU's layout" : "out of the NPU's layout");
}

/* The padding channels are never written: a cube is a buffer of its own, and starts as zeros. */
static bool convert(Builder *builder, const Array *rows, const Cube *cube, ValueId value,
                    bool packs) {
    int lanes = lanes_of(cube), whole = cube->channels / lanes;
    Surfaces parts[] = {surfaces_of(rows, cube, 0, whole, lanes),
                        surfaces_of(rows, cube, whole, 1, cube->channels % lanes)};
    begin_moving(builder, &rows->tensor);
    bool ok = true;
    for (int i = 0; ok && i < COUNT_OF(parts); i++)
        ok = packs ? emit_copy(builder, &parts[i].plain, &parts[i].packed)
                   : emit_copy(builder, &parts[i].packed, &parts[i].plain);
    end_conversion(builder, rows, cube, value, packs);
    return ok;
}

bool builder_pack(Builder *builder, const Array *rows, const Cube *cube, ValueId value) {
    return convert(builder, rows, cube, value, true);
}

bool builder_unpack(Builder *builder, const Cube *cube, const Array *rows, ValueId value) {
    return convert(builder, rows, cube, value, false);
}
