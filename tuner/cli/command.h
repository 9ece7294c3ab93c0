/* A command is one structure, from which its parsing, help, man page and completion are made. */
#pragma once

#include <cjson/cJSON.h>
#include <stdint.h>

#include "base/text.h"

typedef struct {
    const char *name;  /* without the dashes */
    const char *value; /* its placeholder, such as "DIR"; NULL for a flag */
    const char *help;
    const char *const *choices; /* NULL, or the allowed values with a NULL after them */
    bool required, repeatable;
} Option;

typedef struct Command Command;

/* A parsed command line. Its strings are argv's own. */
typedef struct {
    const Command *command;
    const char **operands;
    int operand_count;
    struct OptionValues *values; /* for each option */
    bool json, help;             /* every command takes --json and --help */
} Arguments;

struct Command {
    const char *name;
    const char *operands; /* as usage shows them, such as "WORKLOAD" */
    int min_operands, max_operands;
    const char *summary;         /* one line */
    const char *description;     /* or NULL */
    const Option *options;       /* ends with one that has no name */
    const char *const *examples; /* whole command lines, with a NULL after them */

    /* After a failure the caller prints the message, and exits with the error's kind. */
    bool (*run)(const Arguments *arguments, Error *error);
};

extern const Command tune_command, run_command, explain_command, time_command, predict_command,
    calibrate_command, report_command, export_command, doctor_command, replay_command,
    reduce_command, merge_command, diff_command, accuracy_command;

/* In the order that help lists them, with a NULL after them. */
extern const Command *const all_commands[];
const Command *command_find(const char *name, Error *error);

/* The options that every command takes, and then one with no name. */
extern const Option common_options[];

/* Parses the COUNT words after the command's name. The caller frees ARGUMENTS, even after a
 * failure. */
bool arguments_parse(const Command *command, int count, char *const *words, Arguments *arguments,
                     Error *error);
void arguments_free(Arguments *arguments);

bool option_given(const Arguments *arguments, const char *name);
const char *option_text(const Arguments *arguments, const char *name, const char *fallback);

/* Every value of a repeatable option, in order. */
const char *const *option_list(const Arguments *arguments, const char *name, int *count);

/* The value's index among the option's choices. */
int option_choice(const Arguments *arguments, const char *name, int fallback);

/* Each leaves VALUE alone if the option is absent, and refuses anything outside LOW to HIGH. */
bool option_int(const Arguments *arguments, const char *name, int low, int high, int *value,
                Error *error);
bool option_int64(const Arguments *arguments, const char *name, int64_t low, int64_t high,
                  int64_t *value, Error *error);
bool option_real(const Arguments *arguments, const char *name, double low, double high,
                 double *value, Error *error);

/* Each appends a line without its end: "nputune run MODEL.onnx [OPTION]...", "--format json|csv".
 */
void command_usage(const Command *command, Text *text);
void option_usage(const Option *option, Text *text);

/* Appends the command's --help. */
void command_help(const Command *command, Text *text);

/* Prints JSON on one line of standard output, and deletes it. */
void command_print_json(cJSON *json);
