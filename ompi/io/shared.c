/* Keeps the shared file pointer in the best place that all ranks reach: memory, else a side file
 * with no name, else rank 0. Only the last needs another rank to be inside MPI. */
#include "ompi/io/shared.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

#include "ompi/coll/coll.h"
#include "ompi/core/error.h"
#include "ompi/ft/ft.h"
#include "ompi/io/transfer.h"
#include "ompi/op/op.h"
#include "ompi/p2p/p2p.h"
#include "opal/param/param.h"

enum { IN_MEMORY, IN_SIDE_FILE, IN_RANK_0 };
static int first_place;

static const opal_param params[] = {
    {.name = "io_shared_pointer",
     .type = OPAL_PARAM_CHOICE,
     .value = &first_place,
     .fallback = "memory",
     .choices = "memory,file,rank0",
     .level = 5,
     .help = "The first place that is tried for a shared file pointer; the same in all ranks"},
    {0},
};
OPAL_CORE_PARAMS(params)

typedef struct ompi_shared_pointer {
    _Atomic int64_t *word; /* in `segment` or at `own`; NULL if it is elsewhere */
    _Atomic int64_t own;
    opal_segment segment;
    int side_file; /* or -1 */

    ompi_request *listener; /* in rank 0, when it serves the others: a receive into `asked` */
    int64_t asked;
} shared_pointer;

static int add_in_side_file(int fd, int64_t etypes, int64_t *old)
{
    int cause = ompi_io_lock_range(fd, F_WRLCK, 0, sizeof *old);
    if (cause)
        return cause;
    *old = 0; /* the file starts empty */
    cause = ompi_io_move(fd, false, (char *)old, sizeof *old, 0).cause;
    uint64_t sum = (uint64_t)*old + (uint64_t)etypes;
    if (!cause)
        cause = ompi_io_move(fd, true, (char *)&sum, sizeof sum, 0).cause;
    int unlocking = ompi_io_lock_range(fd, F_UNLCK, 0, sizeof *old);
    return cause ? cause : unlocking;
}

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
    if (pointer->side_file < 0)
        return add_in_rank_0(file->comm, etypes, old);
    /* The library's lock stays held to exclude our other threads, which the range lock does not. */
    int cause = add_in_side_file(pointer->side_file, etypes, old);
    return ompi_io_error(cause, "move the shared pointer of", file->name);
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

/* Makes the side file, with room for the pointer, and locks it for the others to see. */
static int create_side_file(const char *path)
{
    int fd = open(path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    int64_t zero = 0;
    if (fd >= 0 && (ompi_io_move(fd, true, (char *)&zero, sizeof zero, 0).error ||
                    ompi_io_lock_range(fd, F_WRLCK, 0, sizeof zero))) {
        unlink(path);
        close(fd);
        return -1;
    }
    return fd;
}

/* Some file systems keep locks per host, so the side file is usable only if we see rank 0's
 * lock. */
static int join_side_file(const char *path)
{
    int fd = open(path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET};
    if (fd >= 0 && (fcntl(fd, F_OFD_GETLK, &range) != 0 || range.l_type == F_UNLCK)) {
        close(fd);
        return -1;
    }
    return fd;
}

static int all_have(ompi_comm *comm, bool have, int *all)
{
    *all = have;
    return ompi_allreduce(MPI_IN_PLACE, all, 1, ompi_type(MPI_INT), ompi_operator(MPI_MIN), comm,
                          OMPI_BLOCKING);
}

/* Collective. Sets side_file in all ranks or in none. Rank 0 unlinks the file as soon as all ranks
 * have tried to open it. */
static int try_side_file(ompi_file *file, const char *folder, int folder_length)
{
    ompi_comm *comm = file->comm;
    char *path = opal_format("%.*s/.sonde-%016" PRIx64, folder_length, folder, comm->context);
    int fd = comm->rank == 0 ? create_side_file(path) : -1;
    int usable;
    int error = all_have(comm, comm->rank != 0 || fd >= 0, &usable);
    if (!error && usable) {
        if (comm->rank != 0)
            fd = join_side_file(path);
        error = all_have(comm, fd >= 0, &usable);
    }
    if (comm->rank == 0 && fd >= 0) {
        unlink(path);
        ompi_io_lock_range(fd, F_UNLCK, 0, 0);
    }
    if (!error && usable)
        file->shared->side_file = fd;
    else if (fd >= 0)
        close(fd);
    free(path);
    return error;
}

static int try_side_files(ompi_file *file)
{
    int error = try_side_file(file, file->path, (int)(strrchr(file->path, '/') - file->path));
    if (error || file->shared->side_file >= 0)
        return error;
    const char *temporary = getenv("TMPDIR");
    temporary = temporary && *temporary ? temporary : "/tmp";
    return try_side_file(file, temporary, (int)strlen(temporary));
}

int ompi_shared_pointer_open(ompi_file *file)
{
    shared_pointer *pointer = file->shared = opal_alloc(1, sizeof *pointer);
    pointer->side_file = -1;
    if (file->comm->size == 1) {
        pointer->word = &pointer->own;
        return MPI_SUCCESS;
    }
    if (first_place == IN_MEMORY) {
        int error = ompi_coll_share_segment(file->comm, sizeof *pointer->word, &pointer->segment);
        pointer->word = pointer->segment.start;
        if (error || pointer->word)
            return error;
    }
    if (first_place != IN_RANK_0) {
        int error = try_side_files(file);
        if (error || pointer->side_file >= 0)
            return error;
    }
    if (file->comm->rank == 0) {
        pointer->word = &pointer->own;
        serve(file);
    }
    return MPI_SUCCESS;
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
    if (pointer->side_file >= 0)
        close(pointer->side_file);
    opal_segment_detach(&pointer->segment);
    free(pointer);
    file->shared = NULL;
}
