#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

#include "base/numbers.h"

enum { MAX_THREADS = 64 };

typedef struct {
    void (*work)(void *context, int index);
    void *context;
    int count;
    atomic_int next;
} Loop;

int parallel_processors(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

static void *take_turns(void *argument) {
    Loop *loop = argument;
    for (int index = loop->next++; index < loop->count; index = loop->next++)
        loop->work(loop->context, index);
    return NULL;
}

void parallel_for_on(int width, int count, void (*work)(void *context, int index), void *context) {
    Loop loop = {.work = work, .context = context, .count = count};
    pthread_t threads[MAX_THREADS];
    int wanted = (int)min_int(min_int(count, width), MAX_THREADS) - 1;
    int started = 0;
    while (started < wanted && pthread_create(&threads[started], NULL, take_turns, &loop) == 0)
        started++;
    take_turns(&loop);
    while (started > 0)
        pthread_join(threads[--started], NULL);
}

void parallel_for(int count, void (*work)(void *context, int index), void *context) {
    parallel_for_on(parallel_processors(), count, work, context);
}
