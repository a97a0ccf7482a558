/* Fills MPIR's table of processes, and holds the ranks in MPI_Init until the debugger has read it.
 * The names and types are those of the MPI Forum's "MPIR Process Acquisition Interface". */
#include "ompi/tools/mpirun/job/debugger.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/placement/pool.h"
#include "opal/param/param.h"

typedef struct {
    char *host_name, *executable_name;
    int pid;
} MPIR_PROCDESC;

enum { MPIR_DEBUG_SPAWNED = 1 };

OPAL_API MPIR_PROCDESC *MPIR_proctable;
OPAL_API int MPIR_proctable_size, MPIR_i_am_starter, MPIR_partial_attach_ok;
OPAL_API volatile int MPIR_being_debugged, MPIR_debug_state;
OPAL_API void MPIR_Breakpoint(void);

OPAL_NOINLINE void MPIR_Breakpoint(void)
{
    __asm__ volatile("" : : : "memory"); /* or the call would be optimised away */
}

static int listed;
static client_name *held;
static int held_count;

void debugger_open(void)
{
    if (MPIR_being_debugged)
        opal_param_export("diagnose_await_debugger", "true");
}

static void release_ranks(void)
{
    for (; held_count > 0; held_count--)
        client_reply(held[held_count - 1], "cmd=sonde_released");
}

void debugger_take_hold(const job_rank *rank, client_name client, const opal_pmi_line *line)
{
    held = opal_resize(held, held_count + 1, sizeof *held);
    held[held_count++] = client;
    if (MPIR_proctable_size > 0 || rank->job->number > 1)
        release_ranks();
}

void debugger_take_processes(message *in)
{
    static char *program; /* most ranks share the last one's */
    const job_state *job = job_find((uint64_t)unpack_number(in));
    if (!job)
        return;
    if (!MPIR_proctable)
        MPIR_proctable = opal_alloc(job->map.size, sizeof *MPIR_proctable);
    int count = unpack_int(in, 1, job->map.size);
    for (int i = 0; i < count; i++) {
        MPIR_PROCDESC *process = &MPIR_proctable[unpack_int(in, 0, job->map.size - 1)];
        int pid = unpack_int(in, 0, INT_MAX);
        const char *path = unpack_text(in);
        if (!program || strcmp(program, path) != 0)
            program = opal_strdup(path);
        *process = (MPIR_PROCDESC){
            .host_name = (char *)pool_at(in->daemon)->name, .executable_name = program, .pid = pid};
    }
    listed += count;
    if (listed < job->map.size)
        return;
    MPIR_proctable_size = job->map.size;
    MPIR_debug_state = MPIR_DEBUG_SPAWNED;
    MPIR_Breakpoint();
    release_ranks();
}
