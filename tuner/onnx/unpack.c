/* From a file to protobuf-c's messages. That library recurses and allocates for each message, so
 * their depth and number are checked first, with the other limits that need no unpacking. */
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "tuner/onnx/import.h"
#include "tuner/onnx/reader.h"

enum { MAX_FILE_BYTES = INT32_MAX, MAX_NESTING = 64, MAX_MESSAGES = 10000000 };
enum { MAX_NAME_BYTES = 1 << 16 };

static const char damaged[] = "not an ONNX model, or a truncated or damaged one";

typedef struct {
    const ProtobufCMessageDescriptor *descriptor;
    const uint8_t *end;
} OpenMessage;

static bool read_varint(const uint8_t **at, const uint8_t *end, uint64_t *value) {
    *value = 0;
    for (int shift = 0; *at < end && shift < 64; shift += 7) {
        *value |= (uint64_t)(**at & 0x7F) << shift;
        if (*(*at)++ < 0x80)
            return true;
    }
    return false;
}

/* Reads a field's key and the SIZE of what remains of that field. */
static bool read_field(const uint8_t **at, const uint8_t *end, uint64_t *key, uint64_t *size) {
    if (!read_varint(at, end, key))
        return false;
    unsigned type = *key & 7;
    if (type == PROTOBUF_C_WIRE_TYPE_32BIT || type == PROTOBUF_C_WIRE_TYPE_64BIT)
        *size = type == PROTOBUF_C_WIRE_TYPE_32BIT ? 4 : 8;
    else if (type > PROTOBUF_C_WIRE_TYPE_LENGTH_PREFIXED || !read_varint(at, end, size))
        return false;
    if (type == PROTOBUF_C_WIRE_TYPE_VARINT)
        *size = 0;
    return *size <= (uint64_t)(end - *at);
}

/* Any text but documentation and the values of metadata. */
static bool is_name(const ProtobufCFieldDescriptor *field) {
    return field && field->type == PROTOBUF_C_TYPE_STRING &&
           strcmp(field->name, "doc_string") != 0 && strcmp(field->name, "value") != 0;
}

static bool check_structure(const uint8_t *at, size_t size, Error *error) {
    OpenMessage open[MAX_NESTING] = {{&onnx__model_proto__descriptor, at + size}};
    for (int depth = 0, messages = 0, nodes = 0; depth >= 0;) {
        uint64_t key, length;
        if (at == open[depth].end) {
            depth--;
            continue;
        }
        if (!read_field(&at, open[depth].end, &key, &length))
            return fail_input(error, "%s", damaged);
        const ProtobufCFieldDescriptor *field =
            protobuf_c_message_descriptor_get_field(open[depth].descriptor, (unsigned)(key >> 3));
        if (length > MAX_NAME_BYTES && is_name(field))
            return fail_input(error, "a name is longer than the limit of %d bytes", MAX_NAME_BYTES);
        if (!field || field->type != PROTOBUF_C_TYPE_MESSAGE)
            at += length;
        else if (++messages > MAX_MESSAGES)
            return fail_input(error, "more than the limit of %d messages", MAX_MESSAGES);
        else if (field->descriptor == &onnx__node_proto__descriptor && ++nodes > ONNX_MAX_NODES)
            return fail_input(error, "more than the limit of %d nodes", ONNX_MAX_NODES);
        else if (++depth == MAX_NESTING)
            return fail_input(error, "nested deeper than the limit of %d", MAX_NESTING);
        else
            open[depth] = (OpenMessage){field->descriptor, at + length};
    }
    return true;
}

Onnx__ModelProto *onnx_unpack(const char *path, Error *error) {
    size_t size;
    uint8_t *bytes = (uint8_t *)file_read(path, MAX_FILE_BYTES, &size, error);
    if (!bytes)
        return NULL;
    Onnx__ModelProto *model = NULL;
    if (check_structure(bytes, size, error)) {
        model = onnx__model_proto__unpack(NULL, size, bytes);
        if (model && (!model->graph || model->n_opset_import == 0)) {
            onnx__model_proto__free_unpacked(model, NULL);
            model = NULL;
        }
        if (!model)
            error_set(error, ERROR_INPUT, "%s", damaged);
    }
    if (!model)
        error_prefix(error, "%s", path);
    free(bytes);
    return model;
}
