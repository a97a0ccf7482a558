/* Passes messages through mailboxes, and matches them by their routes. */
#include "ompi/coll/mailbox.h"

#include <stdlib.h>

#include "ompi/datatype/device.h"
#include "opal/progress/lock.h"
#include "opal/util/copy.h"
#include "opal/util/counter.h"
#include "opal/util/message.h"

/* A cell's header has the key of the route in its upper bits, then one of these, and then the
 * length of a message that is in the cell or its slot. */
typedef enum cell_kind { SHORT = 1, IN_POOL, FOLLOWS } cell_kind;

enum { KIND_SHIFT = 12, KEY_SHIFT = KIND_SHIFT + 2, LENGTH_MASK = (1 << KIND_SHIFT) - 1 };

/* The payload of a cell whose message is in the pool. */
typedef struct block_name {
    uint32_t ticket, bytes;
} block_name;

typedef struct unexpected {
    struct unexpected *next; /* with the same key */
    uint64_t header;
    char payload[];
} unexpected;

static opal_list active = OPAL_LIST_INIT(active);
static bool polling;
static opal_counter *passed;

__attribute__((constructor)) static void make_counter(void)
{
    passed = opal_counter_named("coll_shared_meetings", OPAL_COUNTER_TOTAL,
                                "Messages of collectives that were sent through mailboxes");
}

/* Contexts are random, so two routes share a key about as seldom as two contexts clash. */
static inline uint64_t key_of(const coll_message *message)
{
    return (message->route->comm->context >> KEY_SHIFT) ^ (uint64_t)message->route->tag;
}

static inline coll_message *first_of(const opal_list *queue)
{
    return OPAL_CONTAINER(queue->next, coll_message, link);
}

static inline void dequeue(coll_message *message)
{
    opal_list_remove(&message->link);
    if (message->route->owner)
        coll_wake(message->route->owner);
}

/* Where the payload of the next cell is. */
static inline char *payload_of(const coll_direction *direction, size_t length)
{
    return length <= COLL_CELL_BYTES ? direction->cells[direction->next].payload
                                     : direction->slots[direction->next];
}

/* Sending */

static inline bool has_room(const coll_mailbox *mailbox)
{
    /* The acquire pairs with the store in free_cell(). */
    return !atomic_load_explicit(&mailbox->out.cells[mailbox->out.next].header,
                                 memory_order_acquire);
}

/* Point-to-point messages know how to move device memory, and to pass on its faults. */
static inline bool needs_request(const coll_message *message)
{
    coll_data data = message->data;
    return message->error || (OPAL_UNLIKELY(opal_accelerator) && coll_bytes(data) &&
                              opal_on_device(ompi_displace(data.buffer, data.type->true_lb)));
}

static inline void pack(void *to, coll_data data, int64_t bytes)
{
    const void *plain = coll_plain(data);
    if (plain)
        opal_copy(to, plain, bytes);
    else if (bytes)
        ompi_gather_bytes(to, data.buffer, data.type, 0, bytes);
}

static inline void wake_peer(const coll_mailbox *mailbox)
{
    if (OPAL_UNLIKELY(opal_sleep_flag_take(&mailbox->theirs->sleeping)))
        opal_oob_wake(&mailbox->address);
}

static inline void write_cell(coll_mailbox *mailbox, coll_message *message)
{
    coll_direction *out = &mailbox->out;
    int64_t bytes = coll_bytes(message->data);
    uint64_t header = key_of(message) << KEY_SHIFT;
    message->request = &ompi_request_done;
    if (message->loan.segment) {
        block_name name = {message->loan.ticket, message->loan.bytes};
        memcpy(payload_of(out, sizeof name), &name, sizeof name);
        header |= IN_POOL << KIND_SHIFT | sizeof name;
    } else if (bytes > COLL_SLOT_BYTES || needs_request(message)) {
        coll_post_send(message);
        header |= FOLLOWS << KIND_SHIFT;
    } else {
        pack(payload_of(out, bytes), message->data, bytes);
        header |= SHORT << KIND_SHIFT | bytes;
    }
    /* The release pairs with the acquire in read_cells(). */
    atomic_store_explicit(&out->cells[out->next].header, header, memory_order_release);
    out->next ^= 1;
    passed->value++;
    wake_peer(mailbox);
}

static int write_cells(coll_mailbox *mailbox)
{
    int written = 0;
    for (; !opal_list_empty(&mailbox->out.queue) && has_room(mailbox); written++) {
        coll_message *message = first_of(&mailbox->out.queue);
        dequeue(message);
        write_cell(mailbox, message);
    }
    return written;
}

static void fill_block(coll_message *message, const coll_message *previous)
{
    if (previous && previous->loan.segment) {
        message->loan = previous->loan;
        coll_pool_add_reader(message->loan);
        return;
    }
    int64_t bytes = coll_bytes(message->data);
    message->loan = coll_pool_lend(bytes, message->route->comm);
    if (!message->loan.segment)
        return;
    bool unlocked = opal_unlocked_begin(bytes);
    pack(coll_loan_data(message->loan), message->data, bytes);
    opal_unlocked_end(unlocked);
}

/* Receiving */

static inline void deliver(coll_mailbox *mailbox, coll_message *message, uint64_t header,
                           const char *payload)
{
    cell_kind kind = header >> KIND_SHIFT & 3;
    message->request = &ompi_request_done;
    if (OPAL_LIKELY(kind == SHORT)) {
        coll_data data = message->data;
        int64_t length = header & LENGTH_MASK, bytes = OPAL_MIN(length, coll_bytes(data));
        void *plain = coll_plain(data);
        if (OPAL_LIKELY(plain)) {
            opal_copy(plain, payload, bytes);
        } else if (bytes) {
            ompi_scatter_bytes(payload, (void *)data.buffer, data.type, 0, bytes);
            message->error = ompi_device_error();
        }
        if (OPAL_UNLIKELY(bytes < length))
            message->error = MPI_ERR_TRUNCATE;
    } else if (kind == IN_POOL) {
        block_name name;
        memcpy(&name, payload, sizeof name);
        message->loan = (coll_loan){mailbox->theirs, name.ticket, name.bytes};
        if (!coll_loan_is_valid(message->loan))
            opal_fatal("found the shared memory of its collectives overwritten.");
    } else {
        coll_post_recv(message);
    }
}

static void hold_unexpected(coll_mailbox *mailbox, uint64_t header, const char *payload)
{
    size_t length = header & LENGTH_MASK;
    unexpected *held = opal_resize(NULL, 1, sizeof *held + length);
    *held = (unexpected){.header = header};
    memcpy(held->payload, payload, length);
    unexpected *last = opal_map_get(&mailbox->unexpected, header >> KEY_SHIFT);
    if (!last) {
        opal_map_put(&mailbox->unexpected, header >> KEY_SHIFT, held);
        return;
    }
    while (last->next)
        last = last->next;
    last->next = held;
}

static bool take_unexpected(coll_mailbox *mailbox, coll_message *message)
{
    unexpected *held = opal_map_get(&mailbox->unexpected, key_of(message));
    if (!held)
        return false;
    if (held->next)
        opal_map_put(&mailbox->unexpected, key_of(message), held->next);
    else
        opal_map_remove(&mailbox->unexpected, key_of(message));
    deliver(mailbox, message, held->header, held->payload);
    free(held);
    return true;
}

static inline coll_message *find_receive(coll_mailbox *mailbox, uint64_t key)
{
    OPAL_LIST_EACH (message, &mailbox->in.queue, coll_message, link)
        if (key_of(message) == key)
            return message;
    return NULL;
}

static inline void free_cell(coll_mailbox *mailbox)
{
    coll_direction *in = &mailbox->in;
    atomic_store(&in->cells[in->next].header, 0);
    in->next ^= 1;
    /* Only a sender that has filled both cells can be waiting for this one. */
    if (atomic_load(&in->cells[in->next].header))
        wake_peer(mailbox);
}

/* Cells stay where they are while no receive waits, which holds the sender back. */
static inline int read_cells(coll_mailbox *mailbox)
{
    coll_direction *in = &mailbox->in;
    int read = 0;
    for (; !opal_list_empty(&in->queue); read++) {
        /* The acquire pairs with the release in write_cell(). */
        uint64_t header = atomic_load_explicit(&in->cells[in->next].header, memory_order_acquire);
        if (!header)
            break;
        const char *payload = payload_of(in, header & LENGTH_MASK);
        coll_message *message = find_receive(mailbox, header >> KEY_SHIFT);
        if (OPAL_LIKELY(message)) {
            dequeue(message);
            deliver(mailbox, message, header, payload);
        } else {
            hold_unexpected(mailbox, header, payload);
        }
        free_cell(mailbox);
    }
    return read;
}

/* Progress */

static int poll_mailboxes(void);

static int64_t arm(bool sleeping)
{
    if (sleeping)
        opal_sleep_flag_raise(&coll_own_segment->sleeping);
    else if (atomic_load(&coll_own_segment->sleeping))
        atomic_store(&coll_own_segment->sleeping, 0);
    return 0;
}

static const opal_poller poller = {.poll = poll_mailboxes, .arm = arm};

static int poll_mailboxes(void)
{
    enum { IDLE_TURNS = 64 }; /* so that a loop of collectives does not add it each time */
    static int idle;
    if (opal_list_empty(&active)) {
        if (++idle >= IDLE_TURNS) {
            arm(false);
            opal_poller_remove(&poller);
            polling = false;
        }
        return 0;
    }
    int events = idle = 0;
    OPAL_LIST_EACH (mailbox, &active, coll_mailbox, in_active) {
        events += write_cells(mailbox) + read_cells(mailbox);
        if (opal_list_empty(&mailbox->out.queue) && opal_list_empty(&mailbox->in.queue))
            opal_list_remove(&mailbox->in_active);
    }
    return events;
}

static inline void activate(coll_mailbox *mailbox)
{
    if (opal_list_empty(&mailbox->in_active))
        opal_list_append(&active, &mailbox->in_active);
    if (OPAL_UNLIKELY(!polling))
        opal_poller_add(&poller);
    polling = true;
}

void coll_mailbox_send(coll_mailbox *mailbox, coll_message *message, const coll_message *previous)
{
    if (coll_bytes(message->data) > COLL_SLOT_BYTES && !needs_request(message))
        fill_block(message, previous);
    bool connected = mailbox->state == COLL_CONNECTED;
    if (OPAL_LIKELY(connected && opal_list_empty(&mailbox->out.queue) && has_room(mailbox))) {
        write_cell(mailbox, message);
        return;
    }
    opal_list_append(&mailbox->out.queue, &message->link);
    if (mailbox->state != COLL_CONNECTING) /* it may have been refused while the lock was free */
        coll_mailbox_resume(mailbox);
}

void coll_mailbox_recv(coll_mailbox *mailbox, coll_message *message)
{
    if (OPAL_UNLIKELY(mailbox->unexpected.count) && take_unexpected(mailbox, message))
        return;
    opal_list_append(&mailbox->in.queue, &message->link);
    if (OPAL_UNLIKELY(mailbox->state == COLL_CONNECTING))
        return;
    if (read_cells(mailbox) && OPAL_UNLIKELY(opal_sleeping_threads))
        opal_wake_threads();
    if (!message->request)
        activate(mailbox);
}

void coll_mailbox_cancel(coll_message *message)
{
    opal_list_remove(&message->link);
    message->request = &ompi_request_done;
    if (message->loan.segment)
        coll_loan_return(&message->loan);
}

static void post_all(opal_list *queue, void (*post)(coll_message *message))
{
    OPAL_LIST_EACH (message, queue, coll_message, link) {
        dequeue(message);
        if (message->loan.segment)
            coll_loan_return(&message->loan);
        post(message);
    }
}

void coll_mailbox_resume(coll_mailbox *mailbox)
{
    if (mailbox->state == COLL_REFUSED) {
        post_all(&mailbox->out.queue, coll_post_send);
        post_all(&mailbox->in.queue, coll_post_recv);
        return;
    }
    if (write_cells(mailbox) && opal_sleeping_threads)
        opal_wake_threads();
    activate(mailbox);
}
