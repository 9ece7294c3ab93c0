/* Changes one field of an ONNX model, so that it still unpacks. Names, attributes and nodes are
 * borrowed from elsewhere in the model, and from the models that came before. */
#include <onnx.pb-c.h>
#include <string.h>

#include "base/arena.h"
#include "base/memory.h"
#include "tests/fuzz/fuzz.h"
#include "tuner/graph/tensor.h"

enum { EARLIER_MODELS = 64, SPARE_BYTES = 16, MAX_REFITTED_BYTES = 1024 };

/* One value of a field. COUNT is that of a repeated field, whose array is at MEMBER. */
typedef struct {
    const ProtobufCFieldDescriptor *field;
    void *member, *value;
    size_t *count;
} Place;

typedef struct {
    const ProtobufCFieldDescriptor *only; /* or NULL for any */
    bool numbers;                         /* only integers and raw data, which decide the most */
    Place place;
    int seen;
} Choice;

static size_t value_size(const ProtobufCFieldDescriptor *field) {
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return sizeof(ProtobufCBinaryData);
    bool narrow = field->type == PROTOBUF_C_TYPE_INT32 || field->type == PROTOBUF_C_TYPE_FLOAT ||
                  field->type == PROTOBUF_C_TYPE_ENUM;
    return narrow ? 4 : 8;
}

static size_t count_values(const ProtobufCFieldDescriptor *field, const char *message) {
    const void *quantifier = message + field->quantifier_offset;
    if (field->label == PROTOBUF_C_LABEL_REPEATED)
        return *(const size_t *)quantifier;
    if (field->flags & PROTOBUF_C_FIELD_FLAG_ONEOF)
        return *(const uint32_t *)quantifier == field->id;
    if (field->quantifier_offset)
        return *(const protobuf_c_boolean *)quantifier != 0;
    return *(void *const *)(message + field->offset) != NULL;
}

static bool is_eligible(const Choice *choice, const ProtobufCFieldDescriptor *field) {
    if (choice->numbers)
        return field->type == PROTOBUF_C_TYPE_INT64 || field->type == PROTOBUF_C_TYPE_BYTES;
    return !choice->only || choice->only == field;
}

static void choose(ProtobufCMessage *message, Choice *choice, Random *random) {
    char *base = (char *)message;
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        bool repeated = field->label == PROTOBUF_C_LABEL_REPEATED;
        char *member = base + field->offset, *values = repeated ? *(char **)member : member;
        for (size_t j = 0, count = count_values(field, base); j < count; j++) {
            void *value = values + j * value_size(field);
            if (is_eligible(choice, field) && random_between(random, 0, choice->seen++) == 0)
                choice->place =
                    (Place){field, member, value,
                            repeated ? (size_t *)(base + field->quantifier_offset) : NULL};
            if (field->type == PROTOBUF_C_TYPE_MESSAGE)
                choose(*(ProtobufCMessage **)value, choice, random);
        }
    }
}

static void change_bytes(ProtobufCBinaryData *bytes, Random *random) {
    int64_t number = fuzz_edge_number(random);
    if (bytes->len >= sizeof number && random_between(random, 0, 1))
        memcpy(bytes->data + sizeof number * random_between(random, 0, (int)(bytes->len / 8) - 1),
               &number, sizeof number);
    else if (bytes->len)
        LLVMFuzzerMutate(bytes->data, bytes->len, bytes->len);
}

static void change_value(const Place *place, Arena *arena, Random *random) {
    int64_t number = fuzz_edge_number(random);
    ProtobufCType type = place->field->type;
    if (type == PROTOBUF_C_TYPE_STRING) {
        char **text = (char **)place->value;
        size_t size = strlen(*text);
        *text = memcpy(arena_alloc(arena, size + SPARE_BYTES + 1), *text, size);
        (*text)[LLVMFuzzerMutate((uint8_t *)*text, size, size + SPARE_BYTES)] = '\0';
    } else if (type == PROTOBUF_C_TYPE_BYTES) {
        change_bytes(place->value, random);
    } else if (type == PROTOBUF_C_TYPE_FLOAT) {
        *(float *)place->value = (float)number / (float)random_between(random, 1, 4);
    } else if (type != PROTOBUF_C_TYPE_MESSAGE) {
        memcpy(place->value, &number, value_size(place->field));
    }
}

static void append(const Place *place, const void *value, Arena *arena) {
    size_t size = value_size(place->field), used = size * (*place->count)++;
    char *values = memcpy(arena_alloc(arena, used + size), *(void **)place->member, used);
    memcpy(values + used, value, size);
    *(void **)place->member = values;
}

static void remove_value(const Place *place) {
    size_t size = value_size(place->field);
    char *last = *(char **)place->member + size * --*place->count;
    memmove(place->value, (char *)place->value + size, (size_t)(last - (char *)place->value));
}

/* Gives raw data the length that its tensor's shape asks for, by repeating it. */
static void refit(Onnx__TensorProto *tensor, Arena *arena) {
    double size = element_size(element_type(tensor->data_type));
    for (size_t axis = 0; axis < tensor->n_dims; axis++)
        size *= (double)tensor->dims[axis];
    ProtobufCBinaryData old = tensor->raw_data;
    if (!old.len || !(size >= 0 && size <= MAX_REFITTED_BYTES))
        return;
    tensor->raw_data = (ProtobufCBinaryData){(size_t)size, arena_alloc(arena, (size_t)size)};
    for (size_t i = 0; i < tensor->raw_data.len; i++)
        tensor->raw_data.data[i] = old.data[i % old.len];
}

/* Makes a node take one of the graph's tensors, or become another operator. */
static void rewire(const Onnx__GraphProto *graph, const Onnx__GraphProto *donor, Random *random) {
    Onnx__NodeProto *node = graph->node[random_next(random) % graph->n_node];
    const Onnx__NodeProto *other = donor->node[random_next(random) % donor->n_node];
    const Onnx__NodeProto *source = graph->node[random_next(random) % graph->n_node];
    int kind = random_between(random, 0, 3);
    if (kind < 2 || !node->n_input) {
        node->op_type = other->op_type;
        node->attribute = other->attribute;
        node->n_attribute = other->n_attribute;
        return;
    }
    char **input = &node->input[random_next(random) % node->n_input];
    char *weight = graph->n_initializer
                       ? graph->initializer[random_next(random) % graph->n_initializer]->name
                       : NULL;
    if (kind == 2 && weight)
        *input = weight;
    else if (source->n_output)
        *input = source->output[0];
}

static void change(ProtobufCMessage *model, ProtobufCMessage *donor, Arena *arena, Random *random) {
    Choice choice = {.numbers = random_between(random, 0, 1)};
    choose(model, &choice, random);
    const Place *place = &choice.place;
    Choice other = {place->field};
    choose(donor, &other, random);
    if (!choice.seen)
        return;
    int kind = random_between(random, 0, 7);
    bool is_named = place->field->type == PROTOBUF_C_TYPE_STRING ||
                    place->field->type == PROTOBUF_C_TYPE_MESSAGE;
    if (kind == 0 && place->count)
        remove_value(place);
    else if (kind == 1 && place->count && other.seen)
        append(place, other.place.value, arena);
    else if (kind <= (is_named ? 6 : 2) && other.seen)
        memcpy(place->value, other.place.value, value_size(place->field));
    else
        change_value(place, arena, random);
}

static void change_model(ProtobufCMessage *model, ProtobufCMessage *donor, Arena *arena,
                         Random *random) {
    const Onnx__GraphProto *graph = ((Onnx__ModelProto *)model)->graph;
    const Onnx__GraphProto *other = ((Onnx__ModelProto *)donor)->graph;
    if (graph && other && graph->n_node && other->n_node && random_between(random, 0, 4) == 0)
        rewire(graph, other, random);
    else
        change(model, donor, arena, random);
    for (size_t i = 0; graph && i < graph->n_initializer; i++)
        refit(graph->initializer[i], arena);
}

static void *allocate(void *arena, size_t size) {
    return arena_alloc(arena, size);
}

static void keep(void *arena, void *pointer) {
    (void)arena, (void)pointer;
}

static ProtobufCMessage *unpack(const uint8_t *data, size_t size, Arena *arena) {
    return protobuf_c_message_unpack(&onnx__model_proto__descriptor,
                                     &(ProtobufCAllocator){allocate, keep, arena}, size, data);
}

/* This model again, or one that it may replace in the memory of earlier ones. */
static ProtobufCMessage *unpack_donor(const uint8_t *data, size_t size, Arena *arena,
                                      Random *random) {
    static ProtobufCBinaryData earlier[EARLIER_MODELS];
    ProtobufCBinaryData *slot = &earlier[random_between(random, 0, EARLIER_MODELS - 1)];
    ProtobufCMessage *donor = slot->len && random_between(random, 0, 1)
                                  ? unpack(slot->data, slot->len, arena)
                                  : unpack(data, size, arena);
    *slot = (ProtobufCBinaryData){size, memcpy(xrealloc(slot->data, size), data, size)};
    return donor;
}

size_t mutate_onnx(uint8_t *data, size_t size, size_t room, Random *random) {
    Arena arena = {0};
    ProtobufCMessage *model = unpack(data, size, &arena);
    if (model)
        change_model(model, unpack_donor(data, size, &arena, random), &arena, random);
    bool fits = model && protobuf_c_message_get_packed_size(model) <= room;
    size = fits ? protobuf_c_message_pack(model, data) : 0;
    arena_free(&arena);
    return size;
}
