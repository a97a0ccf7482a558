/* Reads standard input, and sends it to the daemons of the ranks that get it.
 *
 * A rank is not in the terminal's foreground process group, so even one on this host cannot read
 * the terminal. It gets a pty, whose modes we copy to the terminal. */
#include "ompi/tools/mpirun/stdio/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <termios.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/options.h"
#include "ompi/tools/mpirun/loop.h"
#include "ompi/tools/mpirun/tree/root.h"

enum {
    READ_BYTES = 64 * OPAL_KIB,
    AHEAD_OF_ONE = 512 * OPAL_KIB,
    AHEAD_OF_ALL = 16 * OPAL_MIB, /* some ranks may read late, or never */
    RECHECK_MS = 200,             /* while the terminal is another program's */
};

static struct {
    int fd;
    bool terminal, watchable, ended;
    struct event *event;
    int64_t sent, ahead;
    int *daemons, count, remaining;
    int64_t *taken; /* by the number of the daemon */
    int known;      /* the length of that */
    int next;       /* the daemons before it are known to have room */
} input;

static struct {
    bool wanted, applied;
    bool lines, echo, translate;
    struct termios before;
    tcflag_t usual; /* in a pipeline, the local modes that are on unless a program reads keys */
} modes;

/* Reading */

static bool may_read(void)
{
    while (input.next < input.count &&
           input.taken[input.daemons[input.next]] > input.sent - input.ahead)
        input.next++;
    return input.next == input.count && input.remaining > 0 && !input.ended;
}

static void await_input(void)
{
    if (!may_read())
        event_del(input.event);
    else if (input.watchable)
        event_add(input.event, NULL);
    else
        loop_after(input.event, 0);
}

static void on_recheck(int fd, short kinds, void *unused)
{
    input_resume_terminal();
    await_input();
}

static void recheck_later(void)
{
    event_base_once(loop_base(), -1, EV_TIMEOUT, on_recheck, NULL,
                    &(struct timeval){.tv_usec = RECHECK_MS * 1000});
}

/* A pager in our pipeline turns line editing off, and a prompt for a password the echo. */
static bool keys_are_for_others(void)
{
    struct termios now;
    return modes.usual && !modes.applied && tcgetattr(input.fd, &now) == 0 &&
           (now.c_lflag & modes.usual) != modes.usual;
}

static void on_readable(int fd, short kinds, void *unused)
{
    static char bytes[READ_BYTES];
    if (keys_are_for_others()) {
        recheck_later();
        return;
    }
    ssize_t count = read(input.fd, bytes, sizeof bytes);
    pid_t foreground = count < 0 && errno == EIO && input.terminal ? tcgetpgrp(input.fd) : -1;
    if (foreground > 0) { /* SIGTTIN is blocked, so this is how a job in the background is told */
        recheck_later();
        return;
    }
    if (count >= 0 || (errno != EAGAIN && errno != EINTR)) {
        message *out = message_new(MESSAGE_INPUT);
        pack_bytes(out, bytes, OPAL_MAX(count, 0));
        root_send_to_some(input.daemons, input.count, out);
        input.ended = count <= 0;
        input.sent += OPAL_MAX(count, 0);
        input.next = 0;
    }
    await_input();
}

static void note_taken(int daemon, int64_t taken)
{
    if (daemon >= input.known || input.taken[daemon] == INT64_MAX)
        return;
    input.taken[daemon] = taken;
    input.remaining -= taken == INT64_MAX;
    await_input();
}

void input_take_receipt(message *in)
{
    note_taken(in->daemon, unpack_number(in));
}

void input_note_loss(int daemon)
{
    note_taken(daemon, INT64_MAX);
}

static bool is_pipe(int fd)
{
    struct stat file;
    return fstat(fd, &file) == 0 && S_ISFIFO(file.st_mode);
}

void input_open(stream_setup *setup)
{
    setup->stdin_rank = options.serve ? STDIN_NONE : options.stdin_rank;
    input.terminal = isatty(STDIN_FILENO);
    if (input.terminal)
        ioctl(STDIN_FILENO, TIOCGWINSZ, &setup->window);
    struct termios first;
    if (tcgetpgrp(STDIN_FILENO) > 0 && (is_pipe(STDOUT_FILENO) || is_pipe(STDERR_FILENO)) &&
        tcgetattr(STDIN_FILENO, &first) == 0)
        modes.usual = ICANON | (first.c_lflag & ECHO);
    if (setup->stdin_rank == STDIN_ALL)
        setup->input = INPUT_PIPE;
    else
        setup->input = input.terminal ? INPUT_TERMINAL : INPUT_INHERITED;
}

/* Another reader of a terminal may take what we were woken for, so we need a description of our own
 * that does not block. epoll refuses what is always readable, such as a file. */
static void open_descriptor(void)
{
    const char *name = input.terminal ? ttyname(STDIN_FILENO) : NULL;
    int own = name ? open(name, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC) : -1;
    input.fd = own >= 0 ? own : STDIN_FILENO;
    struct stat file = {0};
    fstat(input.fd, &file);
    input.watchable = input.terminal || S_ISFIFO(file.st_mode) || S_ISSOCK(file.st_mode);
    input.event = input.watchable ? loop_event(input.fd, EV_READ, on_readable, NULL)
                                  : loop_event(-1, 0, on_readable, NULL);
}

void input_start(const job_map *map)
{
    if (options.stdin_rank == STDIN_NONE)
        return;
    bool all = options.stdin_rank == STDIN_ALL;
    const int *daemons = all ? map->hosts : &map->ranks[options.stdin_rank].host;
    if (!all && !input.terminal && *daemons == LOCAL_DAEMON)
        return;
    input.count = input.remaining = all ? map->host_count : 1;
    input.ahead = all ? AHEAD_OF_ALL : AHEAD_OF_ONE;
    input.daemons = opal_alloc(input.count, sizeof *input.daemons);
    input.known = pool_count();
    input.taken = opal_alloc(input.known, sizeof *input.taken);
    for (int daemon = 0; daemon < input.known; daemon++)
        input.taken[daemon] = INT64_MAX;
    for (int i = 0; i < input.count; i++) {
        input.daemons[i] = daemons[i];
        input.taken[daemons[i]] = 0;
    }
    open_descriptor();
    await_input();
}

/* The terminal's modes */

/* A terminal that is not our controlling one has no foreground for us. */
static bool has_terminal(void)
{
    pid_t foreground = tcgetpgrp(STDIN_FILENO);
    return input.terminal && (foreground < 0 || foreground == getpgrp());
}

static tcflag_t with_flag(tcflag_t flags, tcflag_t flag, bool on)
{
    return on ? flags | flag : flags & ~flag;
}

void input_resume_terminal(void)
{
    if (!modes.wanted || !has_terminal() ||
        (!modes.applied && tcgetattr(STDIN_FILENO, &modes.before) != 0))
        return;
    struct termios now = modes.before;
    now.c_lflag = with_flag(with_flag(now.c_lflag, ICANON, modes.lines), ECHO, modes.echo);
    now.c_iflag = with_flag(now.c_iflag, ICRNL, modes.translate);
    now.c_cc[VMIN] = 1;
    now.c_cc[VTIME] = 0;
    modes.applied |= tcsetattr(STDIN_FILENO, TCSANOW, &now) == 0;
}

void input_leave_terminal(void)
{
    if (modes.applied && has_terminal())
        tcsetattr(STDIN_FILENO, TCSANOW, &modes.before);
    modes.applied = false;
}

void input_take_modes(message *in)
{
    modes.lines = unpack_number(in);
    modes.echo = unpack_number(in);
    modes.translate = unpack_number(in);
    modes.wanted = !(modes.lines && modes.echo && modes.translate);
    if (modes.wanted)
        input_resume_terminal();
    else
        input_leave_terminal();
}
