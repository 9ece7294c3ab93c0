#include "tuner/rows.h"

#include <math.h>
#include <string.h>

#include "base/numbers.h"
#include "costmodel/rknpu.h"
#include "hw/device.h"
#include "results/op_columns.h"
#include "tuner/search/enumerate.h"
#include "tuner/targets.h"

static const double least_mhz = 10, most_mhz = 10000;

bool rows_describe_hardware(const char *name, Hardware *hardware, Error *error) {
    if (strcmp(name, "cpu") != 0 && strncmp(name, "cpu:", 4) != 0)
        return hardware_load(name, hardware, error);
    Device *device = device_open(name, error);
    if (!device)
        return false;
    *hardware = device->hardware;
    device->close(device);
    return true;
}

static int count_cores(const Hardware *hardware) {
    if (hardware->target == TARGET_DMA)
        return 1;
    return hardware->target == TARGET_RKNPU ? hardware->rknpu.cores : hardware->cpu.cores;
}

static bool read_cores(const RowOptions *options, const OpList *list, const OpRow *row, int *cores,
                       Error *error) {
    const Hardware *hardware = &options->hardware;
    bool on_npu = hardware->target != TARGET_CPU;
    int most = count_cores(hardware);
    int column = oplist_column(list, "cores");
    *cores = on_npu ? most : (int)max_int(options->threads, 1);
    if (column >= 0 && *row->cells[column] &&
        !cell_to_int("cores", row->cells[column], 1, ROW_MAX_CORES, cores, error))
        return false;
    return *cores <= most ||
           fail_input(error, "asks for %d cores, but %s has %d", *cores, hardware->name, most);
}

static bool read_clock(const OpList *list, const OpRow *row, const char *column, double usual,
                       double *mhz, Error *error) {
    if (!oplist_number(list, row, column, mhz, error))
        return false;
    bool given = !isnan(*mhz);
    if (!given)
        *mhz = usual;
    return !given || (*mhz >= least_mhz && *mhz <= most_mhz) ||
           fail_input(error, "%s: row %d: column %s: %g is not a clock in MHz, from %g to %g",
                      list->path, row->line, column, *mhz, least_mhz, most_mhz);
}

/* A dma-npu's bandwidth is in bytes a cycle, so it has no DDR clock. */
static bool read_clocks(const Hardware *hardware, const OpList *list, const OpRow *row,
                        RowConditions *conditions, Error *error) {
    const RknpuDescription *npu = &hardware->rknpu;
    if (hardware->target == TARGET_DMA)
        return read_clock(list, row, "npu_mhz", hardware->dma.mhz, &conditions->npu_mhz, error);
    return hardware->target == TARGET_CPU ||
           (read_clock(list, row, "npu_mhz", npu->mhz, &conditions->npu_mhz, error) &&
            read_clock(list, row, "ddr_mhz", npu->ddr_mhz, &conditions->ddr_mhz, error));
}

static bool open_space(const RowOptions *options, Arena *arena, Observation *observation,
                       Error *error) {
    const RowConditions *row = &observation->row;
    Hardware *hardware = arena_copy(arena, &options->hardware, sizeof *hardware);
    int threads = row->cores;
    if (hardware->target == TARGET_RKNPU) {
        rknpu_set_conditions(hardware, row->cores, row->npu_mhz, row->ddr_mhz);
        threads = options->threads ? options->threads : hardware->cpu.cores;
    }
    Space *space = arena_alloc(arena, sizeof *space);
    observation->space = space;
    return space_open(space, target_for(hardware)->generator, hardware, row->op, threads, error);
}

bool row_open(const RowOptions *options, const OpList *list, const OpRow *row, Arena *arena,
              Observation *observation, Error *error) {
    Op *op = arena_copy(arena, &row->op, sizeof *op);
    if (options->fp16 && op->dtype == DTYPE_FP32)
        op->dtype = DTYPE_FP16;
    bool alone = options->hardware.target == TARGET_RKNPU && !options->with_driver;
    *observation = (Observation){.kind = alone ? OBSERVED_CHIP : OBSERVED_BEST, .row.op = op};
    RowConditions *conditions = &observation->row;
    if (!read_clocks(&options->hardware, list, row, conditions, error))
        return false;
    return (read_cores(options, list, row, &conditions->cores, error) &&
            target_check_type(&options->hardware, op->dtype, error) &&
            (alone || open_space(options, arena, observation, error))) ||
           fail_within(error, "%s: row %d", list->path, row->line);
}

void row_close(Observation *observation) {
    if (observation->space)
        space_close((Space *)observation->space);
}

bool rows_agree(const Observation *a, const Observation *b) {
    return a->row.cores == b->row.cores && a->row.npu_mhz == b->row.npu_mhz &&
           a->row.ddr_mhz == b->row.ddr_mhz && op_equal(a->row.op, b->row.op);
}

static Config best_tiling(const Space *space, const CostModel *model) {
    return enumerate_best(space, model).config;
}

FitProblem rows_problem(const Hardware *hardware) {
    return (FitProblem){hardware, target_for(hardware)->model, .best_tiling = best_tiling};
}
