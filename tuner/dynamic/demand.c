#include "tuner/dynamic/demand.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"

enum { MAX_OFFERS = 1 << 16, SMALL_STEPS = 3 };

typedef struct {
    Shape shape;
    bool stranded; /* generic kernels cannot run it */
    double heat;
} Offer;

typedef struct {
    Offer *items;
    int count;
} Offers;

bool shapes_need_generic(const Shapes *shapes, int most) {
    int64_t count = 1;
    for (int i = 0; i < shapes->symbol_count && count <= most; i++) {
        const Symbol *symbol = &shapes->symbols[i];
        if (symbol->value_count == 0)
            return true;
        count *= symbol->value_count;
    }
    return count > most;
}

static bool is_served(const Shapes *shapes, const int64_t *sizes) {
    for (int i = 0; i < shapes->symbol_count; i++) {
        Symbol served = {.range = shapes->served[i]};
        if (!shapes->has_generic || !symbol_holds(&served, sizes[i]))
            return false;
    }
    return true;
}

/* The sizes of range number INDEX that people tend to use, descending: its top, the powers of two,
 * and its bottom. Past the last of them, it is the bottom. */
static int64_t round_size(const Shapes *shapes, int index, int rank) {
    int64_t step = shapes->served[index].step;
    SizeRange range = shapes->symbols[index].range;
    int64_t size = range.high / step * step, low = min_int(round_up(range.low, step), size);
    for (int64_t power = INT64_C(1) << 30; power > 0 && rank > 0; power /= 2) {
        if (round_up(power, step) < size) {
            size = round_up(power, step);
            rank--;
        }
    }
    return rank > 0 ? low : max_int(size, low);
}

/* The combinations of the lists' values that generic kernels run, with each range at its round size
 * of this RANK. */
static void offer_combinations(const Shapes *shapes, int rank, Offers *offers) {
    for (int number = 0; number < MAX_OFFERS; number++) {
        Shape shape = {0};
        int rest = number;
        for (int i = 0; i < shapes->symbol_count; i++) {
            int count = shapes->symbols[i].value_count;
            shape.sizes[i] = count ? shapes->symbols[i].values[count - 1 - rest % count]
                                   : round_size(shapes, i, rank);
            rest /= count ? count : 1;
        }
        if (rest > 0)
            return;
        if (is_served(shapes, shape.sizes))
            *ARRAY_PUSH(offers->items, offers->count) = (Offer){shape};
    }
}

static bool has_range(const Shapes *shapes) {
    for (int i = 0; i < shapes->symbol_count; i++)
        if (shapes->symbols[i].value_count == 0)
            return true;
    return false;
}

/* Size number CHOICE of those that were typed: a list's values, or a range's two ends. */
static int64_t typed_size(const Symbol *symbol, int choice) {
    if (symbol->value_count > 0)
        return symbol->values[choice];
    return choice ? symbol->range.high : symbol->range.low;
}

/* The combinations of typed sizes that generic kernels cannot run. */
static void offer_stranded(const Shapes *shapes, Offers *offers) {
    for (int number = 0; number < MAX_OFFERS; number++) {
        Shape shape = {0};
        int rest = number;
        for (int i = 0; i < shapes->symbol_count; i++) {
            int count = shapes->symbols[i].value_count ? shapes->symbols[i].value_count : 2;
            shape.sizes[i] = typed_size(&shapes->symbols[i], rest % count);
            rest /= count;
        }
        if (rest > 0)
            return;
        if (!is_served(shapes, shape.sizes))
            *ARRAY_PUSH(offers->items, offers->count) = (Offer){shape};
    }
}

/* Listed shapes are offered even if they were never counted. */
static Offers make_offers(const Demand *demand, const Shapes *shapes, int most) {
    Offers offers = {0};
    for (int i = 0; i < demand->count; i++)
        *ARRAY_PUSH(offers.items, offers.count) = (Offer){demand->shapes[i]};
    int ranks = !has_range(shapes) ? 1 : demand->count > 0 ? 0 : most;
    for (int rank = 0; rank < ranks; rank++)
        offer_combinations(shapes, rank, &offers);
    offer_stranded(shapes, &offers);
    return offers;
}

static int compare_offers(const void *left, const void *right) {
    const Offer *a = left, *b = right;
    if (a->stranded != b->stranded)
        return a->stranded ? -1 : 1;
    if (a->heat != b->heat)
        return a->heat > b->heat ? -1 : 1;
    for (int i = 0; i < DEPLOYMENT_MAX_SYMBOLS; i++)
        if (a->shape.sizes[i] != b->shape.sizes[i])
            return a->shape.sizes[i] > b->shape.sizes[i] ? -1 : 1;
    return 0;
}

double shape_cost(const Shapes *shapes, const int64_t *sizes, ShapeCost *cost,
                  const void *context) {
    Shape near = {0};
    memcpy(near.sizes, sizes, (size_t)shapes->symbol_count * sizeof *sizes);
    for (int i = 0; shapes->has_generic && i < shapes->symbol_count; i++) {
        SizeRange range = shapes->served[i];
        near.sizes[i] = clamp_int(round_up(near.sizes[i], range.step), range.low, range.high);
    }
    return cost(context, near.sizes);
}

/* The distinct ones among sorted OFFERS, counted up to one more than can be hot. */
static int count_stranded(Offers offers) {
    const Offer *seen[SHAPES_MAX_HOT + 1];
    int count = 0;
    for (int i = 0; i < offers.count && offers.items[i].stranded && count <= SHAPES_MAX_HOT; i++) {
        const Shape *shape = &offers.items[i].shape;
        int at = 0;
        while (at < count && memcmp(seen[at]->shape.sizes, shape->sizes, sizeof shape->sizes) != 0)
            at++;
        if (at == count)
            seen[count++] = &offers.items[i];
    }
    return count;
}

static bool refuse_stranded(const Shapes *shapes, Offers offers, const Offer *offer, Error *error) {
    Arena arena = {0};
    int needed = count_stranded(offers);
    error_set(
        error, ERROR_INPUT,
        "no kernels would serve %s: the generic ones take %s. Keep to those sizes%s",
        shapes_describe(shapes, offer->shape.sizes, &arena), shapes_describe_served(shapes, &arena),
        needed > SHAPES_MAX_HOT
            ? ""
            : arena_printf(&arena, ", or specialise the others with --max-shapes %d", needed));
    arena_free(&arena);
    return false;
}

void shapes_warn_of_steps(const Shapes *shapes) {
    for (int i = 0; i < shapes->symbol_count; i++) {
        const Symbol *symbol = &shapes->symbols[i];
        SizeRange served = shapes->served[i];
        bool has_gaps = symbol->value_count == 0 && !symbol->has_step && served.step > 1;
        for (int value = 0; value < symbol->value_count; value++)
            has_gaps |= symbol->values[value] % served.step != 0;
        if (has_gaps)
            log_warning("generic kernels take only multiples of %" PRId64 " for '%s', from %" PRId64
                        " to %" PRId64
                        ". Other sizes run only in hot shapes, which are made for listed sizes, "
                        "the ranges' ends and the rows of --shape-counts",
                        served.step, symbol->name, served.low, served.high);
    }
}

bool demand_choose_hot(const Demand *demand, int most, ShapeCost *cost, const void *context,
                       Shapes *shapes, Error *error) {
    Offers offers = make_offers(demand, shapes, most);
    for (Offer *offer = offers.items; offer < offers.items + offers.count; offer++) {
        offer->stranded = !is_served(shapes, offer->shape.sizes);
        offer->heat = (demand->count > 0 ? offer->shape.share : 1) *
                      shape_cost(shapes, offer->shape.sizes, cost, context);
    }
    if (offers.items)
        qsort(offers.items, (size_t)offers.count, sizeof(Offer), compare_offers);
    bool ok = true;
    for (const Offer *offer = offers.items; ok && offer < offers.items + offers.count; offer++) {
        if (shapes_find_hot(shapes, offer->shape.sizes))
            continue;
        if (shapes->hot_count < most)
            shapes->hot[shapes->hot_count++] = offer->shape;
        else if (offer->stranded)
            ok = refuse_stranded(shapes, offers, offer, error);
    }
    free(offers.items);
    return ok;
}

/* A size of one symbol, and the share of all runs that have it and are not hot. */
typedef struct {
    int64_t size;
    double share;
} Weighted;

static int compare_weighted(const void *left, const void *right) {
    const Weighted *a = left, *b = right;
    return a->size != b->size ? (a->size > b->size) - (a->size < b->size)
                              : (a->share > b->share) - (a->share < b->share);
}

/* In a range, an odd number of steps: round sizes would flatter tiles that divide them. */
static int64_t even_quantile(const Symbol *symbol, int64_t step, double level) {
    if (symbol->value_count > 0)
        return symbol->values[(int)(level * symbol->value_count)];
    double size =
        (double)symbol->range.low + level * (double)(symbol->range.high - symbol->range.low);
    return ((int64_t)size / step | 1) * step;
}

/* Fills in symbol number INDEX of the samples, and returns the share of BAND; or, if that is NULL,
 * what the hot shapes and the bands leave. */
static double sample_symbol(const Demand *demand, const Shapes *shapes, const Shape *band,
                            int index, Shape *samples) {
    Weighted *cold = xcalloc((size_t)demand->count + 1, sizeof *cold);
    int count = 0;
    double total = 0;
    for (int i = 0; i < demand->count; i++) {
        const Shape *shape = &demand->shapes[i];
        if (!shapes_find_hot(shapes, shape->sizes) &&
            shapes_find_band(shapes, shape->sizes) == band) {
            cold[count++] = (Weighted){shape->sizes[index], shape->share};
            total += shape->share;
        }
    }
    qsort(cold, (size_t)count, sizeof *cold, compare_weighted);
    SizeRange range = shapes->served[index];
    double passed = 0;
    for (int sample = 0, at = 0; sample < OP_MAX_SHAPES; sample++) {
        double level = (sample + 0.5) / OP_MAX_SHAPES;
        while (at + 1 < count && passed + cold[at].share < level * total)
            passed += cold[at++].share;
        int64_t size =
            count ? cold[at].size : even_quantile(&shapes->symbols[index], range.step, level);
        if (sample == 0 && !band)
            size = min_int(size, SMALL_STEPS * range.step);
        samples[sample].sizes[index] = clamp_int(round_up(size, range.step), range.low, range.high);
    }
    free(cold);
    return total;
}

void demand_sample_band(const Demand *demand, const Shapes *shapes, Shape *band,
                        Shape samples[OP_MAX_SHAPES]) {
    memset(samples, 0, OP_MAX_SHAPES * sizeof *samples);
    band->share = sample_symbol(demand, shapes, band, 0, samples);
    band->sizes[0] = samples[OP_MAX_SHAPES / 2].sizes[0];
}

void demand_choose_samples(const Demand *demand, Shapes *shapes, Shape samples[OP_MAX_SHAPES]) {
    memset(samples, 0, OP_MAX_SHAPES * sizeof *samples);
    double share = 0;
    for (int i = 0; i < shapes->symbol_count; i++)
        share = sample_symbol(demand, shapes, NULL, i, samples);
    /* Entries are found by their typical shape, so it must not be a band's. */
    int64_t *typical = samples[OP_MAX_SHAPES / 2].sizes;
    const Shape *band = shapes_find_band(shapes, typical);
    if (band && band->sizes[0] == *typical)
        *typical = *typical == band->band.low ? band->band.high : band->band.low;
    shapes->generic = samples[OP_MAX_SHAPES / 2];
    shapes->generic.share = share;
}
