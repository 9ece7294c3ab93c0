#include "tuner/cli/command.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/utf8.h"

typedef struct OptionValues {
    const char **items;
    int count;
} OptionValues;

const Option common_options[] = {
    {"json", NULL, "print the result as one JSON object"},
    {"help", NULL, "print this help"},
    {0},
};

static int count_options(const Command *command) {
    int count = 0;
    while (command->options && command->options[count].name)
        count++;
    return count;
}

static int find_option(const Command *command, const char *name, size_t length) {
    for (int i = 0; i < count_options(command); i++)
        if (strncmp(command->options[i].name, name, length) == 0 &&
            command->options[i].name[length] == '\0')
            return i;
    return -1;
}

static int find_choice(const Option *option, const char *value) {
    for (int i = 0; option->choices[i]; i++)
        if (strcmp(option->choices[i], value) == 0)
            return i;
    return -1;
}

static void append_choices(const Option *option, Text *text) {
    for (int i = 0; option->choices[i]; i++)
        text_printf(text, "%s%s", i ? "|" : "", option->choices[i]);
}

static bool check_value(const Option *option, const char *value, Error *error) {
    if (!value || !*value)
        return fail_input(error, "--%s needs a value, %s", option->name, option->value);
    if (!option->choices || find_choice(option, value) >= 0)
        return true;
    Text choices = {0};
    append_choices(option, &choices);
    error_set(error, ERROR_INPUT, "--%s must be %s, not '%s'", option->name, text_string(&choices),
              value);
    text_free(&choices);
    return false;
}

/* Takes "--name", "--name=value" or "--name value" at *POSITION, which it leaves on the last word
 * that it used. */
static bool parse_option(Arguments *arguments, int count, char *const *words, int *position,
                         Error *error) {
    const char *word = words[*position];
    int length = (int)strcspn(word, "=");
    int index = word[1] == '-' ? find_option(arguments->command, word + 2, length - 2) : -1;
    if (index < 0)
        return fail_input(error, "unknown option '%.*s'", length, word);
    const Option *option = &arguments->command->options[index];
    const char *value = word[length] ? word + length + 1 : NULL;
    if (!option->value && value)
        return fail_input(error, "--%s takes no value", option->name);
    if (option->value && !value && *position + 1 < count &&
        strncmp(words[*position + 1], "--", 2) != 0)
        value = words[++*position];
    if (option->value && !check_value(option, value, error))
        return false;
    OptionValues *values = &arguments->values[index];
    if (values->count && !option->repeatable)
        return fail_input(error, "--%s is given twice", option->name);
    *ARRAY_PUSH(values->items, values->count) = value ? value : "";
    return true;
}

static bool check_complete(const Arguments *arguments, Error *error) {
    const Command *command = arguments->command;
    if (arguments->operand_count < command->min_operands)
        return fail_input(error, "%s needs %s", command->name, command->operands);
    if (arguments->operand_count > command->max_operands)
        return fail_input(error, "unexpected argument '%s'",
                          arguments->operands[command->max_operands]);
    for (int i = 0; i < count_options(command); i++)
        if (command->options[i].required && !arguments->values[i].count)
            return fail_input(error, "%s needs --%s %s", command->name, command->options[i].name,
                              command->options[i].value);
    return true;
}

bool arguments_parse(const Command *command, int count, char *const *words, Arguments *arguments,
                     Error *error) {
    *arguments = (Arguments){
        .command = command,
        .operands = (const char **)xcalloc(count + 1, sizeof(char *)),
        .values = xcalloc(count_options(command) + 1, sizeof(OptionValues)),
    };
    bool only_operands = false;
    for (int i = 0; i < count && !arguments->help; i++) {
        const char *word = words[i];
        if (only_operands || word[0] != '-' || word[1] == '\0')
            arguments->operands[arguments->operand_count++] = word;
        else if (strcmp(word, "--") == 0)
            only_operands = true;
        else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0)
            arguments->help = true;
        else if (strcmp(word, "--json") == 0)
            arguments->json = true;
        else if (!parse_option(arguments, count, words, &i, error))
            return false;
    }
    return arguments->help || check_complete(arguments, error);
}

void arguments_free(Arguments *arguments) {
    for (int i = 0; i < count_options(arguments->command); i++)
        free((void *)arguments->values[i].items);
    free(arguments->values);
    free((void *)arguments->operands);
}

const char *const *option_list(const Arguments *arguments, const char *name, int *count) {
    int index = find_option(arguments->command, name, strlen(name));
    *count = index < 0 ? 0 : arguments->values[index].count;
    return index < 0 ? NULL : arguments->values[index].items;
}

const char *option_text(const Arguments *arguments, const char *name, const char *fallback) {
    int count;
    const char *const *values = option_list(arguments, name, &count);
    return count ? values[count - 1] : fallback;
}

bool option_given(const Arguments *arguments, const char *name) {
    return option_text(arguments, name, NULL) != NULL;
}

int option_choice(const Arguments *arguments, const char *name, int fallback) {
    const char *value = option_text(arguments, name, NULL);
    const Command *command = arguments->command;
    return value ? find_choice(&command->options[find_option(command, name, strlen(name))], value)
                 : fallback;
}

bool option_int64(const Arguments *arguments, const char *name, int64_t low, int64_t high,
                  int64_t *value, Error *error) {
    const char *text = option_text(arguments, name, NULL);
    if (!text)
        return true;
    char *end;
    errno = 0;
    long long number = strtoll(text, &end, 10);
    if (errno || *end || number < low || number > high)
        return fail_input(error,
                          "--%s must be a whole number from %" PRId64 " to %" PRId64 ", not '%s'",
                          name, low, high, text);
    *value = number;
    return true;
}

bool option_int(const Arguments *arguments, const char *name, int low, int high, int *value,
                Error *error) {
    int64_t wide = *value;
    bool ok = option_int64(arguments, name, low, high, &wide, error);
    *value = (int)wide;
    return ok;
}

bool option_real(const Arguments *arguments, const char *name, double low, double high,
                 double *value, Error *error) {
    const char *text = option_text(arguments, name, NULL);
    if (!text)
        return true;
    char *end;
    double number = strtod(text, &end);
    if (*end || !(number >= low && number <= high))
        return fail_input(error, "--%s must be a number from %g to %g, not '%s'", name, low, high,
                          text);
    *value = number;
    return true;
}

void option_usage(const Option *option, Text *text) {
    text_printf(text, "--%s%s", option->name, option->value ? " " : "");
    if (option->choices)
        append_choices(option, text);
    else if (option->value)
        text_printf(text, "%s", option->value);
}

static void append_option_help(const Option *option, Text *text) {
    enum { HELP_COLUMN = 26 };
    size_t start = text->length;
    text_printf(text, "  ");
    option_usage(option, text);
    int width = (int)(text->length - start);
    bool fits = width < HELP_COLUMN - 1;
    text_printf(text, "%s%*s%s%s\n", fits ? "" : "\n", HELP_COLUMN - (fits ? width : 0), "",
                option->help, option->repeatable ? " (repeatable)" : "");
}

void command_usage(const Command *command, Text *text) {
    text_printf(text, "nputune %s %s", command->name, command->operands);
    for (int i = 0; i < count_options(command); i++)
        if (command->options[i].required)
            text_printf(text, " --%s %s", command->options[i].name, command->options[i].value);
    text_printf(text, " [OPTION]...");
}

void command_help(const Command *command, Text *text) {
    text_printf(text, "Usage: ");
    command_usage(command, text);
    text_printf(text, "\n\n%s\n", command->summary);
    if (command->description)
        text_printf(text, "\n%s\n", command->description);
    text_printf(text, "\nOptions:\n");
    for (int i = 0; i < count_options(command); i++)
        append_option_help(&command->options[i], text);
    for (int i = 0; common_options[i].name; i++)
        append_option_help(&common_options[i], text);
    for (int i = 0; command->examples && command->examples[i]; i++)
        text_printf(text, "%s  %s\n", i ? "" : "\nExamples:\n", command->examples[i]);
}

void command_print_json(cJSON *json) {
    char *text = cJSON_PrintUnformatted(json);
    Text valid = {0};
    text_printf(&valid, "%s", text ? text : "{}");
    utf8_repair(&valid);
    puts(text_string(&valid));
    text_free(&valid);
    free(text);
    cJSON_Delete(json);
}
