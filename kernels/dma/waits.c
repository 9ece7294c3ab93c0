/* An engine runs its commands in order, so one wait often implies another. This replays the order
 * of a kernel's commands to find those that are implied at every step. */
#include "base/numbers.h"
#include "kernels/dma/kernel.h"

enum { VECTOR = DMA_MAX_CHANNELS, ENGINES, LONGEST_REPLAY = 1 << 18 };

/* A ticket is a command's place, from 1, among those of its engine. */
typedef struct {
    const DmaPlan *plan;
    const DmaWaits *waits;
    int issued[ENGINES], ended[ENGINES];
    int loads[DMA_MAX_DEPTH][ENGINES], extras[2], stores[DMA_MAX_DEPTH];
    bool hazard;
} Replay;

static bool is_due(const DmaPlan *plan, DmaBufferKind kind, int64_t tile) {
    return plan->buffers[kind].bytes && tile % plan->buffers[kind].reuse == 0;
}

static void wait_if(Replay *replay, bool waits, int engine, int ticket) {
    if (waits)
        replay->ended[engine] = (int)max_int(replay->ended[engine], ticket);
}

static void require(Replay *replay, int engine, int ticket) {
    replay->hazard |= ticket > replay->ended[engine];
}

static void load(Replay *replay, int64_t index) {
    const DmaPlan *plan = replay->plan;
    DmaStep step = dma_step(plan, index);
    int *loads = replay->loads[index % plan->depth];
    for (int engine = 0; engine < ENGINES; engine++)
        loads[engine] = 0;
    int64_t fills[4];
    dma_fills(&step, fills);
    if (is_due(plan, DMA_INPUT, step.tile) && fills[0] + fills[1] + fills[2] + fills[3])
        loads[VECTOR] = ++replay->issued[VECTOR];
    for (int kind = DMA_INPUT; kind <= DMA_WEIGHTS; kind++) {
        NpuTransfer transfer = dma_transfer(plan, &step, kind);
        if (is_due(plan, kind, step.tile) && transfer.bytes)
            loads[transfer.channel] = ++replay->issued[transfer.channel];
    }
}

static void compute(Replay *replay, int64_t step) {
    const DmaPlan *plan = replay->plan;
    const DmaBuffer *sums = &plan->buffers[DMA_SUMS];
    int64_t tile = step / plan->chunks;
    int *loads = replay->loads[step % plan->depth], store = replay->stores[tile % sums->copies];
    int side = plan->buffers[DMA_CONSTANTS].channel;
    wait_if(replay, replay->waits->sums, sums->channel, store);
    if (step % plan->chunks == 0 && (is_due(plan, DMA_CONSTANTS, tile) || plan->op->residual))
        *(plan->depth == 1 ? &loads[side] : &replay->extras[tile % 2]) = ++replay->issued[side];
    for (int engine = 0; engine < ENGINES; engine++) {
        wait_if(replay, replay->waits->operands[engine], engine, loads[engine]);
        require(replay, engine, loads[engine]);
    }
    require(replay, sums->channel, store);
}

static void finish(Replay *replay, int64_t tile) {
    const DmaPlan *plan = replay->plan;
    const DmaBuffer *sums = &plan->buffers[DMA_SUMS];
    int side = plan->buffers[DMA_CONSTANTS].channel;
    wait_if(replay, replay->waits->extras, side, replay->extras[tile % 2]);
    require(replay, side, replay->extras[tile % 2]);
    wait_if(replay, true, VECTOR, ++replay->issued[VECTOR]);
    int store = replay->stores[tile % sums->copies] = ++replay->issued[sums->channel];
    wait_if(replay, plan->depth == 1, sums->channel, store);
}

static bool suffice(const DmaPlan *plan, const DmaWaits *waits) {
    Replay replay = {plan, waits};
    int ahead = plan->depth - 1, lag = ahead > 0;
    for (int step = 0; step < ahead && step < plan->steps; step++)
        load(&replay, step);
    for (int64_t step = 0; step < plan->steps + lag && !replay.hazard; step++) {
        if (!ahead)
            load(&replay, step);
        if (step < plan->steps)
            compute(&replay, step);
        if (ahead && step + ahead < plan->steps)
            load(&replay, step + ahead);
        int64_t done = step + 1 - lag;
        if (done > 0 && done % plan->chunks == 0)
            finish(&replay, done / plan->chunks - 1);
    }
    return !replay.hazard;
}

static void drop_if_implied(const DmaPlan *plan, DmaWaits *waits, bool *wait) {
    if (!*wait || plan->steps > LONGEST_REPLAY)
        return;
    *wait = false;
    *wait = !suffice(plan, waits);
}

DmaWaits dma_needed_waits(const DmaPlan *plan) {
    DmaWaits waits = {.sums = plan->depth > 1, .extras = plan->depth > 1};
    waits.operands[VECTOR] = op_is_padded(plan->op);
    waits.operands[plan->buffers[DMA_INPUT].channel] = true;
    waits.operands[plan->buffers[DMA_WEIGHTS].channel] = true;
    waits.operands[plan->buffers[DMA_CONSTANTS].channel] |= plan->depth == 1;
    drop_if_implied(plan, &waits, &waits.sums);
    drop_if_implied(plan, &waits, &waits.extras);
    for (int engine = 0; engine < ENGINES; engine++)
        drop_if_implied(plan, &waits, &waits.operands[engine]);
    return waits;
}
