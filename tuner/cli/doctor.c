/* The doctor command: checks that a device can be tuned, and probes an NPU. */
#include <stdio.h>
#include <stdlib.h>

#include "base/memory.h"
#include "tuner/cli/command.h"
#include "tuner/doctor/checks.h"
#include "tuner/doctor/examine.h"
#include "tuner/doctor/probes.h"

typedef struct {
    const Arguments *arguments;
    Device *device;
    CheckList checks;
    Checkup checkup;
    const char *folder; /* of the files that were written, or NULL */
} Visit;

static bool examine_npu(Visit *visit, Error *error) {
    const Arguments *arguments = visit->arguments;
    Checkup *checkup = &visit->checkup;
    *checkup = checkup_new(visit->device);
    if (!option_given(arguments, "forget") && !checkup_load(checkup, error))
        return false;
    bool ok = examine(visit->device, option_given(arguments, "risky") ? EXAMINE_ALL : EXAMINE_SAFE,
                      checkup, error);
    check_npu_clock(visit->device, &checkup->conditions, &visit->checks);
    check_governor(visit->device, &checkup->conditions, &visit->checks);
    const char *folder = option_text(arguments, "out", checkup->folder);
    if (!checkup_save(checkup, folder, ok ? error : &(Error){0}))
        return false;
    visit->folder = folder;
    return ok;
}

static void add_path(cJSON *json, const char *key, const char *folder, const char *name) {
    char *path = xprintf("%s/%s", folder, name);
    cJSON_AddStringToObject(json, key, path);
    free(path);
}

static void print_json(const Visit *visit, bool ok) {
    cJSON *json = visit->folder ? checkup_to_json(&visit->checkup) : cJSON_CreateObject();
    cJSON_AddBoolToObject(json, "ok", ok);
    cJSON *list = cJSON_AddArrayToObject(json, "checks");
    for (int index = 0; index < visit->checks.count; index++) {
        const Check *check = &visit->checks.items[index];
        cJSON *item = cJSON_CreateObject();
        cJSON_AddStringToObject(item, "name", check->name);
        cJSON_AddStringToObject(item, "status", check_status_name(check->status));
        cJSON_AddStringToObject(item, "detail", check->detail);
        cJSON_AddItemToArray(list, item);
    }
    if (visit->folder) {
        add_path(json, "report", visit->folder, CHECKUP_REPORT);
        add_path(json, "description", visit->folder, CHECKUP_DESCRIPTION);
    } else if (visit->device) {
        cJSON_AddStringToObject(json, "source", source_name(visit->device->source));
        cJSON_AddItemToObject(json, "hardware", hardware_to_json(&visit->device->hardware));
    }
    command_print_json(json);
}

static void print_row(const char *status, const char *name, const char *detail) {
    printf("%-10s %-19s %s\n", status, name, detail);
}

static void print_findings(const Visit *visit) {
    static const char *const headings[] = {
        [PROBE_BASIC] = "First-run sequence",
        [PROBE_SAFE] = "Features (tuning does without those that do not pass)",
        [PROBE_RISKY] = "Probes that may hang the board (--risky)",
    };
    int shown = -1;
    for (int index = 0; index < probe_count; index++) {
        const Probe *probe = &probes[index];
        const Finding *finding = &visit->checkup.findings[index];
        if (headings[probe->kind] && (int)probe->kind != shown) {
            shown = (int)probe->kind;
            printf("\n%s\n", headings[shown]);
        }
        print_row(verdict_name(finding->verdict), probe->name, probe->question);
        if (*finding->detail)
            print_row("", "", finding->detail);
    }
    printf("\nQuestions that have no probe\n");
    for (const OpenQuestion *question = open_questions; question->name; question++)
        print_row("", question->name, question->reason);
    printf("\nDescription, for --hw: %s/" CHECKUP_DESCRIPTION "\n", visit->folder);
    printf("Report, to send us:    %s/" CHECKUP_REPORT "\n", visit->folder);
    if (visit->checkup.device->source != SOURCE_MEASURED)
        printf("These findings are emulated, and prove nothing about a board.\n");
}

/* A failed check's detail is the command's error, which is printed anyway. */
static void print_text(const Visit *visit) {
    for (int index = 0; index < visit->checks.count; index++) {
        const Check *check = &visit->checks.items[index];
        print_row(check_status_name(check->status), check->name,
                  check->status == CHECK_FAILED ? "see below" : check->detail);
    }
    if (visit->folder)
        print_findings(visit);
    fflush(stdout);
}

static bool visit_device(Visit *visit, Error *error) {
    const Hardware *hardware = &visit->device->hardware;
    bool npu = hardware->target == TARGET_RKNPU;
    for (const Option *option = doctor_command.options + 2; !npu && option->name; option++)
        if (option_given(visit->arguments, option->name))
            return fail_input(error, "--%s is for an NPU; add --device rknpu", option->name);
    return check_compiler(hardware, &visit->checks, error) &&
           (npu ? examine_npu(visit, error)
                : check_cpu_kernel(visit->device, &visit->checks, error));
}

static bool run_doctor(const Arguments *arguments, Error *error) {
    Visit visit = {arguments};
    Hardware chip;
    const char *name = option_text(arguments, "hw", NULL);
    const char *spec = option_text(arguments, "device", name ? "dma-sim" : "cpu");
    if (name && !device_takes_chip(spec))
        return fail_input(error, "--hw is for --device dma-sim; device %s describes itself", spec);
    if (name && !hardware_load(name, &chip, error))
        return false;
    visit.device = check_device(spec, name ? &chip : NULL, &visit.checks, error);
    bool ok = visit.device && visit_device(&visit, error);
    if (arguments->json)
        print_json(&visit, ok);
    else
        print_text(&visit);
    checkup_free(&visit.checkup);
    checks_free(&visit.checks);
    if (visit.device)
        visit.device->close(visit.device);
    return ok;
}

const Command doctor_command = {
    .name = "doctor",
    .operands = "[--device DEV]",
    .summary = "check that a device can be tuned, and prove an NPU's features",
    .description = "On an NPU it saves a description with the proved features, which later tuning\n"
                   "on that board uses, and a report without personal data that you can send us.",
    .options =
        (const Option[]){
            {"device", "DEV",
             "cpu (the default), rknpu, rknpu-emu or dma-sim; add @ssh:HOST for a board"},
            {"hw", "HW", "the chip that dma-sim simulates (default: npu-256)"},
            {"out", "DIR", "also write the NPU's description and report here"},
            {"risky", NULL, "also run the probes that may hang the board"},
            {"forget", NULL, "discard earlier findings, and so retry probes that hung"},
            {0},
        },
    .examples =
        (const char *const[]){"nputune doctor", "nputune doctor --device rknpu --out board", NULL},
    .run = run_doctor,
};
