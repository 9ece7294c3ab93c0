/* The tiling that a rule gives at a shape. */
#include "hw/rknpu/rule.h"

#include <math.h>

#include "base/numbers.h"

enum {
    MAX_ROWS = 1022,
    MAX_WIDTH = 2047,
    MAX_CHANNELS = 8192,
    USUAL_JOBS = 32, /* of a core; beyond, jobs grow instead */
    DEPTH = 2,
};

static int64_t outputs(int64_t padded, int taps, int dilation, int stride) {
    int64_t room = padded - (int64_t)(taps - 1) * dilation - 1;
    return room < 0 ? 0 : room / stride + 1;
}

int64_t rknpu_rule_out_h(const RknpuRule *rule, int64_t in_h) {
    const PlainWindow *window = &rule->window;
    return outputs(in_h + window->pad_t + rule->pad_b, window->kh, window->dilation_h,
                   window->stride_h);
}

int64_t rknpu_rule_out_w(const RknpuRule *rule, int64_t in_w) {
    const PlainWindow *window = &rule->window;
    return outputs(in_w + window->pad_l + rule->pad_r, window->kw, window->dilation_w,
                   window->stride_w);
}

/* The fewest output rows that give a task the input rows that it must have. */
static int least_rows(const RknpuFacts *facts) {
    return (int)ceil_div(max_int(facts->min_rows - facts->extent, 0), facts->stride_h) + 1;
}

static int64_t input_rows(const RknpuFacts *facts, int64_t rows) {
    return (rows - 1) * facts->stride_h + facts->extent;
}

static int64_t input_columns(const RknpuFacts *facts, int64_t columns) {
    return (columns - 1) * facts->stride_w + (int64_t)(facts->kw - 1) * facts->dilation_w + 1;
}

/* The plan of TILES tiles of ROWS by COLUMNS outputs, one below another. */
static RknpuPlan stack(const RknpuRule *rule, RknpuFacts *facts, int tiles, int rows, int columns) {
    *facts = rule->facts;
    facts->images = 1;
    facts->out_h = tiles * rows;
    facts->out_w = columns;
    facts->in_h = (int)input_rows(facts, facts->out_h);
    facts->in_w = (int)input_columns(facts, columns);
    facts->pixels = facts->out_h * columns;
    int64_t kernel_tiles = (int64_t)rule->kernel_tiles * facts->bundles;
    int64_t cores = min_int(rule->cores, rule->split == RKNPU_SPLIT_ROWS ? tiles : kernel_tiles);
    int64_t job_tiles = max_int(rule->job_tiles, tiles * kernel_tiles / (cores * USUAL_JOBS));
    const int knobs[RKNPU_KNOB_COUNT] = {
        [RKNPU_KNOB_WIDTH] = 1,
        [RKNPU_KNOB_TILE_REDUCTION] = rule->slice_channels,
        [RKNPU_KNOB_ROW_TILES] = tiles,
        [RKNPU_KNOB_KERNEL_TILES] = rule->kernel_tiles,
        [RKNPU_KNOB_DATA_BANKS] = rule->data_banks,
        [RKNPU_KNOB_CORES] = (int)cores,
        [RKNPU_KNOB_SPLIT] = rule->split,
        [RKNPU_KNOB_ORDER] = rule->order,
        [RKNPU_KNOB_JOB_TASKS] = (int)min_int(job_tiles, rule->most_job_tasks),
        [RKNPU_KNOB_DEPTH] = DEPTH,
    };
    RknpuPlan plan = rknpu_tile(facts, knobs, rule->most_job_tasks);
    plan.staged_output = true;
    plan.host = facts->host;
    plan.output_element = plan.partials ? 4 : facts->element;
    return plan;
}

RknpuPlan rknpu_rule_least_plan(const RknpuRule *rule, RknpuFacts *facts) {
    return stack(rule, facts, 1, least_rows(&rule->facts), 1);
}

bool rknpu_rule_fits(const RknpuRule *rule) {
    RknpuFacts facts;
    RknpuPlan plan = rknpu_rule_least_plan(rule, &facts);
    int64_t kernels = rknpu_widest_tile(&plan);
    int64_t depth = facts.depthwise ? kernels : plan.slice_channels;
    return max_int(kernels, depth) <= MAX_CHANNELS &&
           depth * facts.kh * facts.kw * facts.element <= RKNPU_BANK_BYTES &&
           facts.in_h <= MAX_ROWS && plan.partials <= rule->most_job_tasks &&
           rknpu_tile_cycles(&plan) <= RKNPU_MAX_JOB_CYCLES &&
           rknpu_data_banks_needed(&plan) <= plan.data_banks &&
           min_int(rknpu_resident_banks(&plan), rknpu_streaming_banks(&plan)) <= plan.weight_banks;
}

/* What limits a task's rows and columns. */
typedef struct {
    int64_t entries;     /* in the data banks */
    int64_t pixel_bytes; /* of input */
    int64_t pixels;      /* of output, by the driver's timeout */
} Room;

static Room room_of(const RknpuRule *rule) {
    RknpuFacts facts;
    RknpuPlan plan = rknpu_rule_least_plan(rule, &facts);
    int64_t channels = facts.depthwise ? rknpu_widest_tile(&plan) : plan.slice_channels;
    return (Room){(int64_t)(plan.data_banks - facts.spare_data_banks) *
                      (RKNPU_BANK_BYTES / RKNPU_ENTRY_BYTES),
                  channels * facts.element,
                  RKNPU_MAX_JOB_CYCLES / (rknpu_tile_cycles(&plan) / facts.out_h)};
}

/* The widest row at which the shortest task still fits. */
static int64_t most_columns(const RknpuRule *rule, Room room) {
    const RknpuFacts *facts = &rule->facts;
    int rows = least_rows(facts);
    int64_t inputs = room.entries / input_rows(facts, rows) * RKNPU_ENTRY_BYTES / room.pixel_bytes;
    int64_t columns =
        outputs(min_int(inputs, MAX_WIDTH), facts->kw, facts->dilation_w, facts->stride_w);
    return clamp_int(min_int(columns, room.pixels / rows), 1, rule->width);
}

static int64_t most_rows(const RknpuRule *rule, Room room, int64_t columns) {
    const RknpuFacts *facts = &rule->facts;
    int64_t row_entries =
        ceil_div(input_columns(facts, columns) * room.pixel_bytes, RKNPU_ENTRY_BYTES);
    int64_t rows = outputs(min_int(room.entries / row_entries, MAX_ROWS), facts->kh,
                           facts->dilation_h, facts->stride_h);
    return max_int(min_int(rows, min_int(room.pixels, rule->task_pixels) / columns), 1);
}

/* Sets the strips of PANELS, and gives the output rows of the whole stack. The rows between two
 * panels, whose windows straddle both, are computed and dropped. */
static int64_t cut_strips(const RknpuRule *rule, int64_t widest, int sharers, Panels *panels) {
    const RknpuFacts *facts = &rule->facts;
    if (facts->flat) {
        int64_t pixels = (int64_t)panels->images * panels->out_h * panels->out_w;
        int64_t rows = max_int(ceil_div(pixels, widest), (int64_t)sharers * facts->min_rows);
        panels->columns = (int)ceil_div(pixels, rows);
        return ceil_div(pixels, panels->columns);
    }
    panels->strips = (int)ceil_div(panels->out_w, widest);
    panels->columns = (int)ceil_div(panels->out_w, panels->strips);
    int64_t rows = ceil_div(input_rows(facts, panels->out_h), facts->stride_h);
    panels->rows = (int)min_int(rows, INT32_MAX);
    return ((int64_t)panels->images * panels->strips - 1) * rows + panels->out_h;
}

bool rknpu_rule_tile(const RknpuRule *rule, const int64_t *sizes, RuleTiling *tiling) {
    Panels *panels = &tiling->panels;
    *panels = (Panels){.images = (int)sizes[RULE_BATCH],
                       .in_h = (int)sizes[RULE_HEIGHT],
                       .in_w = (int)sizes[RULE_WIDTH],
                       .out_h = (int)rknpu_rule_out_h(rule, sizes[RULE_HEIGHT]),
                       .out_w = (int)rknpu_rule_out_w(rule, sizes[RULE_WIDTH])};
    Room room = room_of(rule);
    int sharers = rule->split == RKNPU_SPLIT_ROWS ? rule->cores : 1;
    int64_t height = cut_strips(rule, most_columns(rule, room), sharers, panels);
    int64_t tiles = round_up(ceil_div(height, most_rows(rule, room, panels->columns)), sharers);
    int64_t rows = max_int(ceil_div(height, tiles), least_rows(&rule->facts));
    tiles = ceil_div(height, rows);
    if ((double)input_rows(&rule->facts, tiles * rows) *
            (double)input_columns(&rule->facts, panels->columns) >=
        0x1p30)
        return false;
    tiling->plan = stack(rule, &tiling->facts, (int)tiles, (int)rows, panels->columns);
    return true;
}

int rule_pace_parts(const RulePace *pace, int64_t atoms, int most_parts) {
    return (int)clamp_int(atoms / pace->shared_atoms, 1, most_parts);
}

double rule_pace_us(const RulePace *pace, int64_t atoms, int most_parts) {
    int parts = rule_pace_parts(pace, atoms, most_parts);
    return (parts > 1 ? pace->handoff_us : 0) +
           (double)atoms * fmax(pace->lone_atom_us / parts, pace->atom_us);
}
