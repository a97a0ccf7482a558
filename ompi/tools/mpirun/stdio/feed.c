/* Writes standard input to pipes, or to one pty.
 *
 * mpirun's terminal has already edited and echoed the input, so the pty is in the mode EXTPROC, in
 * which it does neither. In packet mode it also tells us when the rank changes its modes. */
#include "ompi/tools/mpirun/stdio/feed.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <termios.h>
#include <unistd.h>

#include "ompi/tools/mpirun/family.h"
#include "ompi/tools/mpirun/loop.h"
#include "ompi/tools/mpirun/stdio/streams.h"
#include "ompi/tools/mpirun/tree/node.h"
#include "opal/pmi/wire.h"

enum { END_CHECK_MS = 50 };

typedef struct reader {
    opal_list link;
    int fd;
    struct evbuffer *backlog; /* refers to the messages, which all readers share */
    struct event *writable;
} reader;

static const stream_setup *setup;
static opal_list readers = OPAL_LIST_INIT(readers);
static int64_t received, reported;
static bool ended;

static struct {
    reader *reader; /* NULL if there is no pty */
    int inner;
    struct event *readable, *end_check;
} terminal;

void feed_open(const stream_setup *given)
{
    setup = given;
}

static void report_progress(void)
{
    int64_t taken = INT64_MAX;
    OPAL_LIST_EACH (each, &readers, reader, link)
        taken = OPAL_MIN(taken, received - (int64_t)evbuffer_get_length(each->backlog));
    if (taken > reported)
        node_send(MESSAGE(MESSAGE_INPUT_TAKEN, reported = taken));
}

static void close_reader(reader *each)
{
    opal_list_remove(&each->link);
    event_free(each->writable);
    evbuffer_free(each->backlog);
    close(each->fd);
    free(each);
}

static void flush(reader *each)
{
    int written = 1;
    while (evbuffer_get_length(each->backlog) > 0 && written > 0)
        written = evbuffer_write(each->backlog, each->fd);
    if (written < 0 && (errno == EAGAIN || errno == EINTR))
        event_add(each->writable, NULL);
    else if (each == terminal.reader && ended)
        loop_after(terminal.end_check, END_CHECK_MS);
    else if (each != terminal.reader && (written < 0 || ended))
        close_reader(each);
}

static void on_writable(int fd, short kinds, void *each)
{
    flush(each);
    report_progress();
}

static void release_message(const void *bytes, size_t count, void *shared)
{
    message_release(shared);
}

void feed_take(message *in)
{
    size_t count;
    const char *bytes = unpack_bytes(in, &count);
    if (opal_list_empty(&readers))
        return;
    received += (int64_t)count;
    ended = count == 0;
    OPAL_LIST_EACH (each, &readers, reader, link) {
        if (count > 0)
            evbuffer_add_reference(each->backlog, bytes, count, release_message, message_hold(in));
        flush(each);
    }
    report_progress();
}

static reader *add_reader(int fd)
{
    reader *each = opal_alloc(1, sizeof *each);
    each->fd = fd;
    each->backlog = opal_pmi_buffer();
    each->writable = loop_event(fd, EV_WRITE, on_writable, each);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    opal_list_append(&readers, &each->link);
    return each;
}

/* The pty */

/* The end-of-file character counts as such only if nothing else is waiting to be read. */
static void send_end(int fd, short kinds, void *unused)
{
    struct termios modes;
    int unread;
    if (ioctl(terminal.inner, FIONREAD, &unread) == 0 && unread == 0 &&
        tcgetattr(terminal.inner, &modes) == 0)
        evbuffer_add(terminal.reader->backlog, &modes.c_cc[VEOF], 1);
    flush(terminal.reader);
}

/* Returns whether there may be more. A rank may write a prompt to /dev/tty. */
static bool read_packet(void)
{
    char packet[PIPE_BUF];
    struct termios modes;
    ssize_t count = read(terminal.reader->fd, packet, sizeof packet);
    if (count > 1 && packet[0] == TIOCPKT_DATA)
        streams_send(1, setup->stdin_rank, packet + 1, (size_t)count - 1);
    else if (count > 0 && packet[0] & TIOCPKT_IOCTL && tcgetattr(terminal.inner, &modes) == 0)
        node_send(MESSAGE(MESSAGE_INPUT_MODES, modes.c_lflag & ICANON, modes.c_lflag & ECHO,
                          modes.c_iflag & ICRNL));
    return count > 0;
}

static void on_packet(int fd, short kinds, void *unused)
{
    read_packet();
}

/* The pty is the ranks' /dev/tty. If a rank led its session, the end of a script would hang up on
 * the program below it. */
static void lead_session(int inner)
{
    setpgid(0, getpgid(getppid())); /* the leader of a group cannot start a session */
    if (setsid() < 0)
        setpgid(0, 0);
    else
        ioctl(inner, TIOCSCTTY, 0);
}

void feed_open_terminal(void)
{
    int ends[2];
    struct termios modes;
    if (setup->input != INPUT_TERMINAL || !streams_make_terminal(ends))
        return;
    tcgetattr(ends[1], &modes);
    modes.c_lflag |= EXTPROC;
    tcsetattr(ends[1], TCSANOW, &modes);
    ioctl(ends[0], TIOCPKT, &(int){true});
    terminal.reader = add_reader(ends[0]);
    terminal.inner = ends[1];
    terminal.end_check = loop_event(-1, 0, send_end, NULL);
    terminal.readable = loop_event(ends[0], EV_READ | EV_PERSIST, on_packet, NULL);
    event_add(terminal.readable, NULL);
    lead_session(ends[1]);
}

bool feed_give_terminal(pid_t group)
{
    return terminal.reader && tcsetpgrp(terminal.inner, group) == 0;
}

void feed_close_terminal(void)
{
    enum { LAST_READS = 64 };
    if (!terminal.reader)
        return;
    for (int reads = 0; reads < LAST_READS && read_packet();)
        reads++;
    event_free(terminal.readable);
    event_free(terminal.end_check);
    close(terminal.inner);
    close_reader(terminal.reader);
    terminal.reader = NULL;
    node_send(MESSAGE(MESSAGE_INPUT_MODES, true, true, true));
    report_progress();
}

int feed_connect(int job_number, int rank, bool *is_terminal)
{
    *is_terminal = false;
    if (job_number != 1 || (setup->stdin_rank != rank && setup->stdin_rank != STDIN_ALL))
        return fcntl(family_null_fd, F_DUPFD_CLOEXEC, 0);
    if (setup->input == INPUT_INHERITED && node_is_local())
        return fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0);
    *is_terminal = terminal.reader;
    if (*is_terminal)
        return fcntl(terminal.inner, F_DUPFD_CLOEXEC, 0);
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    add_reader(ends[1]);
    return ends[0];
}
