#include "hw/hardware.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/utf8.h"
#include "hw/dma/fields.h"
#include "hw/json_parse.h"
#include "hw/names.h"
#include "hw/rknpu_fields.h"

enum { FORMAT = 1, MAX_FILE_BYTES = 1 << 20 };

static const double stock_rocket_mhz = 200;

static const char rk3588[] = {
#include "hw/descriptions/rk3588.json.inc"
};
static const char rk3588_a76[] = {
#include "hw/descriptions/rk3588-a76.json.inc"
};
static const char rk3588_a55[] = {
#include "hw/descriptions/rk3588-a55.json.inc"
};
static const char npu_256[] = {
#include "hw/descriptions/npu-256.json.inc"
};

static const struct {
    const char *name, *text;
    RknpuDriverKind driver;
} built_ins[] = {
    {"rk3588", rk3588},         {"rk3588-rocket", rk3588, RKNPU_DRIVER_ROCKET},
    {"rk3588-a76", rk3588_a76}, {"rk3588-a55", rk3588_a55},
    {"npu-256", npu_256},
};

static const Field top_fields[] = {
    {FIELD_OF(Hardware, name), FIELD_TEXT, 0, sizeof(((Hardware *)0)->name)},
    {FIELD_OF(Hardware, identity), FIELD_TEXT, 0, sizeof(((Hardware *)0)->identity),
     FIELD_OPTIONAL},
    {FIELD_OF(Hardware, target), FIELD_ENUM, .choices = target_names},
    {0},
};

enum { OVERHEAD = FIELD_FITTABLE | FIELD_OPTIONAL };

/* Rates come from a probe or a data sheet, so their priors are narrower than the overheads'. */
static const Field cpu_fields[] = {
    {FIELD_OF(CpuDescription, arch), FIELD_ENUM, .choices = arch_names},
    {FIELD_OF(CpuDescription, isa), FIELD_ENUM, .choices = isa_names},
    {FIELD_OF(CpuDescription, cores), FIELD_INT, 1, 1024},
    {FIELD_OF(CpuDescription, l1_bytes), FIELD_INT, 1 << 10, 1 << 24},
    {FIELD_OF(CpuDescription, l2_bytes), FIELD_INT, 1 << 10, 1 << 28},
    {FIELD_OF(CpuDescription, l3_bytes), FIELD_INT, 0, 1 << 30},
    {FIELD_OF(CpuDescription, ghz), FIELD_DOUBLE, 0.01, 20},
    {FIELD_OF(CpuDescription, fp32_macs_per_cycle), FIELD_DOUBLE, 0.01, 4096, FIELD_FITTABLE,
     .prior_width = 0.1},
    {FIELD_OF(CpuDescription, int8_macs_per_cycle), FIELD_DOUBLE, 0.01, 16384, FIELD_FITTABLE,
     .prior_width = 0.1},
    {FIELD_OF(CpuDescription, mac_latency), FIELD_DOUBLE, 0.1, 100, FIELD_FITTABLE,
     .prior_width = 0.1},
    {FIELD_OF(CpuDescription, loads_per_cycle), FIELD_DOUBLE, 0.01, 16, FIELD_FITTABLE,
     .prior_width = 0.1},
    {FIELD_OF(CpuDescription, vector_ops_per_cycle), FIELD_DOUBLE, 0.01, 16, FIELD_FITTABLE,
     .prior_width = 0.1},
    {FIELD_OF(CpuDescription, l2_bytes_per_cycle), FIELD_DOUBLE, 0.01, 1024, FIELD_FITTABLE,
     .prior_width = 0.25},
    {FIELD_OF(CpuDescription, l3_bytes_per_cycle), FIELD_DOUBLE, 0.01, 1024, FIELD_FITTABLE,
     .prior_width = 0.25},
    {FIELD_OF(CpuDescription, dram_bytes_per_cycle), FIELD_DOUBLE, 0.01, 1024, FIELD_FITTABLE,
     .prior_width = 0.25},
    {FIELD_OF(CpuDescription, shared_dram_gbps), FIELD_DOUBLE, 0.01, 100000, FIELD_FITTABLE,
     .prior_width = 0.25},
    {FIELD_OF(CpuDescription, handoff_us), FIELD_DOUBLE, 0, 100000, FIELD_FITTABLE},
    {FIELD_OF(CpuDescription, pass_cycles), FIELD_DOUBLE, 0.01, 100, OVERHEAD},
    {FIELD_OF(CpuDescription, run_cycles), FIELD_DOUBLE, 0.01, 1000, OVERHEAD},
    {FIELD_OF(CpuDescription, call_cycles), FIELD_DOUBLE, 0.1, 1000, OVERHEAD},
    {FIELD_OF(CpuDescription, part_cycles), FIELD_DOUBLE, 1, 10000, OVERHEAD},
    {FIELD_OF(CpuDescription, staging_cycles), FIELD_DOUBLE, 0.1, 100, OVERHEAD},
    {FIELD_OF(CpuDescription, contention), FIELD_DOUBLE, 0.001, 1, OVERHEAD},
    {FIELD_OF(CpuDescription, stall_contention), FIELD_DOUBLE, 0.001, 1, OVERHEAD},
    {FIELD_OF(CpuDescription, l2_exposed), FIELD_DOUBLE, 0.001, 1, OVERHEAD},
    {FIELD_OF(CpuDescription, l3_exposed), FIELD_DOUBLE, 0.001, 1, OVERHEAD},
    {FIELD_OF(CpuDescription, outer_exposed), FIELD_DOUBLE, 0.001, 1, OVERHEAD},
    {FIELD_OF(CpuDescription, scattered_exposed), FIELD_DOUBLE, 0.001, 4, OVERHEAD},
    {FIELD_OF(CpuDescription, reload_exposed), FIELD_DOUBLE, 0.001, 4, OVERHEAD},
    {0},
};

const HardwareSection hardware_sections[] = {
    {"cpu", offsetof(Hardware, cpu), cpu_fields, ~0U, 1U << TARGET_DMA},
    {"rknpu", offsetof(Hardware, rknpu), rknpu_fields, 1U << TARGET_RKNPU},
    {"limits", offsetof(Hardware, rknpu.limits), rknpu_limit_fields, 1U << TARGET_RKNPU},
    {"rknpu_costs", offsetof(Hardware, rknpu.costs[RKNPU_DRIVER_RKNPU]), rknpu_cost_fields,
     1U << TARGET_RKNPU},
    {"rocket_costs", offsetof(Hardware, rknpu.costs[RKNPU_DRIVER_ROCKET]), rknpu_cost_fields,
     1U << TARGET_RKNPU},
    {"features", offsetof(Hardware, rknpu.features), rknpu_feature_fields, 1U << TARGET_RKNPU},
    {"chip", offsetof(Hardware, dma), dma_chip_fields, 1U << TARGET_DMA},
    {"array", offsetof(Hardware, dma), dma_array_fields, 1U << TARGET_DMA},
    {"dma", offsetof(Hardware, dma), dma_transfer_fields, 1U << TARGET_DMA},
    {"vector", offsetof(Hardware, dma), dma_vector_fields, 1U << TARGET_DMA},
    {"units", offsetof(Hardware, dma), dma_unit_fields, 1U << TARGET_DMA, 1U << TARGET_DMA},
    {0},
};

static const Arch isa_arch[ISA_COUNT] = {
    [ISA_AVX2] = ARCH_X86_64,  [ISA_AVX512] = ARCH_X86_64,    [ISA_AVX512_VNNI] = ARCH_X86_64,
    [ISA_NEON] = ARCH_AARCH64, [ISA_NEON_DOT] = ARCH_AARCH64,
};

void cpu_assume_overheads(CpuDescription *cpu) {
    cpu->pass_cycles = 0.05;
    cpu->run_cycles = 0.5;
    cpu->call_cycles = 5;
    cpu->part_cycles = 12;
    cpu->staging_cycles = 1.5;
    cpu->contention = 0.06;
    cpu->stall_contention = 0.4;
    cpu->l2_exposed = 0.09;
    cpu->l3_exposed = 0.06;
    cpu->outer_exposed = 0.2;
    cpu->scattered_exposed = 0.2;
    cpu->reload_exposed = 0.65;
}

static bool has_section(const Hardware *hardware, const HardwareSection *section) {
    return section->targets >> hardware->target & 1;
}

static bool is_top_key(const Hardware *hardware, const char *key) {
    for (const HardwareSection *section = hardware_sections; section->name; section++)
        if (has_section(hardware, section) && strcasecmp(key, section->name) == 0)
            return true;
    return strcasecmp(key, "format") == 0;
}

/* Refuses unknown and repeated keys. TOP is given for the outermost object. Any object may say
 * under "source" where its numbers come from. */
static bool check_keys(const cJSON *object, const Field *fields, const Hardware *top,
                       Error *error) {
    for (const cJSON *item = object->child; item; item = item->next) {
        const char *key = item->string;
        if (!fields_find(fields, key) && strcasecmp(key, "source") != 0 &&
            !(top && is_top_key(top, key)))
            return fail_input(error, "unknown field '%.80s'", key);
        if (cJSON_GetObjectItem(object, key) != item)
            return fail_input(error, "field '%s' is given twice", key);
    }
    return true;
}

static bool read_section(const cJSON *json, const HardwareSection *section, Hardware *hardware,
                         Error *error) {
    const cJSON *object = cJSON_GetObjectItem(json, section->name);
    if (!object && section->optional >> hardware->target & 1)
        return true;
    if (!object || !cJSON_IsObject(object))
        return fail_input(error, "field '%s' must be an object", section->name);
    return (check_keys(object, section->fields, NULL, error) &&
            fields_read(section->fields, object, (char *)hardware + section->offset, error)) ||
           fail_within(error, "%s", section->name);
}

/* Beside a dma-npu whose description names no CPU stands one core with a Cortex-A55's rates. Its
 * code is portable C for this machine, where the simulator runs it. */
static CpuDescription default_host(void) {
    Hardware host = {0};
    hardware_load("rk3588-a55", &host, &(Error){0});
    host.cpu.cores = 1;
    host.cpu.isa = ISA_PORTABLE;
#if defined(__x86_64__)
    host.cpu.arch = ARCH_X86_64;
#elif !defined(__aarch64__)
    host.cpu.arch = ARCH_OTHER;
#endif
    return host.cpu;
}

/* Twelve digits of a number survive any round trip through JSON. */
static uint64_t hash_numbers(const Hardware *hardware) {
    cJSON *json = hardware_to_json(hardware);
    Text text = {0};
    for (const cJSON *section = json->child; section; section = section->next)
        for (const cJSON *item = section->child; item; item = item->next)
            if (cJSON_IsNumber(item))
                text_printf(&text, "%.12g ", item->valuedouble);
    uint64_t hash = hash_bytes(text_string(&text), text.length, 0);
    text_free(&text);
    cJSON_Delete(json);
    return hash;
}

/* Makes the identity the given one, or else the name, and then a hash in place of any older one. */
static void identify_by_numbers(Hardware *hardware) {
    enum { DIGITS = 16, SUFFIX = DIGITS + 2 };
    char *identity = hardware->identity;
    if (!*identity)
        memcpy(identity, hardware->name, sizeof hardware->name);
    size_t length = strlen(identity), most = sizeof hardware->identity - SUFFIX - 1;
    if (length >= SUFFIX && strncmp(identity + length - SUFFIX, " #", 2) == 0 &&
        strspn(identity + length - DIGITS, "0123456789abcdef") == DIGITS)
        length -= SUFFIX;
    snprintf(identity + (length < most ? length : most), SUFFIX + 1, " #%016" PRIx64,
             hash_numbers(hardware));
}

static bool finish_dma(Hardware *hardware, Error *error) {
    const int *cycles = hardware->dma.step_cycles;
    if (!cycles[DTYPE_INT8] && !cycles[DTYPE_FP16] && !cycles[DTYPE_FP32])
        return fail_input(error, "array: it has no type: field 'int8_cycles', 'fp16_cycles' or "
                                 "'fp32_cycles' must be 1 or more");
    identify_by_numbers(hardware);
    return true;
}

bool hardware_from_json(const cJSON *json, Hardware *hardware, Error *error) {
    const cJSON *format = cJSON_GetObjectItem(json, "format");
    if (!cJSON_IsNumber(format))
        return fail_input(error, "not a hardware description: field 'format' must be the number %d",
                          FORMAT);
    if (format->valuedouble != FORMAT)
        return fail_input(error, "field 'format': this version reads %d, not %g", FORMAT,
                          format->valuedouble);
    Hardware read = {0};
    cpu_assume_overheads(&read.cpu);
    if (!fields_read(top_fields, json, &read, error) || !check_keys(json, top_fields, &read, error))
        return false;
    if (!utf8_is_valid(read.name) || !utf8_is_valid(read.identity))
        return fail_input(error, "field '%s' is not UTF-8; save the file in that encoding",
                          utf8_is_valid(read.name) ? "identity" : "name");
    if (read.target == TARGET_DMA)
        read.cpu = default_host();
    else if (!cJSON_GetObjectItem(json, "identity"))
        return fail_input(error, "field 'identity' is missing");
    for (const HardwareSection *section = hardware_sections; section->name; section++)
        if (has_section(&read, section) && !read_section(json, section, &read, error))
            return false;
    if (read.cpu.isa != ISA_PORTABLE && isa_arch[read.cpu.isa] != read.cpu.arch)
        return fail_input(error, "cpu: field 'isa': %s has no %s", arch_name(read.cpu.arch),
                          isa_name(read.cpu.isa));
    if (read.target == TARGET_DMA && !finish_dma(&read, error))
        return false;
    *hardware = read;
    return true;
}

cJSON *hardware_to_json(const Hardware *hardware) {
    cJSON *json = cJSON_CreateObject();
    cJSON_AddNumberToObject(json, "format", FORMAT);
    fields_write(top_fields, hardware, json);
    for (const HardwareSection *section = hardware_sections; section->name; section++)
        if (has_section(hardware, section))
            fields_write(section->fields, (const char *)hardware + section->offset,
                         cJSON_AddObjectToObject(json, section->name));
    return json;
}

static bool parse(const char *name, const char *text, Hardware *hardware, Error *error) {
    cJSON *json = json_parse(text, error);
    bool ok = (json && hardware_from_json(json, hardware, error)) || fail_within(error, "%s", name);
    cJSON_Delete(json);
    return ok;
}

const char *hardware_built_in_name(int index) {
    return index < COUNT_OF(built_ins) ? built_ins[index].name : NULL;
}

static bool fail_unknown(const char *name, Error *error) {
    Text list = {0};
    for (int i = 0; i < COUNT_OF(built_ins); i++)
        text_printf(&list, "%s%s", i ? ", " : "", built_ins[i].name);
    error_set(error, ERROR_INPUT, "hardware '%s' is neither a file nor one of %s", name,
              text_string(&list));
    text_free(&list);
    return false;
}

Hardware hardware_rk3588(RknpuDriverKind driver) {
    Hardware hardware = {0};
    parse("rk3588", rk3588, &hardware, &(Error){0});
    if (driver == RKNPU_DRIVER_ROCKET) {
        snprintf(hardware.name, sizeof hardware.name, "rk3588-rocket");
        snprintf(hardware.identity, sizeof hardware.identity, "RK3588 NPU, rocket driver");
        hardware.rknpu.driver = driver;
        hardware.rknpu.mhz = stock_rocket_mhz;
    }
    return hardware;
}

bool hardware_load(const char *name, Hardware *hardware, Error *error) {
    for (int i = 0; i < COUNT_OF(built_ins); i++) {
        if (strcasecmp(name, built_ins[i].name) != 0)
            continue;
        if (built_ins[i].text != rk3588)
            return parse(name, built_ins[i].text, hardware, error);
        *hardware = hardware_rk3588(built_ins[i].driver);
        return true;
    }
    if (access(name, F_OK) != 0)
        return fail_unknown(name, error);
    char *text = file_read(name, MAX_FILE_BYTES, NULL, error);
    bool ok = text && parse(name, text, hardware, error);
    free(text);
    return ok;
}
