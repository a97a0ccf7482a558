/* Runs agents, times them, and puts their failures into words. */
#include "ompi/tools/mpirun/tree/agent.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <termios.h>
#include <unistd.h>

#include "ompi/tools/mpirun/loop.h"
#include "ompi/tools/mpirun/texts.h"
#include "opal/framework/launch.h"
#include "opal/util/list.h"

enum { QUOTED_BYTES = 600, QUOTED_LINES = 3, WATCHED_BYTES = 4096, WATCH_MS = 500 };

typedef struct agent {
    opal_list link;
    int ticket;
    pid_t pid; /* 0 once it has ended */
    int wait_status;
    char *name;
    char *fate;          /* how it failed, or NULL */
    int log;             /* a file with what it has printed */
    struct event *timer; /* NULL once it has done its work */
    const char *sign;    /* or NULL */
    struct event *watch; /* looks for that in the log */
    bool had_echo;       /* it may ask at the terminal, whose echo was on */
    void (*failed)(int ticket, int wait_status, const char *reason);
} agent;

static opal_list agents = OPAL_LIST_INIT(agents);

/* Stops watching it, and forgets it if it has ended. */
static void settle(agent *each)
{
    if (each->timer) {
        event_free(each->timer);
        event_free(each->watch);
        close(each->log);
    }
    each->timer = NULL;
    if (each->pid)
        return;
    opal_list_remove(&each->link);
    free(each->name);
    free(each->fate);
    free(each);
}

/* Returns our terminal, to close(), if we are in its foreground and it edits lines. Otherwise -1.
 */
static int open_terminal(struct termios *modes)
{
    int fd = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0 ||
        (tcgetpgrp(fd) == getpgrp() && tcgetattr(fd, modes) == 0 && modes->c_lflag & ICANON))
        return fd;
    close(fd);
    return -1;
}

static bool terminal_echoes(void)
{
    struct termios modes;
    int fd = open_terminal(&modes);
    if (fd >= 0)
        close(fd);
    return fd >= 0 && modes.c_lflag & ECHO;
}

/* It may have been asking for a password, and then leaves the echo off. */
static void kill_with_descendants(const agent *each, const process *family)
{
    for (const process *member = family; member->pid; member++)
        if (member->top == each->pid)
            kill(member->pid, SIGKILL);
    struct termios modes;
    int fd = each->had_echo && each->timer ? open_terminal(&modes) : -1;
    if (fd < 0)
        return;
    modes.c_lflag |= ECHO;
    tcsetattr(fd, TCSANOW, &modes);
    close(fd);
}

/* Reads the end of what it has printed. Returns the number of bytes, which a zero follows. */
static ssize_t read_log(const agent *each, char *text, off_t most)
{
    off_t size = lseek(each->log, 0, SEEK_END);
    ssize_t count = pread(each->log, text, (size_t)most, OPAL_MAX(size - most, 0));
    text[OPAL_MAX(count, 0)] = '\0';
    return count;
}

/* Adds the last lines that it printed, without anything that a terminal would act on. */
static char *quote_log(const agent *each, char *reason)
{
    char text[QUOTED_BYTES + 1];
    ssize_t count = read_log(each, text, QUOTED_BYTES);
    for (ssize_t i = 0; i < count; i++)
        if (text[i] != '\n' && text[i] != '\r' && (unsigned char)text[i] < ' ')
            text[i] = ' ';
    texts lines = {0};
    texts_split(&lines, text, "\r\n");
    for (size_t i = lines.count - OPAL_MIN(lines.count, QUOTED_LINES); i < lines.count; i++) {
        char *longer = opal_format("%s\n    %s", reason, lines.items[i]);
        free(reason);
        reason = longer;
    }
    texts_free(&lines);
    return reason;
}

static void report_failure(int fd, short kinds, void *context)
{
    agent *each = context;
    bool timed_out = !each->fate;
    char *reason = timed_out ? opal_format("%s has started none within %" PRId64
                                           " s (\"--mca launch_timeout\").",
                                           each->name, opal_launch_params.timeout)
                             : opal_format("%s %s.", each->name, each->fate);
    reason = quote_log(each, reason);
    if (each->pid) {
        process *family = family_list(NULL);
        kill_with_descendants(each, family);
        free(family);
    }
    agent finished = *each;
    settle(each);
    finished.failed(finished.ticket, finished.wait_status, reason);
    free(reason);
}

/* The other daemons get a moment more, so that the message names the right host. */
static void watch_log(int fd, short kinds, void *context)
{
    agent *each = context;
    if (each->fate)
        return;
    char text[WATCHED_BYTES + 1];
    read_log(each, text, WATCHED_BYTES);
    if (strstr(text, each->sign) || strstr(text, AGENT_DAEMON_QUITS)) {
        each->fate = opal_strdup("reports a failure");
        loop_after(each->timer, 2 * WATCH_MS);
    } else {
        loop_after(each->watch, WATCH_MS);
    }
}

/* Returns the end of a pipe that holds the line, or -1. */
static int make_input(const char *line)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return -1;
    if (line)
        dprintf(ends[1], "%s\n", line);
    close(ends[1]);
    return ends[0];
}

void agent_start(const agent_request *request)
{
    agent *each = opal_alloc(1, sizeof *each);
    *each = (agent){.ticket = request->ticket,
                    .name = opal_strdup(basename(request->words[0])),
                    .log = memfd_create("agent", MFD_CLOEXEC),
                    .timer = loop_event(-1, 0, report_failure, each),
                    .sign = request->sign,
                    .watch = loop_event(-1, 0, watch_log, each),
                    .had_echo = !request->own_group && terminal_echoes(),
                    .failed = request->failed};
    opal_list_append(&agents, &each->link);
    int input = each->log < 0 ? -1 : make_input(request->input);
    child_request child = {.program = request->words[0],
                           .arguments = request->words,
                           .environment = request->environment,
                           .streams = {input, each->log, each->log},
                           .inherited = -1,
                           .group = request->own_group ? CHILD_OWN_GROUP : CHILD_OUR_GROUP};
    pid_t pid = input < 0 ? -errno : family_start(&child);
    if (input >= 0)
        close(input);
    if (pid < 0)
        each->fate = opal_format("cannot be run: %s", strerror(-pid));
    each->pid = OPAL_MAX(pid, 0);
    loop_after(each->timer, pid < 0 ? 0 : opal_launch_params.timeout * 1000);
    if (each->sign)
        loop_after(each->watch, WATCH_MS);
}

void agent_note_progress(int ticket, bool complete)
{
    OPAL_LIST_EACH (each, &agents, agent, link) {
        if (each->ticket != ticket || !each->timer)
            continue;
        if (complete)
            settle(each);
        else if (!each->fate)
            loop_after(each->timer, opal_launch_params.timeout * 1000);
    }
}

/* One that ends well may have left its daemon in the background, as "ssh -f" does. */
void agent_note_exit(pid_t pid, int wait_status)
{
    OPAL_LIST_EACH (each, &agents, agent, link) {
        if (each->pid != pid)
            continue;
        each->pid = 0;
        if (!each->timer) {
            settle(each);
        } else if (wait_status != 0) {
            each->wait_status = wait_status;
            free(each->fate);
            each->fate = describe_wait_status(wait_status);
            loop_after(each->timer, 0);
        }
    }
}

void agents_kill(bool all)
{
    process *family = NULL;
    OPAL_LIST_EACH (each, &agents, agent, link) {
        if (each->pid && (all || each->timer)) {
            family = family ? family : family_list(NULL);
            kill_with_descendants(each, family);
        }
        settle(each);
    }
    free(family);
}

bool agents_remain(void)
{
    return !opal_list_empty(&agents);
}

bool is_agent(const process *member)
{
    OPAL_LIST_EACH (each, &agents, agent, link) {
        if (each->pid == member->pid)
            return true;
    }
    return false;
}
