/* The parts of the TCP transport.
 *
 * A link holds all the state for one peer. It reads each of its connections and writes to one: a
 * connection that the peer made, or else one that we make. A call is our attempt to make one, up to
 * the end of its handshake. If both sides connect at once, the process with the greater name moves
 * over to the other's connection and closes its own. Calls and connections outlive their link until
 * their output has been sent. */
#ifndef MCA_TRANSPORT_TCP_TCP_H
#define MCA_TRANSPORT_TCP_TCP_H

#include <errno.h>
#include <sys/socket.h>

#include "mca/transport/tcp/wire.h"
#include "opal/progress/event.h"
#include "opal/util/counter.h"
#include "opal/util/map.h"

enum { TCP_MILLISECOND = 1000000, TCP_SECOND = 1000 * TCP_MILLISECOND };

/* tcp.c */

extern tcp_address tcp_self;
extern int64_t tcp_timeout; /* seconds */
extern bool tcp_zero_copy;
extern opal_counter *tcp_bytes_sent, *tcp_bytes_spliced;

void tcp_widen(void);

/* Whether a socket call that returned this has only to be repeated later. */
static inline bool tcp_must_wait(ssize_t result)
{
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

/* endpoint.c */

/* Fills in where to listen, with no ports yet. */
opal_verdict tcp_choose_endpoints(tcp_address *address, const char *include, const char *exclude);

/* Leaves the endpoints that may reach a peer from here, the likeliest first. */
void tcp_rank_endpoints(tcp_address *address, bool on_host);

bool tcp_is_loopback(const tcp_endpoint *endpoint);
socklen_t tcp_to_sockaddr(const tcp_endpoint *endpoint, struct sockaddr_storage *out);
bool tcp_from_sockaddr(const struct sockaddr *given, tcp_endpoint *out);

typedef struct tcp_text {
    char text[64];
} tcp_text;

tcp_text tcp_describe(const tcp_endpoint *endpoint);

/* A socket with our options, which those that it accepts inherit; or -1. */
int tcp_socket(const tcp_endpoint *endpoint);
void tcp_set_option(int fd, int option, int value);

/* splice.c: sends memory without a copy. Bytes that the socket has not taken may remain in the one
 * shared pipe, so their holder must either continue from there or call tcp_splice_forget().
 * tcp_splice() returns as send() does. */

bool tcp_splice_is_ready(const void *holder, size_t bytes);
ssize_t tcp_splice(const void *holder, int fd, const char *start, size_t bytes);
void tcp_splice_forget(const void *holder);
void tcp_splice_close(void);

/* output.c: frames to send, and between them the user's memory. A zeroed one is empty. */

typedef struct tcp_output {
    char *bytes;
    size_t sent, filled, capacity;
    uint64_t taken; /* total bytes that the socket has accepted */
    struct tcp_loan *first_loan, *last_loan;
} tcp_output;

/* Room for a frame, which is added by tcp_output_commit(). Returns where its payload goes. */
void *tcp_output_reserve(tcp_output *output, size_t payload);
void tcp_output_commit(tcp_output *output, tcp_frame frame);
void tcp_output_control(tcp_output *output, tcp_frame_kind kind, tcp_control control);

/* Queues memory that is sent in place, until tcp_recall_loans() for its id replaces the unsent part
 * by a copy. Pages that have already been spliced cannot be recalled. */
void tcp_output_lend(tcp_output *output, uint64_t id, const void *start, size_t bytes,
                     bool spliceable);
void tcp_recall_loans(uint64_t id);

/* Sends as much as the socket accepts. Returns false if the socket is broken. */
bool tcp_output_send(tcp_output *output, int fd);
void tcp_output_clear(tcp_output *output);

static inline bool tcp_output_empty(const tcp_output *output)
{
    return output->sent == output->filled && !output->first_loan;
}

/* connection.c: a socket whose greetings have been checked. */

typedef struct tcp_connection {
    struct tcp_link *link; /* NULL once it is closing, when its input is discarded */
    opal_list in_link, in_all, in_bursts;
    int fd;
    opal_watch *watch;
    int watched; /* events */

    uint64_t call;     /* the number of the call that made it */
    uint64_t instance; /* the peer's */
    bool ours;         /* we made the call */
    bool crossed;      /* the listener had made a call too */
    bool on_host;

    tcp_output output;
    uint64_t burst_turn, burst_length;

    char *input;
    size_t input_bytes;
    uint64_t data_left; /* bytes still due after a TCP_FRAME_DATA */
    opal_read *read;    /* the read that receives them, or NULL */
    bool paused;        /* by a TCP_FRAME_AFTER */
    bool drained;       /* since its peer failed */
} tcp_connection;

/* The reason for which a connection ends when the peer's host stops answering. */
extern const char tcp_silence[];

/* Takes over the descriptor. `link` may be NULL. */
tcp_connection *tcp_connection_new(struct tcp_link *link, int fd, bool on_host);

/* Sends the packet that was reserved in the output. */
void tcp_connection_commit(tcp_connection *connection, size_t bytes);
void tcp_connection_flush(tcp_connection *connection);

/* Both detach the connection from its link. The first sends a goodbye, and may free it. */
void tcp_connection_leave(tcp_connection *connection);
void tcp_connection_abandon(tcp_connection *connection);

/* Reads until the connection ends, or has been quiet for a few round trips. */
void tcp_connection_drain(tcp_connection *connection);

bool tcp_connections_idle(void);
void tcp_connections_close(void);

/* call.c: tries to connect to each of a peer's endpoints, until one answers with a welcome. */

typedef struct tcp_call tcp_call;

/* Sets link->call, unless it fails at once. */
void tcp_call_start(struct tcp_link *link);

/* Frames that wait here leave after the welcome. */
tcp_output *tcp_call_output(tcp_call *call);

/* Detaches the call from its link. If `deliver` is set, it still connects, sends its output and
 * says goodbye. */
void tcp_call_detach(tcp_call *call, bool deliver);

bool tcp_calls_idle(void);
void tcp_calls_close(void);

/* listen.c */

/* Listens at each new endpoint and stores its port. Drops those that fail; one must remain. */
opal_verdict tcp_listen(tcp_address *address);
void tcp_listen_close(void);

/* Tries whether tcp_listen() would succeed. */
opal_verdict tcp_listen_probe(const tcp_address *address);

/* Takes over an unauthenticated socket, and waits for its hello. `at` must outlive the wait. */
void tcp_screen(int fd, const tcp_endpoint *at);

/* link.c */

typedef struct tcp_link {
    opal_peer *peer;
    opal_list connections;
    tcp_connection *writer; /* at most one of these two */
    tcp_call *call;
    uint64_t last_call;  /* the number of the peer's latest call that we accepted */
    tcp_address address; /* from its endpoint address, while peer->link is set */

    bool said_goodbye;
    bool broken;               /* a connection ended with no goodbye */
    bool silent;               /* because its host stopped answering */
    bool gone;                 /* it closed its transport in order, so packets for it are dropped */
    opal_watch *failure_timer; /* a timer that runs between a loss and its report */
    char trouble[384];         /* what was lost, and how */

    opal_map regions; /* that it may read, by id */
    opal_list reads;  /* that await its answer */
} tcp_link;

extern const opal_transport_ops tcp_ops;

/* An authenticated hello arrived on this socket, which the link takes over. */
void tcp_link_hello(const tcp_greeting *hello, int fd, bool on_host);

/* The link's call has made this connection, or has failed. */
void tcp_link_welcomed(tcp_link *link, tcp_connection *connection);
void tcp_link_lose(tcp_link *link, const char *reason);

/* A connection has ended: in order if `reason` is NULL. It has been taken from the link. */
void tcp_link_ended(tcp_link *link, bool was_writer, const char *reason);

/* The peer asks for a region. */
void tcp_link_serve(tcp_link *link, tcp_control request);

/* Takes out the read that this answers, or returns NULL. */
opal_read *tcp_link_take_read(tcp_link *link, tcp_control answer);

#endif
