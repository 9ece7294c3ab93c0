/* Runs models on the samples, and compares their outputs with the float model's. */
#pragma once

#include "tuner/accuracy/output_parts.h"
#include "tuner/accuracy/samples.h"
#include "tuner/accuracy/session.h"

/* A zeroed one may be closed. */
typedef struct {
    const Samples *samples;
    Device *host;
    Session reference;
    Tensor *kept; /* the float model's outputs for the first samples, while memory allows */
    int kept_samples;
    OutputParts parts;
} Judge;

typedef struct {
    double snr_db;
    const char *part; /* the worst; it lasts as long as the judge */
} Verdict;

/* Runs REFERENCE on this machine. The caller closes JUDGE, even after a failure. */
bool judge_open(Judge *judge, const Graph *reference, const Samples *samples, Error *error);
void judge_close(Judge *judge);

/* Runs SESSION on every sample. */
bool judge_session(Judge *judge, Session *session, Verdict *verdict, Error *error);
