/* The life of a communicator: its context, its making and its end. */
#include "ompi/core/comm.h"

#include <inttypes.h>
#include <stdlib.h>

#include "ompi/core/error.h"
#include "ompi/core/hooks.h"
#include "ompi/core/session.h"
#include "ompi/core/topology.h"
#include "opal/util/message.h"
#include "opal/util/process.h"

static opal_list live = OPAL_LIST_INIT(live);
static opal_map by_context;

static uint64_t context_from(uint64_t hash)
{
    uint64_t context = hash - hash % OMPI_CONTEXT_OFFSETS;
    return context ? context : OMPI_CONTEXT_OFFSETS;
}

uint64_t ompi_context_derive(ompi_comm *parent, uint64_t colour)
{
    return context_from(opal_mix(opal_mix(parent->context, ++parent->children), colour));
}

uint64_t ompi_context_random(void)
{
    return context_from(opal_random());
}

ompi_comm *ompi_comm_with_context(uint64_t context)
{
    return opal_map_get(&by_context, context);
}

static ompi_group *hold_group(ompi_group *group)
{
    if (group)
        group->communicators++;
    return ompi_retain(group);
}

static void drop_group(ompi_group *group)
{
    if (group)
        group->communicators--;
    ompi_release(group);
}

static void destroy(void *object)
{
    ompi_comm *comm = object;
    opal_list_remove(&comm->link);
    opal_map_remove(&by_context, comm->context);
    ompi_hooks.comm_destroyed(comm);
    ompi_topology_release(comm->topology);
    ompi_release(comm->local);
    drop_group(comm->remote);
    drop_group(comm->group);
    ompi_release(comm->hints);
    ompi_release(comm->session);
    free(comm->name);
    free(comm);
}

/* A live communicator that has no handle yet. */
static ompi_comm *enrol(ompi_session *session, ompi_group *group, ompi_group *remote,
                        uint64_t context)
{
    if (OPAL_UNLIKELY(ompi_comm_with_context(context)))
        opal_fatal("made a communicator with the context %016" PRIx64 ", which another one has.\n"
                   "Contexts are random, so run the job again. If this recurs, report it.",
                   context);
    const ompi_group *targets = remote ? remote : group;
    ompi_comm *comm = opal_resize(NULL, 1, sizeof *comm);
    *comm = (ompi_comm){.context = context,
                        .rank = group->rank,
                        .size = group->size,
                        .peer_count = targets->size,
                        .slots = targets->slots,
                        .group = hold_group(group),
                        .remote = hold_group(remote),
                        .session = ompi_retain(session)};
    opal_list_append(&live, &comm->link);
    opal_map_put(&by_context, context, comm);
    return comm;
}

/* A communicator that the user cannot name. */
static ompi_comm *make_hidden(ompi_session *session, ompi_group *group, ompi_group *remote,
                              uint64_t context, const ompi_comm *parent)
{
    ompi_comm *comm = enrol(session, group, remote, context);
    ompi_object_init(comm, OMPI_NO_KIND, destroy);
    if (parent)
        comm->object.errhandler = ompi_retain(parent->object.errhandler);
    if (remote) {
        /* The two sides' local communicators may share a context, as they share no process. */
        comm->local = enrol(session, group, NULL, ompi_context_derive(comm, 0));
        ompi_object_init(comm->local, OMPI_NO_KIND, destroy);
    }
    return comm;
}

static ompi_comm *reveal(ompi_comm *comm)
{
    comm->object.kind = OMPI_COMM;
    ompi_event(OMPI_EVENT_COMM_CREATED, (int64_t)comm->context, comm->object.id, comm->rank,
               comm->size);
    ompi_hooks.comm_created(comm);
    return comm;
}

ompi_comm *ompi_comm_new(ompi_session *session, ompi_group *group, ompi_group *remote,
                         uint64_t context, const ompi_comm *parent)
{
    return reveal(make_hidden(session, group, remote, context, parent));
}

ompi_comm *ompi_comm_new_private(ompi_group *group, uint64_t context, const ompi_comm *parent)
{
    return make_hidden(group->session, group, NULL, context, parent);
}

ompi_comm *ompi_comm_child(ompi_comm *parent, ompi_group *group, ompi_group *remote,
                           uint64_t colour)
{
    uint64_t context = ompi_context_derive(parent, colour);
    if (!group || group->rank == MPI_UNDEFINED)
        return NULL;
    return ompi_comm_new(parent->session, group, remote, context, parent);
}

ompi_comm *ompi_comm_private(ompi_comm *comm)
{
    uint64_t context = ompi_context_derive(comm, 0);
    return make_hidden(comm->session, comm->group, comm->remote, context, comm);
}

int ompi_comm_check_intra(const ompi_comm *comm, const char *name)
{
    return comm->remote ? ompi_error(MPI_ERR_COMM, "%s is an intercommunicator", name)
                        : MPI_SUCCESS;
}

static ompi_comm *retain_linked(opal_list *link)
{
    return link == &live ? NULL : ompi_retain(OPAL_CONTAINER(link, ompi_comm, link));
}

void ompi_comm_visit(void (*visit)(ompi_comm *comm, void *state), void *state)
{
    ompi_comm *comm = retain_linked(live.next);
    while (comm) {
        visit(comm, state);
        ompi_comm *next = retain_linked(comm->link.next);
        ompi_release(comm);
        comm = next;
    }
}

void ompi_comm_withdraw(ompi_comm *comm)
{
    comm->object.kind = OMPI_NO_KIND;
    ompi_release(comm);
}

/* Takes over the reference to the group. */
static void predefine(MPI_Comm handle, const char *name, ompi_group *group, uint64_t colour)
{
    uint64_t context = context_from(opal_mix(opal_process.job, colour));
    ompi_comm *comm = enrol(group->session, group, NULL, context);
    ompi_object_predefine(comm, OMPI_COMM, handle, destroy);
    comm->object.errhandler = ompi_retain(ompi_errhandler_initial());
    comm->name = opal_strdup(name);
    ompi_release(group);
    reveal(comm);
}

void ompi_comm_open_world(ompi_session *session)
{
    predefine(MPI_COMM_WORLD, "MPI_COMM_WORLD", ompi_group_of_job(session), UINT64_MAX);
    predefine(MPI_COMM_SELF, "MPI_COMM_SELF", ompi_group_of_self(session), opal_process.rank);
}
