/* Forwards output. A stream is what one rank writes to, and a sink is a descriptor of ours. */
#include "ompi/tools/mpirun/stdio/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/daemon/loop.h"
#include "opal/pmi/wire.h"

enum {
    READ_BYTES = 64 * OPAL_KIB,
    BACKLOG_MAX = OPAL_MIB,           /* beyond this, the ranks wait for our reader */
    UNFINISHED_MAX = 64 * OPAL_MIB,   /* beyond this, a line is passed on in pieces */
    LAST_READS = OPAL_MIB / PIPE_BUF, /* enough to empty any pipe */
};

typedef struct output_sink {
    int fd, error;
    bool terminal, file, paused;
    uint64_t line_owner; /* the stream whose line is unfinished, or 0 */
    struct evbuffer *backlog;
    struct event *writable;
    opal_list streams;
} output_sink;

typedef struct output_stream {
    opal_list link;
    uint64_t id;
    int fd;
    output_sink *sink;
    char tag[48];
    struct evbuffer *unfinished;
    struct event *readable;
} output_stream;

/* The two are one sink when they are one file, so that their lines do not tear each other. */
static output_sink both[2], *sinks[2];

static void pause_streams(output_sink *sink, bool paused)
{
    if (sink->paused == paused)
        return;
    sink->paused = paused;
    OPAL_LIST_EACH (stream, &sink->streams, output_stream, link) {
        if (paused)
            event_del(stream->readable);
        else
            event_add(stream->readable, NULL);
    }
}

/* The descriptor is shared with other programs, so it cannot be made non-blocking. But one that
 * polls as writable takes PIPE_BUF bytes at once, and in one piece. */
static ssize_t write_some(output_sink *sink)
{
    if (sink->file)
        return evbuffer_write(sink->backlog, sink->fd);
    if (poll(&(struct pollfd){.fd = sink->fd, .events = POLLOUT}, 1, 0) != 1) {
        errno = EAGAIN;
        return -1;
    }
    char bytes[PIPE_BUF];
    size_t count = (size_t)evbuffer_copyout(sink->backlog, bytes, sizeof bytes);
    const char *newline = count == sizeof bytes ? memrchr(bytes, '\n', count) : NULL;
    ssize_t written = write(sink->fd, bytes, newline ? (size_t)(newline + 1 - bytes) : count);
    if (written > 0)
        evbuffer_drain(sink->backlog, (size_t)written);
    return written;
}

static void flush(output_sink *sink)
{
    while (!sink->error && evbuffer_get_length(sink->backlog) > 0) {
        if (write_some(sink) >= 0 || errno == EINTR)
            continue;
        if (errno == EAGAIN) {
            event_add(sink->writable, NULL);
            break;
        }
        sink->error = errno;
    }
    if (sink->error)
        evbuffer_drain(sink->backlog, SIZE_MAX);
    pause_streams(sink, evbuffer_get_length(sink->backlog) > BACKLOG_MAX);
}

static void on_writable(int fd, short kinds, void *sink)
{
    flush(sink);
}

static void end_line(output_sink *sink)
{
    if (sink->line_owner)
        evbuffer_add(sink->backlog, "\n", 1);
    sink->line_owner = 0;
}

/* Queues what the stream held back, followed by these bytes, under one tag. */
static void pass_on(output_stream *stream, const char *bytes, size_t count)
{
    output_sink *sink = stream->sink;
    if (sink->line_owner != stream->id) {
        if (!sink->terminal || stream->tag[0])
            end_line(sink);
        evbuffer_add(sink->backlog, stream->tag, strlen(stream->tag));
    }
    evbuffer_add_buffer(sink->backlog, stream->unfinished);
    evbuffer_add(sink->backlog, bytes, count);
    sink->line_owner = count > 0 && bytes[count - 1] == '\n' ? 0 : stream->id;
}

static void take_bytes(output_stream *stream, const char *bytes, size_t count)
{
    const char *newline;
    while ((newline = stream->tag[0] ? memchr(bytes, '\n', count) : memrchr(bytes, '\n', count))) {
        size_t length = (size_t)(newline + 1 - bytes);
        pass_on(stream, bytes, length);
        bytes += length;
        count -= length;
    }
    if (count == 0)
        return;
    if (stream->sink->terminal || evbuffer_get_length(stream->unfinished) > UNFINISHED_MAX)
        pass_on(stream, bytes, count);
    else
        evbuffer_add(stream->unfinished, bytes, count);
}

static void close_stream(output_stream *stream)
{
    if (evbuffer_get_length(stream->unfinished) > 0)
        pass_on(stream, "", 0);
    opal_list_remove(&stream->link);
    event_free(stream->readable);
    evbuffer_free(stream->unfinished);
    close(stream->fd);
    free(stream);
}

/* Returns the number of bytes, 0 if there are none now, or -1 if there will be none. */
static ssize_t read_stream(output_stream *stream)
{
    static char bytes[READ_BYTES];
    ssize_t count = read(stream->fd, bytes, sizeof bytes);
    if (count <= 0)
        return count < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
    take_bytes(stream, bytes, (size_t)count);
    return count;
}

static void on_readable(int fd, short kinds, void *context)
{
    output_stream *stream = context;
    output_sink *sink = stream->sink;
    /* When our reader has gone, the writer gets SIGPIPE as it would in a pipeline. */
    if (read_stream(stream) < 0 || sink->error == EPIPE)
        close_stream(stream);
    flush(sink);
}

void output_open(void)
{
    struct stat files[2] = {0};
    for (int i = 0; i < 2; i++) {
        output_sink *sink = sinks[i] = &both[i];
        sink->fd = STDOUT_FILENO + i;
        fstat(sink->fd, &files[i]);
        sink->file = S_ISREG(files[i].st_mode);
        sink->terminal = isatty(sink->fd);
        sink->backlog = opal_pmi_buffer();
        sink->writable = loop_event(sink->fd, EV_WRITE, on_writable, sink);
        opal_list_init(&sink->streams);
    }
    if (files[0].st_dev == files[1].st_dev && files[0].st_ino == files[1].st_ino)
        sinks[1] = sinks[0];
}

static bool open_terminal(const output_sink *sink, int ends[2])
{
    int flags = O_RDWR | O_NOCTTY | O_CLOEXEC;
    char name[64];
    ends[0] = posix_openpt(flags);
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
    struct winsize size;
    if (ioctl(sink->fd, TIOCGWINSZ, &size) == 0)
        ioctl(ends[1], TIOCSWINSZ, &size);
    return true;
}

/* Returns the rank's end, or -1. */
static int open_stream(const job_rank *rank, output_sink *sink, const char *name)
{
    static uint64_t count;
    int ends[2];
    if (!(sink->terminal && open_terminal(sink, ends)) && pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    fcntl(ends[0], F_SETFL, O_NONBLOCK);

    output_stream *stream = opal_alloc(1, sizeof *stream);
    stream->id = ++count;
    stream->fd = ends[0];
    stream->sink = sink;
    if (options.tags == TAGS_FULL)
        snprintf(stream->tag, sizeof stream->tag, "[%d,%d]<%s>: ", rank->job->number, rank->number,
                 name);
    else if (options.tags == TAGS_RANK)
        snprintf(stream->tag, sizeof stream->tag, "[%d] ", rank->number);
    stream->unfinished = opal_pmi_buffer();
    stream->readable = loop_event(ends[0], EV_READ | EV_PERSIST, on_readable, stream);
    if (!sink->paused)
        event_add(stream->readable, NULL);
    opal_list_append(&sink->streams, &stream->link);
    return ends[1];
}

int output_connect(const job_rank *rank, int ends[2])
{
    ends[0] = open_stream(rank, sinks[0], "stdout");
    if (ends[0] < 0)
        return errno;
    /* One pty for both keeps their order on the screen. */
    if (sinks[0] == sinks[1] && sinks[0]->terminal && options.tags != TAGS_FULL)
        ends[1] = fcntl(ends[0], F_DUPFD_CLOEXEC, 0);
    else
        ends[1] = open_stream(rank, sinks[options.merge_errors ? 0 : 1], "stderr");
    if (ends[1] >= 0)
        return 0;
    int error = errno;
    close(ends[0]);
    return error;
}

void output_say(const char *format, ...)
{
    output_sink *sink = sinks[1];
    end_line(sink);
    evbuffer_add_printf(sink->backlog, "sonde: ");
    va_list arguments;
    va_start(arguments, format);
    evbuffer_add_vprintf(sink->backlog, format, arguments);
    va_end(arguments);
    evbuffer_add(sink->backlog, "\n", 1);
    flush(sink);
}

void output_collect(void)
{
    for (int i = 0; i < 2; i++) {
        OPAL_LIST_EACH (stream, &both[i].streams, output_stream, link) {
            for (int reads = 0; reads < LAST_READS && read_stream(stream) > 0;)
                reads++;
            close_stream(stream);
        }
        flush(&both[i]);
    }
}

bool output_has_writers(void)
{
    return !opal_list_empty(&both[0].streams) || !opal_list_empty(&both[1].streams);
}

bool output_pending(void)
{
    return evbuffer_get_length(both[0].backlog) > 0 || evbuffer_get_length(both[1].backlog) > 0;
}

int output_error(void)
{
    return both[0].error ? both[0].error : both[1].error;
}
