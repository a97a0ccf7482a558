/* Decides whether a program gets the audit library, which audit.c describes. */
#include "ompi/bindings/dropin/redirect.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/bindings/dropin/linkage.h"
#include "opal/param/param.h"
#include "opal/util/message.h"
#include "opal/util/paths.h"

enum { LONGEST_AUDIT_PATH = 254 }; /* glibc passes over a longer one in silence */

static enum { AUTO, NONE } abi;

static const opal_param params[] = {
    {"abi", OPAL_PARAM_CHOICE, &abi, "auto", "auto,none", .level = 1,
     .help = "Whether programs built with Open MPI or MPICH are made to use Sonde"},
    {0},
};
OPAL_CORE_PARAMS(params)

/* Where an item stands in a list with colons between, or NULL. */
static const char *find_item(const char *list, const char *item)
{
    size_t length = strlen(item);
    for (const char *at = list; (at = strstr(at, item)); at++)
        if ((at == list || at[-1] == ':') && (!at[length] || at[length] == ':'))
            return at;
    return NULL;
}

static bool links_this_installation(int fd)
{
    ompi_linkage file;
    ompi_linkage_read(&file, fd);
    bool needs = false, finds = false;
    for (size_t i = 0; i < file.count && !(needs && finds); i++) {
        int64_t tag = file.entries[i].d_tag;
        if (tag != DT_NEEDED && tag != DT_RUNPATH && tag != DT_RPATH)
            continue;
        char text[PATH_MAX];
        ompi_linkage_text(&file, i, text, sizeof text);
        if (tag == DT_NEEDED)
            needs |= strstr(text, "_abi.so") || strcmp(text, "libsonde.so") == 0;
        else
            finds |= find_item(text, opal_path(OPAL_LIBDIR)) != NULL;
    }
    return needs && finds;
}

static bool is_native(const char *program)
{
    int fd = program ? open(program, O_RDONLY | O_CLOEXEC | O_NONBLOCK) : -1;
    if (fd < 0)
        return false;
    bool native = links_this_installation(fd);
    close(fd);
    return native;
}

static bool is_usable(const char *library)
{
    if (access(library, R_OK) != 0) /* built without the drop-in libraries */
        return false;
    if (!strchr(library, ':') && strlen(library) <= LONGEST_AUDIT_PATH)
        return true;
    opal_warn("cannot make programs built with another MPI use Sonde, since the loader takes no "
              "path that has a colon or over %d characters: %s\n"
              "Move the installation, or set the parameter abi to none.",
              LONGEST_AUDIT_PATH, library);
    return false;
}

static char *setting_without(const char *list, const char *item)
{
    const char *rest = strchrnul(item, ':');
    int before = (int)(item - list);
    if (*rest)
        return opal_format("LD_AUDIT=%.*s%s", before, list, rest + 1);
    return before ? opal_format("LD_AUDIT=%.*s", before - 1, list) : opal_strdup("LD_AUDIT");
}

char *sonde_redirect_setting(const char *program, const char *inherited)
{
    char *library = opal_format("%s/abi/redirect.so", opal_path(OPAL_PLUGINDIR)), *setting = NULL;
    const char *others = inherited ? inherited : "", *present = find_item(others, library);
    if (abi == NONE || is_native(program))
        setting = present ? setting_without(others, present) : NULL;
    else if (!present && is_usable(library))
        setting = opal_format("LD_AUDIT=%s%s%s", library, *others ? ":" : "", others);
    free(library);
    return setting;
}
