/* The files of an option that takes NAME=FILE.npy. */
#pragma once

#include "tuner/cli/planning.h"

typedef struct {
    const char *name, *path;
    const char *shape; /* as --shape takes it, or NULL for a scalar or an empty tensor */
    Tensor tensor;     /* whoever takes its content leaves NULL */
} TensorFile;

/* A zeroed list is empty. */
typedef struct {
    TensorFile *items;
    int count;
    Arena arena;
} TensorFiles;

/* Refuses a name that is given twice. The caller frees FILES even after a failure. */
bool tensor_files_read(const Arguments *arguments, const char *option, TensorFiles *files,
                       Error *error);
void tensor_files_free(TensorFiles *files);

/* NULL if there is none. */
TensorFile *tensor_files_find(const TensorFiles *files, const char *name);

/* The first whose content nobody took, or NULL. */
const TensorFile *tensor_files_left_over(const TensorFiles *files);

/* Adds the files' shapes to OPTIONS, so that they get the checks of --shape. FILES holds them. */
void tensor_files_bind_shapes(TensorFiles *files, ShapeOptions *options);
