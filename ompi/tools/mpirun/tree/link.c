/* Frames messages on a socket, and notices its end. A bufferevent would read only 4 KiB at a time,
 * which is too little for a job's output. */
#include "ompi/tools/mpirun/tree/link.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/sockios.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "config.h"
#include "ompi/tools/mpirun/loop.h"
#include "opal/oob/network.h"
#include "opal/pmi/wire.h"

enum {
    READ_BYTES = 256 * OPAL_KIB,
    MESSAGE_MAX = 256 * OPAL_MIB,
    SILENCE_CHECK_MS = 1000,
};

/* The path follows, and then the message. Numbers are in the host's byte order. */
typedef struct frame {
    uint64_t sequence;
    uint32_t type, bytes;
    int32_t daemon, hops;
} frame;

const char *link_version(void)
{
    return PACKAGE_VERSION " (protocol 1)";
}

static int scope_of(const opal_listener_address *address)
{
    struct in6_addr ip;
    for (int i = 0; opal_listener_ip(address, i, &ip); i++)
        if (opal_ip_scope(ip) == OPAL_SCOPE_NETWORK)
            return OPAL_SCOPE_NETWORK;
    return OPAL_SCOPE_LOOPBACK;
}

opal_verdict link_listen(opal_listener *listener, opal_listener_address *address)
{
    opal_verdict verdict = opal_listener_listen(listener, OPAL_SCOPE_NETWORK);
    *address = opal_listener_get_address(listener);
    if (verdict.ok)
        verdict = opal_listener_listen(listener, scope_of(address));
    *address = opal_listener_get_address(listener);
    return verdict;
}

opal_dialer *link_dial(const opal_listener_address *address, opal_request request,
                       opal_dialer_fn *ended, void *context)
{
    opal_dial dial = {.to = *address, .scope = scope_of(address), .request = request};
    return opal_dialer_start(loop_base(), &dial, ended, context);
}

void link_flush(tree_link *link)
{
    while (evbuffer_get_length(link->output) > 0) {
        if (evbuffer_write(link->output, link->fd) >= 0 || errno == EINTR)
            continue;
        if (errno == EAGAIN)
            event_add(link->writable, NULL);
        else /* the reading side sees the end too */
            evbuffer_drain(link->output, SIZE_MAX);
        break;
    }
    if (!evtimer_pending(link->silence, NULL))
        loop_after(link->silence, SILENCE_CHECK_MS);
}

static void on_writable(int fd, short kinds, void *link)
{
    link_flush(link);
}

/* The kernel sends keepalive probes only while no byte is waiting to be acknowledged. */
static void check_silence(int fd, short kinds, void *context)
{
    tree_link *link = context;
    int waiting;
    if (opal_socket_is_silent(link->fd))
        link->callbacks->ended(link, true);
    else if (ioctl(link->fd, SIOCOUTQ, &waiting) == 0 && waiting > 0)
        loop_after(link->silence, SILENCE_CHECK_MS);
}

void link_send(tree_link *link, const message *out, const int32_t *path, int hops)
{
    frame header = {.sequence = out->sequence,
                    .type = out->type,
                    .bytes = (uint32_t)out->length,
                    .daemon = out->daemon,
                    .hops = hops};
    if (evbuffer_get_length(link->output) == 0)
        event_active(link->writable, EV_WRITE, 0);
    evbuffer_add(link->output, &header, sizeof header);
    if (hops > 0)
        evbuffer_add(link->output, path, hops * sizeof *path);
    if (out->length > 0)
        evbuffer_add(link->output, out->bytes, out->length);
}

void link_post(tree_link *link, message *out)
{
    link_send(link, out, NULL, 0);
    message_release(out);
}

static void *take_bytes(struct evbuffer *input, size_t count)
{
    void *bytes = count > 0 ? opal_resize(NULL, count, 1) : NULL;
    if (bytes)
        evbuffer_remove(input, bytes, count);
    return bytes;
}

/* Returns NULL until a whole message has arrived. */
static message *take_message(struct evbuffer *input)
{
    frame header;
    if (evbuffer_copyout(input, &header, sizeof header) != sizeof header)
        return NULL;
    size_t path_bytes = OPAL_MAX(header.hops, 0) * sizeof(int32_t);
    if (header.type >= MESSAGE_TYPES || header.hops < BROADCAST ||
        path_bytes + header.bytes > MESSAGE_MAX)
        message_refuse(&(message){.type = header.type});
    if (evbuffer_get_length(input) < sizeof header + path_bytes + header.bytes)
        return NULL;
    evbuffer_drain(input, sizeof header);
    message *in = message_new(header.type);
    in->sequence = header.sequence;
    in->daemon = header.daemon;
    in->hops = header.hops;
    in->path = take_bytes(input, path_bytes);
    in->bytes = take_bytes(input, header.bytes);
    in->length = in->capacity = header.bytes;
    return in;
}

static void on_readable(int fd, short kinds, void *context)
{
    static char bytes[READ_BYTES];
    tree_link *link = context;
    ssize_t count = read(fd, bytes, sizeof bytes);
    if (count < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (count <= 0) {
        link->callbacks->ended(link, count < 0 && errno != ECONNRESET && errno != EPIPE);
        return;
    }
    evbuffer_add(link->input, bytes, (size_t)count);
    link->reading = true;
    for (message *in; link->fd >= 0 && (in = take_message(link->input));) {
        link->callbacks->received(link, in);
        message_release(in);
    }
    link->reading = false;
    if (link->fd < 0)
        free(link);
}

tree_link *link_open(int fd, const link_callbacks *callbacks)
{
    tree_link *link = opal_alloc(1, sizeof *link);
    *link = (tree_link){.daemon = NO_DAEMON,
                        .fd = fd,
                        .callbacks = callbacks,
                        .input = opal_pmi_buffer(),
                        .output = opal_pmi_buffer(),
                        .readable = loop_event(fd, EV_READ | EV_PERSIST, on_readable, link),
                        .writable = loop_event(fd, EV_WRITE, on_writable, link),
                        .silence = loop_event(-1, 0, check_silence, link)};
    opal_list_init(&link->siblings);
    fcntl(fd, F_SETFL, O_NONBLOCK);
    event_add(link->readable, NULL);
    return link;
}

void link_close(tree_link *link)
{
    if (!link)
        return;
    link_flush(link);
    opal_list_remove(&link->siblings);
    event_free(link->readable);
    event_free(link->writable);
    event_free(link->silence);
    evbuffer_free(link->input);
    evbuffer_free(link->output);
    close(link->fd);
    link->fd = -1;
    if (!link->reading)
        free(link);
}
