/* The client's role in two-phase access: cuts this rank's access into the aggregators' pieces. */
#include <stdlib.h>

#include "ompi/io/collective.h"

/* How many pieces may be in flight to one aggregator. With several, the aggregator has its next
 * piece even while this rank is busy in a system call. */
enum { DEPTH = 3 };

enum { SEND_HEADER, SEND_RUNS, MOVE_DATA, RECEIVE_REPLY, REQUESTS };

typedef struct piece {
    ompi_io_header header;
    int64_t offset; /* among the encoded bytes of the access */
    ompi_io_scratch runs, packed;
    char *data;
    ompi_io_outcome reply;
    ompi_request *requests[REQUESTS];
    bool failed;
} piece;

/* The pieces for one aggregator. */
typedef struct stream {
    int aggregator, rank;
    int64_t position;      /* its remaining pieces lie at or beyond this */
    int64_t sent, retired; /* counts of pieces, the closing header included */
    bool closed;
    piece pieces[DEPTH];
} stream;

typedef struct ompi_io_client {
    int count;
    stream streams[];
} client;

void ompi_io_client_start(ompi_io_collective *coll)
{
    const ompi_file *file = coll->access.file;
    client *self = opal_alloc(1, sizeof *self + coll->aggregators * sizeof *self->streams);
    for (int index = 0; index < coll->aggregators; index++)
        if (ompi_io_is_client(coll, file->comm->rank, index))
            self->streams[self->count++] = (stream){.aggregator = index,
                                                    .rank = file->ranks_by_host[index],
                                                    .position = coll->access.position};
    coll->client = self;
}

/* The first position from `from` on that lies in window `window + ahead` or a later one. */
static int64_t search(const ompi_io_collective *coll, int64_t window, int64_t ahead, int64_t from)
{
    const ompi_io_access *access = &coll->access;
    int64_t end = access->position + access->data.bytes;
    int64_t offset;
    if (__builtin_add_overflow(window, ahead, &window) ||
        __builtin_mul_overflow(window, coll->window, &offset))
        return end;
    return ompi_view_search(&access->view, offset, from, end);
}

/* Moves the stream to its next piece, and returns that piece's window. */
static int64_t seek_piece(const ompi_io_collective *coll, stream *to)
{
    const ompi_io_access *access = &coll->access;
    int count = coll->aggregators;
    while (to->position < access->position + access->data.bytes) {
        int64_t window = ompi_view_offset(&access->view, to->position) / coll->window;
        int64_t ahead = (to->aggregator + count - window % count) % count;
        if (ahead == 0)
            return window;
        to->position = search(coll, window, ahead, to->position);
    }
    return OMPI_IO_NO_WINDOW;
}

typedef struct describer {
    piece *part;
    int64_t shift; /* from the walk's displacements to the window's */
} describer;

static bool add_run(void *context, const ompi_run *run)
{
    const describer *state = context;
    int64_t index = state->part->header.runs++;
    ompi_run *runs = (ompi_run *)ompi_io_reserve(&state->part->runs, (index + 1) * sizeof *runs);
    runs[index] = *run;
    runs[index].displacement += state->shift;
    if (run->count == 1)
        runs[index].stride = run->length;
    return true;
}

/* Fills in a piece's runs and data. Returns an error if the data cannot be encoded. */
static int cut_piece(const ompi_io_collective *coll, stream *to, piece *part)
{
    const ompi_io_access *access = &coll->access;
    int64_t window = part->header.window;
    int64_t bytes = part->header.bytes = search(coll, window, 1, to->position) - to->position;
    describer state = {part, access->view.displacement - window * coll->window};
    ompi_walk(access->view.filetype, to->position, bytes, add_run, &state);
    part->offset = to->position - access->position;
    to->position += bytes;

    part->data = coll->plain ? coll->plain + part->offset : ompi_io_reserve(&part->packed, bytes);
    bool encodes = !coll->plain && access->writing;
    return encodes ? ompi_io_encode(&access->data, part->offset, bytes, part->data) : MPI_SUCCESS;
}

static void send_next(ompi_io_collective *coll, stream *to)
{
    piece *part = &to->pieces[to->sent++ % DEPTH];
    ompi_io_header *header = &part->header;
    int64_t window = coll->outcome.error ? OMPI_IO_NO_WINDOW : seek_piece(coll, to);
    *header = (ompi_io_header){.window = window};
    int error = window == OMPI_IO_NO_WINDOW ? MPI_SUCCESS : cut_piece(coll, to, part);
    if (error) {
        ompi_io_fall_short(coll, (ompi_io_outcome){.bytes = part->offset, .error = error});
        *header = (ompi_io_header){.window = OMPI_IO_NO_WINDOW};
    }
    to->closed = header->window == OMPI_IO_NO_WINDOW;

    ompi_request **requests = part->requests;
    requests[SEND_HEADER] = ompi_io_send(coll, OMPI_IO_HEADER, to->rank, header, sizeof *header);
    if (to->closed)
        return;
    requests[RECEIVE_REPLY] =
        ompi_io_receive(coll, OMPI_IO_REPLY, to->rank, &part->reply, sizeof part->reply);
    if (to->rank == coll->access.file->comm->rank)
        return;
    requests[SEND_RUNS] = ompi_io_send(coll, OMPI_IO_BODY, to->rank, part->runs.start,
                                       header->runs * (int64_t)sizeof(ompi_run));
    requests[MOVE_DATA] =
        coll->access.writing
            ? ompi_io_send(coll, OMPI_IO_BODY, to->rank, part->data, header->bytes)
            : ompi_io_receive(coll, OMPI_IO_REPLY, to->rank, part->data, header->bytes);
}

static void take_reply(ompi_io_collective *coll, const piece *part)
{
    int64_t bytes = OPAL_MAX(OPAL_MIN(part->reply.bytes, part->header.bytes), 0);
    if (!coll->plain && !coll->access.writing) {
        int64_t stored = 0;
        int error = ompi_io_decode(&coll->access.data, part->offset, bytes, part->data, &stored);
        if (error)
            ompi_io_fall_short(coll, (ompi_io_outcome){.bytes = part->offset, .error = error});
    }
    if (bytes < part->header.bytes)
        ompi_io_fall_short(coll, ompi_io_ended(part->offset + bytes, part->reply.cause));
}

static bool retire_oldest(ompi_io_collective *coll, stream *to)
{
    piece *part = &to->pieces[to->retired % DEPTH];
    if (to->retired == to->sent || !ompi_io_settle(coll, part->requests, REQUESTS, &part->failed))
        return false;
    if (part->header.window != OMPI_IO_NO_WINDOW && !part->failed)
        take_reply(coll, part);
    to->retired++;
    return true;
}

static void free_client(client *self)
{
    for (int i = 0; i < self->count; i++) {
        for (int k = 0; k < DEPTH; k++) {
            free(self->streams[i].pieces[k].runs.start);
            free(self->streams[i].pieces[k].packed.start);
        }
    }
    free(self);
}

bool ompi_io_client_step(ompi_io_collective *coll)
{
    client *self = coll->client;
    bool moved = false, finished = true;
    for (stream *to = self->streams; to < self->streams + self->count; to++) {
        while (retire_oldest(coll, to))
            moved = true;
        for (; !to->closed && to->sent - to->retired < DEPTH; moved = true)
            send_next(coll, to);
        finished &= to->closed && to->retired == to->sent;
    }
    if (finished) {
        free_client(self);
        coll->client = NULL;
    }
    return moved || finished;
}

void ompi_io_client_lend(ompi_io_collective *coll, int aggregator, int64_t window, ompi_run **runs,
                         char **data)
{
    stream *to = coll->client->streams;
    while (to->aggregator != aggregator)
        to++;
    int64_t index = to->retired;
    while (to->pieces[index % DEPTH].header.window != window)
        index++;
    *runs = (ompi_run *)to->pieces[index % DEPTH].runs.start;
    *data = to->pieces[index % DEPTH].data;
}
