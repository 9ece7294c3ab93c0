/* Levenberg-Marquardt on reweighted least squares. The unknowns are the constants' distances from
 * their priors, in prior widths, so the prior's precision is the identity. The noise is estimated
 * along the way; it starts as large as the prior's errors, so that at first nothing is an outlier.
 */
#include "costmodel/fit.h"

#include <gsl/gsl_blas.h>
#include <gsl/gsl_linalg.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/arena.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "base/parallel.h"

enum { MAX_STEPS = 40, MAX_RETRIES = 8, MAX_TILING_ROUNDS = 5, MAX_FOLDS = 10 };

static const double usual_prior_width = 0.5;
static const double tail_degrees = 4;        /* of Student's t */
static const double usual_noise = 0.06;      /* believed as firmly as... */
static const double usual_noise_weight = 3;  /* ...this many timings */
static const double layer_correlation = 0.1; /* between the errors of one layer's timings */
static const double difference_step = 2e-3, first_damping = 1, least_gain = 2e-3;

typedef struct {
    double at[FIT_MAX_CONSTANTS];
} Position;

typedef struct {
    const FitProblem *problem;
    Fit *fit;
    Observation *observations; /* the problem's, with the tilings chosen so far */
    int count;
    FitConstant *unknowns[FIT_MAX_CONSTANTS];
    int size;
    Position position;
    double *shares; /* what each observation counts for, up to 1 */
    int layers;
    double *point_counts, *point_sums; /* of each layer's timed tilings, and of their errors */
    double *errors, *probed;           /* by find_errors, at POSITION and at a place being tried */
    gsl_matrix_view slopes;            /* of the weighted errors */
    gsl_matrix_view precision;         /* the data's part of the posterior's */
    gsl_matrix_view factor;
    Position gradient;
    double damping;
    Arena arena;
} Solver;

static double *constant_in(Hardware *hardware, const FitConstant *constant) {
    return (double *)((char *)hardware + constant->section->offset + constant->field->offset);
}

static void list_section(Fit *fit, const HardwareSection *section) {
    for (const Field *field = section->fields; field->name; field++) {
        if (!(field->flags & FIELD_FITTABLE) || fit->constant_count == FIT_MAX_CONSTANTS)
            continue;
        FitConstant constant = {section, field};
        constant.prior = constant.value = *constant_in(&fit->hardware, &constant);
        constant.prior_width = field->prior_width > 0 ? field->prior_width : usual_prior_width;
        constant.width = constant.prior_width;
        if (constant.prior > 0)
            fit->constants[fit->constant_count++] = constant;
    }
}

static double value_at(const FitConstant *constant, double distance) {
    double value = constant->prior * exp(distance * constant->prior_width);
    return fmin(fmax(value, constant->field->low), constant->field->high);
}

static double within_limits(const FitConstant *constant, double distance) {
    double value = value_at(constant, fmax(distance, -100));
    return log(value / constant->prior) / constant->prior_width;
}

static Hardware hardware_at(const Solver *solver, const Position *position) {
    Hardware hardware = *solver->problem->prior;
    for (int j = 0; j < solver->size; j++)
        *constant_in(&hardware, solver->unknowns[j]) =
            value_at(solver->unknowns[j], position->at[j]);
    return hardware;
}

static double error_on(const Solver *solver, const Hardware *hardware, const Observation *seen) {
    return log(observation_predict_us(seen, solver->problem->model, hardware) / seen->time_us);
}

/* What the model gets wrong about a layer, it gets wrong in every tiling. So the mean of their
 * ERRORS is shrunk until it counts as one timing, and their differences stay as they are. */
static void discount_shared_errors(const Solver *solver, double *errors) {
    const Observation *seen = solver->observations;
    memset(solver->point_sums, 0, solver->layers * sizeof(double));
    for (int i = 0; i < solver->count; i++)
        if (seen[i].kind == OBSERVED_POINT)
            solver->point_sums[seen[i].layer] += errors[i];
    for (int i = 0; i < solver->count; i++) {
        if (seen[i].kind != OBSERVED_POINT)
            continue;
        double count = solver->point_counts[seen[i].layer];
        double kept = 1 / sqrt(fmax(count * solver->shares[i], 1));
        errors[i] -= (1 - kept) * solver->point_sums[seen[i].layer] / count;
    }
}

static void find_errors(const Solver *solver, const Position *position, double *errors) {
    Hardware hardware = hardware_at(solver, position);
    for (int i = 0; i < solver->count; i++)
        errors[i] = error_on(solver, &hardware, &solver->observations[i]);
    discount_shared_errors(solver, errors);
}

/* Whether some prediction changes when CONSTANT is far from its prior. */
static bool matters(const Solver *solver, const FitConstant *constant) {
    for (int side = -1; side <= 1; side += 2) {
        Hardware hardware = *solver->problem->prior;
        *constant_in(&hardware, constant) = value_at(constant, 4 * side);
        for (int i = 0; i < solver->count; i++) {
            const Observation *seen = &solver->observations[i];
            if (error_on(solver, &hardware, seen) != error_on(solver, solver->problem->prior, seen))
                return true;
        }
    }
    return false;
}

/* Minus the logarithm of the posterior density, up to a constant. */
static double cost(const Solver *solver, const Position *position, const double *errors) {
    double sum = 0;
    for (int j = 0; j < solver->size; j++)
        sum += position->at[j] * position->at[j];
    for (int i = 0; i < solver->count; i++) {
        double scaled = errors[i] / solver->fit->noise;
        sum += solver->shares[i] * (tail_degrees + 1) * log1p(scaled * scaled / tail_degrees);
    }
    return sum / 2;
}

/* The precision that least squares gives observation I, to follow the cost's slope. */
static double weight(const Solver *solver, int i) {
    double noise = solver->fit->noise, error = solver->errors[i];
    return solver->shares[i] * (tail_degrees + 1) / (tail_degrees * noise * noise + error * error);
}

static void find_slopes(Solver *solver, int j) {
    Position moved = solver->position;
    const FitConstant *constant = solver->unknowns[j];
    bool at_top = value_at(constant, moved.at[j] + difference_step) >= constant->field->high;
    double step = at_top ? -difference_step : difference_step;
    moved.at[j] += step;
    find_errors(solver, &moved, solver->probed);
    solver->gradient.at[j] = solver->position.at[j];
    for (int i = 0; i < solver->count; i++) {
        double slope = (solver->probed[i] - solver->errors[i]) / step;
        double precision = weight(solver, i);
        gsl_matrix_set(&solver->slopes.matrix, i, j, sqrt(precision) * slope);
        solver->gradient.at[j] += precision * slope * solver->errors[i];
    }
}

static void linearise(Solver *solver) {
    for (int j = 0; j < solver->size; j++)
        find_slopes(solver, j);
    gsl_blas_dsyrk(CblasLower, CblasTrans, 1, &solver->slopes.matrix, 0, &solver->precision.matrix);
}

/* A copy of the posterior's precision, with DAMPING added to its diagonal. */
static gsl_matrix *damped_precision(Solver *solver, double damping) {
    gsl_matrix *factor = &solver->factor.matrix;
    gsl_matrix_memcpy(factor, &solver->precision.matrix);
    gsl_matrix_add_diagonal(factor, 1 + damping);
    return factor;
}

/* Whether the cost would fall only by taking unknown J past a limit of its field. */
static bool is_pinned(const Solver *solver, int j) {
    double here = solver->position.at[j];
    double downhill = here - copysign(difference_step, solver->gradient.at[j]);
    return fabs(within_limits(solver->unknowns[j], downhill) - here) < difference_step / 2;
}

static Position propose(Solver *solver) {
    gsl_matrix *factor = damped_precision(solver, solver->damping);
    for (int j = 0; j < solver->size; j++)
        if (is_pinned(solver, j))
            *gsl_matrix_ptr(factor, j, j) *= 1e9;
    gsl_linalg_cholesky_decomp1(factor);
    Position next = solver->gradient;
    gsl_vector_view step = gsl_vector_view_array(next.at, solver->size);
    gsl_linalg_cholesky_svx(factor, &step.vector);
    for (int j = 0; j < solver->size; j++)
        next.at[j] = within_limits(solver->unknowns[j], solver->position.at[j] - next.at[j]);
    return next;
}

/* Takes one step, and returns by how much the cost fell. */
static double descend(Solver *solver) {
    double before = cost(solver, &solver->position, solver->errors);
    for (int retry = 0; retry < MAX_RETRIES; retry++) {
        Position next = propose(solver);
        find_errors(solver, &next, solver->probed);
        double gain = before - cost(solver, &next, solver->probed);
        if (gain > 0) {
            solver->position = next;
            memcpy(solver->errors, solver->probed, solver->count * sizeof(double));
            solver->damping /= 4;
            return gain;
        }
        solver->damping = fmax(solver->damping * 5, first_damping);
    }
    solver->damping = first_damping;
    return 0;
}

/* Sets the posterior widths, and returns how many constants' worth the data determine. */
static double update_widths(Solver *solver) {
    gsl_matrix *covariance = &solver->factor.matrix;
    gsl_matrix_memcpy(covariance, &solver->precision.matrix);
    /* The weights overstate the Fisher information of Student's t by this ratio. */
    gsl_matrix_scale(covariance, (tail_degrees + 1) / (tail_degrees + 3));
    gsl_matrix_add_diagonal(covariance, 1);
    gsl_linalg_cholesky_decomp1(covariance);
    gsl_linalg_cholesky_invert(covariance);
    double determined = 0;
    for (int j = 0; j < solver->size; j++) {
        double variance = gsl_matrix_get(covariance, j, j);
        solver->unknowns[j]->width = solver->unknowns[j]->prior_width * sqrt(variance);
        determined += 1 - variance;
    }
    return determined;
}

/* Each determined constant has absorbed one timing's error, so that timing does not count. */
static void update_noise(Solver *solver, double determined) {
    double noise = solver->fit->noise, squares = 0, timings = 0;
    for (int i = 0; i < solver->count; i++) {
        squares += weight(solver, i) * noise * noise * solver->errors[i] * solver->errors[i];
        timings += solver->shares[i];
    }
    solver->fit->noise = sqrt((squares + usual_noise_weight * usual_noise * usual_noise) /
                              (fmax(timings - determined, 0) + usual_noise_weight));
}

static void converge(Solver *solver) {
    for (int step = 0; step < MAX_STEPS; step++) {
        linearise(solver);
        double gain = descend(solver), noise = solver->fit->noise;
        update_noise(solver, update_widths(solver));
        if (gain < least_gain * solver->size && fabs(solver->fit->noise / noise - 1) < 0.02)
            return;
    }
}

static void choose_tiling(const FitProblem *problem, const Hardware *hardware, Observation *seen) {
    if (seen->kind != OBSERVED_BEST)
        return;
    Space space = *seen->space;
    Hardware scratch;
    space.hardware = observation_hardware(seen, hardware, &scratch);
    seen->config = problem->best_tiling(&space, problem->model);
}

/* Brings tilings and errors up to date. True if a prediction moved by more than half a percent. */
static bool choose_tilings(Solver *solver) {
    Hardware hardware = hardware_at(solver, &solver->position);
    for (int i = 0; i < solver->count; i++)
        choose_tiling(solver->problem, &hardware, &solver->observations[i]);
    find_errors(solver, &solver->position, solver->probed);
    bool moved = false;
    for (int i = 0; i < solver->count; i++) {
        moved |= fabs(solver->probed[i] - solver->errors[i]) > 0.005;
        solver->errors[i] = solver->probed[i];
    }
    return moved;
}

static int count_layers(const FitProblem *problem) {
    int layers = 0;
    for (int i = 0; i < problem->count; i++)
        layers = (int)max_int(layers, problem->observations[i].layer + 1);
    return layers;
}

static double *new_numbers(Solver *solver, size_t count) {
    return arena_alloc(&solver->arena, count * sizeof(double));
}

static gsl_matrix_view new_matrix(Solver *solver, size_t rows, size_t columns) {
    return gsl_matrix_view_array(new_numbers(solver, rows * columns), rows, columns);
}

static void take_observations(Solver *solver) {
    const FitProblem *problem = solver->problem;
    int count = solver->count = problem->count;
    solver->observations =
        arena_copy(&solver->arena, problem->observations, count * sizeof(Observation));
    solver->shares = new_numbers(solver, count);
    solver->errors = new_numbers(solver, count);
    solver->probed = new_numbers(solver, count);
    solver->layers = count_layers(problem);
    solver->point_counts = new_numbers(solver, solver->layers);
    solver->point_sums = new_numbers(solver, solver->layers);
    double *layer_sizes = new_numbers(solver, solver->layers), squares = 0;
    for (int i = 0; i < count; i++) {
        const Observation *seen = &problem->observations[i];
        layer_sizes[seen->layer]++;
        solver->point_counts[seen->layer] += seen->kind == OBSERVED_POINT;
    }
    for (int i = 0; i < count; i++) {
        double others = layer_sizes[problem->observations[i].layer] - 1;
        solver->shares[i] = 1 / (1 + layer_correlation * others);
    }
    choose_tilings(solver);
    for (int i = 0; i < count; i++)
        squares += solver->errors[i] * solver->errors[i];
    solver->fit->noise = fmax(sqrt(squares / count), usual_noise);
}

static void solve(Solver *solver) {
    solver->slopes = new_matrix(solver, solver->count, solver->size);
    solver->precision = new_matrix(solver, solver->size, solver->size);
    solver->factor = new_matrix(solver, solver->size, solver->size);
    int rounds = 0;
    do
        converge(solver);
    while (++rounds < MAX_TILING_ROUNDS && choose_tilings(solver));
    solver->fit->hardware = hardware_at(solver, &solver->position);
    for (int j = 0; j < solver->size; j++)
        solver->unknowns[j]->value = *constant_in(&solver->fit->hardware, solver->unknowns[j]);
}

void fit_constants(const FitProblem *problem, Fit *fit) {
    *fit = (Fit){.hardware = *problem->prior, .noise = usual_noise};
    for (const HardwareSection *section = hardware_sections; section->name; section++)
        if (section->targets >> fit->hardware.target & 1)
            list_section(fit, section);
    if (problem->count == 0)
        return;
    Solver solver = {.problem = problem, .fit = fit, .damping = first_damping};
    take_observations(&solver);
    for (int j = 0; j < fit->constant_count; j++)
        if (matters(&solver, &fit->constants[j]))
            solver.unknowns[solver.size++] = &fit->constants[j];
    if (solver.size > 0)
        solve(&solver);
    arena_free(&solver.arena);
}

bool fit_determines(const FitConstant *constant) {
    return constant->width < 0.7 * constant->prior_width;
}

double fit_predict_us(const FitProblem *problem, const Hardware *hardware,
                      const Observation *observation) {
    Observation tiled = *observation;
    choose_tiling(problem, hardware, &tiled);
    return observation_predict_us(&tiled, problem->model, hardware);
}

typedef struct {
    const FitProblem *problem;
    int *folds; /* of each observation */
    double *predicted_us;
} Validation;

static void validate_fold(void *context, int fold) {
    const Validation *validation = context;
    const FitProblem *whole = validation->problem;
    Observation *kept = xcalloc(whole->count, sizeof *kept);
    FitProblem part = *whole;
    part.observations = kept;
    part.count = 0;
    for (int i = 0; i < whole->count; i++)
        if (validation->folds[i] != fold)
            kept[part.count++] = whole->observations[i];
    Fit fit;
    fit_constants(&part, &fit);
    for (int i = 0; i < whole->count; i++)
        if (validation->folds[i] == fold)
            validation->predicted_us[i] =
                fit_predict_us(whole, &fit.hardware, &whole->observations[i]);
    free(kept);
}

int fit_cross_validate(const FitProblem *problem, double *predicted_us) {
    int *turns = xcalloc(count_layers(problem) + 1, sizeof(int)), layers = 0;
    for (int i = 0; i < problem->count; i++)
        if (!turns[problem->observations[i].layer])
            turns[problem->observations[i].layer] = ++layers;
    Validation validation = {problem, xcalloc(problem->count + 1, sizeof(int))};
    validation.predicted_us = predicted_us;
    for (int i = 0; i < problem->count; i++)
        validation.folds[i] =
            (layers > 1 ? turns[problem->observations[i].layer] - 1 : i) % MAX_FOLDS;
    int folds = (int)min_int(layers > 1 ? layers : problem->count, MAX_FOLDS);
    parallel_for(folds, validate_fold, &validation);
    free(validation.folds);
    free(turns);
    return folds;
}
