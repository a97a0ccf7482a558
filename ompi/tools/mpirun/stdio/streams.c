/* Reads the ranks' output. */
#include "ompi/tools/mpirun/stdio/streams.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "ompi/tools/mpirun/loop.h"
#include "ompi/tools/mpirun/tree/node.h"

enum { READ_BYTES = 64 * OPAL_KIB, LAST_BYTES = OPAL_MIB /* enough to empty any pipe */ };

typedef struct origin {
    int job_number, rank, stream;
    pid_t pid;
} origin;

typedef struct output_stream {
    opal_list link;
    origin from;
    int fd;
    struct event *readable;
    bool in_line;
    size_t drained;
} output_stream;

/* The streams of one kind. Reading stops once the credit is spent, or overdrawn by one read. */
static struct stream_group {
    opal_list streams; /* the one that has waited longest comes first */
    int64_t credit;
    bool paused, unwanted;
} groups[OUTPUT_STREAMS];

static const stream_setup *setup;
static output_stream *newest[OUTPUT_STREAMS];

void streams_open(const stream_setup *given)
{
    setup = given;
    for (int i = 0; i < OUTPUT_STREAMS; i++)
        opal_list_init(&groups[i].streams);
}

static void change_credit(struct stream_group *group, int64_t change)
{
    group->credit += change;
    if (group->paused == (group->credit <= 0))
        return;
    group->paused = !group->paused;
    OPAL_LIST_EACH (stream, &group->streams, output_stream, link) {
        if (group->paused)
            event_del(stream->readable);
        else
            event_add(stream->readable, NULL);
    }
}

static void send_bytes(origin from, const char *bytes, size_t count)
{
    message *out =
        MESSAGE(MESSAGE_OUTPUT, from.job_number, from.rank, from.pid, from.stream, time(NULL));
    pack_bytes(out, bytes, count);
    node_send(out);
    change_credit(&groups[from.stream], -(int64_t)count);
}

void streams_send(int job_number, int rank, const char *bytes, size_t count)
{
    int stream = setup->merged ? STANDARD_OUTPUT : STANDARD_ERROR;
    send_bytes((origin){.job_number = job_number, .rank = rank, .stream = stream}, bytes, count);
}

static void close_stream(output_stream *stream)
{
    if (stream->in_line)
        send_bytes(stream->from, NULL, 0);
    opal_list_remove(&stream->link);
    event_free(stream->readable);
    close(stream->fd);
    free(stream);
    if (!streams_have_writers())
        node_send(MESSAGE(MESSAGE_STREAMS, false));
}

/* Returns the number of bytes, 0 if there are none now, or -1 if there will be none. */
static ssize_t read_stream(output_stream *stream)
{
    static char bytes[READ_BYTES];
    ssize_t count = read(stream->fd, bytes, sizeof bytes);
    if (count <= 0)
        return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
    stream->in_line = bytes[count - 1] != '\n';
    send_bytes(stream->from, bytes, (size_t)count);
    return count;
}

static void on_readable(int fd, short kinds, void *context)
{
    output_stream *stream = context;
    struct stream_group *group = &groups[stream->from.stream];
    opal_list_remove(&stream->link);
    opal_list_append(&group->streams, &stream->link);
    if (group->unwanted || read_stream(stream) < 0)
        close_stream(stream);
}

void streams_take_credit(message *in)
{
    struct stream_group *group = &groups[unpack_int(in, 0, OUTPUT_STREAMS - 1)];
    change_credit(group, unpack_int(in, 0, INT_MAX));
}

void streams_take_close(message *in)
{
    groups[unpack_int(in, 0, OUTPUT_STREAMS - 1)].unwanted = true;
}

bool streams_make_terminal(int ends[2])
{
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    char name[64];
    ends[0] = posix_openpt(flags | O_NONBLOCK);
    if (ends[0] < 0)
        return false;
    if (unlockpt(ends[0]) != 0 || ptsname_r(ends[0], name, sizeof name) != 0 ||
        (ends[1] = open(name, flags)) < 0) {
        close(ends[0]);
        return false;
    }
    struct termios modes;
    if (tcgetattr(ends[1], &modes) == 0) {
        modes.c_oflag &= ~(tcflag_t)OPOST; /* the real terminal translates newlines */
        tcsetattr(ends[1], TCSANOW, &modes);
    }
    ioctl(ends[1], TIOCSWINSZ, &setup->window);
    return true;
}

/* Returns the rank's end, or -1. */
static int open_stream(origin from)
{
    int ends[2];
    if (!(setup->terminal[from.stream] && streams_make_terminal(ends)) &&
        pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    if (!streams_have_writers())
        node_send(MESSAGE(MESSAGE_STREAMS, true));
    output_stream *stream = newest[from.stream] = opal_alloc(1, sizeof *stream);
    stream->from = from;
    stream->fd = ends[0];
    stream->readable = loop_event(ends[0], EV_READ | EV_PERSIST, on_readable, stream);
    if (!groups[from.stream].paused)
        event_add(stream->readable, NULL);
    opal_list_append(&groups[from.stream].streams, &stream->link);
    return ends[1];
}

int streams_connect(int job_number, int rank, int ends[OUTPUT_STREAMS])
{
    origin from = {.job_number = job_number, .rank = rank, .stream = STANDARD_OUTPUT};
    ends[0] = open_stream(from);
    if (ends[0] < 0)
        return errno;
    from.stream = STANDARD_ERROR;
    ends[1] = setup->merged ? fcntl(ends[0], F_DUPFD_CLOEXEC, 0) : open_stream(from);
    if (ends[1] >= 0)
        return 0;
    int error = errno;
    close(ends[0]);
    return error;
}

void streams_note_pid(pid_t pid)
{
    for (int i = 0; i < (setup->merged ? 1 : OUTPUT_STREAMS); i++)
        newest[i]->from.pid = pid;
}

bool streams_have_writers(void)
{
    return !opal_list_empty(&groups[0].streams) || !opal_list_empty(&groups[1].streams);
}

bool streams_are_paused(void)
{
    for (int i = 0; i < OUTPUT_STREAMS; i++)
        if (groups[i].paused && !opal_list_empty(&groups[i].streams))
            return true;
    return false;
}

/* Returns false if it needs more credit. */
static bool drain(output_stream *stream, bool hurried)
{
    while (stream->drained < LAST_BYTES) {
        if (groups[stream->from.stream].paused && !hurried)
            return false;
        ssize_t count = read_stream(stream);
        if (count <= 0)
            break;
        stream->drained += (size_t)count;
    }
    return true;
}

bool streams_drain(bool hurried)
{
    for (int i = 0; i < OUTPUT_STREAMS; i++) {
        OPAL_LIST_EACH (stream, &groups[i].streams, output_stream, link) {
            if (drain(stream, hurried))
                close_stream(stream);
        }
    }
    return !streams_have_writers();
}
