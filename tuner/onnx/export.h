/* Graphs as ONNX files. */
#pragma once

#include "tuner/graph/graph.h"

/* Writes a sorted and sized graph that has only ONNX's own operators, as model_load leaves it. */
bool onnx_export(const Graph *graph, const char *path, Error *error);
