/* A folder of .npy samples for a model. They are read one at a time, so any number may be there. */
#pragma once

#include "tuner/graph/graph.h"
#include "tuner/workload.h"

typedef struct {
    int count, input_count;
    const char **names;  /* of the model's inputs */
    Tensor *inputs;      /* their types and shapes, as the first sample binds them */
    const char **paths;  /* [sample * input_count + input] */
    ShapeOptions shapes; /* for model_load: gives the model those shapes */
    Arena arena;
} Samples;

/* Lists FOLDER and checks each sample against the inputs of the ONNX file MODEL. The caller frees
 * SAMPLES, even after a failure. */
bool samples_open(const char *folder, const char *model, Samples *samples, Error *error);
void samples_free(Samples *samples);

/* Fills INPUTS, in the order of the model's. The caller releases them, even after a failure. */
bool samples_read(const Samples *samples, int index, Tensor *inputs, Error *error);

/* The value of --shape that gives input NAME the shape of TENSOR, held by ARENA. */
const char *shape_option(const char *name, const Tensor *tensor, Arena *arena);
