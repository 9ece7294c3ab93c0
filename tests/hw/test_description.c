#include <math.h>

#include "base/file.h"
#include "base/memory.h"
#include "hw/conditions.h"
#include "hw/probe/probe.h"
#include "tests/support/support.h"

static void built_ins_survive_a_round_trip(void **state) {
    (void)state;
    const char *names[] = {"rk3588-a76", "RK3588-A55"};
    for (int i = 0; i < COUNT_OF(names); i++) {
        Hardware first, second;
        Error error;
        assert_ok(hardware_load(names[i], &first, &error), error);
        cJSON *json = hardware_to_json(&first);
        assert_ok(hardware_from_json(json, &second, &error), error);
        cJSON_Delete(json);
        assert_string_equal(first.identity, second.identity);
        assert_memory_equal(&first.cpu, &second.cpu, sizeof first.cpu);
    }
}

static void errors_name_the_file_and_field(void **state) {
    (void)state;
    static const struct {
        const char *old, *new, *message;
    } edits[] = {
        {"\"format\": 1", "\"format\": 2", "field 'format'"},
        {"\"name\": \"", "\"name\": \"\xe9", "field 'name' is not UTF-8"},
        {"\"cores\": 4", "\"cores\": 0", "cpu: field 'cores': 0 is not between"},
        {"\"cores\": 4", "\"cores\": 1.5", "not a whole number"},
        {"\"cores\": 4", "\"cores\": \"4\"", "must be a number"},
        {"\"cores\": 4", "\"coers\": 4", "unknown field 'coers'"},
        {"\"cores\": 4", "\"cores\": 4, \"cores\": 8", "given twice"},
        {"\"cores\": 4,", "", "field 'cores' is missing"},
        {"\"cores\": 4", "cores", "line 9"},
        {"\"neon-dot\"", "\"avx2\"", "aarch64 has no avx2"},
        {"\"neon-dot\"", "\"sve\"", "'sve' is not one of"},
    };
    Error error;
    char *good = file_read(SOURCE_DIR "/hw/descriptions/rk3588-a76.json", 1 << 20, NULL, &error);
    assert_ok(good, error);
    for (int i = 0; i < COUNT_OF(edits); i++) {
        const char *at = strstr(good, edits[i].old);
        char *text =
            xprintf("%.*s%s%s", (int)(at - good), good, edits[i].new, at + strlen(edits[i].old));
        assert_false(hardware_load(scratch_file("chip.json", text), &(Hardware){0}, &error));
        assert_contains(error.message, "chip.json");
        assert_contains(error.message, edits[i].message);
        free(text);
    }
    free(good);
}

static void mock_cpu_file(int cpu, const char *folder, const char *name, const char *text) {
    Error error;
    char *parent =
        xprintf("%s/sys/devices/system/cpu/cpu%d/%s", scratch_path("board"), cpu, folder);
    char *path = xprintf("%s/%s", parent, name);
    assert_ok(file_make_folder(parent, &error) && file_write(path, text, strlen(text), &error),
              error);
    free(parent);
    free(path);
}

static void an_rk3588_has_two_kinds_of_four_cores(void **state) {
    (void)state;
    Error error;
    for (int cpu = 0; cpu < 8; cpu++)
        mock_cpu_file(cpu, "cpufreq", "cpuinfo_max_freq",
                      cpu < 4   ? "1800000\n"
                      : cpu < 6 ? "2256000\n"
                                : "2352000\n");
    mock_cpu_file(4, "cpufreq", "scaling_cur_freq", "408000\n");
    mock_cpu_file(4, "cpufreq", "scaling_governor", "ondemand\n");
    assert_ok(file_make_folder(scratch_path("board/proc"), &error), error);
    scratch_file("board/proc/cpuinfo",
                 "processor\t: 0\nCPU implementer\t: 0x41\nCPU part\t: 0xd05\n\n"
                 "processor\t: 4\nCPU implementer\t: 0x41\nCPU part\t: 0xd0b\n");
    setenv("NPUTUNE_SYSROOT", scratch_path("board"), 1);
    setenv("NPUTUNE_ISA", "portable", 1);
    for (int little = 0; little < 2; little++) {
        Machine machine;
        assert_ok(probe_identify(&machine, little, &error), error);
        assert_int_equal(machine.cores.count, 4);
        assert_int_equal(machine.cores.ids[0], little ? 0 : 4);
        assert_contains(machine.hardware.identity,
                        little ? "Cortex-A55 portable 32K" : "Cortex-A76 portable 64K");
    }
    Conditions conditions = conditions_read(&(CoreSet){0}, 4);
    assert_float_equal(conditions.cpu_mhz, 408, 0);
    assert_string_equal(conditions.governor, "ondemand");
    assert_true(isnan(conditions.temperature_c));
    unsetenv("NPUTUNE_SYSROOT");
    unsetenv("NPUTUNE_ISA");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(built_ins_survive_a_round_trip),
        cmocka_unit_test(errors_name_the_file_and_field),
        cmocka_unit_test(an_rk3588_has_two_kinds_of_four_cores),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
