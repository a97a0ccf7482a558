/* The queue of what a socket has yet to take. */
#include <stdlib.h>
#include <string.h>

#include "mca/transport/tcp/tcp.h"

typedef struct tcp_loan {
    struct tcp_loan *next; /* in its output */
    opal_list in_all;
    uint64_t id;
    size_t place; /* among the output's bytes */
    const char *start;
    size_t bytes;
    void *copy; /* which `start` points into, after a recall */
} tcp_loan;

static opal_list loans = OPAL_LIST_INIT(loans);

static void make_room(tcp_output *output, size_t bytes)
{
    size_t spent = output->sent & ~(size_t)7; /* frames stay aligned */
    if (spent) {
        output->filled -= spent;
        output->sent -= spent;
        memmove(output->bytes, output->bytes + spent, output->filled);
        for (tcp_loan *loan = output->first_loan; loan; loan = loan->next)
            loan->place -= spent;
    }
    if (output->filled + bytes > output->capacity) {
        output->capacity = OPAL_MAX(2 * output->capacity, output->filled + bytes);
        output->bytes = opal_resize(output->bytes, output->capacity, 1);
    }
}

void *tcp_output_reserve(tcp_output *output, size_t payload)
{
    size_t bytes = tcp_frame_bytes(payload);
    if (OPAL_UNLIKELY(output->filled + bytes > output->capacity))
        make_room(output, bytes);
    char *frame = output->bytes + output->filled;
    memset(frame + bytes - 8, 0, 8); /* the padding */
    return frame + sizeof(tcp_frame);
}

void tcp_output_commit(tcp_output *output, tcp_frame frame)
{
    OPAL_ASSERT(output->filled % 8 == 0);
    OPAL_ASSERT(output->filled + tcp_frame_bytes(frame.bytes) <= output->capacity);
    memcpy(output->bytes + output->filled, &frame, sizeof frame);
    output->filled += tcp_frame_bytes(frame.bytes);
    tcp_bytes_sent->value += tcp_frame_bytes(frame.bytes);
}

void tcp_output_control(tcp_output *output, tcp_frame_kind kind, tcp_control control)
{
    memcpy(tcp_output_reserve(output, sizeof control), &control, sizeof control);
    tcp_output_commit(output, (tcp_frame){.kind = kind, .bytes = sizeof control});
}

void tcp_output_lend(tcp_output *output, uint64_t id, const void *start, size_t bytes)
{
    if (bytes == 0)
        return;
    tcp_loan *loan = opal_alloc(1, sizeof *loan);
    *loan = (tcp_loan){.id = id, .place = output->filled, .start = start, .bytes = bytes};
    opal_list_append(&loans, &loan->in_all);
    OPAL_ASSERT(!output->first_loan || output->last_loan->place <= loan->place);
    if (output->first_loan)
        output->last_loan->next = loan;
    else
        output->first_loan = loan;
    output->last_loan = loan;
    tcp_bytes_sent->value += bytes;
}

/* This finds a loan only when a send is abandoned, since the peer otherwise has the bytes by
 * then. */
void tcp_recall_loans(uint64_t id)
{
    OPAL_LIST_EACH (loan, &loans, tcp_loan, in_all) {
        if (loan->id == id) {
            loan->copy = memcpy(opal_resize(NULL, loan->bytes, 1), loan->start, loan->bytes);
            loan->start = loan->copy;
            opal_list_remove(&loan->in_all);
        }
    }
}

static void drop_first_loan(tcp_output *output)
{
    tcp_loan *loan = output->first_loan;
    output->first_loan = loan->next;
    opal_list_remove(&loan->in_all);
    free(loan->copy);
    free(loan);
}

/* Where the frames before the first loan end. */
static size_t frames_end(const tcp_output *output)
{
    return output->first_loan ? output->first_loan->place : output->filled;
}

/* Sends the frames and then the loan, and returns as send() does. */
static ssize_t send_with_loan(tcp_output *output, int fd, size_t frame_bytes)
{
    tcp_loan *loan = output->first_loan;
    struct iovec parts[] = {{output->bytes + output->sent, frame_bytes},
                            {(void *)loan->start, loan->bytes}};
    ssize_t taken = sendmsg(fd, &(struct msghdr){.msg_iov = parts, .msg_iovlen = 2}, MSG_NOSIGNAL);
    if (taken > (ssize_t)frame_bytes) {
        OPAL_ASSERT(taken - frame_bytes <= loan->bytes);
        loan->start += taken - frame_bytes;
        loan->bytes -= taken - frame_bytes;
    }
    return taken;
}

bool tcp_output_send(tcp_output *output, int fd)
{
    while (!tcp_output_empty(output)) {
        const tcp_loan *loan = output->first_loan;
        OPAL_ASSERT(output->sent <= frames_end(output) && frames_end(output) <= output->filled);
        size_t frame_bytes = frames_end(output) - output->sent;
        ssize_t taken = loan ? send_with_loan(output, fd, frame_bytes)
                             : send(fd, output->bytes + output->sent, frame_bytes, MSG_NOSIGNAL);
        if (taken < 0)
            return tcp_must_wait(taken);
        output->sent += OPAL_MIN((size_t)taken, frame_bytes);
        if ((size_t)taken < frame_bytes || (loan && loan->bytes))
            return true;
        if (loan)
            drop_first_loan(output);
    }
    output->sent = output->filled = 0;
    return true;
}

void tcp_output_clear(tcp_output *output)
{
    while (output->first_loan)
        drop_first_loan(output);
    free(output->bytes);
    *output = (tcp_output){0};
}
