/* The contact point: one address at which a process takes letters from the first MPI call to exit.
 *
 * Letters carry what cannot go through a transport: introductions and shared-memory descriptors.
 * They need no action of the receiver to leave, wait in its mailbox under a key until they are
 * taken, and keep no order. Only the same user's are accepted. Those from other hosts come through
 * the door (opal/oob/listener.h). Callers hold the lock. */
#ifndef OPAL_CONTACT_H
#define OPAL_CONTACT_H

#include <sys/types.h>

#include "opal/util/list.h"

typedef struct opal_address {
    uint64_t host; /* equal for processes that can reach each other's local sockets */
    uint64_t id;
} opal_address;

typedef struct opal_letter {
    opal_list link;
    uint64_t key;
    opal_address from;
    pid_t pid; /* the sender in our PID namespace, or 0 if it is not visible there */
    int fd;    /* or -1; set it to -1 to keep the descriptor */
    size_t bytes;
    _Alignas(8) unsigned char data[]; /* not yet checked */
} opal_letter;

enum { OPAL_LONGEST_LETTER = 1 << 30 };

/* Opens the contact point, the first time. Returns 0 or an errno value. */
int opal_contact_open(void);
OPAL_API const opal_address *opal_contact_self(void);

/* Sends a copy of the data and of `fd` (or -1), now or during later progress. Returns 0, or an
 * errno value if nobody is at the address, which must be on this host. */
OPAL_API int opal_contact_send(const opal_address *to, uint64_t key, const void *data, size_t bytes,
                               int fd);

/* For the door: puts a letter from malloc() into the mailbox, or ends the job with a message. */
void opal_contact_post(opal_letter *letter);
_Noreturn void opal_contact_out_of_descriptors(void);

/* Whether every letter has left. */
bool opal_contact_idle(void);

/* The oldest letter with this key, or NULL. Never runs progress. */
OPAL_API opal_letter *opal_contact_take(uint64_t key);
OPAL_API void opal_letter_free(opal_letter *letter);

/* From now on gives each letter with one of the keys below, waiting ones too, to `reader`, unless
 * that is NULL. The letter is freed afterwards. */
OPAL_API void opal_contact_subscribe(uint64_t key, void (*reader)(opal_letter *letter));

/* The keys that are not hashes or secrets. */
enum {
    OPAL_LETTER_RING = 1,
    OPAL_LETTER_FAREWELL,
    OPAL_LETTER_FALLBACK,
    OPAL_LETTER_OFI,
    OPAL_LETTER_UCX,
    OPAL_LETTER_VERBS,
    OPAL_LETTER_POOL,
    OPAL_LETTER_SUBJECTS
};

/* The number of letters that have ever arrived, so that a poller can tell when to look. */
extern OPAL_API uint64_t opal_contact_arrivals;

/* Whether a process is still at this address on our host. */
OPAL_API bool opal_contact_alive(const opal_address *address);

/* Wakes a process on our host if it sleeps in opal_wait(). */
OPAL_API void opal_contact_ring(const opal_address *address);

#endif
