/* What every folder may ask about sessions: whether one is open, and at which thread level. */
#include "ompi/core/session.h"

#include <stdlib.h>
#include <strings.h>

#include "ompi/core/error.h"
#include "ompi/core/info.h"

typedef struct closer {
    struct closer *older;
    void (*function)(void);
} closer;

bool ompi_running;
ompi_session *ompi_world_session;
ompi_stage ompi_world_stage;

static closer *closers;

void ompi_runtime_at_close(void (*function)(void))
{
    for (const closer *each = closers; each; each = each->older)
        if (each->function == function)
            return;
    closer *added = opal_alloc(1, sizeof *added);
    *added = (closer){closers, function};
    closers = added;
}

void ompi_runtime_run_closers(void)
{
    while (closers) {
        closer newest = *closers;
        free(closers);
        closers = newest.older;
        newest.function();
    }
}

static const struct {
    int level;
    const char *name;
} thread_levels[] = {
    {MPI_THREAD_SINGLE, "MPI_THREAD_SINGLE"},
    {MPI_THREAD_FUNNELED, "MPI_THREAD_FUNNELED"},
    {MPI_THREAD_SERIALIZED, "MPI_THREAD_SERIALIZED"},
    {MPI_THREAD_MULTIPLE, "MPI_THREAD_MULTIPLE"},
};

static size_t thread_level_index(int required)
{
    size_t index = 0;
    while (index + 1 < OPAL_LENGTH(thread_levels) && thread_levels[index].level < required)
        index++;
    return index;
}

int ompi_thread_level(int required)
{
    return thread_levels[thread_level_index(required)].level;
}

const char *ompi_thread_level_name(int required)
{
    return thread_levels[thread_level_index(required)].name;
}

int ompi_thread_level_requested(const ompi_info *info, int *level)
{
    const char *name = ompi_info_value(info, "thread_level");
    *level = MPI_THREAD_MULTIPLE;
    if (!name)
        return MPI_SUCCESS;
    for (size_t i = 0; i < OPAL_LENGTH(thread_levels); i++) {
        if (strcasecmp(name, thread_levels[i].name) == 0) {
            *level = thread_levels[i].level;
            return MPI_SUCCESS;
        }
    }
    return ompi_error(MPI_ERR_INFO_VALUE,
                      "thread_level is \"%s\", and must be MPI_THREAD_SINGLE, MPI_THREAD_FUNNELED, "
                      "MPI_THREAD_SERIALIZED or MPI_THREAD_MULTIPLE",
                      name);
}
