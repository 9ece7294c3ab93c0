#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "base/memory.h"
#include "tuner/cli/command.h"

static const Command *const commands[] = {
    &tune_command,      &run_command,    &explain_command, &time_command,   &predict_command,
    &calibrate_command, &report_command, &export_command,  &doctor_command, &replay_command,
    &reduce_command,    &merge_command,  &diff_command,
};

static void print_usage(FILE *stream) {
    fputs("Usage: nputune COMMAND [ARGUMENT]...\n\n"
          "Finds the fastest kernel for each operator of a neural network.\n\nCommands:\n",
          stream);
    for (int i = 0; i < COUNT_OF(commands); i++)
        fprintf(stream, "  %-10s %s\n", commands[i]->name, commands[i]->summary);
    fputs("\n'nputune COMMAND --help' shows a command's options, and 'nputune --version' the "
          "version.\n",
          stream);
}

static bool print_help(const Command *command) {
    Text help = {0};
    command_help(command, &help);
    fputs(text_string(&help), stdout);
    text_free(&help);
    return true;
}

static const Command *find_command(const char *name, Error *error) {
    for (int i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(commands[i]->name, name) == 0)
            return commands[i];
    error_set(error, ERROR_INPUT, "unknown command '%s'; see 'nputune --help'", name);
    return NULL;
}

static bool parse_and_run(const Command *command, int count, char *const *words, Error *error) {
    Arguments arguments;
    Error cause;
    bool ok = arguments_parse(command, count, words, &arguments, &cause) ||
              fail_input(error, "%s; see 'nputune %s --help'", cause.message, command->name);
    if (ok)
        ok = arguments.help ? print_help(command) : command->run(&arguments, error);
    arguments_free(&arguments);
    return ok;
}

static bool dispatch(int count, char *const *words, Error *error) {
    if (strcmp(words[0], "--version") == 0) {
        puts("nputune " NPUTUNE_VERSION);
        return true;
    }
    bool help = !strcmp(words[0], "--help") || !strcmp(words[0], "-h") || !strcmp(words[0], "help");
    if (help && count == 1) {
        print_usage(stdout);
        return true;
    }
    const Command *command = find_command(words[help], error);
    if (!command)
        return false;
    return help ? print_help(command) : parse_and_run(command, count - 1, words + 1, error);
}

int main(int argc, char **argv) {
    if (argc < 2) {
        print_usage(stderr);
        return ERROR_INPUT;
    }
    signal(SIGXFSZ, SIG_IGN); /* a limit on file sizes is then an error like a full disk */
    Error error = {ERROR_FAILURE};
    bool ok = dispatch(argc - 1, argv + 1, &error);
    if (ok && (fflush(stdout) != 0 || ferror(stdout)))
        ok = fail_work(&error, "cannot write to standard output: %s", strerror(errno));
    if (!ok)
        log_note("nputune: %s", error.message);
    return ok ? 0 : (int)error.kind;
}
