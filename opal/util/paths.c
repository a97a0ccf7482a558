/* The folders of the installation, found from the place of libsonde. */
#include "opal/util/paths.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "generated/installation.h"
#include "opal/util/message.h"

/* Each folder as seen from the library's: as configured, and in the build tree. */
static const struct {
    const char *installed, *built;
} layout[] = {
    [OPAL_PREFIX] = {SONDE_LIB_TO_PREFIX, ".."},
    [OPAL_BINDIR] = {SONDE_LIB_TO_BINDIR, "../bin"},
    [OPAL_LIBDIR] = {".", "."},
    [OPAL_PLUGINDIR] = {"sonde", "sonde"},
    [OPAL_INCLUDEDIR] = {SONDE_LIB_TO_INCLUDEDIR, "../include"},
    [OPAL_SYSCONFDIR] = {SONDE_LIB_TO_SYSCONFDIR, "../etc"},
};

static char *folders[OPAL_LENGTH(layout)];

static void drop_last_name(char *path)
{
    char *slash = strrchr(path, '/');
    if (slash)
        *slash = '\0';
}

/* The folder need not exist, so this works on the text alone. */
static char *resolve(const char *base, const char *path)
{
    if (path[0] == '/')
        return opal_strdup(path);
    if (strcmp(path, ".") == 0)
        return opal_strdup(base);
    char *start = opal_strdup(base);
    while (strncmp(path, "../", 3) == 0 || strcmp(path, "..") == 0) {
        drop_last_name(start);
        path += path[2] ? 3 : 2;
    }
    char *result = opal_format("%s%s%s", start, *path || !*start ? "/" : "", path);
    free(start);
    return result;
}

/* Runs at load, because the library's name may be relative and the program may change folder. */
__attribute__((constructor)) static void locate(void)
{
    Dl_info library;
    if (!dladdr(folders, &library))
        opal_fatal("cannot tell where libsonde.so was loaded from.");
    char *libdir = realpath(library.dli_fname, NULL);
    if (!libdir)
        libdir = opal_strdup(library.dli_fname);
    drop_last_name(libdir);

    char *mark = resolve(libdir, "../generated/installation.h");
    bool build_tree = access(mark, F_OK) == 0;
    for (size_t i = 0; i < OPAL_LENGTH(layout); i++)
        folders[i] = resolve(libdir, build_tree ? layout[i].built : layout[i].installed);
    free(mark);
    free(libdir);
}

const char *opal_path(opal_folder folder)
{
    return folders[folder];
}
