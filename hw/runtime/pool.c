#include "hw/runtime/pool.h"

#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/clock.h"

enum { LINE = 128, STACK_BYTES = 8 << 20, SPINS_PER_CLOCK_READ = 64 };
static const double spin_seconds = 500e-6;

/* A share is one word, so claiming a part also proves that its job is current. A thread that wakes
 * late therefore holds nobody up. */
typedef struct {
    _Alignas(LINE) _Atomic uint64_t share; /* RESERVED | end << 32 | next */
    Pool *pool;
    pthread_t thread;
} Member;

#define RESERVED ((uint64_t)1 << 63) /* for the share's owner alone */

/* A word that threads wait on, first spinning and then asleep. */
typedef struct {
    _Alignas(LINE) atomic_uint value;
    atomic_int sleepers;
} Signal;

struct Pool {
    Signal generation, remaining;
    PoolWork *work;
    void *context;
    int threads, started;
    bool crowded; /* more threads than cores, so spinning would only hold up another */
    atomic_bool stopping;
    const CoreSet *cores; /* or NULL */
    int first_core;       /* among them, the caller's when the threads were last pinned; or -1 */
    bool caller_pinned;
    cpu_set_t caller_affinity;
    Member members[];
};

#if defined(__x86_64__)
static const uint64_t flush_denormals = 0x8040;

static uint64_t float_mode(void) {
    return __builtin_ia32_stmxcsr();
}

static void set_float_mode(uint64_t mode) {
    __builtin_ia32_ldmxcsr((unsigned)mode);
}

static void relax(void) {
    __builtin_ia32_pause();
}
#elif defined(__aarch64__)
static const uint64_t flush_denormals = 1 << 24;

static uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}

static void set_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode));
}

static void relax(void) {
    __asm__ volatile("yield");
}
#else
static const uint64_t flush_denormals = 0;

static uint64_t float_mode(void) {
    return 0;
}

static void set_float_mode(uint64_t mode) {
    (void)mode;
}

static void relax(void) {
}
#endif

static void wait_for_change(Signal *signal, unsigned old, bool spin) {
    for (double end = 0; spin;) {
        for (int i = 0; i < SPINS_PER_CLOCK_READ; i++) {
            if (signal->value != old)
                return;
            relax();
        }
        double now = clock_seconds();
        end = end > 0 ? end : now + spin_seconds;
        spin = now < end;
    }
    signal->sleepers++;
    while (signal->value == old)
        syscall(SYS_futex, &signal->value, FUTEX_WAIT_PRIVATE, old, NULL, NULL, 0);
    signal->sleepers--;
}

static void wake(Signal *signal) {
    if (signal->sleepers)
        syscall(SYS_futex, &signal->value, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

/* The owner takes its first part and a helper its last. Returns -1 when none is left. */
static int claim(Member *member, bool owner) {
    uint64_t share = member->share;
    for (;;) {
        int next = (int)(share & INT_MAX), end = (int)(share >> 32 & INT_MAX);
        if (next >= end || (!owner && share & RESERVED))
            return -1;
        if (atomic_compare_exchange_weak(&member->share, &share,
                                         owner ? share + 1 : share - ((uint64_t)1 << 32)))
            return owner ? next : end - 1;
    }
}

static void take_parts(Pool *pool, int thread) {
    unsigned done = 0;
    for (int i = 0; i < pool->threads; i++) {
        Member *member = &pool->members[(thread + i) % pool->threads];
        for (int part = claim(member, i == 0); part >= 0; part = claim(member, i == 0), done++)
            pool->work(pool->context, part, thread);
    }
    if (done && atomic_fetch_sub(&pool->remaining.value, done) == done)
        wake(&pool->remaining);
}

static void *serve(void *argument) {
    Member *member = argument;
    Pool *pool = member->pool;
    set_float_mode(float_mode() | flush_denormals);
    for (unsigned seen = 0;;) {
        wait_for_change(&pool->generation, seen, !pool->crowded);
        seen = pool->generation.value;
        if (pool->stopping)
            return NULL;
        take_parts(pool, (int)(member - pool->members));
    }
}

static void share_out(Pool *pool, int parts, uint64_t flags, PoolWork *work, void *context) {
    pool->work = work;
    pool->context = context;
    pool->remaining.value = (unsigned)parts;
    for (int i = 0; i < pool->threads; i++) {
        uint64_t first = (uint64_t)parts * i / pool->threads,
                 end = (uint64_t)parts * (i + 1) / pool->threads;
        atomic_store_explicit(&pool->members[i].share, flags | end << 32 | first,
                              memory_order_release);
    }
    pool->generation.value++;
    wake(&pool->generation);
    take_parts(pool, 0);
    for (unsigned left = pool->remaining.value; left; left = pool->remaining.value)
        wait_for_change(&pool->remaining, left, !pool->crowded);
}

static void run(Pool *pool, int parts, uint64_t flags, PoolWork *work, void *context) {
    uint64_t mode = float_mode();
    set_float_mode(mode | flush_denormals);
    if (pool->threads > 1 && parts > 1)
        share_out(pool, parts, flags, work, context);
    else
        for (int part = 0; part < parts; part++)
            work(context, part, 0);
    set_float_mode(mode);
}

void pool_run(Pool *pool, int parts, PoolWork *work, void *context) {
    run(pool, parts, 0, work, context);
}

void pool_run_on_each(Pool *pool, PoolWork *work, void *context) {
    run(pool, pool->threads, RESERVED, work, context);
}

int pool_threads(const Pool *pool) {
    return pool->threads;
}

/* Threads take distinct cores first, starting where the scheduler put the caller, so that separate
 * processes do not all crowd onto the first. A refusal leaves the thread free, which is harmless.
 */
void pool_enter(Pool *pool) {
    const CoreSet *cores = pool->cores;
    if (!cores || sched_getaffinity(0, sizeof pool->caller_affinity, &pool->caller_affinity) != 0)
        return;
    int first = pool->first_core < 0 ? 0 : pool->first_core, current = sched_getcpu();
    for (int i = 0; i < cores->distinct; i++)
        first = cores->ids[i] == current ? i : first;
    pool->members[0].thread = pthread_self();
    for (int i = 0; i < (first == pool->first_core ? 1 : pool->threads); i++) {
        int slot = i % cores->count;
        cpu_set_t one;
        CPU_ZERO(&one);
        CPU_SET(cores->ids[slot < cores->distinct ? (first + slot) % cores->distinct : slot], &one);
        pthread_setaffinity_np(pool->members[i].thread, sizeof one, &one);
    }
    pool->first_core = first;
    pool->caller_pinned = true;
}

void pool_leave(Pool *pool) {
    if (pool->caller_pinned)
        sched_setaffinity(0, sizeof pool->caller_affinity, &pool->caller_affinity);
    pool->caller_pinned = false;
}

/* The process's own signals are not for these threads, but their faults are. */
static void block_signals(sigset_t *before) {
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS};
    sigset_t blocked;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, before);
}

static int start_threads(Pool *pool) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, STACK_BYTES);
    sigset_t before;
    block_signals(&before);
    int failure = 0;
    while (!failure && pool->started < pool->threads) {
        Member *member = &pool->members[pool->started];
        member->pool = pool;
        failure = pthread_create(&member->thread, &attributes, serve, member);
        pool->started += !failure;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return failure;
}

Pool *pool_create_shared(int threads, const CoreSet *cores, Error *error) {
    size_t size = sizeof(Pool) + (size_t)threads * sizeof(Member);
    Pool *pool = aligned_alloc(LINE, size);
    if (!pool) {
        error_set(error, ERROR_FAILURE, "out of memory for %d threads", threads);
        return NULL;
    }
    memset(pool, 0, size);
    pool->threads = threads;
    pool->started = 1;
    pool->crowded = cores && threads > cores->count;
    pool->cores = cores;
    pool->first_core = -1;
    int failure = start_threads(pool);
    if (failure) {
        error_set(error, ERROR_FAILURE, "cannot start %d threads: %s", threads, strerror(failure));
        pool_destroy(pool);
        return NULL;
    }
    return pool;
}

Pool *pool_create(int threads, const CoreSet *cores, Error *error) {
    Pool *pool = pool_create_shared(threads, cores, error);
    if (pool)
        pool_enter(pool);
    return pool;
}

void pool_destroy(Pool *pool) {
    if (!pool)
        return;
    pool->stopping = true;
    pool->generation.value++;
    wake(&pool->generation);
    for (int i = 1; i < pool->started; i++)
        pthread_join(pool->members[i].thread, NULL);
    pool_leave(pool);
    free(pool);
}
