#include <wordexp.h>

#include "base/file.h"
#include "base/memory.h"
#include "tests/tuner/cli.h"
#include "tests/tuner/sshd.h"
#include "tuner/cli/command.h"

/* Returns the command that EXAMPLE runs, as a shell would split it. */
static const Command *parse_example(const char *example) {
    wordexp_t words;
    if (wordexp(example, &words, WRDE_NOCMD) != 0)
        fail_msg("not one plain command: %s", example);
    assert_true(words.we_wordc >= 2);
    assert_string_equal(words.we_wordv[0], "nputune");
    Error error;
    const Command *command = command_find(words.we_wordv[1], &error);
    assert_ok(command, error);
    Arguments arguments;
    if (!arguments_parse(command, (int)words.we_wordc - 2, words.we_wordv + 2, &arguments, &error))
        fail_msg("%s: %s", example, error.message);
    arguments_free(&arguments);
    wordfree(&words);
    return command;
}

static void every_command_has_examples_that_parse(void **state) {
    (void)state;
    for (int i = 0; all_commands[i]; i++) {
        const Command *command = all_commands[i];
        const char *help = cli_run(command->name, "--help").out;
        int own = 0;
        for (int j = 0; command->examples && command->examples[j]; j++) {
            own += parse_example(command->examples[j]) == command;
            assert_contains(help, command->examples[j]);
        }
        if (!own)
            fail_msg("%s has no example", command->name);
    }
}

/* Fails unless the part of TEXT from HEADING and the command's name to the next HEADING has each of
 * the command's options, with DASH for every dash. */
static void assert_section(const char *text, const char *heading, const Command *command,
                           const char *dash) {
    char *title = xprintf("%s%s", heading, command->name);
    assert_contains(text, title);
    char *section = xstrdup(strstr(text, title) + 1), *end = strstr(section, heading);
    if (end)
        *end = '\0';
    for (const Option *option = command->options; option && option->name; option++) {
        Text name = {0};
        text_printf(&name, "%s%s", dash, dash);
        for (const char *at = option->name; *at; at++)
            text_append(&name, *at == '-' ? dash : at, *at == '-' ? strlen(dash) : 1);
        assert_contains(section, text_string(&name));
        text_free(&name);
    }
    free(section);
    free(title);
}

static void the_man_page_has_every_option(void **state) {
    (void)state;
    const char *page = cli_run("--man-page").out;
    assert_contains(page, "nputune " NPUTUNE_VERSION);
    assert_contains(page, "\\(aqnputune merge\\(aq");
    for (int i = 0; all_commands[i]; i++)
        assert_section(page, "\n.SS ", all_commands[i], "\\-");
}

/* EXPECTED is what is offered at the end of LINE, where the shell would replace the word END. A
 * request for the shell's own file names comes first, as "default" or "dirnames". */
static void assert_offers(const char *line, const char *end, const char *expected) {
    static const char *script;
    script = script ? script : cli_run("--bash-completion").out_path;
    expect_shell(0,
                 "cd '%s' && COMP_LINE='%s' bash -uc '. \"$0\"; compopt() { printf \"$2 \"; }; "
                 "COMP_POINT=${#COMP_LINE}; _nputune nputune \"$1\"; echo ${COMPREPLY[*]}' '%s' "
                 "'%s' | sed 's/ $//' >offered",
                 scratch_path(""), line, script, end);
    Error error;
    char *offered = file_read(scratch_path("offered"), 1 << 16, NULL, &error);
    assert_ok(offered, error);
    offered[strcspn(offered, "\n")] = '\0';
    assert_string_equal(offered, expected);
    free(offered);
}

static void completion_knows_commands_options_and_values(void **state) {
    (void)state;
    scratch_file("npu-mine.json", "{}");
    assert_offers("nputune tu", "tu", "tune");
    assert_offers("nputune --v", "--v", "--version");
    assert_offers("nputune help cal", "cal", "calibrate");
    assert_offers("nputune tune ", "", "default");
    assert_offers("nputune tune a --time", "--time", "--time-limit");
    assert_offers("nputune tune a --js", "--js", "--json");
    assert_offers("nputune tune a --out ", "", "dirnames");
    assert_offers("nputune tune a --trials ", "", "");
    assert_offers("nputune tune --checked ", "", "default");
    assert_offers("nputune tune a --strategy ba", "ba", "bayes");
    assert_offers("nputune export a --format=cs", "cs", "csv");
    assert_offers("nputune tune a --device cpu:", "", "big little");
    assert_offers("nputune tune a --device no", "no", "none");
    assert_offers("nputune run a --device no", "no", "");
    assert_offers("nputune run a --input x=", "", "default");
    assert_offers("nputune predict a --hw npu", "npu", "filenames npu-256 npu-mine.json");
    assert_offers("nputune nothing --", "--", "");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_command_has_examples_that_parse),
        cmocka_unit_test(the_man_page_has_every_option),
        cmocka_unit_test(completion_knows_commands_options_and_values),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
