/* What the reducers of kernels and of models share. */
#pragma once

#include "tuner/reduce/reduce.h"

typedef enum {
    VERDICT_RIGHT,
    VERDICT_WRONG,
    VERDICT_REFUSED, /* it cannot be run, which says nothing of the fault */
} VerdictKind;

typedef struct {
    VerdictKind kind;
    Error why;
} Verdict;

enum { SMALLER_SIZES = 4 };

/* The sizes to try in place of SIZE, boldest first. Returns how many there are. */
int smaller_sizes(int64_t size, int64_t least, int64_t sizes[SMALLER_SIZES]);

/* False, and noted in FINDING, once the deadline has passed. */
bool finding_has_time(Finding *finding, const Reducer *reducer);

/* NOTE and PATH must last as long as FINDING. */
void finding_note(Finding *finding, const char *note);
void finding_list_file(Finding *finding, const char *path);

/* The path of NAME in the reducer's folder. */
const char *finding_path(Finding *finding, const Reducer *reducer, const char *name);
bool finding_save(Finding *finding, const Reducer *reducer, const char *name, const char *text,
                  Error *error);

/* Sets the command that reduces WORKLOAD with OPTIONS, and saves it as reproducer.sh. */
bool finding_save_command(Finding *finding, const Reducer *reducer, const char *workload,
                          const char *options, Error *error);
