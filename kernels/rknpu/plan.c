#include "kernels/rknpu/plan.h"

static void place_epilogue(RknpuPlan *plan, const Op *op) {
    const RknpuFacts *facts = plan->facts;
    plan->host = plan->partials ? rknpu_whole_epilogue(op, plan->partials) : facts->host;
    plan->output_element = plan->partials ? 4 : facts->element;
    plan->staged_output = plan->partials || plan->host.bias || plan->host.residual ||
                          plan->host.activation != ACTIVATION_NONE ||
                          (plan->kernel_tiles > 1 && !facts->shared_cube) ||
                          (plan->cores > 1 && facts->separate_spaces) ||
                          facts->pixels != facts->out_h * facts->out_w;
}

RknpuPlan rknpu_plan(const Space *space, const Config *config) {
    RknpuPlan plan =
        rknpu_tile(rknpu_facts(space), config->values, space->hardware->rknpu.limits.job_tasks);
    place_epilogue(&plan, &space->op);
    return plan;
}

RknpuRange rknpu_unfolded_rows(const Op *op, const RknpuPlan *plan, RknpuBlock block) {
    int64_t first = (int64_t)rknpu_tile_row(plan, block.row) * plan->out_w;
    int64_t end =
        min_int((int64_t)rknpu_tile_row(plan, block.row_end) * plan->out_w, plan->facts->pixels);
    int width = rknpu_unfolded_width(op);
    return (RknpuRange){(int)(first / width), (int)(ceil_div(end, width) - first / width)};
}
