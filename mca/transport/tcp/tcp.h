/* The parts of the TCP transport.
 *
 * A link holds all the state for one peer. It reads each of its connections and writes to one: a
 * connection that the peer made, or else one that we dial. If both sides dial at once, the process
 * with the greater name takes the other's connection, and its own request is never answered. Dials
 * and connections outlive their link until their output has been sent. */
#ifndef MCA_TRANSPORT_TCP_TCP_H
#define MCA_TRANSPORT_TCP_TCP_H

#include <errno.h>
#include <sys/socket.h>

#include "mca/transport/tcp/wire.h"
#include "opal/oob/network.h"
#include "opal/progress/event.h"
#include "opal/util/counter.h"
#include "opal/util/map.h"

enum { TCP_MILLISECOND = 1000000, TCP_SECOND = 1000 * TCP_MILLISECOND };

/* tcp.c */

extern tcp_address tcp_self;
extern int64_t tcp_eager_limit;
extern opal_counter *tcp_bytes_sent;

/* Opens our service on the process's listener, for other hosts too if the job spans them. */
opal_verdict tcp_listen(void);

/* Whether a socket call that returned this has only to be repeated later. */
static inline bool tcp_must_wait(ssize_t result)
{
    return result < 0 && (errno == EAGAIN || errno == EINTR);
}

/* output.c: frames to send, and loans of the user's memory. A loan leaves in chunks, between which
 * later frames overtake it. Otherwise a request for data would wait behind our own long message,
 * and an exchange would use one direction of the link at a time. A zeroed one is empty. */

typedef struct tcp_output {
    char *bytes;
    size_t sent, filled, capacity;
    struct tcp_loan *first_loan, *last_loan;
    size_t chunk_left;  /* of the first loan's current chunk; 0 between chunks */
    size_t chunk_place; /* where that stands among the bytes */
} tcp_output;

/* Room for a frame, which is added by tcp_output_commit(). Returns where its payload goes. */
void *tcp_output_reserve(tcp_output *output, size_t payload);
void tcp_output_commit(tcp_output *output, tcp_frame frame);
void tcp_output_control(tcp_output *output, tcp_frame_kind kind, tcp_control control);

/* Queues the answer to a read. It is sent in place, until tcp_recall_loans() for its id replaces
 * the unsent part by a copy. */
void tcp_output_lend(tcp_output *output, uint64_t id, const void *start, size_t bytes);
void tcp_recall_loans(uint64_t id);

/* Queues the last frame, which overtakes nothing. */
void tcp_output_goodbye(tcp_output *output);

/* Sends as much as the socket accepts. Returns false, with errno set, if that fails. */
bool tcp_output_send(tcp_output *output, int fd);
void tcp_output_clear(tcp_output *output);

static inline bool tcp_output_empty(const tcp_output *output)
{
    return output->sent == output->filled && !output->first_loan;
}

/* connection.c: a socket whose handshake is over. */

typedef struct tcp_connection {
    struct tcp_link *link; /* NULL once it is closing, when its input is discarded */
    opal_list in_link, in_all, in_bursts;
    int fd;
    opal_watch *watch;
    int watched; /* events */

    bool ours;         /* we dialled */
    uint64_t instance; /* the dialer's, unless it is ours */
    bool heard;        /* a byte has arrived */
    bool on_host;

    tcp_output output;
    uint64_t burst_turn, burst_length;

    char *input;
    size_t input_bytes;
    uint64_t data_left; /* bytes still due after a TCP_FRAME_DATA */
    opal_read *read;    /* the read that receives them, or NULL */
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

/* dial.c: our attempt to make a connection, up to the end of its handshake. */

typedef struct tcp_dial {
    struct tcp_link *link; /* or NULL */
    opal_list in_all;
    opal_connection *handshake;
    int rival; /* the socket of the peer's dial, which gives way to this one, or -1 */
    bool on_host;
    int64_t deadline;  /* until which it keeps the transport from closing */
    tcp_output output; /* leaves after the welcome */
} tcp_dial;

/* Sets link->dial. */
void tcp_dial_start(struct tcp_link *link);

/* Makes the connection the link's writer, with the dial's output, and frees the dial. */
void tcp_dial_succeed(tcp_dial *dial, tcp_connection *connection);

/* Detaches it from its link. If `deliver` is set, it still connects, sends its output and says
 * goodbye. */
void tcp_dial_detach(tcp_dial *dial, bool deliver);

bool tcp_dials_idle(void);
void tcp_dials_close(void);

/* link.c */

typedef struct tcp_link {
    opal_peer *peer;
    opal_list connections;
    tcp_connection *writer; /* at most one of these two */
    tcp_dial *dial;
    uint64_t last_serial; /* of the peer's latest request that we accepted */
    tcp_address address;  /* from its endpoint address, while peer->link is set */
    bool on_host;

    bool said_goodbye;
    bool lost;   /* it has been reported to the failure detector */
    bool silent; /* because its host stopped answering */
    bool gone;   /* it closed its transport in order, so packets for it are dropped */

    opal_map regions; /* that it may read, by id */
    opal_list reads;  /* that await its answer */
} tcp_link;

extern const opal_transport_ops tcp_ops;

opal_incoming_fn tcp_link_accept;

/* The link's dial has failed. */
void tcp_link_unreachable(tcp_link *link, const char *reason);

/* A connection has ended: in order if `reason` is NULL. It has been taken from the link. */
void tcp_link_ended(tcp_link *link, bool was_writer, const char *reason);

/* The peer asks for a region. */
void tcp_link_serve(tcp_link *link, tcp_control request);

/* Our copy of a region's name also counts the bytes that have arrived. */
enum { TCP_REGION_ID, TCP_REGION_ARRIVED };

/* Takes out the read that this answers, or returns NULL. */
opal_read *tcp_link_take_read(tcp_link *link, tcp_control answer);

#endif
