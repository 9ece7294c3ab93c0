#pragma once

/* The number of processors that this process may use. */
int parallel_processors(void);

/* Calls WORK(CONTEXT, i) for each i below COUNT, on up to one thread for each processor, and
 * returns when all have ended. */
void parallel_for(int count, void (*work)(void *context, int index), void *context);

/* The same on up to WIDTH threads, for work that mostly waits. */
void parallel_for_on(int width, int count, void (*work)(void *context, int index), void *context);
