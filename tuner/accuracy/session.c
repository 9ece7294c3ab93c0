#include "tuner/accuracy/session.h"

#include <stdlib.h>

#include "base/memory.h"
#include "tuner/graph/edit.h"
#include "tuner/reduce/cut.h"

Tensor *tensors_new(int count) {
    return xcalloc((size_t)count + 1, sizeof(Tensor));
}

void tensors_release(Tensor *tensors, int count) {
    for (int i = 0; tensors && i < count; i++)
        tensor_release(&tensors[i]);
}

void tensors_free(Tensor *tensors, int count) {
    tensors_release(tensors, count);
    free(tensors);
}

/* The position among COPY's outputs of the value called NAME, which becomes one if need be. */
static int expose(Graph *copy, const char *name) {
    ValueId id = graph_find_value(copy, name);
    for (int i = 0; i < copy->output_count; i++)
        if (copy->outputs[i] == id)
            return i;
    copy->values[id].is_output = true;
    *ARRAY_PUSH(copy->outputs, copy->output_count) = id;
    return copy->output_count - 1;
}

/* Also makes the zeros, which are as long as the longest input. */
static bool build(Session *session, Graph *graph, const PlanOptions *options, Error *error) {
    Plan plan = {0};
    Tensor *inputs = tensors_new(graph->input_count);
    bool ok = graph_plan(graph, options, &plan, error);
    for (int i = 0; ok && i < graph->input_count; i++) {
        inputs[i] = graph->values[graph->inputs[i]].tensor;
        inputs[i].content = NULL;
        ok = tensor_allocate(&inputs[i], error);
    }
    ok = ok && network_build(graph, &plan, options->hardware, inputs, &session->network, error);
    tensors_free(inputs, graph->input_count);
    plan_free(&plan);
    for (int i = 0; ok && i < graph->input_count; i++) {
        Buffer *buffer = &session->network.build.program.buffers[i];
        if (!session->zeros || buffer->size > session->zeros->size) {
            blob_release(session->zeros);
            session->zeros = blob_retain(buffer->content);
        }
        blob_release(buffer->content);
        buffer->content = NULL;
    }
    return ok;
}

bool session_open(Session *session, const Graph *graph, const ValueId *taps, int tap_count,
                  Device *device, const PlanOptions *options, Error *error) {
    *session = (Session){device, .input_count = graph->input_count,
                         .output_count = graph->output_count + tap_count};
    session->sources = xcalloc((size_t)session->output_count + 1, sizeof(int));
    PlanOptions own = {.hardware = &device->hardware, .threads = device->hardware.cpu.cores};
    Graph copy;
    bool ok = graph_cut(graph, NULL, &copy, error);
    for (int i = 0; ok && i < session->output_count; i++) {
        int tap = i - graph->output_count;
        session->sources[i] = tap < 0 ? i : expose(&copy, graph->values[taps[tap]].name);
    }
    ok = ok && build(session, &copy, options ? options : &own, error);
    graph_free(&copy);
    return ok;
}

void session_close(Session *session) {
    network_free(&session->network);
    free(session->sources);
    blob_release(session->zeros);
    *session = (Session){0};
}

/* A device takes the contents of the program that it runs, so it gets a list of buffers of its own.
 * A network's first buffers are its inputs. */
static Buffer *lend_buffers(const Session *session, const Tensor *inputs) {
    const Program *program = &session->network.build.program;
    Buffer *buffers = xcalloc((size_t)program->buffer_count, sizeof *buffers);
    for (int i = 0; i < program->buffer_count; i++) {
        buffers[i] = program->buffers[i];
        if (i < session->input_count)
            buffers[i].content = inputs[i].content;
        if (i < session->input_count && !inputs[i].content) {
            buffers[i].content = session->zeros;
            buffers[i].size = session->zeros->size;
        }
        blob_retain(buffers[i].content);
    }
    return buffers;
}

bool session_run(Session *session, const Tensor *inputs, Tensor *outputs, Error *error) {
    Program program = session->network.build.program;
    program.buffers = lend_buffers(session, inputs);
    RunResult result = {0};
    bool ok =
        session->device->run(session->device, &program, &(RunOptions){.repeat = 1}, &result, error);
    for (int i = 0; ok && i < session->output_count; i++)
        outputs[i] = network_output(&session->network, &result, session->sources[i]);
    run_result_free(&result);
    for (int i = 0; i < program.buffer_count; i++)
        blob_release(program.buffers[i].content);
    free(program.buffers);
    return ok;
}
