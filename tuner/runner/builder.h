/* What the parts of the runner share while they turn a plan into a program. */
#pragma once

#include "tuner/runner/trace.h"
#include "tuner/runner/views.h"

enum { MAX_MODULES = 8 };

/* In rising order of strength. */
typedef enum { WISH_NONE, WISH_DENSE, WISH_CONCAT, WISH_OUTPUT } WishKind;

/* A tensor in the NPU's layout: for each image, surfaces of 16 bytes for each pixel. */
typedef struct {
    BufferRef start;
    ElementType type;
    int images, channels, padded_channels;
    int64_t pixels; /* of an image */
} Cube;

/* What is known of one value's place. */
typedef struct {
    WishKind wish_kind;
    Storage wish; /* where it would spare a later step a copy */
    bool stored;
    Storage storage;
    Storage compact;          /* a copy of it that a dense kernel took */
    ElementType compact_type; /* ELEMENT_UNKNOWN if there is none */
    Cube cube;                /* unless it has no images */
} Place;

typedef struct {
    const Graph *graph;
    const Plan *plan;
    const Hardware *hardware;
    Network *network;
    Program *program;
    bool outline;               /* generate no code */
    bool draft;                 /* generate code, but pack no weights */
    Place *places;              /* by value */
    const PlanStep *step;       /* at work, or NULL */
    Text sources[MAX_MODULES];  /* compiled side by side */
    Blob *modules[MAX_MODULES]; /* once compiled; NULL for an empty source */
    int module_count, module;
    size_t source_start;              /* of the step at work, in its module */
    int last_jobs[NPU_MAX_CORES + 1]; /* by queue: 1 + a job that nothing has waited for, or 0 */
    Trace *trace;                     /* of a generic program, or NULL */
    int sample, next_call;            /* in the trace */
    bool records, compiles;           /* as trace_record, or as trace_build is told */
    Error *error;
} Builder;

/* Elements in memory. */
typedef struct {
    Tensor tensor;
    Storage storage;
} Array;

static inline const Tensor *builder_tensor(const Builder *builder, ValueId value) {
    return &builder->graph->values[value].tensor;
}

static inline size_t tensor_bytes(const Tensor *tensor) {
    return (size_t)tensor_count(tensor) * (size_t)element_size(tensor->type);
}

/* network.c */
bool builder_run(Builder builder, const Tensor *inputs);

/* trace.c: adds a call of loops, or records it. */
bool builder_emit(Builder *builder, const Region *region, const BufferRef *arguments,
                  const char *name);

/* For the dense step at work: see TracedPitch. */
void builder_note_pitches(Builder *builder, const Bindings *bindings);
bool builder_pitch_moves(const Builder *builder, Operand operand);

/* steps.c. Every step of the program is added between these two. Equal FAMILY puts code in the
 * same module, where equal kernels are shared. */
void builder_begin(Builder *builder, uint64_t family);
/* For code that works on TENSOR: that of equal shapes, or in a generic program of equal ranks. */
uint64_t builder_family(const Builder *builder, const Tensor *tensor, uint64_t seed);
void builder_end_planned(Builder *builder, WorkKind kind);
void builder_end_extra(Builder *builder, WorkKind kind, const char *purpose, double time_us);

/* Turns the sources into modules, and then gives those to the program's calls. */
bool builder_compile(Builder *builder);
void builder_link(Builder *builder);

/* places.c */
Storage builder_temporary(Builder *builder, const Tensor *tensor);
void builder_make_wishes(Builder *builder);

/* Where VALUE can be read. May add a step. */
bool builder_read(Builder *builder, ValueId value, Array *array);

/* Where VALUE is to be written, by a step that takes any strides. */
Array builder_write(Builder *builder, ValueId value);
void builder_settle(Builder *builder, ValueId value, Storage storage);

/* copies.c. Each is a step of its own, converts between float and half, and names VALUE. */
bool builder_copy(Builder *builder, const Array *from, const Array *to, ValueId value,
                  const char *purpose);

/* ROWS is pixels by channels, with the channels adjacent. */
bool builder_pack(Builder *builder, const Array *rows, const Cube *cube, ValueId value);
bool builder_unpack(Builder *builder, const Cube *cube, const Array *rows, ValueId value);

/* dense.c */
bool builder_add_dense(Builder *builder);

/* Gives VALUE, which is only a cube so far, its storage. */
bool builder_leave_npu(Builder *builder, ValueId value);

/* The channels of a dense step's operand. */
int dense_channels(const Op *op, DenseSlot slot);

/* names.c: names steps after their nodes, and temporaries after their values. */
void builder_name_parts(Builder *builder);
