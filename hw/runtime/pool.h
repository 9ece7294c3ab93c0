/* Pinned threads that share the parts of one job at a time. */
#pragma once

#include "base/error.h"
#include "hw/system.h"

typedef struct Pool Pool;

/* THREAD is below the pool's count; 0 is the caller of pool_run. */
typedef void PoolWork(void *context, int part, int thread);

/* The calling thread is the first of THREADS, and stays pinned until it destroys the pool. With
 * no CORES, none is pinned. */
Pool *pool_create(int threads, const CoreSet *cores, Error *error);
int pool_threads(const Pool *pool);

/* For a pool that several threads call in turn, none of which may stay pinned. It runs between
 * pool_enter and pool_leave, which gives the thread its affinity back. CORES must outlive it. */
Pool *pool_create_shared(int threads, const CoreSet *cores, Error *error);
void pool_enter(Pool *pool);
void pool_leave(Pool *pool);

/* Returns when every part is done. Each thread starts on its own contiguous share, and then helps
 * the others. Denormals are flushed to zero meanwhile. */
void pool_run(Pool *pool, int parts, PoolWork *work, void *context);

/* Calls WORK once on each thread, with PART equal to THREAD. */
void pool_run_on_each(Pool *pool, PoolWork *work, void *context);

/* Accepts NULL. */
void pool_destroy(Pool *pool);
