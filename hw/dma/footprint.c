#include "hw/dma/footprint.h"

#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"

static void insert_by_stride(FootprintLoop *loops, int count, FootprintLoop loop) {
    for (; count > 0 && loops[count - 1].stride > loop.stride; count--)
        loops[count] = loops[count - 1];
    loops[count] = loop;
}

/* A loop that leaves no new gap lengthens the run, or the loop inside it. */
static void add_outer_loop(Footprint *footprint, FootprintLoop loop) {
    int64_t reach = (loop.count - 1) * loop.stride;
    footprint->end += reach;
    FootprintLoop *inner =
        footprint->loop_count ? &footprint->loops[footprint->loop_count - 1] : NULL;
    if (!inner && loop.stride <= footprint->run)
        footprint->run += reach;
    else if (inner && loop.stride % inner->stride == 0 &&
             loop.stride <= inner->count * inner->stride)
        inner->count += reach / inner->stride;
    else
        footprint->loops[footprint->loop_count++] = loop;
}

Footprint footprint_make(int64_t base, int64_t run, const FootprintLoop *loops, int loop_count) {
    FootprintLoop sorted[FOOTPRINT_MAX_LOOPS];
    int count = 0;
    for (const FootprintLoop *loop = loops; loop < loops + loop_count; loop++) {
        base += min_int((loop->count - 1) * loop->stride, 0);
        if (loop->count > 1 && loop->stride)
            insert_by_stride(sorted, count++, (FootprintLoop){loop->count, llabs(loop->stride)});
    }
    Footprint footprint = {base, base + run, run};
    for (int i = 0; i < count; i++)
        add_outer_loop(&footprint, sorted[i]);
    return footprint;
}

/* A position among a footprint's runs. */
typedef struct {
    int64_t address, index[FOOTPRINT_MAX_LOOPS];
} Cursor;

static bool next_run(const Footprint *footprint, Cursor *cursor) {
    for (int i = 0; i < footprint->loop_count; i++) {
        const FootprintLoop *loop = &footprint->loops[i];
        cursor->address += loop->stride;
        if (++cursor->index[i] < loop->count)
            return true;
        cursor->address -= loop->count * loop->stride;
        cursor->index[i] = 0;
    }
    return false;
}

/* Whether RANGE meets the innermost DEPTH loops of FOOTPRINT, placed within HULL. */
static bool range_meets(ByteRange range, const Footprint *footprint, int depth, ByteRange hull,
                        ByteRange *shared) {
    *shared = (ByteRange){max_int(range.first, hull.first), min_int(range.end, hull.end)};
    if (shared->first >= shared->end || depth == 0)
        return shared->first < shared->end;
    const FootprintLoop *loop = &footprint->loops[depth - 1];
    int64_t inner_end = hull.end - (loop->count - 1) * loop->stride;
    for (int64_t i = max_int(range.first - inner_end, 0) / loop->stride; i < loop->count; i++) {
        ByteRange inner = {hull.first + i * loop->stride, inner_end + i * loop->stride};
        if (inner.first >= range.end)
            break;
        if (range_meets(range, footprint, depth - 1, inner, shared))
            return true;
    }
    return false;
}

bool footprints_meet(const Footprint *a, const Footprint *b, ByteRange *shared) {
    if (a->end <= b->first || b->end <= a->first)
        return false;
    Cursor at = {a->first};
    do {
        if (range_meets((ByteRange){at.address, at.address + a->run}, b, b->loop_count,
                        (ByteRange){b->first, b->end}, shared))
            return true;
    } while (next_run(a, &at));
    return false;
}

void footprint_mark(const Footprint *footprint, char *map) {
    Cursor at = {footprint->first};
    do
        memset(map + at.address, 1, (size_t)footprint->run);
    while (next_run(footprint, &at));
}

bool footprint_find_unmarked(const Footprint *footprint, const char *map, ByteRange *found) {
    if (!memchr(map + footprint->first, 0, (size_t)(footprint->end - footprint->first)))
        return false;
    Cursor at = {footprint->first};
    do {
        const char *gap = memchr(map + at.address, 0, (size_t)footprint->run);
        if (!gap)
            continue;
        *found = (ByteRange){gap - map, gap - map};
        while (found->end < at.address + footprint->run && !map[found->end])
            found->end++;
        return true;
    } while (next_run(footprint, &at));
    return false;
}
