/* Finds the NPU's device node, or explains why not. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/memory.h"
#include "base/text.h"
#include "hw/rknpu/backend.h"

enum { NODES_OF_A_KIND = 16 };

static const char misc_node[] = "/dev/rknpu";

static const struct {
    const char *folder, *stem, *class;
    int first;
    const char *name;
    const NpuBackend *backend;
} kinds[] = {
    {"/dev/accel", "accel", "accel", 0, "rocket", &npu_rocket_backend},
    {"/dev/dri", "renderD", "drm", 128, "rknpu", &npu_vendor_backend},
    {"/dev/dri", "card", "drm", 0, "rknpu", &npu_vendor_backend},
};

typedef struct {
    NpuDriver *driver;
    char denied[32]; /* the first node that may be the NPU but could not be opened */
    Text seen;       /* what else there was */
} Search;

/* Opens PATH, and notes a failure other than its absence. */
static int try_open(Search *search, const char *path) {
    NpuSystem *system = search->driver->system;
    int descriptor = system->open(system, path);
    if (descriptor == -EACCES || descriptor == -EPERM) {
        if (!*search->denied)
            snprintf(search->denied, sizeof search->denied, "%s", path);
    } else if (descriptor < 0 && descriptor != -ENOENT && descriptor != -ENOTDIR) {
        text_printf(&search->seen, "\n  %s: %s", path, strerror(-descriptor));
    }
    return descriptor;
}

static void adopt(NpuDriver *driver, const NpuBackend *backend, const char *path, int descriptor) {
    driver->backend = backend;
    driver->descriptors[driver->descriptor_count++] = descriptor;
    snprintf(driver->info.node, sizeof driver->info.node, "%s", path);
}

/* Whether sysfs gives the node to another driver. It is then not opened, so that a GPU which is
 * closed to this user does not pass for an NPU which is. */
static bool belongs_elsewhere(Search *search, int kind, int number, const char *path) {
    NpuSystem *system = search->driver->system;
    char file[96], text[128] = "", name[64];
    snprintf(file, sizeof file, "/sys/class/%s/%s%d/device/uevent", kinds[kind].class,
             kinds[kind].stem, number);
    system->read_file(system, file, text, sizeof text - 1);
    if (sscanf(text, "DRIVER=%63s", name) != 1 || strcasestr(name, "rknpu") ||
        strcasestr(name, "rocket"))
        return false;
    text_printf(&search->seen, "\n  %s belongs to %s", path, name);
    return true;
}

static bool try_drm_node(Search *search, int kind, int number) {
    NpuSystem *system = search->driver->system;
    char path[32], name[64] = "";
    snprintf(path, sizeof path, "%s/%s%d", kinds[kind].folder, kinds[kind].stem, number);
    int descriptor = belongs_elsewhere(search, kind, number, path) ? -1 : try_open(search, path);
    if (descriptor < 0)
        return false;
    DrmVersion version = {.name_length = sizeof name - 1, .name = (uintptr_t)name};
    system->ioctl(system, descriptor, DRM_VERSION, &version);
    if (strcmp(name, kinds[kind].name) != 0) {
        text_printf(&search->seen, "\n  %s belongs to %s", path, *name ? name : "no DRM driver");
        system->close(system, descriptor);
        return false;
    }
    adopt(search->driver, kinds[kind].backend, path, descriptor);
    search->driver->info.version = 10000 * version.major + 100 * version.minor + version.patch;
    return true;
}

static bool try_all_nodes(Search *search) {
    for (int kind = 0; kind < COUNT_OF(kinds); kind++)
        for (int i = 0; i < NODES_OF_A_KIND; i++)
            if (try_drm_node(search, kind, kinds[kind].first + i))
                return true;
    int descriptor = try_open(search, misc_node);
    if (descriptor < 0)
        return false;
    adopt(search->driver, &npu_vendor_backend, misc_node, descriptor);
    search->driver->misc_node = true;
    return true;
}

static bool explain(const Search *search, Error *error) {
    const char *node = search->denied;
    if (*node)
        return fail_work(
            error,
            "no permission to open %s, which may be the NPU. Join the group that owns "
            "it and log in again:\n  sudo usermod -aG \"$(stat -c %%G %s)\" \"$USER\"\n"
            "If that group is root, instead allow yourself until the next boot:\n"
            "  sudo chown \"$USER\" %s\n"
            "To try nputune without the NPU, use --device rknpu-emu",
            node, node, node);
    return fail_work(error,
                     "no RK3588 NPU found. Looked for the rocket driver (Linux 6.18 and later) at "
                     "/dev/accel/accel*, and for Rockchip's rknpu driver at /dev/dri/renderD*, "
                     "/dev/dri/card* and /dev/rknpu.%.1200s\nWithout a board, use --device "
                     "rknpu-emu; to reach one, --device rknpu@ssh:HOST",
                     text_string(&search->seen));
}

/* Both drivers also serve other chips, whose registers differ. The file is a list of C strings. */
static bool check_chip(NpuDriver *driver, Error *error) {
    char names[512] = "";
    int length = driver->system->read_file(driver->system, "/proc/device-tree/compatible", names,
                                           sizeof names - 1);
    if (length <= 0 || memmem(names, (size_t)length, "rk358", 5))
        return true;
    return fail_work(error,
                     "%s is the NPU of a \"%s\", not of an RK3588. To try nputune without one, use "
                     "--device rknpu-emu",
                     driver->info.node, names);
}

bool npu_discover(NpuDriver *driver, Error *error) {
    Search search = {.driver = driver};
    bool found = try_all_nodes(&search) ? check_chip(driver, error) : explain(&search, error);
    text_free(&search.seen);
    return found;
}
