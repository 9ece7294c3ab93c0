/* A model's programs for the shapes that its table records. */
#include "base/memory.h"
#include "tuner/deploy/variant.h"
#include "tuner/dynamic/family.h"

Family *family_open_shapes(const char *path, const PlanOptions *options, const Shapes *shapes,
                           Error *error) {
    const char *names[DEPLOYMENT_MAX_SYMBOLS];
    SizeRange ranges[DEPLOYMENT_MAX_SYMBOLS];
    for (int symbol = 0; symbol < shapes->symbol_count; symbol++) {
        names[symbol] = shapes->symbols[symbol].name;
        ranges[symbol] = shapes->symbols[symbol].range;
        ranges[symbol].step = shapes->symbols[symbol].has_step ? ranges[symbol].step : 0;
    }
    PlanOptions own = *options;
    own.shapes = shapes->fixed;
    return family_open(path, &own, names, ranges, shapes->symbol_count, error);
}

void misses_add_plan(Misses *misses, const Graph *graph, const Plan *plan) {
    for (const PlanStep *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        misses->hits += step->from_table;
        if (plan_step_is_miss(step) && ++misses->count <= MISSES_NAMED)
            text_printf(&misses->lines, "\n  %s (%s)", graph->nodes[step->group.nodes[0]].name,
                        step->key);
    }
}

static bool add_hot(const char *path, PlanOptions options, const Shapes *shapes, const Shape *shape,
                    Variant *variant, Misses *misses, Error *error) {
    Arena arena = {0};
    Graph graph = {0};
    Plan plan = {0};
    Table table = shape_table(options.table, shape);
    options.table = &table;
    options.shapes = shapes_bind(shapes, shape->sizes, &arena);
    bool ok = model_plan(path, &options, &graph, &plan, error) &&
              (variant_build(&graph, &plan, options.hardware, variant, error) ||
               fail_within(error, "%s", path));
    if (ok)
        misses_add_plan(misses, &graph, &plan);
    for (int symbol = 0; symbol < shapes->symbol_count; symbol++)
        variant->ranges[symbol] = (SizeRange){shape->sizes[symbol], shape->sizes[symbol], 1};
    plan_free(&plan);
    graph_free(&graph);
    arena_free(&arena);
    return ok;
}

static bool add_generic(const char *path, const PlanOptions *options, const Shapes *shapes,
                        const Shape *band, Variant *variant, Misses *misses, Error *error) {
    FamilyReport report = {0};
    Family *family = family_open_shapes(path, options, shapes, error);
    if (family)
        family_use_band(family, band);
    bool ok = family && family_build(family, variant, &report, error);
    for (int i = 0; i < report.miss_count; i++)
        if (++misses->count <= MISSES_NAMED)
            text_printf(&misses->lines, "\n  %s", report.misses[i]);
    misses->hits += ok ? family_layer_count(family) - report.miss_count : 0;
    family_report_free(&report);
    family_close(family);
    return ok;
}

bool family_deploy(const char *path, const PlanOptions *options, Deployment *deployment,
                   Misses *misses, Error *error) {
    Shapes shapes;
    *deployment = (Deployment){*options->hardware};
    bool ok = shapes_from_table(options->table, &shapes, error);
    for (int symbol = 0; ok && symbol < shapes.symbol_count; symbol++)
        deployment->symbols[deployment->symbol_count++] = xstrdup(shapes.symbols[symbol].name);
    for (int i = 0; ok && i < shapes.hot_count + shapes.band_count + shapes.has_generic; i++) {
        int band = i - shapes.hot_count;
        Variant *variant = ARRAY_PUSH(deployment->variants, deployment->variant_count);
        ok = i < shapes.hot_count
                 ? add_hot(path, *options, &shapes, &shapes.hot[i], variant, misses, error)
                 : add_generic(path, options, &shapes,
                               band < shapes.band_count ? &shapes.bands[band] : NULL, variant,
                               misses, error);
        deployment_share_blobs(deployment);
    }
    shapes_free(&shapes);
    return ok;
}
