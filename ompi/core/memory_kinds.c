/* The kinds of memory that buffers may be in, as info keys give them. */
#include <stdlib.h>
#include <string.h>

#include "ompi/core/info.h"
#include "ompi/core/session.h"
#include "opal/framework/accelerator.h"

static const char supported_key[] = "mpi_memory_alloc_kinds";
static const char asserted_key[] = "mpi_assert_memory_alloc_kinds";
static const char host_kinds[] = "mpi,system";

/* Whether a comma-separated list has this item. */
static bool lists(const char *list, const char *item)
{
    for (const char *at = list; *at; at += *at == ',') {
        size_t length = strcspn(at, ",");
        if (length == strlen(item) && strncmp(at, item, length) == 0)
            return true;
        at += length;
    }
    return false;
}

/* The restrictors of a kind, or NULL if we cannot work with such memory. An accelerator component
 * has the name of its kind. */
static const char *restrictors_of(const char *kind)
{
    if (strcmp(kind, "mpi") == 0)
        return "alloc_mem,win_allocate,win_allocate_shared";
    if (strcmp(kind, "system") == 0)
        return "";
    bool awake =
        opal_accelerator && strcmp(kind, opal_registry_component(OPAL_ACCELERATOR, 0)->name) == 0;
    return awake || opal_accelerator_works(kind) ? "host,device,managed" : NULL;
}

/* Takes a kind with any restrictors, such as "cuda:device". */
static bool is_supported(const char *item)
{
    char *copy = opal_strdup(item), *rest = copy;
    const char *restrictors = restrictors_of(strsep(&rest, ":"));
    bool supported = restrictors != NULL;
    while (supported && rest)
        supported = lists(restrictors, strsep(&rest, ":"));
    free(copy);
    return supported;
}

static bool all_supported(const char *list)
{
    char *copy = opal_strdup(list), *rest = copy;
    bool supported = true;
    while (supported && rest)
        supported = is_supported(strsep(&rest, ","));
    free(copy);
    return supported;
}

static void offer(ompi_info *hints, const char *item)
{
    const char *offered = ompi_info_value(hints, supported_key);
    if (!is_supported(item) || lists(offered, item))
        return;
    char *longer = opal_format("%s,%s", offered, item);
    ompi_info_put(hints, supported_key, longer);
    free(longer);
}

void ompi_memory_kinds_choose(ompi_info *hints, const ompi_info *info)
{
    ompi_info_put(hints, supported_key, host_kinds);
    opal_accelerator_heed();
    const char *wanted = ompi_info_value(info, supported_key);
    if (!wanted)
        wanted = getenv("SONDE_MEMORY_ALLOC_KINDS");
    if (!wanted)
        wanted = opal_registry_component(OPAL_ACCELERATOR, 0)->name;
    char *copy = opal_strdup(wanted);
    for (char *rest = copy; rest;)
        offer(hints, strsep(&rest, ","));
    free(copy);
}

void ompi_memory_kinds_inherit(ompi_info *hints, const ompi_info *given,
                               const ompi_session *session)
{
    const char *offered = session ? ompi_info_value(session->hints, supported_key) : host_kinds;
    ompi_info_put(hints, supported_key, offered);
    const char *asserted = ompi_info_value(given, asserted_key);
    if (asserted && all_supported(asserted))
        ompi_info_put(hints, asserted_key, asserted);
}
