/* Offers calls to a component of the coll framework. Private to ompi/coll. */
#ifndef OMPI_COLL_OFFLOAD_H
#define OMPI_COLL_OFFLOAD_H

#include "ompi/coll/data.h"
#include "opal/framework/coll.h"

/* Checked arguments, with MPI_IN_PLACE resolved. A buffer that does not count has no type. */
typedef struct coll_offer {
    opal_coll_kind kind;
    coll_data send, recv;
    int64_t bytes; /* of the vector, or of a block */
    const ompi_op *op;
    int root;
} coll_offer;

/* Whether the job may have a component. It is the same in all its ranks. */
extern OPAL_NEAR bool coll_may_offload;

static inline bool coll_is_offered(const ompi_comm *comm, ompi_form form)
{
    return OPAL_UNLIKELY(coll_may_offload) && !form.request && !comm->remote && comm->size > 1;
}

/* Every member calls it if the call is offered. Returns whether the call is over, with its outcome
 * in `error`. */
bool coll_offload(ompi_comm *comm, const coll_offer *offer, int *error);

/* Returns false for a reduction that the framework cannot express, or that must round our way. */
bool coll_describe_reduction(const coll_offer *offer, opal_coll_call *call);

/* Collective. Whether all members say yes. */
bool coll_all_say(ompi_comm *comm, bool yes);

opal_verdict coll_offload_open(void);
void coll_offload_close(void);
void coll_offload_forget(ompi_comm *comm);

#endif
