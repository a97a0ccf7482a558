/* Moves PMI lines between the sockets and the server. */
#include "ompi/tools/mpirun/pmi/connection.h"

#include <errno.h>
#include <stdarg.h>
#include <stdlib.h>
#include <unistd.h>

#include "ompi/tools/mpirun/loop.h"
#include "ompi/tools/mpirun/pmi/server.h"
#include "ompi/tools/mpirun/tree/node.h"

enum { DRAIN_READS = 64 }; /* more than a socket holds */

opal_list all_connections = OPAL_LIST_INIT(all_connections);

static struct event *listener;

static void flush(connection *client)
{
    while (evbuffer_get_length(client->output) > 0) {
        struct evbuffer_iovec piece;
        evbuffer_peek(client->output, -1, NULL, &piece, 1);
        ssize_t sent = send(client->fd, piece.iov_base, piece.iov_len, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (sent < 0 && (errno == EAGAIN || errno == EINTR)) {
            event_add(client->writable, NULL);
            return;
        }
        evbuffer_drain(client->output, sent < 0 ? SIZE_MAX : (size_t)sent);
    }
}

static void on_writable(int fd, short kinds, void *client)
{
    flush(client);
}

/* Returns whether there may be more to read now. */
static bool serve(connection *client)
{
    ssize_t count = opal_pmi_receive(client->fd, client->input);
    bool healthy = count >= 0 && evbuffer_get_length(client->output) < OPAL_PMI_LINE_MAX;
    opal_pmi_line line;
    while (healthy && opal_pmi_take(client->input, &line)) {
        healthy = server_handle(client, &line);
        free(line.text);
    }
    if (!healthy)
        connection_close(client);
    return healthy && count > 0;
}

static void on_readable(int fd, short kinds, void *client)
{
    serve(client);
}

void connection_drain(connection *client)
{
    for (int reads = 0; reads < DRAIN_READS && serve(client);)
        reads++;
}

connection *connection_open(int fd, local_rank *rank)
{
    static int64_t count;
    connection *client = opal_alloc(1, sizeof *client);
    pid_t maker = opal_pmi_peer(fd).pid;
    client->serial = ++count;
    client->fd = fd;
    client->pid = maker == getpid() ? 0 : maker;
    opal_list_init(&client->gets);
    client->rank = rank;
    client->input = opal_pmi_buffer();
    client->output = opal_pmi_buffer();
    client->readable = loop_event(fd, EV_READ | EV_PERSIST, on_readable, client);
    client->writable = loop_event(fd, EV_WRITE, on_writable, client);
    event_add(client->readable, NULL);
    opal_list_append(&all_connections, &client->link);
    return client;
}

void connection_close(connection *client)
{
    opal_list_remove(&client->link);
    server_forget(client);
    event_free(client->readable);
    event_free(client->writable);
    evbuffer_free(client->input);
    evbuffer_free(client->output);
    close(client->fd);
    free(client);
}

void connection_send(connection *client, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    evbuffer_add_vprintf(client->output, format, arguments);
    va_end(arguments);
    evbuffer_add(client->output, "\n", 1);
    flush(client);
}

static void on_caller(int fd, short kinds, void *unused)
{
    int accepted = accept4(fd, NULL, NULL, SOCK_CLOEXEC);
    if (accepted >= 0 && opal_pmi_peer(accepted).uid == geteuid()) {
        connection_open(accepted, NULL);
    } else if (accepted >= 0) {
        close(accepted);
    } else if (errno == EMFILE || errno == ENFILE) {
        event_del(listener);
        message *failure = MESSAGE(MESSAGE_FAILED, 0, 1);
        pack_text(failure, "mpirun has too many open files. Raise the limit with \"ulimit -n\"");
        node_send(failure);
    }
}

uint64_t connection_listen(void)
{
    uint64_t address = opal_random();
    struct sockaddr_un name;
    socklen_t length = opal_pmi_address(address, &name);
    int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return 0;
    if (bind(fd, (struct sockaddr *)&name, length) != 0 || listen(fd, SOMAXCONN) != 0) {
        close(fd);
        return 0;
    }
    listener = loop_event(fd, EV_READ | EV_PERSIST, on_caller, NULL);
    event_add(listener, NULL);
    return address;
}
