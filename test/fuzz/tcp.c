/* Plays a peer of the TCP transport on two socket pairs. The input is a script of steps, each a
 * byte that names it and its line, a byte of length, and that many bytes. */
/* fuzz: mca/transport/tcp/connection.c mca/transport/tcp/dial.c mca/transport/tcp/link.c
 * mca/transport/tcp/output.c mca/transport/tcp/tcp.c */
#include "mca/transport/tcp/tcp.h"
#include "check.h"
#include "opal/oob/connection.h"
#include "opal/progress/wait.h"

enum { LINES = 2, REGION_BYTES = 300 };

static opal_endpoint endpoint;
static opal_peer self = {.endpoint = &endpoint, .name = {1, 1}}, caller;
static int lines[LINES], open_reads;
static uint64_t serial, regions;

/* The core, as the transport sees it */

struct opal_watch {
    opal_list link;
    opal_watch_fn *callback;
    void *context;
    int events;
};

static opal_list watches = OPAL_LIST_INIT(watches);

opal_watch *opal_watch_new(int fd, opal_watch_fn *callback, void *context)
{
    opal_watch *watch = allocate(1, sizeof *watch);
    *watch = (opal_watch){.callback = callback, .context = context};
    opal_list_append(&watches, &watch->link);
    return watch;
}

void opal_watch_set(opal_watch *watch, int events, int64_t timeout)
{
    watch->events = events | (timeout ? OPAL_TIMEOUT : 0);
}

void opal_watch_free(opal_watch *watch)
{
    if (watch)
        opal_list_remove(&watch->link);
    free(watch);
}

/* Any callback may free any watch, so they go round until a marker comes up. */
static void run_watches(int events)
{
    opal_list marker;
    opal_list_append(&watches, &marker);
    while (watches.next != &marker) {
        opal_watch *watch = OPAL_CONTAINER(watches.next, opal_watch, link);
        opal_list_remove(&watch->link);
        opal_list_append(&watches, &watch->link);
        if (watch->events & events)
            watch->callback(watch->context, watch->events & events);
    }
    opal_list_remove(&marker);
}

void opal_poller_add(const opal_poller *poller)
{
}

opal_peer *opal_peer_get(opal_name name)
{
    return &caller;
}

void opal_peer_release(opal_peer *peer)
{
}

void opal_peer_lose(opal_peer *peer, bool ended, const char *format, ...)
{
    peer->failed = true;
}

/* The transport's own dials are never answered. */
opal_connection *opal_connection_open(const opal_dial *dial, opal_connection_fn *ended,
                                      void *context)
{
    return NULL;
}

static void deliver(opal_peer *from, const void *packet, size_t bytes)
{
    CHECK(from == &caller && bytes <= TCP_PACKET && (uintptr_t)packet % 8 == 0);
    void *room = tcp_ops.reserve(from, bytes);
    if (room) {
        memcpy(room, packet, bytes);
        tcp_ops.commit(from, bytes);
    }
}

/* The steps */

static void hang_up(int line)
{
    if (lines[line] >= 0)
        close(lines[line]);
    lines[line] = -1;
}

static void dial(int line)
{
    int ends[2];
    hang_up(line);
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends), 0);
    lines[line] = ends[0];
    opal_request request = {.arguments[TCP_REQUEST_SERIAL] = ++serial, .dialled = in6addr_loopback};
    tcp_link_accept(NULL, &(opal_incoming){.fd = ends[1], .request = request});
}

static void end_read(opal_read *read, bool ok)
{
    open_reads--;
    free(read->into);
    free(read);
}

static void start_read(size_t bytes)
{
    opal_read *read = allocate(1, sizeof *read);
    *read = (opal_read){.into = allocate(bytes, 1), .bytes = bytes, .done = end_read};
    open_reads++;
    tcp_ops.read(&caller, read);
}

static void send_control(int line, const uint8_t *data)
{
    struct {
        tcp_frame frame;
        tcp_control control;
    } message = {{data[0] % 8, false, sizeof(tcp_control)}, {data[1], (uint64_t)data[2] * 2}};
    send(lines[line], &message, sizeof message, MSG_NOSIGNAL);
}

static void take_step(int step, int line, const uint8_t *data, size_t bytes)
{
    static const char region[REGION_BYTES], zeros[TCP_PACKET];
    static char answers[4096];
    if (step <= 1)
        dial(line);
    if (step == 2)
        send(lines[line], data, bytes, MSG_NOSIGNAL);
    if (step == 3 && bytes >= 3)
        send_control(line, data);
    if (step == 4 && bytes >= 1)
        send(lines[line], zeros, sizeof zeros / 255 * data[0], MSG_NOSIGNAL);
    if (step == 5)
        start_read(2 * bytes + 2);
    if (step == 6 && ++regions)
        tcp_ops.register_region(&caller, region, sizeof region, &(opal_region){0});
    if (step == 7)
        tcp_ops.deregister_region(&caller, &(opal_region){{bytes}});
    if (step == 8)
        recv(lines[line], answers, sizeof answers, 0);
    if (step == 9)
        hang_up(line);
    if (step >= 10)
        run_watches(step == 10 ? OPAL_TIMEOUT : OPAL_READABLE | OPAL_WRITABLE);
}

static void no_address_is_taken_on_trust(const uint8_t *data, size_t bytes)
{
    opal_listener_address address = {0};
    memcpy(&address, data, OPAL_MIN(bytes, sizeof address));
    struct in6_addr ip;
    for (int i = 0; opal_listener_ip(&address, i, &ip); i++)
        CHECK(strstr(opal_ip_describe(ip, address.port).text, " port "));
}

static void begin(void)
{
    static opal_counter sent;
    tcp_bytes_sent = &sent;
    opal_self = &self;
    opal_peer_events.deliver = deliver;
    /* Regions are numbered from the instance, which makes them start at 0 in each run. */
    tcp_self.instance = -regions;
    caller = (opal_peer){.endpoint = &endpoint, .name = {1, 0}, .references = 1};
    serial = 0;
    lines[0] = lines[1] = -1;
    CHECK(tcp_ops.connect(&caller, &(tcp_address){0}, sizeof(tcp_address)).ok);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    begin();
    no_address_is_taken_on_trust(data, size);
    for (size_t at = 0, bytes; at + 2 <= size; at += 2 + bytes) {
        bytes = OPAL_MIN(data[at + 1], size - at - 2);
        take_step(data[at] / LINES % 16, data[at] % LINES, data + at + 2, bytes);
    }
    run_watches(OPAL_READABLE | OPAL_WRITABLE);
    hang_up(0);
    hang_up(1);
    tcp_ops.forget(&caller);
    tcp_dials_close();
    tcp_connections_close();
    CHECK(open_reads == 0 && opal_list_empty(&watches));
    return 0;
}
