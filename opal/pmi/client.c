/* Talks to a PMI-1 server, and tells its replies from the notices that may come between them. */
#include "opal/pmi/client.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "opal/progress/thread.h"
#include "opal/progress/wait.h"
#include "opal/util/hex.h"
#include "opal/util/hooks.h"
#include "opal/util/message.h"

enum { ABORT_PATIENCE_MS = 3000, UNREAD_NAP_US = 100 };

typedef struct ticket {
    opal_list link;
    int number;
    opal_pmi_line answer;
} ticket;

opal_pmi_client opal_pmi_launcher = {.fd = -1};
opal_pmi_client opal_pmi_spawner = {.fd = -1};

static struct {
    opal_name *names;
    size_t count, reported;
    bool wanted;
} deaths;

static void report_deaths(void)
{
    while (deaths.wanted && deaths.reported < deaths.count)
        opal_hooks.process_died(deaths.names[deaths.reported++]);
}

void opal_pm_report_deaths(bool on)
{
    deaths.wanted = on;
    deaths.reported = 0;
    report_deaths();
}

bool opal_pm_is_dead(uint64_t job, uint64_t rank)
{
    for (size_t i = 0; i < deaths.count; i++)
        if (deaths.names[i].job == job && deaths.names[i].rank == rank)
            return true;
    return false;
}

/* The caller may be a packet handler, so the report is left to the watch. */
static void note_death(opal_pmi_client *client, const opal_pmi_line *line)
{
    opal_name name = {opal_pmi_job(line), (uint64_t)opal_pmi_number(line, "rank", -1)};
    if (name.rank > INT32_MAX ||
        (name.job == opal_process.job && (int)name.rank >= opal_process.size))
        return;
    deaths.names = opal_resize(deaths.names, deaths.count + 1, sizeof *deaths.names);
    deaths.names[deaths.count++] = name;
    if (client->watch)
        opal_watch_set(client->watch, OPAL_READABLE, 1);
}

static void finish_get(opal_pmi_get *get, opal_pmi_line *line)
{
    opal_list_remove(&get->link);
    get->done(get, *line);
    line->text = NULL;
}

static void note_answer(opal_pmi_client *client, opal_pmi_line *line)
{
    int number = opal_pmi_number(line, "ticket", -1);
    OPAL_LIST_EACH (waiting, &client->tickets, ticket, link) {
        if (waiting->number == number) {
            opal_list_remove(&waiting->link);
            waiting->answer = *line;
            line->text = NULL;
            return;
        }
    }
    OPAL_LIST_EACH (get, &client->awaits, opal_pmi_get, link) {
        if (get->ticket == number) {
            finish_get(get, line);
            return;
        }
    }
}

/* The progress thread may take a query between two of the program's calls, as in a loop of tests.
 * The next call then answers it. */
static struct {
    opal_pmi_client *client;
    int ticket;
} query;

static int poll_query(void);
static const opal_poller query_poller = {.poll = poll_query};

static void answer_query(void)
{
    char *state = query.client->watch ? opal_hooks.encode_state() : NULL;
    if (state)
        opal_pmi_send(query.client, "cmd=sonde_state ticket=%d state=%s", query.ticket, state);
    if (!state && opal_in_progress_thread())
        opal_poller_add(&query_poller);
    else
        opal_poller_remove(&query_poller);
    free(state);
}

static int poll_query(void)
{
    if (!opal_in_progress_thread())
        answer_query();
    return 0;
}

/* A reply does not name its key, so replies must come in order. Other servers get one request at a
 * time: Slurm takes all that one read returns for one command, and Hydra answers a miss late. */
static void send_gets(opal_pmi_client *client)
{
    while (!opal_list_empty(&client->queued_gets) &&
           (client->extended || opal_list_empty(&client->sent_gets))) {
        opal_pmi_get *get = OPAL_CONTAINER(client->queued_gets.next, opal_pmi_get, link);
        opal_list_remove(&get->link);
        opal_list_append(&client->sent_gets, &get->link);
        opal_pmi_send(client, "cmd=get kvsname=%s key=%s", client->space, get->key);
    }
}

void opal_pmi_get_nb(opal_pmi_client *client, opal_pmi_get *get)
{
    opal_list_append(&client->queued_gets, &get->link);
    send_gets(client);
}

void opal_pmi_await_nb(opal_pmi_client *client, opal_pmi_get *get, int rank)
{
    get->ticket = client->last_ticket = client->last_ticket % INT32_MAX + 1;
    opal_list_append(&client->awaits, &get->link);
    opal_pmi_send(client, "cmd=sonde_await rank=%d key=%s ticket=%d", rank, get->key, get->ticket);
}

/* Acts on a line that no blocking call asked for, and frees it. */
static void take_notice(opal_pmi_client *client, opal_pmi_line *line)
{
    if (opal_pmi_is(line, "barrier_out")) {
        client->in_barrier = false;
    } else if (opal_pmi_is(line, "get_result") && !opal_list_empty(&client->sent_gets)) {
        finish_get(OPAL_CONTAINER(client->sent_gets.next, opal_pmi_get, link), line);
        send_gets(client);
    } else if (opal_pmi_is(line, "sonde_answer")) {
        note_answer(client, line);
    } else if (opal_pmi_is(line, "sonde_died")) {
        note_death(client, line);
    } else if (opal_pmi_is(line, "sonde_query")) {
        query.client = client;
        query.ticket = opal_pmi_number(line, "ticket", 0);
        answer_query();
    } else if (opal_pmi_is(line, "sonde_end")) {
        fflush(NULL);
        _exit(opal_pmi_number(line, "status", 1));
    }
    free(line->text);
    if (client->watch)
        opal_wake_threads();
}

static void take_notices(opal_pmi_client *client)
{
    opal_pmi_line line;
    while (opal_pmi_take(client->input, &line))
        take_notice(client, &line);
}

static _Noreturn void lose_server(opal_pmi_client *client)
{
    client->user = 0;
    opal_fatal("has lost the connection to its launcher.");
}

static void on_readable(void *context, int events)
{
    opal_pmi_client *client = context;
    if (events & OPAL_TIMEOUT)
        opal_watch_set(client->watch, OPAL_READABLE, 0);
    if (opal_pmi_receive(client->fd, client->input) < 0)
        lose_server(client);
    take_notices(client);
    report_deaths();
}

static void block_until(int fd, short event)
{
    poll(&(struct pollfd){.fd = fd, .events = event}, 1, -1);
}

static bool receive_blocking(opal_pmi_client *client)
{
    block_until(client->fd, POLLIN);
    return opal_pmi_receive(client->fd, client->input) >= 0;
}

static bool send_text(int fd, const char *text)
{
    for (size_t left = strlen(text); left > 0;) {
        ssize_t sent = send(fd, text, left, MSG_NOSIGNAL);
        if (sent >= 0) {
            text += sent;
            left -= (size_t)sent;
        } else if (errno == EAGAIN) {
            block_until(fd, POLLOUT);
        } else if (errno != EINTR) {
            return false;
        }
    }
    return true;
}

/* Other servers may treat all that one read returns as one command. barrier_in has no immediate
 * reply, so we wait until the socket shows that it was read. */
static void wait_until_read(const opal_pmi_client *client)
{
    int unread;
    while (!client->extended && client->in_barrier && ioctl(client->fd, SIOCOUTQ, &unread) == 0 &&
           unread > 0)
        usleep(UNREAD_NAP_US);
}

static OPAL_PRINTF(3, 0) void send_line(opal_pmi_client *client, const char *ending,
                                        const char *format, va_list arguments)
{
    char *start;
    if (vasprintf(&start, format, arguments) < 0)
        opal_fatal("is out of memory.");
    char *line = opal_format("%s%s\n", start, ending);
    wait_until_read(client);
    bool sent = send_text(client->fd, line);
    free(line);
    free(start);
    if (!sent)
        lose_server(client);
}

void opal_pmi_begin(opal_pmi_client *client)
{
    if (client->input)
        return;
    fcntl(client->fd, F_SETFD, FD_CLOEXEC);
    client->user = getpid();
    client->input = opal_pmi_buffer();
    opal_list_init(&client->tickets);
    opal_list_init(&client->sent_gets);
    opal_list_init(&client->queued_gets);
    opal_list_init(&client->awaits);
}

void opal_pmi_set_open(opal_pmi_client *client, bool open)
{
    if (client->user != getpid())
        return;
    if (client->extended)
        opal_pmi_send(client, "cmd=sonde_%s", open ? "open" : "close");
    opal_watch_free(client->watch);
    client->watch = open ? opal_watch_new(client->fd, on_readable, client) : NULL;
    if (open)
        opal_watch_set(client->watch, OPAL_READABLE, 0);
}

void opal_pmi_send(opal_pmi_client *client, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    send_line(client, "", format, arguments);
    va_end(arguments);
}

static bool await_reply(opal_pmi_client *client, const char *reply, opal_pmi_line *line)
{
    do {
        while (opal_pmi_take(client->input, line)) {
            if (opal_pmi_is(line, reply)) {
                take_notices(client); /* the watch does not see what is already read */
                return true;
            }
            take_notice(client, line);
        }
    } while (receive_blocking(client));
    return false;
}

opal_pmi_line opal_pmi_call(opal_pmi_client *client, const char *reply, const char *format, ...)
{
    while (!opal_list_empty(&client->sent_gets)) {
        if (!receive_blocking(client))
            lose_server(client);
        take_notices(client);
    }
    va_list arguments;
    va_start(arguments, format);
    send_line(client, "", format, arguments);
    va_end(arguments);

    opal_pmi_line line;
    if (!await_reply(client, reply, &line))
        lose_server(client);
    return line;
}

opal_pmi_line opal_pmi_ask(opal_pmi_client *client, const char *format, ...)
{
    client->last_ticket = client->last_ticket % INT32_MAX + 1;
    ticket mine = {.number = client->last_ticket};
    char ending[32];
    snprintf(ending, sizeof ending, " ticket=%d", mine.number);
    va_list arguments;
    va_start(arguments, format);
    send_line(client, ending, format, arguments);
    va_end(arguments);

    opal_list_append(&client->tickets, &mine.link);
    opal_waiter waiter = {0};
    opal_event_urgency(1);
    while (!mine.answer.text)
        opal_wait(&waiter);
    opal_event_urgency(-1);
    opal_list_remove(&mine.link);
    return mine.answer;
}

void opal_pmi_enter_barrier(opal_pmi_client *client)
{
    opal_pmi_leave_barrier(client);
    for (opal_waiter waiter = {0}; !opal_list_empty(&client->sent_gets);)
        opal_wait(&waiter);
    opal_pmi_send(client, "cmd=barrier_in");
    client->in_barrier = true;
    client->barriers++;
}

void opal_pmi_leave_barrier(opal_pmi_client *client)
{
    opal_waiter waiter = {0};
    opal_event_urgency(1);
    while (client->in_barrier)
        opal_wait(&waiter);
    opal_event_urgency(-1);
}

void opal_pmi_finalize(opal_pmi_client *client)
{
    if (client->user != getpid())
        return;
    /* Another server fails the job if it cannot deliver the end of a barrier or its last reply. */
    while (client->in_barrier && receive_blocking(client))
        take_notices(client);
    opal_pmi_line line;
    bool needs_reply = !client->extended || client == &opal_pmi_spawner;
    if (needs_reply && send_text(client->fd, "cmd=finalize\n") &&
        await_reply(client, "finalize_ack", &line))
        free(line.text);
    client->user = 0;
}

static bool is_unread(int fd)
{
    struct stat about;
    int bytes;
    return fstat(fd, &about) == 0 && S_ISFIFO(about.st_mode) && ioctl(fd, FIONREAD, &bytes) == 0 &&
           bytes > 0;
}

void opal_pmi_say_last(const char *text)
{
    dprintf(STDERR_FILENO, "%s\n", text);
    int64_t end = opal_now() + ABORT_PATIENCE_MS * 1000000L;
    while ((is_unread(STDERR_FILENO) || is_unread(STDOUT_FILENO)) && opal_now() < end)
        usleep(UNREAD_NAP_US);
}

void opal_pmi_abort(const opal_pmi_client *client, int status, const char *text)
{
    if (client->user != getpid())
        return;
    char *line;
    if (client->extended) {
        /* The first newline ends a line that another thread is in the middle of. */
        char *hex = opal_hex_encode(text, strlen(text));
        line = opal_format("\ncmd=abort exitcode=%d text=%s\n", status, hex);
        free(hex);
    } else {
        opal_pmi_say_last(text);
        line = opal_format("cmd=abort exitcode=%d\n", status);
    }
    /* Waiting to be killed keeps the other ranks from reporting our death instead of this abort. */
    if (send_text(client->fd, line))
        poll(&(struct pollfd){.fd = client->fd, .events = POLLRDHUP}, 1, ABORT_PATIENCE_MS);
    else if (client->extended)
        dprintf(STDERR_FILENO, "%s\n", text);
    _exit(status);
}
