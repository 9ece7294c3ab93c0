#include "hw/system.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#define CPU_FOLDER "/sys/devices/system/cpu/cpu%d/"

/* Cores of one kind differ this much in top clock or capacity, by their silicon's grade. */
static const double same_kind = 0.15;

const char *system_root(void) {
    const char *root = getenv("NPUTUNE_SYSROOT");
    return root ? root : "";
}

static FILE *open_file(const char *path) {
    char full[PATH_MAX];
    return snprintf(full, sizeof full, "%s%s", system_root(), path) < PATH_MAX ? fopen(full, "re")
                                                                               : NULL;
}

static bool read_line(char text[SYSTEM_TEXT_SIZE], const char *format, va_list arguments) {
    char path[256];
    vsnprintf(path, sizeof path, format, arguments);
    FILE *file = open_file(path);
    bool found = file && fgets(text, SYSTEM_TEXT_SIZE, file);
    text[found ? strcspn(text, "\n") : 0] = '\0';
    if (file)
        fclose(file);
    return found;
}

bool system_text(char text[SYSTEM_TEXT_SIZE], const char *path_format, ...) {
    va_list arguments;
    va_start(arguments, path_format);
    bool found = read_line(text, path_format, arguments);
    va_end(arguments);
    return found;
}

double system_number(const char *path_format, ...) {
    char text[SYSTEM_TEXT_SIZE], *end;
    va_list arguments;
    va_start(arguments, path_format);
    read_line(text, path_format, arguments);
    va_end(arguments);
    double number = strtod(text, &end);
    return end == text ? NAN : number;
}

/* The value in a line "KEY : value", or NULL if the line has another key. */
static const char *value_of(const char *line, const char *key) {
    size_t length = strlen(key);
    if (strncmp(line, key, length) != 0)
        return NULL;
    line += length + strspn(line + length, " \t");
    return *line == ':' ? line + 1 + strspn(line + 1, " \t") : NULL;
}

void system_cpuinfo(char text[SYSTEM_TEXT_SIZE], int processor, const char *key) {
    text[0] = '\0';
    FILE *file = open_file("/proc/cpuinfo");
    if (!file)
        return;
    char line[4096];
    for (long current = -1; !text[0] && fgets(line, sizeof line, file);) {
        const char *number = value_of(line, "processor"), *value = value_of(line, key);
        if (number)
            current = strtol(number, NULL, 10);
        if (value && current == processor)
            snprintf(text, SYSTEM_TEXT_SIZE, "%.*s", (int)strcspn(value, "\n"), value);
    }
    fclose(file);
}

static double speed_of(int processor) {
    double capacity = system_number(CPU_FOLDER "cpu_capacity", processor);
    double khz = system_number(CPU_FOLDER "cpufreq/cpuinfo_max_freq", processor);
    return capacity > 0 ? capacity : khz > 0 ? khz : 1;
}

/* A mocked board has the processors that its files describe. */
void system_cores(CoreSet *cores, bool little) {
    cpu_set_t allowed;
    CPU_ZERO(&allowed);
    if (!*system_root())
        sched_getaffinity(0, sizeof allowed, &allowed);
    for (int id = 0; *system_root() && id < MAX_CORES; id++)
        if (speed_of(id) > 1)
            CPU_SET(id, &allowed);
    system_cores_among(&allowed, cores, little);
}

void system_cores_among(const cpu_set_t *allowed, CoreSet *cores, bool little) {
    CoreSet all = {0};
    for (int id = 0; id < MAX_CORES; id++)
        if (CPU_ISSET(id, allowed) && system_number(CPU_FOLDER "online", id) != 0)
            all.ids[all.count++] = id;
    all.count += all.count == 0;
    double chosen = speed_of(all.ids[0]);
    for (int i = 1; i < all.count; i++)
        chosen = (little ? fmin : fmax)(chosen, speed_of(all.ids[i]));
    *cores = (CoreSet){0};
    for (int siblings = 0; siblings < 2; siblings++) {
        cores->distinct = cores->count;
        for (int i = 0; i < all.count; i++) {
            int id = all.ids[i];
            bool sibling = system_number(CPU_FOLDER "topology/thread_siblings_list", id) < id;
            if (sibling == siblings && fabs(speed_of(id) - chosen) <= same_kind * chosen)
                cores->ids[cores->count++] = id;
        }
    }
    if (cores->distinct == 0)
        cores->distinct = cores->count;
}

/* An emulator answers for /proc/self/exe with its guest, but leaves the thread's own link to the
 * kernel, which names the emulator. Nor does it hide the kernel's architecture. */
bool system_is_emulated(void) {
    char process[PATH_MAX] = "", thread[PATH_MAX] = "", arch[SYSTEM_TEXT_SIZE];
    if (readlink("/proc/self/exe", process, sizeof process - 1) > 0 &&
        readlink("/proc/thread-self/exe", thread, sizeof thread - 1) > 0 &&
        strcmp(process, thread) != 0)
        return true;
    struct utsname names;
    return system_text(arch, "/proc/sys/kernel/arch") && uname(&names) == 0 &&
           strcmp(arch, names.machine) != 0;
}
