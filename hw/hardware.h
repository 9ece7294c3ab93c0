/* A description of a chip: what generators may use, and the constants of its cost model. */
#pragma once

#include <cjson/cJSON.h>

#include "base/error.h"
#include "hw/dma/description.h"
#include "hw/fields.h"

typedef enum { TARGET_CPU, TARGET_RKNPU, TARGET_DMA, TARGET_COUNT } TargetKind;

typedef enum { ARCH_X86_64, ARCH_AARCH64, ARCH_OTHER, ARCH_COUNT } Arch;

typedef enum {
    ISA_PORTABLE,    /* whatever the compiler makes of 16-byte generic vectors */
    ISA_AVX2,        /* with FMA and F16C */
    ISA_AVX512,      /* F, BW, DQ and VL */
    ISA_AVX512_VNNI, /* and VNNI */
    ISA_NEON,
    ISA_NEON_DOT, /* with the dot product and half-precision arithmetic */
    ISA_COUNT
} Isa;

typedef struct {
    Arch arch;
    Isa isa;
    int cores;
    int l1_bytes, l2_bytes; /* data cache of one core */
    int l3_bytes;           /* shared; 0 if there is none */

    /* Rates of one core. A vector operation is one instruction at the ISA's full width. */
    double ghz;
    double fp32_macs_per_cycle;
    double int8_macs_per_cycle; /* exact, by the instructions that the generator uses */
    double mac_latency;         /* cycles of a floating-point multiply-add */
    double loads_per_cycle;     /* vector loads or broadcasts from L1 */
    double vector_ops_per_cycle;
    double l2_bytes_per_cycle, l3_bytes_per_cycle, dram_bytes_per_cycle;

    double shared_dram_gbps; /* of all cores together */
    double handoff_us;       /* to start and join the thread pool for one step */

    /* What no probe measures. A description may leave these out; see cpu_assume_overheads. */
    double pass_cycles;    /* of a reduction loop: its pointers and its branch */
    double run_cycles;     /* to enter and leave that loop */
    double call_cycles;    /* of a micro-kernel: addresses, and draining its sums */
    double part_cycles;    /* to find a tile and set up its loops */
    double staging_cycles; /* to load, convert and store one staged vector */
    /* The share of a lesser limit, where it is nearly level, that adds to the greater. */
    double contention;       /* of a step's multiplies and its loads */
    double stall_contention; /* of arithmetic and what it waits for: its last result, or L2 */
    /* The shares of transfers' times that arithmetic does not hide. */
    double l2_exposed, l3_exposed, outer_exposed; /* for streams; the last from DRAM */
    double scattered_exposed; /* for short pieces, which no prefetcher foresees */
    double reload_exposed;    /* for lines from L2 that a load waits for, and stores in a burst */
} CpuDescription;

typedef enum { RKNPU_DRIVER_RKNPU, RKNPU_DRIVER_ROCKET, RKNPU_DRIVER_COUNT } RknpuDriverKind;

/* Behaviour that no published run settles. Each is off until a probe has proved it on the board. */
typedef enum {
    FEATURE_EXACT_DATA_BANKS,   /* int8 needs no spare data bank */
    FEATURE_SHORT_TILES,        /* fewer than four input rows */
    FEATURE_PARTIAL_GROUPS,     /* weights that are not padded to whole kernel groups */
    FEATURE_ODD_CHANNELS,       /* input channels that are not padded to a multiple of 32 */
    FEATURE_HARDWARE_CLIP,      /* ReLU and clipping in the DPU */
    FEATURE_FP16_BIAS,          /* an fp32 bias behind an fp16 convolution */
    FEATURE_INT8_RESIDUAL,      /* an int8 residual added in the DPU */
    FEATURE_SHARED_CUBE,        /* kernel tiles written into one cube */
    FEATURE_COLUMN_TILES,       /* tiles narrower than their tensor */
    FEATURE_FP16_SIGNED_TABLE,  /* an fp16 activation, such as SiLU, in one pass */
    FEATURE_INT8_TABLE,         /* an int8 activation table fused behind a convolution */
    FEATURE_POOLING,            /* tasks that end in the PPU */
    FEATURE_INT32_SUMS,         /* int32 partial sums added in the DPU */
    FEATURE_ANY_KERNEL,         /* kernel sides other than 1, 3, 5 and 7 */
    FEATURE_LARGE_STRIDES,      /* strides and dilations above 2 */
    FEATURE_EXACT_WEIGHT_BANKS, /* weights need no spare bank */
    FEATURE_LINKED_LAYERS,      /* a linked task reads what the one before it wrote */
    FEATURE_MULTI_CORE_SUBMIT,  /* one submit starts several cores */
    FEATURE_WINDOW_DATA_REUSE,  /* data reuse with kernels above 1x1 */
    FEATURE_COUNT
} RknpuFeature;

/* What a kernel driver adds to the time of the chip. */
typedef struct {
    double submit_us; /* of the calling thread, for one job */
    double job_us;    /* to start a job on an idle core, and to wake the thread that waits for it */
    double task_us;   /* between two tasks of a job */
    double sync_us;   /* of one cache sync, whatever its size */
    double sync_gbps;
} RknpuDriverCosts;

/* The most that the register fields hold. */
typedef struct {
    int width, rows, channels, kernels, kernel_side, stride, dilation, pad;
    int row_entries;  /* CBUF entries of one input row */
    int kernel_bytes; /* of one kernel */
    int job_tasks;
} RknpuLimits;

typedef struct {
    RknpuDriverKind driver; /* part of the identity, because programs differ */
    int cores;
    double mhz, ddr_mhz;

    /* Each cycle the array multiplies this many channels of one pixel by so many kernels. */
    int array_channels, int8_kernels, fp16_kernels;
    int banks, bank_bytes, entry_bytes; /* the CBUF of one core */

    double clock_ratio; /* of the real clock to mhz, which a governor or the silicon may miss */
    double depthwise_bytes_per_cycle; /* of input channels of one pixel and tap */
    double outputs_per_cycle;         /* through the DPU */
    double table_bytes_per_cycle;     /* of outputs, through its activation table */
    double fp16_table_stall_share;    /* of the table's time, for which the array waits */
    double fp16_add_stall_cycles;     /* it waits for each output that the DPU adds a value to */
    double read_bytes_per_cycle, write_bytes_per_cycle; /* the DMA of one core */
    double shared_dram_gbps;                            /* read by all cores together, at ddr_mhz */
    double dram_write_cost;                             /* of a byte written, in bytes read */
    double turnaround_share; /* of the shorter of reading and writing, which overlap */
    double unhidden_share;   /* of the shorter of loading the input and computing on it */
    double task_cycles;      /* to fetch a task's commands, and to fill and drain the pipeline */

    /* Only where a whole network is submitted at once. Tuning pays a driver's costs instead. */
    double layer_us; /* to start a layer */
    double join_us;  /* more, if several cores share it */

    RknpuLimits limits;
    RknpuDriverCosts costs[RKNPU_DRIVER_COUNT];
    bool features[FEATURE_COUNT];
    bool emulated_proof; /* the features were proved on the emulator, so no board may use them */
    bool cpu_scaling;    /* this board fails at per-channel scales: int8 layers write int32 */
} RknpuDescription;

typedef struct {
    char name[64];
    /* What a stored time is valid for: the model of the chip, never a probed rate. That of a
     * dma-npu, which its description defines, ends with a hash of the description's numbers. */
    char identity[192];
    TargetKind target;
    CpuDescription cpu; /* the chip itself, or the cores beside an NPU */
    RknpuDescription rknpu;
    DmaDescription dma;
} Hardware;

const char *target_name(TargetKind target);
const char *arch_name(Arch arch);
const char *isa_name(Isa isa);
const char *rknpu_driver_name(RknpuDriverKind driver);
const char *rknpu_feature_name(RknpuFeature feature);

/* Sets the overheads to those of a typical out-of-order core. */
void cpu_assume_overheads(CpuDescription *cpu);

/* The built-in rk3588 under DRIVER, at that driver's stock clock. By name they are "rk3588" and
 * "rk3588-rocket". */
Hardware hardware_rk3588(RknpuDriverKind driver);

/* NULL past the last. */
const char *hardware_built_in_name(int index);

/* NAME is a built-in name or the path of a JSON file. An error names the field. */
bool hardware_load(const char *name, Hardware *hardware, Error *error);
bool hardware_from_json(const cJSON *json, Hardware *hardware, Error *error);

/* The caller deletes the result. */
cJSON *hardware_to_json(const Hardware *hardware);

/* One object of a description, and the structure within Hardware that holds it. */
typedef struct {
    const char *name;
    size_t offset;
    const Field *fields;
    unsigned targets;  /* a bit for each TargetKind that has this section */
    unsigned optional; /* and for each whose description may leave it out */
} HardwareSection;

/* Ends with a row that has no name. */
extern const HardwareSection hardware_sections[];
