#include "tuner/cli/command.h"

#include <string.h>

const Command *const all_commands[] = {
    &tune_command,      &run_command,    &explain_command, &time_command,  &predict_command,
    &calibrate_command, &report_command, &export_command,  &diff_command,  &accuracy_command,
    &doctor_command,    &replay_command, &reduce_command,  &merge_command, NULL,
};

const Command *command_find(const char *name, Error *error) {
    for (int i = 0; all_commands[i]; i++)
        if (strcmp(all_commands[i]->name, name) == 0)
            return all_commands[i];
    error_set(error, ERROR_INPUT, "unknown command '%s'; see 'nputune --help'", name);
    return NULL;
}
