#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>

#include "base/log.h"
#include "tuner/cli/command.h"
#include "tuner/cli/manual.h"

static void print_usage(FILE *stream) {
    fputs("Usage: nputune COMMAND [ARGUMENT]...\n\n"
          "Finds the fastest kernel for each operator of a neural network.\n\nCommands:\n",
          stream);
    for (int i = 0; all_commands[i]; i++)
        fprintf(stream, "  %-10s %s\n", all_commands[i]->name, all_commands[i]->summary);
    fputs("\n'nputune COMMAND --help' shows a command's options, and 'nputune --version' the "
          "version.\n'nputune --man-page' and 'nputune --bash-completion' print those files.\n",
          stream);
}

static bool print_help(const Command *command) {
    Text help = {0};
    command_help(command, &help);
    fputs(text_string(&help), stdout);
    text_free(&help);
    return true;
}

static bool print_generated(void (*generate)(Text *)) {
    Text text = {0};
    generate(&text);
    fputs(text_string(&text), stdout);
    text_free(&text);
    return true;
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
    if (strcmp(words[0], "--man-page") == 0)
        return print_generated(manual_page);
    if (strcmp(words[0], "--bash-completion") == 0)
        return print_generated(manual_bash_completion);
    bool help = !strcmp(words[0], "--help") || !strcmp(words[0], "-h") || !strcmp(words[0], "help");
    if (help && count == 1) {
        print_usage(stdout);
        return true;
    }
    const Command *command = command_find(words[help], error);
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
