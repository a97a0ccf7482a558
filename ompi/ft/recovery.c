/* MPIX_Comm_agree and MPIX_Comm_shrink, which use different parts of the same agreed value. */
#include <stdlib.h>

#include "ompi/core/front.h"
#include "ompi/core/request.h"
#include "ompi/ft/agreement.h"
#include "opal/progress/lock.h"

typedef struct recovery {
    ompi_request *request;
    ompi_comm *comm; /* the request holds it */
    int *flag;
    void *newcomm; /* NULL once it has been stored */
    const sonde_dialect *dialect;
    uint64_t context;
    ompi_group *group, *remote; /* the survivors */
} recovery;

static int free_recovery(ompi_request *request)
{
    recovery *r = request->state;
    ompi_release(r->group);
    ompi_release(r->remote);
    free(r);
    return MPI_SUCCESS;
}

static int start(recovery call, const ompi_request_ops *ops, ft_decided *decided,
                 ompi_request **request)
{
    int error = ft_agreement_check(call.comm);
    if (error)
        return error;
    recovery *r = opal_alloc(1, sizeof *r);
    *r = call;
    *request = r->request = ompi_request_new(ops, call.comm);
    r->request->state = r;
    ft_agreement_start(call.comm, call.flag ? *call.flag : 0, decided, r);
    return MPI_SUCCESS;
}

static void agreed(void *state, const ft_value *value)
{
    recovery *r = state;
    const ompi_comm *comm = r->comm;
    *r->flag = value->flags[comm->remote && ft_first_member(comm, comm->remote) > 0];
    int dead = 0;
    for (int member = 0; member < ft_member_count(comm); member++)
        dead += ft_is_dead(value, member);
    /* Each member's acknowledged failures are among the dead, so equal counts mean equal sets. */
    ompi_request_complete(r->request,
                          dead > value->acknowledged ? MPIX_ERR_PROC_FAILED : MPI_SUCCESS);
}

static int explain_agreement(ompi_request *request)
{
    if (!request->status.MPI_ERROR)
        return MPI_SUCCESS;
    return ompi_error(MPIX_ERR_PROC_FAILED,
                      "a member has failed, and not all have acknowledged that");
}

int ompi_comm_iagree(ompi_comm *comm, int *flag, ompi_request **request)
{
    static const ompi_request_ops ops = {
        .query = explain_agreement, .free = free_recovery, .collective = true};
    return start((recovery){.comm = comm, .flag = flag}, &ops, agreed, request);
}

int ompi_comm_agree(ompi_comm *comm, int *flag)
{
    ompi_request *request;
    int error = ompi_comm_iagree(comm, flag, &request);
    return error ? error : ompi_request_await(request, MPI_STATUS_IGNORE);
}

static ompi_group *survivors(const ompi_comm *comm, ompi_group *group, const ft_value *value)
{
    opal_ranks ranks = {0};
    int first = ft_first_member(comm, group);
    for (int rank = 0; rank < group->size; rank++)
        if (!ft_is_dead(value, first + rank))
            opal_ranks_append(&ranks, (opal_run){.first = rank, .stride = 1, .count = 1});
    ompi_group *made = ompi_group_select_ranks(group, &ranks);
    opal_ranks_clear(&ranks);
    return made;
}

static void shrunk(void *state, const ft_value *value)
{
    recovery *r = state;
    r->context = value->context;
    r->group = survivors(r->comm, r->comm->group, value);
    if (r->comm->remote)
        r->remote = survivors(r->comm, r->comm->remote, value);
    ompi_request_complete(r->request, MPI_SUCCESS);
}

/* Making a communicator can call a tool, which a packet handler must not, so it waits until the
 * user looks at the request. */
static int deliver_comm(ompi_request *request)
{
    recovery *r = request->state;
    void *newcomm = r->newcomm;
    r->newcomm = NULL;
    if (newcomm && r->group->rank != MPI_UNDEFINED && (!r->remote || r->remote->size)) {
        ompi_comm *made = ompi_comm_new(r->comm->session, r->group, r->remote, r->context, r->comm);
        r->dialect->store_handle(newcomm, OMPI_COMM, ompi_handle(made));
    }
    return MPI_SUCCESS;
}

int ompi_comm_ishrink(ompi_comm *comm, MPI_Comm *newcomm, ompi_request **request)
{
    static const ompi_request_ops ops = {
        .query = deliver_comm, .free = free_recovery, .collective = true};
    *newcomm = MPI_COMM_NULL;
    recovery call = {.comm = comm, .newcomm = newcomm, .dialect = &ompi_standard_dialect};
    return start(call, &ops, shrunk, request);
}

void sonde_ishrink_set_place(MPI_Request request, void *place, const sonde_dialect *dialect)
{
    opal_lock();
    recovery *r = ((ompi_request *)ompi_lookup(request, OMPI_REQUEST))->state;
    r->newcomm = place;
    r->dialect = dialect;
    opal_unlock();
}

int ompi_comm_shrink(ompi_comm *comm, ompi_comm **newcomm)
{
    MPI_Comm handle;
    ompi_request *request;
    int error = ompi_comm_ishrink(comm, &handle, &request);
    if (!error)
        error = ompi_request_await(request, MPI_STATUS_IGNORE);
    *newcomm = ompi_lookup(handle, OMPI_COMM);
    return error;
}
