/* Gives a program's steps and temporaries the model's names, for the messages of assertions. */
#include <stdlib.h>
#include <string.h>

#include "tuner/runner/builder.h"

static void rename_to(char **name, char *new_name) {
    free(*name);
    *name = new_name;
}

/* A buffer that several values share keeps the name of the first. */
static void name_buffer(Buffer *buffer, const char *name, bool *named) {
    if (!*named && buffer->role == BUFFER_TEMPORARY)
        rename_to(&buffer->name, xstrdup(name));
    *named = true;
}

void builder_name_parts(Builder *builder) {
    Program *program = builder->program;
    bool *named = xcalloc((size_t)program->buffer_count + 1, sizeof *named);
    for (ValueId id = 0; id < builder->graph->value_count; id++) {
        const Place *place = &builder->places[id];
        const char *name = builder->graph->values[id].name;
        int plain = place->storage.start.buffer, cube = place->cube.start.buffer;
        if (place->stored)
            name_buffer(&program->buffers[plain], name, &named[plain]);
        if (place->cube.images)
            name_buffer(&program->buffers[cube], name, &named[cube]);
    }
    free(named);
    const Network *network = builder->network;
    for (const NetworkStep *step = network->steps; step < network->steps + network->step_count;
         step++)
        for (int i = 0; step->node_count && i < step->call_count; i++) {
            char **name = &program->steps[step->first_call + i].name;
            rename_to(name, xprintf("%s (%s)", step->nodes[0], *name));
        }
}
