#include "tuner/precision/judge.h"

#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { MOST_KEPT_BYTES = 256 << 20 };

static bool run_sample(const Judge *judge, Session *session, int sample, Tensor *outputs,
                       Error *error) {
    Tensor *inputs = tensors_new(judge->samples->input_count);
    bool ok = samples_read(judge->samples, sample, inputs, error) &&
              session_run(session, inputs, outputs, error);
    tensors_free(inputs, judge->samples->input_count);
    return ok;
}

static int samples_to_keep(const Graph *graph, int count) {
    int64_t bytes = 1;
    for (int i = 0; i < graph->output_count; i++) {
        const Tensor *tensor = &graph->values[graph->outputs[i]].tensor;
        bytes += tensor_count(tensor) * element_size(tensor->type);
    }
    return (int)min_int(count, max_int(1, MOST_KEPT_BYTES / bytes));
}

static Tensor *kept_outputs(const Judge *judge, int sample) {
    return &judge->kept[(size_t)sample * (size_t)judge->reference.output_count];
}

bool judge_open(Judge *judge, const Graph *reference, const Samples *samples, Error *error) {
    *judge = (Judge){samples, device_open_for("cpu", NULL, error)};
    if (!judge->host ||
        !session_open(&judge->reference, reference, NULL, 0, judge->host, NULL, error))
        return false;
    judge->kept_samples = samples_to_keep(reference, samples->count);
    judge->kept = tensors_new(judge->kept_samples * reference->output_count);
    for (int sample = 0; sample < judge->kept_samples; sample++)
        if (!run_sample(judge, &judge->reference, sample, kept_outputs(judge, sample), error))
            return false;
    output_parts_find(reference, judge->kept, judge->kept_samples, &judge->parts);
    return true;
}

void judge_close(Judge *judge) {
    if (!judge->host)
        return;
    tensors_free(judge->kept, judge->kept_samples * judge->reference.output_count);
    output_parts_free(&judge->parts);
    session_close(&judge->reference);
    judge->host->close(judge->host);
    *judge = (Judge){0};
}

static bool add_sample(Judge *judge, Session *session, int sample, PartSums *sums, Error *error) {
    int count = judge->reference.output_count;
    Tensor *actual = tensors_new(count), *again = tensors_new(count);
    bool is_kept = sample < judge->kept_samples;
    bool ok = run_sample(judge, session, sample, actual, error) &&
              (is_kept || run_sample(judge, &judge->reference, sample, again, error));
    if (ok)
        output_parts_add(&judge->parts, is_kept ? kept_outputs(judge, sample) : again, actual,
                         sums);
    tensors_free(actual, count);
    tensors_free(again, count);
    return ok;
}

bool judge_session(Judge *judge, Session *session, Verdict *verdict, Error *error) {
    PartSums *sums = xcalloc((size_t)judge->parts.count + 1, sizeof *sums);
    bool ok = true;
    for (int sample = 0; ok && sample < judge->samples->count; sample++)
        ok = add_sample(judge, session, sample, sums, error);
    if (ok) {
        int worst = output_parts_worst(&judge->parts, sums);
        *verdict = (Verdict){part_snr(&sums[worst]), judge->parts.items[worst].name};
    }
    free(sums);
    return ok;
}
