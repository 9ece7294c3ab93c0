#include "tuner/cli/manual.h"

#include <string.h>

#include "base/memory.h"
#include "hw/device.h"
#include "tuner/cli/command.h"

/* In each, the line "@COMMANDS@" stands for what is generated. */
static const char page_template[] = {
#include "tuner/cli/manual.roff.inc"
};
static const char completion_template[] = {
#include "tuner/cli/completion.bash.inc"
};

static void fill(const char *template, void (*append)(const Command *, Text *), Text *text) {
    static const char marker[] = "@COMMANDS@\n";
    const char *place = strstr(template, marker);
    text_append(text, template, (size_t)(place - template));
    for (int i = 0; all_commands[i]; i++)
        append(all_commands[i], text);
    text_printf(text, "%s", place + strlen(marker));
}

/* Appends PLAIN and a line's end, so that roff prints it as it is and a shell can take a copy. */
static void append_roff(const char *plain, Text *text) {
    static const char special[] = "\\-'`~^";
    static const char *const escapes[] = {"\\e", "\\-", "\\(aq", "\\(ga", "\\(ti", "\\(ha"};
    for (const char *at = plain; *at; at++) {
        const char *found = strchr(special, *at);
        if (*at == '.' && (at == plain || at[-1] == '\n'))
            text_printf(text, "\\&");
        if (found)
            text_printf(text, "%s", escapes[found - special]);
        else
            text_append(text, at, 1);
    }
    text_printf(text, "\n");
}

static void append_option_entry(const Option *option, Text *text) {
    Text usage = {0};
    option_usage(option, &usage);
    text_printf(text, ".TP\n.B ");
    append_roff(text_string(&usage), text);
    append_roff(option->help, text);
    if (option->repeatable)
        text_printf(text, "(repeatable)\n");
    text_free(&usage);
}

static void append_section(const Command *command, Text *text) {
    Text usage = {0};
    command_usage(command, &usage);
    text_printf(text, ".SS %s: ", command->name);
    append_roff(command->summary, text);
    text_printf(text, ".B ");
    append_roff(text_string(&usage), text);
    text_free(&usage);
    if (command->description) {
        text_printf(text, ".PP\n");
        append_roff(command->description, text);
    }
    for (const Option *option = command->options; option && option->name; option++)
        append_option_entry(option, text);
    text_printf(text, ".PP\nExamples:\n");
    for (int i = 0; command->examples && command->examples[i]; i++) {
        text_printf(text, ".RS 4\n");
        append_roff(command->examples[i], text);
        text_printf(text, ".RE\n");
    }
}

void manual_page(Text *text) {
    text_printf(text, ".TH NPUTUNE 1 \"\" \"nputune " NPUTUNE_VERSION "\" \"User Commands\"\n");
    fill(page_template, append_section, text);
}

/* What completion.bash offers for a PLACEHOLDER, beside any words. */
static const char *path_kind(const char *placeholder) {
    static const char *const files[] = {"FILE", "PATH", "TABLE", "HW", ".csv", ".onnx"};
    for (int i = 0; i < COUNT_OF(files); i++)
        if (strstr(placeholder, files[i]))
            return "files";
    return strstr(placeholder, "DIR") ? "folders" : "words";
}

static void append_values(const Option *option, Text *text) {
    for (int i = 0; option->choices && option->choices[i]; i++)
        text_printf(text, " %s", option->choices[i]);
    if (strcmp(option->value, "DEV") == 0) {
        for (int i = 0; device_known_name(i); i++)
            text_printf(text, " %s", device_known_name(i));
        if (strstr(option->help, "none"))
            text_printf(text, " none");
    } else if (strcmp(option->value, "HW") == 0) {
        for (int i = 0; hardware_built_in_name(i); i++)
            text_printf(text, " %s", hardware_built_in_name(i));
    }
}

static void append_completions(const Command *command, Text *text) {
    text_printf(text, "    commands+=(%s)\n    options[%s]='", command->name, command->name);
    for (const Option *option = command->options; option && option->name; option++)
        text_printf(text, "--%s ", option->name);
    for (const Option *option = common_options; option->name; option++)
        text_printf(text, "--%s ", option->name);
    text_printf(text, "'\n    values[%s]=%s\n", command->name,
                command->max_operands ? "files" : "options");
    for (const Option *option = command->options; option && option->name; option++) {
        if (!option->value)
            continue;
        text_printf(text, "    values[%s--%s]='%s", command->name, option->name,
                    option->choices ? "words" : path_kind(option->value));
        append_values(option, text);
        text_printf(text, "'\n");
    }
}

void manual_bash_completion(Text *text) {
    fill(completion_template, append_completions, text);
}
