/* Independent access: system calls for the blocks of a view, with staging where memory needs it. */
#include "ompi/io/transfer.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

enum {
    STAGE_BYTES = 4 * OPAL_MIB,
    SIEVE_BYTES = 512 * OPAL_KIB,
    SIEVE_PITCH = 8 * OPAL_KIB, /* reading through this much costs about one system call */
};

ompi_io_outcome ompi_io_move(int fd, bool writing, char *memory, int64_t bytes, int64_t offset)
{
    int64_t done = 0;
    while (done < bytes) {
        ssize_t moved = writing ? pwrite(fd, memory + done, bytes - done, offset + done)
                                : pread(fd, memory + done, bytes - done, offset + done);
        if (moved > 0)
            done += moved;
        else if (moved == 0)
            return ompi_io_ended(done, writing ? EIO : 0);
        else if (errno != EINTR)
            return ompi_io_ended(done, errno);
    }
    return ompi_io_ended(done, 0);
}

int ompi_io_lock_range(int fd, short kind, int64_t offset, int64_t bytes)
{
    struct flock range = {.l_type = kind, .l_whence = SEEK_SET, .l_start = offset, .l_len = bytes};
    return TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_SETLKW, &range)) == 0 ? 0 : errno;
}

/* Moves block after block, joining those that touch. */
typedef struct mover {
    const ompi_io_access *access;
    char *memory;
    int64_t offset, bytes; /* joined, and not yet moved */
    ompi_io_outcome outcome;
} mover;

static bool move_joined(mover *state)
{
    ompi_io_outcome step =
        ompi_io_move(state->access->file->fd, state->access->writing,
                     state->memory + state->outcome.bytes, state->bytes, state->offset);
    state->outcome = ompi_io_ended(state->outcome.bytes + step.bytes, step.cause);
    return step.bytes == state->bytes;
}

static bool move_run(void *context, const ompi_run *run)
{
    mover *state = context;
    for (int64_t i = 0; i < run->count; i++) {
        int64_t offset = state->access->view.displacement + run->displacement + i * run->stride;
        if (offset != state->offset + state->bytes) {
            if (!move_joined(state))
                return false;
            state->offset = offset;
            state->bytes = 0;
        }
        state->bytes += run->length;
    }
    return true;
}

static ompi_io_outcome move_blocks(const ompi_io_access *access, int64_t position, int64_t bytes,
                                   char *memory)
{
    mover state = {.access = access, .memory = memory};
    if (ompi_walk(access->view.filetype, position, bytes, move_run, &state))
        move_joined(&state);
    return state.outcome;
}

/* Picks the blocks of a view out of a stretch of the file that was read whole. */
typedef struct sieve {
    char *image;
    int64_t displacement, bytes; /* of the image, as the walk counts */
    char *next;
} sieve;

static bool sieve_run(void *context, const ompi_run *run)
{
    sieve *state = context;
    ompi_run within = *run;
    within.displacement -= state->displacement;
    state->next = ompi_run_pack(&within, state->image, state->bytes, state->next);
    return ompi_run_end(&within) <= state->bytes;
}

static ompi_io_outcome read_through_holes(const ompi_io_access *access, int64_t position,
                                          int64_t bytes, char *memory)
{
    const ompi_view *view = &access->view;
    sieve state = {.image = malloc(SIEVE_BYTES), .next = memory};
    if (!state.image)
        return ompi_io_ended(0, ENOMEM);

    int64_t end = position + bytes;
    int cause = 0;
    for (bool whole = true; whole && position < end;) {
        int64_t offset = ompi_view_offset(view, position);
        int64_t limit = offset + OPAL_MIN(SIEVE_BYTES, INT64_MAX - offset);
        int64_t stop = ompi_view_search(view, limit, position, end);
        int64_t span = ompi_view_offset(view, stop - 1) + 1 - offset;
        ompi_io_outcome step = ompi_io_move(access->file->fd, false, state.image, span, offset);
        state.displacement = offset - view->displacement;
        state.bytes = step.bytes;
        ompi_walk(view->filetype, position, stop - position, sieve_run, &state);
        cause = step.cause;
        whole = step.bytes == span;
        position = stop;
    }
    free(state.image);
    return ompi_io_ended(state.next - memory, cause);
}

/* A write never sieves: it would put back old bytes that another writer may have changed. */
static bool should_sieve(const ompi_io_access *access, int64_t position, int64_t bytes)
{
    const ompi_view *view = &access->view;
    const ompi_datatype *filetype = view->filetype;
    if (access->writing || !access->may_sieve || filetype->dense)
        return false;
    int64_t pitch = view->blocks > 1 ? filetype->true_extent / view->blocks : filetype->extent;
    return pitch <= SIEVE_PITCH && bytes > filetype->size / view->blocks &&
           ompi_view_ascends(view, position, bytes);
}

/* Moves the encoded bytes [done, done + bytes) of the access. */
static ompi_io_outcome move_encoded(const ompi_io_access *access, int64_t done, int64_t bytes,
                                    char *memory)
{
    int64_t position = access->position + done;
    if (should_sieve(access, position, bytes))
        return read_through_holes(access, position, bytes, memory);
    return move_blocks(access, position, bytes, memory);
}

/* These two add to `total`, and return whether to go on. */
static bool write_stage(const ompi_io_access *access, int64_t done, int64_t bytes, char *stage,
                        ompi_io_outcome *total)
{
    total->error = ompi_io_encode(&access->data, done, bytes, stage);
    if (total->error)
        return false;
    ompi_io_outcome step = move_encoded(access, done, bytes, stage);
    *total = ompi_io_ended(ompi_io_data_covered(&access->data, done + step.bytes), step.cause);
    return step.bytes == bytes;
}

static bool read_stage(const ompi_io_access *access, int64_t done, int64_t bytes, char *stage,
                       ompi_io_outcome *total)
{
    ompi_io_outcome step = move_encoded(access, done, bytes, stage);
    *total = ompi_io_ended(total->bytes, step.cause);
    int error = ompi_io_decode(&access->data, done, step.bytes, stage, &total->bytes);
    if (!total->error)
        total->error = error;
    return !total->error && step.bytes == bytes;
}

static ompi_io_outcome transfer_in_stages(const ompi_io_access *access)
{
    const ompi_io_data *data = &access->data;
    int64_t granularity = data->datarep->kind == OMPI_DATAREP_NATIVE ? 1 : data->item_bytes;
    int64_t capacity = OPAL_MIN(OPAL_MAX(STAGE_BYTES / granularity, 1) * granularity, data->bytes);
    char *stage = malloc(capacity);
    if (!stage)
        return ompi_io_ended(0, ENOMEM);

    ompi_io_outcome total = {0};
    bool more = true;
    for (int64_t done = 0; more && done < data->bytes; done += capacity) {
        int64_t bytes = OPAL_MIN(capacity, data->bytes - done);
        more = access->writing ? write_stage(access, done, bytes, stage, &total)
                               : read_stage(access, done, bytes, stage, &total);
    }
    free(stage);
    return total;
}

static ompi_io_outcome transfer_all(const ompi_io_access *access)
{
    char *plain = ompi_io_data_plain(&access->data);
    return plain ? move_encoded(access, 0, access->data.bytes, plain) : transfer_in_stages(access);
}

static ompi_io_outcome transfer_atomically(const ompi_io_access *access)
{
    ompi_file *file = access->file;
    int64_t offset = 0, span = 0; /* the whole file */
    if (ompi_view_ascends(&access->view, access->position, access->data.bytes)) {
        int64_t last = access->position + access->data.bytes - 1;
        offset = ompi_view_offset(&access->view, access->position);
        span = ompi_view_offset(&access->view, last) + 1 - offset;
    }

    pthread_mutex_lock(&file->atomic_turn);
    int cause = ompi_io_lock_range(file->fd, access->writing ? F_WRLCK : F_RDLCK, offset, span);
    ompi_io_outcome outcome = ompi_io_ended(0, cause);
    if (!cause) {
        outcome = transfer_all(access);
        cause = ompi_io_lock_range(file->fd, F_UNLCK, offset, span);
    }
    pthread_mutex_unlock(&file->atomic_turn);
    return outcome.error ? outcome : ompi_io_ended(outcome.bytes, cause);
}

ompi_io_outcome ompi_io_transfer(const ompi_io_access *access)
{
    if (access->data.bytes == 0)
        return ompi_io_ended(0, 0);
    return access->atomic ? transfer_atomically(access) : transfer_all(access);
}
