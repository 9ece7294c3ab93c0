#include "tuner/accuracy/meter.h"

#include "base/parallel.h"
#include "tuner/accuracy/pieces.h"
#include "tuner/accuracy/values.h"

/* The tensors of one sample. */
typedef struct {
    Meter *meter;
    Tensor *inputs; /* the model's, and then the errors that may be added */
    Tensor *outputs[PROGRAM_COUNT];
    Tensor *float_feed, *int8_feed; /* of the pieces */
    Error *error;
} Round;

static void drop(Round *round, ProgramKind kind) {
    tensors_release(round->outputs[kind], round->meter->sessions[kind].output_count);
}

static bool run(Round *round, ProgramKind kind, const Tensor *inputs) {
    drop(round, kind);
    return session_run(&round->meter->sessions[kind], inputs, round->outputs[kind], round->error);
}

/* FEED serves this one run. */
static bool run_pieces(Round *round, ProgramKind kind, Tensor *feed) {
    bool ok = !round->meter->has_pieces || run(round, kind, feed);
    tensors_release(feed, round->meter->sessions[kind].input_count);
    return ok;
}

/* Layer INDEX's inputs, which its outputs follow. */
static const Tensor *taps_of(const Round *round, ProgramKind kind, int index) {
    return round->outputs[kind] + round->meter->pairing->reference.output_count +
           round->meter->layers[index].tap;
}

static Tensor retained(const Tensor *tensor) {
    blob_retain(tensor->content);
    return *tensor;
}

/* An input's quantiser counts against the layer unless it is another layer's. */
static void count_clipped(const Round *round, int index, Tally *tally) {
    const Graph *graph = &round->meter->pairing->reference;
    const Layer *layer = &round->meter->pairing->layers[index];
    const Tensor *inputs = taps_of(round, PROGRAM_FLOAT, index);
    const Tensor *results =
        round->outputs[PROGRAM_FLOAT_PIECES] + round->meter->layers[index].float_output;
    int64_t *clipped = tally->clipped;
    for (int i = 0; i < layer->input_count; i++, clipped++)
        if (layer->inputs[i].producer == NO_LAYER)
            *clipped += values_count_clipped(graph, &layer->inputs[i], &inputs[i]);
    for (int i = 0; !layer->keeps_scale && i < layer->output_count; i++)
        *clipped++ += values_count_clipped(graph, &layer->outputs[i], results++);
    for (int i = 0; i < layer->inner_count; i++)
        *clipped++ += values_count_clipped(graph, &layer->inner[i], results++);
}

static void tally_accumulated(void *context, int index) {
    const Round *round = context;
    const Layer *layer = &round->meter->pairing->layers[index];
    LayerAccuracy *result = &round->meter->accuracy->layers[index];
    Tally *tally = &round->meter->layers[index].accumulated;
    const Tensor *reals = taps_of(round, PROGRAM_FLOAT, index),
                 *actual = taps_of(round, PROGRAM_INT8, index);
    for (int i = 0; i < layer->input_count; i++)
        values_widen(&reals[i], &result->input_ranges[i]);
    for (int i = 0, at = layer->input_count; i < layer->output_count; i++, at++) {
        values_widen(&reals[at], &result->output_ranges[i]);
        values_compare(&layer->outputs[i], &actual[at], &reals[at], &tally->sums);
    }
    count_clipped(round, index, tally);
}

/* What the quantisers clip in the whole run shows when the float layers get that run's inputs. */
static bool measure_accumulated(Round *round) {
    const Pairing *pairing = round->meter->pairing;
    if (!run(round, PROGRAM_INT8, round->inputs))
        return false;
    for (int index = 0; index < pairing->layer_count; index++) {
        const Layer *layer = &pairing->layers[index];
        Tensor *feed = round->float_feed + round->meter->layers[index].piece_input;
        for (int i = 0; !layer->keeps_scale && i < layer->input_count; i++)
            if (!values_dequantise(&layer->inputs[i], &taps_of(round, PROGRAM_INT8, index)[i],
                                   &feed[i], round->error))
                return false;
    }
    if (!run_pieces(round, PROGRAM_FLOAT_PIECES, round->float_feed))
        return false;
    parallel_for(pairing->layer_count, tally_accumulated, round);
    drop(round, PROGRAM_INT8);
    drop(round, PROGRAM_FLOAT_PIECES);
    return true;
}

static bool feed_alone(Round *round, int index) {
    const Layer *layer = &round->meter->pairing->layers[index];
    const Tensor *reals = taps_of(round, PROGRAM_FLOAT, index);
    int first = round->meter->layers[index].piece_input;
    for (int i = 0; !layer->keeps_scale && i < layer->input_count; i++) {
        const LayerValue *input = &layer->inputs[i];
        Tensor *ours = &round->int8_feed[first + i], *theirs = &round->float_feed[first + i];
        bool rounded = piece_takes_integers(layer, input);
        if (!rounded)
            *ours = retained(&reals[i]);
        else if (!values_quantise(input, &reals[i], ours, round->error))
            return false;
        if (!rounded || input->producer == NO_LAYER)
            *theirs = retained(&reals[i]);
        else if (!values_dequantise(input, ours, theirs, round->error))
            return false;
    }
    return true;
}

static void tally_alone(void *context, int index) {
    const Round *round = context;
    const Layer *layer = &round->meter->pairing->layers[index];
    LayerState *state = &round->meter->layers[index];
    for (int i = 0; !layer->keeps_scale && i < layer->output_count; i++)
        values_compare(
            &layer->outputs[i], &round->outputs[PROGRAM_INT8_PIECES][state->int8_output + i],
            &round->outputs[PROGRAM_FLOAT_PIECES][state->float_output + i], &state->alone.sums);
    count_clipped(round, index, &state->alone);
}

static bool measure_alone(Round *round) {
    int count = round->meter->pairing->layer_count;
    for (int index = 0; index < count; index++)
        if (!feed_alone(round, index))
            return false;
    if (!run_pieces(round, PROGRAM_INT8_PIECES, round->int8_feed) ||
        !run_pieces(round, PROGRAM_FLOAT_PIECES, round->float_feed))
        return false;
    parallel_for(count, tally_alone, round);
    return true;
}

/* Runs the float model with layer INDEX's own error added, and compares it with CLEAN. */
static bool add_effect(Round *round, int index, const Tensor *clean) {
    Meter *meter = round->meter;
    const Layer *layer = &meter->pairing->layers[index];
    const LayerState *state = &meter->layers[index];
    Tensor *errors = round->inputs + meter->samples->input_count + state->int8_output;
    bool ok = true;
    for (int i = 0; ok && i < layer->output_count; i++)
        ok = values_subtract(&layer->outputs[i],
                             &round->outputs[PROGRAM_INT8_PIECES][state->int8_output + i],
                             &round->outputs[PROGRAM_FLOAT_PIECES][state->float_output + i],
                             &errors[i], round->error);
    ok = ok && run(round, PROGRAM_WITH_ERRORS, round->inputs);
    if (ok)
        output_parts_add(&meter->accuracy->parts, clean, round->outputs[PROGRAM_WITH_ERRORS],
                         meter->accuracy->layers[index].effect);
    tensors_release(errors, layer->output_count);
    return ok;
}

static bool measure_effects(Round *round) {
    Meter *meter = round->meter;
    Session *session = &meter->sessions[PROGRAM_WITH_ERRORS];
    Tensor *clean = tensors_new(session->output_count);
    bool ok = session_run(session, round->inputs, clean, round->error);
    for (int index = 0; ok && index < meter->pairing->layer_count; index++)
        if (meter->pairing->layers[index].keeps_scale)
            output_parts_add(&meter->accuracy->parts, clean, clean,
                             meter->accuracy->layers[index].effect);
        else
            ok = add_effect(round, index, clean);
    tensors_free(clean, session->output_count);
    return ok;
}

bool meter_add_sample(Meter *meter, int index, bool with_effect, Error *error) {
    int input_count = meter->sessions[PROGRAM_WITH_ERRORS].input_count;
    int feed_count = meter->sessions[PROGRAM_FLOAT_PIECES].input_count;
    Round round = {meter, tensors_new(input_count), .float_feed = tensors_new(feed_count),
                   .int8_feed = tensors_new(feed_count), .error = error};
    for (ProgramKind kind = 0; kind < PROGRAM_COUNT; kind++)
        round.outputs[kind] = tensors_new(meter->sessions[kind].output_count);
    bool ok = samples_read(meter->samples, index, round.inputs, error) &&
              run(&round, PROGRAM_FLOAT, round.inputs) && run(&round, PROGRAM_WHOLE, round.inputs);
    if (ok)
        output_parts_add(&meter->accuracy->parts, round.outputs[PROGRAM_FLOAT],
                         round.outputs[PROGRAM_WHOLE], meter->accuracy->outputs);
    ok = ok && measure_accumulated(&round) && measure_alone(&round);
    drop(&round, PROGRAM_FLOAT);
    ok = ok && (!with_effect || measure_effects(&round));
    for (ProgramKind kind = 0; kind < PROGRAM_COUNT; kind++)
        tensors_free(round.outputs[kind], meter->sessions[kind].output_count);
    tensors_free(round.inputs, input_count);
    tensors_free(round.float_feed, feed_count);
    tensors_free(round.int8_feed, feed_count);
    return ok;
}
