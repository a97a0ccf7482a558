/* Assembles lines, and writes them.
 *
 * An unfinished line is held back. If it stays unfinished for a moment, it is a prompt or a
 * progress bar, and is shown. Its source then owns the sink, and other sources wait a while for it
 * to finish the line. Time is counted in ticks, which stop while mpirun is stopped or the reader is
 * slow: the rest of a line may then be held up on its way to us. */
#include "ompi/tools/mpirun/stdio/sink.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "ompi/tools/mpirun/loop.h"
#include "opal/pmi/wire.h"
#include "opal/util/list.h"
#include "opal/util/map.h"

enum {
    BACKLOG_MAX = OPAL_MIB,         /* beyond this, the sink is congested */
    UNFINISHED_MAX = 64 * OPAL_MIB, /* beyond this, a line is passed on in pieces */
    WAITING_MAX = 16 * OPAL_MIB,    /* of whole lines that wait for the owner */
    TICK_MS = 100,
    SHOW_TICKS = 3,
    WAIT_TICKS = 20,
    STDIO_BLOCK = 4096,
    OPEN_FILES_MAX = 256, /* further files are opened for each write */
};

typedef struct source {
    opal_list link; /* among the sink's, oldest first */
    uint64_t key;
    char *prefix;
    struct evbuffer *held;
    size_t whole;    /* how many of those bytes make whole lines */
    int64_t since;   /* the tick from which it has held them */
    bool in_line;    /* the next byte continues a line */
    bool shown;      /* the start of its first held line is out */
    bool redraws;    /* its unfinished line has a carriage return, as a progress bar does */
    bool overflowed; /* that line was cut by a full buffer, and not flushed on purpose */
    bool ended;
} source;

struct output_sink {
    int fd, error;
    char *path;
    bool raw, regular, nonblocking, congested;
    struct evbuffer *backlog;
    struct event *writable, *ticker;
    void (*relieved)(output_sink *sink);

    opal_list sources; /* those that hold bytes or are within a line */
    opal_map by_key;
    bool line_open; /* the last byte was no newline */
    source *owner;  /* of that line, unless it has ended */
    size_t waiting; /* the sum of `whole` */
    int64_t tick, last_line_tick;
};

/* Writing */

/* Other programs may write there too, and only PIPE_BUF bytes stay in one piece. A descriptor that
 * we share with them cannot be made non-blocking, but takes that much if it polls as writable. */
static ssize_t write_some(output_sink *sink, int fd)
{
    if (sink->regular)
        return evbuffer_write(sink->backlog, fd);
    if (!sink->nonblocking && poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, 0) != 1) {
        errno = EAGAIN;
        return -1;
    }
    size_t count = OPAL_MIN(evbuffer_get_length(sink->backlog), PIPE_BUF);
    const char *bytes = (const char *)evbuffer_pullup(sink->backlog, (ssize_t)count);
    const char *newline = count == PIPE_BUF ? memrchr(bytes, '\n', count) : NULL;
    ssize_t written = write(fd, bytes, newline ? (size_t)(newline + 1 - bytes) : count);
    if (written > 0)
        evbuffer_drain(sink->backlog, (size_t)written);
    return written;
}

static void write_backlog(output_sink *sink)
{
    int fd = sink->fd >= 0 ? sink->fd : open(sink->path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        sink->error = errno;
    while (!sink->error && sink_is_pending(sink)) {
        if (write_some(sink, fd) >= 0 || errno == EINTR)
            continue;
        if (errno == EAGAIN) {
            event_add(sink->writable, NULL);
            break;
        }
        sink->error = errno;
    }
    if (fd != sink->fd && close(fd) != 0)
        sink->error = errno;
}

static void flush(output_sink *sink)
{
    if (!sink->error && sink_is_pending(sink))
        write_backlog(sink);
    if (sink->error)
        evbuffer_drain(sink->backlog, SIZE_MAX);
    bool was_congested = sink->congested;
    sink->congested = evbuffer_get_length(sink->backlog) > BACKLOG_MAX;
    if (was_congested && !sink->congested)
        sink->relieved(sink);
}

static void on_writable(int fd, short kinds, void *sink)
{
    flush(sink);
}

/* Lines */

static void end_line(output_sink *sink)
{
    if (sink->line_open)
        evbuffer_add(sink->backlog, "\n", 1);
    sink->line_open = false;
    sink->owner = NULL;
}

/* Queues its whole lines, or all that it holds. */
static void pass_on(output_sink *sink, source *from, bool all)
{
    size_t count = all ? evbuffer_get_length(from->held) : from->whole;
    if (count == 0)
        return;
    if (sink->owner != from && (!sink->raw || *from->prefix)) {
        end_line(sink);
        if (from->shown)
            evbuffer_add(sink->backlog, from->prefix, strlen(from->prefix));
    }
    evbuffer_remove_buffer(from->held, sink->backlog, count);
    sink->line_open = from->shown = count > from->whole;
    sink->owner = sink->line_open ? from : NULL;
    if (from->whole > 0)
        sink->last_line_tick = sink->tick;
    sink->waiting -= from->whole;
    from->whole = 0;
    from->since = sink->tick;
}

static bool must_wait(const output_sink *sink, const source *from)
{
    return sink->owner && sink->owner != from && !sink->owner->redraws &&
           sink->tick - from->since < WAIT_TICKS && sink->waiting < WAITING_MAX;
}

/* While other lines keep coming, showing one that is unfinished would hold them up or tear it. */
static bool is_due(const output_sink *sink, const source *from)
{
    int64_t age = sink->tick - from->since;
    bool quiet = sink->tick - sink->last_line_tick >= SHOW_TICKS;
    if (from->ended || sink->owner == from || evbuffer_get_length(from->held) > UNFINISHED_MAX)
        return true;
    return !from->overflowed && age >= (quiet || from->redraws ? SHOW_TICKS : WAIT_TICKS);
}

static void forget(output_sink *sink, source *from)
{
    if (sink->owner == from)
        sink->owner = NULL;
    opal_list_remove(&from->link);
    opal_map_remove(&sink->by_key, from->key);
    evbuffer_free(from->held);
    free(from->prefix);
    free(from);
}

/* Passes on what may go now. It may free the source. */
static void serve(output_sink *sink, source *from)
{
    if (sink->raw) {
        pass_on(sink, from, true);
    } else if (!must_wait(sink, from)) {
        pass_on(sink, from, false);
        if (is_due(sink, from))
            pass_on(sink, from, true);
    }
    if (evbuffer_get_length(from->held) == 0 && (from->ended || !from->in_line))
        forget(sink, from);
    else if (evbuffer_get_length(from->held) > 0 && !evtimer_pending(sink->ticker, NULL))
        loop_after(sink->ticker, TICK_MS);
}

static void serve_all(output_sink *sink)
{
    OPAL_LIST_EACH (from, &sink->sources, source, link)
        serve(sink, from);
}

static void on_tick(int fd, short kinds, void *context)
{
    output_sink *sink = context;
    sink->tick += !sink_is_pending(sink);
    serve_all(sink);
    flush(sink);
}

static source *find_source(output_sink *sink, uint64_t key)
{
    source *found = opal_map_get(&sink->by_key, key);
    if (found)
        return found;
    found = opal_alloc(1, sizeof *found);
    found->key = key;
    found->held = opal_pmi_buffer();
    opal_list_append(&sink->sources, &found->link);
    opal_map_put(&sink->by_key, key, found);
    return found;
}

static void hold(output_sink *sink, source *from, const char *bytes, size_t count)
{
    size_t prefix_length = strlen(from->prefix);
    if (evbuffer_get_length(from->held) == 0)
        from->since = sink->tick;
    from->overflowed = count % STDIO_BLOCK == 0;
    while (count > 0) {
        const char *newline =
            prefix_length ? memchr(bytes, '\n', count) : memrchr(bytes, '\n', count);
        size_t length = newline ? (size_t)(newline + 1 - bytes) : count;
        if (!from->in_line)
            evbuffer_add(from->held, from->prefix, prefix_length);
        evbuffer_add(from->held, bytes, length);
        from->in_line = !newline;
        from->redraws = !newline && (from->redraws || memchr(bytes, '\r', length));
        if (newline) {
            sink->waiting += evbuffer_get_length(from->held) - from->whole;
            from->whole = evbuffer_get_length(from->held);
        }
        bytes += length;
        count -= length;
    }
}

void sink_write(output_sink *sink, uint64_t key, const char *prefix, const char *bytes,
                size_t count)
{
    source *from = find_source(sink, key);
    free(from->prefix);
    from->prefix = opal_strdup(prefix);
    from->ended = count == 0;
    hold(sink, from, bytes, count);
    bool was_owned = sink->owner;
    serve(sink, from);
    if (was_owned && !sink->owner)
        serve_all(sink);
    flush(sink);
}

void sink_write_line(output_sink *sink, const char *line)
{
    OPAL_LIST_EACH (from, &sink->sources, source, link)
        pass_on(sink, from, false);
    end_line(sink);
    evbuffer_add_printf(sink->backlog, "%s\n", line);
    flush(sink);
}

void sink_finish(output_sink *sink)
{
    if (sink->owner)
        pass_on(sink, sink->owner, true);
    OPAL_LIST_EACH (from, &sink->sources, source, link) {
        pass_on(sink, from, true);
        forget(sink, from);
    }
    flush(sink);
}

/* Opening */

/* Returns a description of the pipe that is ours alone and does not block, or -1. */
static int reopen_pipe(int fd)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
    return open(path, O_WRONLY | O_NONBLOCK | O_CLOEXEC);
}

output_sink *sink_for_descriptor(int fd, bool raw, void (*relieved)(output_sink *sink))
{
    struct stat file = {0};
    fstat(fd, &file);
    bool is_shared_pipe = S_ISFIFO(file.st_mode) && (fcntl(fd, F_GETFL) & O_ACCMODE) == O_WRONLY &&
                          fd <= STDERR_FILENO;
    int own = is_shared_pipe ? reopen_pipe(fd) : -1;
    if (own >= 0)
        fd = own;
    output_sink *made = opal_alloc(1, sizeof *made);
    *made = (output_sink){.fd = fd,
                          .raw = raw || isatty(fd),
                          .regular = S_ISREG(file.st_mode),
                          .nonblocking = own >= 0,
                          .backlog = opal_pmi_buffer(),
                          .writable = loop_event(fd, EV_WRITE, on_writable, made),
                          .ticker = loop_event(-1, 0, on_tick, made),
                          .relieved = relieved,
                          .last_line_tick = -SHOW_TICKS};
    opal_list_init(&made->sources);
    return made;
}

static void make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, ACCESSPERMS);
        *slash = '/';
    }
}

output_sink *sink_for_file(const char *path, void (*relieved)(output_sink *sink))
{
    static int open_files;
    char *own_path = opal_strdup(path);
    int flags = O_WRONLY | O_CREAT | O_TRUNC | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC;
    int fd = open(path, flags, DEFFILEMODE);
    if (fd < 0 && errno == ENOENT && *path) {
        make_folders(own_path);
        fd = open(path, flags, DEFFILEMODE);
    }
    int error = fd < 0 ? errno : 0;
    output_sink *made = sink_for_descriptor(fd, false, relieved);
    made->path = own_path;
    made->error = error;
    if (made->regular && ++open_files > OPEN_FILES_MAX) {
        close(fd);
        made->fd = -1;
    }
    return made;
}

bool sink_is_pending(const output_sink *sink)
{
    return evbuffer_get_length(sink->backlog) > 0;
}

bool sink_is_congested(const output_sink *sink)
{
    return sink->congested;
}

int sink_error(const output_sink *sink)
{
    return sink->error;
}

const char *sink_path(const output_sink *sink)
{
    return sink->path;
}
