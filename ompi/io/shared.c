/* Keeps the shared file pointer in memory that all ranks map, or else in rank 0, whose progress
 * thread answers while it computes. */
#include "ompi/io/shared.h"

#include <stdlib.h>

#include "ompi/core/error.h"
#include "ompi/ft/ft.h"
#include "ompi/p2p/p2p.h"
#include "opal/param/param.h"

enum { IN_MEMORY };
static int first_place;

static const opal_param params[] = {
    {.name = "io_shared_pointer",
     .type = OPAL_PARAM_CHOICE,
     .value = &first_place,
     .fallback = "memory",
     .choices = "memory,file,rank0",
     .level = 5,
     .help = "Where a shared file pointer is kept if all ranks are on one host; the same in all "
             "ranks. file means rank0"},
    {0},
};
OPAL_CORE_PARAMS(params)

typedef struct ompi_shared_pointer {
    _Atomic int64_t *word; /* in shared memory or at `own`; NULL if it is elsewhere */
    _Atomic int64_t own;

    ompi_request *listener; /* in rank 0, when it serves the others: a receive into `asked` */
    int64_t asked;
} shared_pointer;

static int add_in_rank_0(ompi_comm *comm, int64_t etypes, int64_t *old)
{
    ompi_datatype *type = ompi_type(MPI_INT64_T);
    ompi_ft_begin_access(comm);
    ompi_request *answer =
        ompi_post_recv(old, 1, type, 0, OMPI_IO_TAG_POINTER_VALUE, comm, OMPI_CONTEXT_POINT);
    ompi_request *question =
        ompi_post_send(&etypes, 1, type, 0, OMPI_IO_TAG_POINTER_CHANGE, comm, OMPI_CONTEXT_POINT);
    int asking = ompi_request_await(question, NULL);
    int answering = ompi_request_await(answer, NULL);
    ompi_ft_end_access(comm);
    return asking ? asking : answering;
}

int ompi_shared_pointer_add(ompi_file *file, int64_t etypes, int64_t *old)
{
    shared_pointer *pointer = file->shared;
    int error = ompi_ft_check_usable(file->comm);
    if (error)
        return error;
    if (pointer->word) {
        *old = atomic_fetch_add(pointer->word, etypes);
        return MPI_SUCCESS;
    }
    return add_in_rank_0(file->comm, etypes, old);
}

int ompi_shared_pointer_set(ompi_file *file, int64_t etypes)
{
    int64_t old = 0;
    int error = ompi_shared_pointer_add(file, 0, &old);
    if (error || old == etypes)
        return error;
    return ompi_shared_pointer_add(file, (int64_t)((uint64_t)etypes - (uint64_t)old), &old);
}

/* Answers the question that has arrived. Returns false if the receive failed or was cancelled. */
static bool answer(ompi_file *file)
{
    shared_pointer *pointer = file->shared;
    MPI_Status status;
    int error = ompi_request_retire(pointer->listener, &status);
    pointer->listener = NULL;
    if (error || status.MPI_internal[OMPI_STATUS_CANCELLED])
        return false;

    int64_t *old = opal_alloc(1, sizeof *old);
    *old = atomic_fetch_add(pointer->word, pointer->asked);
    ompi_request *send = ompi_post_send(old, 1, ompi_type(MPI_INT64_T), status.MPI_SOURCE,
                                        OMPI_IO_TAG_POINTER_VALUE, file->comm, OMPI_CONTEXT_POINT);
    ompi_request_abandon_with(send, old);
    return true;
}

static void serve(ompi_file *file);

static void on_question(ompi_request *request)
{
    ompi_file *file = request->state;
    if (answer(file))
        serve(file);
}

static void serve(ompi_file *file)
{
    shared_pointer *pointer = file->shared;
    do {
        pointer->listener =
            ompi_post_recv(&pointer->asked, 1, ompi_type(MPI_INT64_T), MPI_ANY_SOURCE,
                           OMPI_IO_TAG_POINTER_CHANGE, file->comm, OMPI_CONTEXT_POINT);
    } while (pointer->listener->complete && answer(file));
    if (pointer->listener) {
        pointer->listener->state = file;
        pointer->listener->on_complete = on_question;
    }
}

void ompi_shared_pointer_open(ompi_file *file)
{
    shared_pointer *pointer = file->shared = opal_alloc(1, sizeof *pointer);
    if (first_place == IN_MEMORY && file->host_words && !file->host.map) {
        pointer->word = &file->host_words->shared_pointer;
    } else if (file->comm->rank == 0) {
        pointer->word = &pointer->own;
        if (file->comm->size > 1)
            serve(file);
    }
}

void ompi_shared_pointer_close(ompi_file *file)
{
    shared_pointer *pointer = file->shared;
    if (!pointer)
        return;
    if (pointer->listener)
        ompi_request_cancel(pointer->listener);
    opal_waiter waiter = {0};
    while (pointer->listener)
        opal_wait(&waiter);
    free(pointer);
    file->shared = NULL;
}
