/* libnputune-rt runs a bundle from "nputune export --format bundle" in the caller's process.
 *
 * A bundle holds machine code: trust it as you would a shared library.
 *
 * Nothing here exits, prints or installs a signal handler. A call leaves its thread's affinity and
 * floating-point environment as it found them. Different models may be used from different threads
 * at once, and one model from one thread at a time. */
#ifndef NPUTUNE_RT_H
#define NPUTUNE_RT_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#pragma GCC visibility push(default)

typedef struct NputuneModel NputuneModel;

typedef enum {
    NPUTUNE_OK = 0,
    NPUTUNE_FAILED = 1, /* of the system or the device, such as a lack of memory */
    NPUTUNE_REFUSED = 2 /* the bundle or an argument is not acceptable */
} NputuneStatus;

/* Numbered as in ONNX. */
typedef enum {
    NPUTUNE_FLOAT = 1,
    NPUTUNE_UINT8 = 2,
    NPUTUNE_INT8 = 3,
    NPUTUNE_UINT16 = 4,
    NPUTUNE_INT16 = 5,
    NPUTUNE_INT32 = 6,
    NPUTUNE_INT64 = 7,
    NPUTUNE_BOOL = 9,
    NPUTUNE_HALF = 10,
    NPUTUNE_DOUBLE = 11,
    NPUTUNE_UINT32 = 12,
    NPUTUNE_UINT64 = 13
} NputuneType;

enum {
    NPUTUNE_EMULATE = 1,      /* run an RK3588 bundle on the emulator, not on the board's driver */
    NPUTUNE_OTHER_CPU = 2,    /* accept another model of CPU, if it has the instruction set */
    NPUTUNE_LITTLE_CORES = 4, /* use the slowest kind of core, not the fastest */
    NPUTUNE_NO_PINNING = 8,   /* leave the threads to the scheduler */
    NPUTUNE_MAP_FILE = 16     /* use the weights in the page cache, which processes share; the file
                                 must not be overwritten in place meanwhile */
};

/* Zero is every field's default. Later releases add fields at the end. */
typedef struct {
    uint32_t size;   /* sizeof(NputuneOptions) */
    uint32_t flags;  /* any of the above */
    int32_t threads; /* default: as tuned, but no more than there are cores */
} NputuneOptions;

/* An input or output: dense, in row-major order. The model owns it. */
typedef struct {
    const char *name;
    NputuneType type;
    int rank;
    const int64_t *dims;
    size_t bytes;
    void *data; /* aligned to 64 bytes */
} NputuneTensor;

/* A dimension that may change. The model owns it. */
typedef struct {
    const char *name;
    int64_t low, high; /* the least and greatest sizes that the bundle takes */
    int64_t step;      /* every size that it takes is a multiple of this */
    int64_t size;      /* now */
} NputuneSymbol;

/* The library's release, such as "1.2.3". */
const char *nputune_version(void);

/* Why this thread's latest failed call failed. */
const char *nputune_error(void);

/* OPTIONS may be NULL. *MODEL is NULL after a failure. A model with symbols starts at one of the
 * shapes that it takes. */
NputuneStatus nputune_open(const char *path, const NputuneOptions *options, NputuneModel **model);

/* Accepts NULL. */
void nputune_close(NputuneModel *model);

int nputune_input_count(const NputuneModel *model);
int nputune_output_count(const NputuneModel *model);
int nputune_symbol_count(const NputuneModel *model);

/* Each is NULL for an index out of range. A change of shape changes what they point to, the
 * tensors' DATA included, and leaves the tensors' contents undefined. */
const NputuneTensor *nputune_input(const NputuneModel *model, int index);
const NputuneTensor *nputune_output(const NputuneModel *model, int index);
const NputuneSymbol *nputune_symbol(const NputuneModel *model, int index);

/* Changes the shape. SIZES has one for each of the COUNT symbols. A failure changes nothing. */
NputuneStatus nputune_set_sizes(NputuneModel *model, const int64_t *sizes, int count);

/* Whether the present shape has kernels of its own, and not the generic ones. */
int nputune_is_specialised(const NputuneModel *model);

/* Computes the outputs' data from the inputs', which it leaves as they are. */
NputuneStatus nputune_run(NputuneModel *model);

/* The time of the latest run, and where it comes from: "measured" or "emulated". */
double nputune_run_seconds(const NputuneModel *model);
const char *nputune_time_source(const NputuneModel *model);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif
