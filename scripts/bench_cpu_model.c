/* Predicts a store's trials again, with today's model: bench_cpu_model DIR [HW.json]. Prints each
 * finished trial's id, its microseconds, and the least of any point of its space. Without HW.json
 * the description is the store's. */
#include <stdio.h>

#include "results/store.h"
#include "tuner/search/enumerate.h"
#include "tuner/targets.h"
#include "tuner/workload.h"

static bool print_trial(const Space *space, const StoredTrial *trial, double least_us,
                        Error *error) {
    cJSON *json = cJSON_Parse(trial->config);
    Config config;
    bool ok = config_from_json(space, json, &config, error);
    cJSON_Delete(json);
    if (!ok)
        return false;
    Prediction prediction;
    target_for(space->hardware)->model->predict(space, &config, &prediction);
    printf("%lld %.9g %.9g\n", (long long)trial->id, prediction.time_us, least_us);
    return true;
}

static bool print_task(Store *store, const StoredTask *task, const Hardware *hardware, size_t bytes,
                       Error *error) {
    Space space;
    if (!space_open(&space, target_for(hardware)->generator, hardware, &task->op, task->threads,
                    error))
        return false;
    space.network_bytes = bytes;
    double least_us = enumerate_best(&space, target_for(hardware)->model).predicted_us;
    Arena arena = {0};
    StoredTrial *trials = NULL;
    int count = 0;
    bool ok = store_trials(store, task->id, &arena, &trials, &count, error);
    for (int index = 0; ok && index < count; index++)
        ok = !trials[index].finished || trials[index].superseded ||
             print_trial(&space, &trials[index], least_us, error);
    arena_free(&arena);
    space_close(&space);
    return ok;
}

static bool print_store(Store *store, const char *description, Error *error) {
    Hardware hardware = *store_hardware(store);
    Arena arena = {0};
    StoredTask *tasks = NULL;
    int count = 0;
    bool ok = (!description || hardware_load(description, &hardware, error)) &&
              store_tasks(store, &arena, &tasks, &count, error);
    const size_t *bytes = ok ? stored_network_bytes(store, tasks, count, &arena, error) : NULL;
    ok = bytes != NULL;
    for (int index = 0; ok && index < count; index++)
        ok = print_task(store, &tasks[index], &hardware, bytes[index], error);
    arena_free(&arena);
    return ok;
}

int main(int argc, char **argv) {
    if (argc < 2 || argc > 3) {
        fputs("usage: bench_cpu_model DIR [HW.json]\n", stderr);
        return 2;
    }
    Error error;
    Store *store = store_open_existing(argv[1], &error);
    bool ok = store && print_store(store, argc > 2 ? argv[2] : NULL, &error);
    if (!ok)
        fprintf(stderr, "%s\n", error.message);
    store_close(store);
    return !ok;
}
