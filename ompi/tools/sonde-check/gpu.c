/* Finds CUDA's or HIP's runtime, whose calls differ only in their prefix. */
#include <dlfcn.h>
#include <stdio.h>

#include "ompi/tools/sonde-check/check.h"

static const struct runtime {
    const char *prefix, *library;
} runtimes[] = {
    {"cuda", "libcudart.so.13"}, {"cuda", "libcudart.so.12"}, {"cuda", "libcudart.so.11.0"},
    {"hip", "libamdhip64.so.7"}, {"hip", "libamdhip64.so.6"}, {"hip", "libamdhip64.so.5"},
};

static void *find(void *library, const struct runtime *runtime, const char *call)
{
    char name[64];
    snprintf(name, sizeof name, "%s%s", runtime->prefix, call);
    return dlsym(library, name);
}

check_gpu check_find_gpu(int local_rank)
{
    for (const struct runtime *each = runtimes; each < runtimes + OPAL_LENGTH(runtimes); each++) {
        void *library = dlopen(each->library, RTLD_NOW);
        if (!library)
            continue;
        int (*count_devices)(int *count) = find(library, each, "GetDeviceCount");
        int (*select_device)(int device) = find(library, each, "SetDevice");
        check_gpu gpu = {.name = each->library,
                         .allocate = find(library, each, "Malloc"),
                         .copy = find(library, each, "Memcpy"),
                         .synchronize = find(library, each, "DeviceSynchronize")};
        int count = 0;
        if (count_devices && select_device && gpu.allocate && gpu.copy && gpu.synchronize &&
            count_devices(&count) == 0 && count > 0 && select_device(local_rank % count) == 0)
            return gpu;
    }
    return (check_gpu){0};
}
