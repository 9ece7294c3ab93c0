/* A network as nodes and the values between them. Ids index the graph's arrays and are never
 * reused; pointers into those arrays last only until the next node or value is added. Edges change
 * only through the functions here, each in constant time for one edge and each undone by another
 * call to it. */
#pragma once

#include "tuner/graph/tensor.h"

typedef int NodeId;
typedef int ValueId;
enum { NO_NODE = -1, NO_VALUE = -1 };

typedef struct {
    NodeId node;
    int slot;
} Use;

typedef struct {
    const char *name;
    Tensor tensor;
    NodeId producer; /* NO_NODE for an input or a constant */
    Use *uses;       /* in no particular order */
    int use_count;
    bool is_input, is_output;
    bool is_constant; /* with content, unless its type is never held */
} Value;

/* One of integers, reals or text is set; a single number is a list of one. */
typedef struct {
    const char *name;
    int count;
    const int64_t *integers;
    const float *reals;
    const char *text;
} Attribute;

typedef struct {
    const char *name;
    const char *type; /* such as "Conv", or "com.example.Thing" outside the default domain */
    ValueId *inputs, *outputs; /* NO_VALUE where an optional one is absent */
    int *use_positions;        /* of each input in its value's uses */
    int input_count, output_count;
    Attribute *attributes;
    int attribute_count;
    const void *payload; /* of an internal type: see internal.h */
    bool removed;
    bool held; /* its results follow a changing shape, so it is never folded */
} Node;

/* A zeroed Graph is empty and ready. */
typedef struct {
    Node *nodes;
    Value *values;
    ValueId *inputs, *outputs;
    NodeId *order; /* as of the last graph_sort */
    int node_count, value_count, input_count, output_count, order_count;
    int64_t revision; /* grows whenever a node or an edge changes */
    /* Of the constants that it held before any folding, and of all that folding has made. */
    int64_t weight_bytes, folded_bytes;
    NameTable value_names;
    DimPool dims;
    Blob **blobs; /* see graph_allocate */
    int blob_count;
    Arena arena; /* holds names and attributes' contents */
} Graph;

/* The value called NAME, which graph_value adds, with an unknown rank, if it is new. */
ValueId graph_find_value(const Graph *graph, const char *name);
ValueId graph_value(Graph *graph, const char *name);

/* Adds a value whose name starts with STEM and is not yet taken. */
ValueId graph_fresh_value(Graph *graph, const char *stem);

/* Every input and output starts absent. */
NodeId graph_add_node(Graph *graph, const char *name, const char *type, int input_count,
                      int output_count);
void graph_set_input(Graph *graph, NodeId id, int slot, ValueId value);
void graph_set_output(Graph *graph, NodeId id, int slot, ValueId value);

/* Cuts the node's edges and marks it removed. */
void graph_remove_node(Graph *graph, NodeId id);

/* Sets the order: producers first, and otherwise by id. Refuses a cycle, naming a node on it. */
bool graph_sort(Graph *graph, Error *error);
void graph_free(Graph *graph);

/* NO_VALUE past the end of the list too. */
ValueId node_input(const Node *node, int slot);
bool node_is(const Node *node, const char *type);

/* The first gives NULL, and the others FALLBACK, for an attribute that is absent. */
const Attribute *node_attribute(const Node *node, const char *name);
int64_t node_integer_at(const Node *node, const char *name, int index, int64_t fallback);
int64_t node_integer(const Node *node, const char *name, int64_t fallback);
float node_real(const Node *node, const char *name, float fallback);
const char *node_text(const Node *node, const char *name, const char *fallback);

/* Checks that edges and use lists agree, that every value in use has one source, and that the
 * order is topological and complete. */
bool graph_verify(const Graph *graph, Error *error);

/* Appends one line for each input, node in order, and output. */
void graph_dump(const Graph *graph, Text *text);
