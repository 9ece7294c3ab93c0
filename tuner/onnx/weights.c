/* A tensor's content: raw, in a typed field, or in a file beside the model. */
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "tuner/onnx/reader.h"

enum { MAX_EXTERNAL_GIB = 16 };

static const char *external_entry(const Onnx__TensorProto *proto, const char *key) {
    for (size_t i = 0; i < proto->n_external_data; i++)
        if (strcmp(onnx_string(proto->external_data[i]->key), key) == 0)
            return onnx_string(proto->external_data[i]->value);
    return "";
}

/* The real path of LOCATION, for the caller to free. Links are followed before it is judged. */
static char *resolve(const char *model_path, const char *location, Error *error) {
    char *copy = xstrdup(model_path), *folder = realpath(dirname(copy), NULL);
    char *joined = xprintf("%s/%s", folder ? folder : "", location);
    char *path = folder ? realpath(joined, NULL) : NULL;
    size_t length = folder && folder[1] ? strlen(folder) : 0;
    if (*location == '/' || (path && (strncmp(path, joined, length) != 0 || path[length] != '/'))) {
        error_set(error, ERROR_INPUT, "it lies outside the model's folder");
        free(path);
        path = NULL;
    } else if (!path) {
        error_set(error, ERROR_INPUT, "cannot read it in the model's folder: %s", strerror(errno));
    }
    free(copy);
    free(folder);
    free(joined);
    return path;
}

static bool read_range(int file, int64_t offset, int64_t size, Tensor *tensor, Error *error) {
    struct stat status;
    if (file < 0 || fstat(file, &status) != 0)
        return fail_input(error, "cannot read: %s", strerror(errno));
    if (!S_ISREG(status.st_mode) || offset < 0 || offset > status.st_size - size)
        return fail_input(error, "the file is too short");
    if (!tensor_allocate(tensor, error))
        return false;
    for (int64_t done = 0, got; done < size; done += got) {
        got = pread(file, (char *)tensor->content->data + done, size - done, offset + done);
        if (got <= 0)
            return fail_input(error, "cannot read the file to its end");
    }
    return true;
}

static bool read_external(const Onnx__TensorProto *proto, const char *model_path, int64_t size,
                          Tensor *tensor, Error *error) {
    const char *location = external_entry(proto, "location");
    const char *length = external_entry(proto, "length");
    char *rest;
    int64_t offset = strtoll(external_entry(proto, "offset"), &rest, 10);
    if (*rest || (*length && strtoll(length, NULL, 10) != size))
        return fail_input(error, "the offset or length of its external data is wrong");
    char *path = resolve(model_path, location, error);
    int file = path ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    bool ok = path && read_range(file, offset, size, tensor, error);
    if (file >= 0)
        close(file);
    free(path);
    return ok || fail_within(error, "external data '%s'", location);
}

/* Each element is the low bytes of one item of the field that holds its type. */
static bool read_inline(const Onnx__TensorProto *proto, Tensor *tensor, Error *error) {
    size_t size = (size_t)element_size(tensor->type), wanted = (size_t)tensor_count(tensor);
    struct Field {
        const void *items;
        size_t count, stride;
    } field = {proto->int32_data, proto->n_int32_data, 4};
    if (proto->raw_data.len > 0)
        field = (struct Field){proto->raw_data.data, proto->raw_data.len / size, size};
    else if (tensor->type == ELEMENT_FLOAT)
        field = (struct Field){proto->float_data, proto->n_float_data, 4};
    else if (tensor->type == ELEMENT_DOUBLE)
        field = (struct Field){proto->double_data, proto->n_double_data, 8};
    else if (tensor->type == ELEMENT_INT64)
        field = (struct Field){proto->int64_data, proto->n_int64_data, 8};
    else if (tensor->type == ELEMENT_UINT32 || tensor->type == ELEMENT_UINT64)
        field = (struct Field){proto->uint64_data, proto->n_uint64_data, 8};
    if (field.count != wanted)
        return fail_input(error, "it holds %zu elements but its shape needs %zu", field.count,
                          wanted);
    if (!tensor_allocate(tensor, error))
        return false;
    size_t run = field.stride == size ? wanted : 1;
    for (size_t i = 0; i < wanted; i += run)
        memcpy((char *)tensor->content->data + i * size,
               (const char *)field.items + i * field.stride, run * size);
    return true;
}

static bool read_tensor(const Onnx__TensorProto *proto, const char *model_path, Tensor *tensor,
                        Error *error) {
    if (proto->n_dims > MAX_RANK)
        return fail_input(error, "its rank is above the limit of %d", MAX_RANK);
    *tensor = (Tensor){element_type(proto->data_type), (int)proto->n_dims};
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (proto->dims[axis] < 0)
            return fail_input(error, "dimension %d is negative", axis);
        tensor->dims[axis] = dim_number(proto->dims[axis]);
    }
    int64_t size = dim_multiply(NULL, tensor_count(tensor), element_size(tensor->type));
    if (element_size(tensor->type) == 0)
        return true;
    if (size > MAX_TENSOR_BYTES)
        return fail_input(error, "larger than the limit of 2 GiB for one tensor");
    return proto->data_location == ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL
               ? read_external(proto, model_path, size, tensor, error)
               : read_inline(proto, tensor, error);
}

/* A tensor that is itself too large counts for nothing, since its own error says more. */
static double external_bytes(const Onnx__TensorProto *proto) {
    if (!proto || proto->data_location != ONNX__TENSOR_PROTO__DATA_LOCATION__EXTERNAL)
        return 0;
    double bytes = element_size(element_type(proto->data_type));
    for (size_t axis = 0; axis < proto->n_dims; axis++)
        bytes *= (double)proto->dims[axis];
    return bytes > 0 && bytes <= (double)MAX_TENSOR_BYTES ? bytes : 0;
}

static double graph_external_bytes(const Onnx__GraphProto *proto) {
    double bytes = 0;
    for (size_t i = 0; i < proto->n_initializer; i++)
        bytes += external_bytes(proto->initializer[i]);
    for (size_t i = 0; i < proto->n_node; i++)
        for (size_t j = 0; j < proto->node[i]->n_attribute; j++) {
            const Onnx__AttributeProto *attribute = proto->node[i]->attribute[j];
            bytes += external_bytes(attribute->t) +
                     (attribute->g ? graph_external_bytes(attribute->g) : 0);
        }
    return bytes;
}

bool onnx_check_external_total(const Onnx__GraphProto *proto, Error *error) {
    return graph_external_bytes(proto) <= MAX_EXTERNAL_GIB * 0x1p30 ||
           fail_input(error, "its external data is larger than the limit of %d GiB in all",
                      MAX_EXTERNAL_GIB);
}

bool onnx_read_tensor(const Onnx__TensorProto *proto, const char *model_path, Value *value,
                      Error *error) {
    if (value->is_constant)
        return fail_input(error, "value '%s' is defined twice", value->name);
    value->is_constant = true;
    return read_tensor(proto, model_path, &value->tensor, error) ||
           fail_within(error, "tensor '%s'", value->name);
}

bool onnx_attribute_constant(const Attribute *attribute, bool scalar, Value *value, Error *error) {
    if (value->is_constant)
        return fail_input(error, "value '%s' is defined twice", value->name);
    value->is_constant = true;
    value->tensor = (Tensor){attribute->reals ? ELEMENT_FLOAT : ELEMENT_INT64,
                             scalar && attribute->count == 1 ? 0 : 1,
                             {attribute->count}};
    const void *items = attribute->reals ? (const void *)attribute->reals : attribute->integers;
    if (!tensor_allocate(&value->tensor, error))
        return false;
    if (items)
        memcpy(value->tensor.content->data, items, value->tensor.content->size);
    return true;
}
