/* What the table of peers needs of the letters to them. Private; callers hold the lock. */
#ifndef OPAL_PEER_OOB_H
#define OPAL_PEER_OOB_H

#include "opal/peer/peer.h"

/* Tells the job, once, where this process takes letters. Unlike a card, that never goes stale. */
void opal_peer_publish_whereabouts(void);

/* Calls back what opal_peer_post() still has under way to a peer. */
void opal_peer_recall_messages(const opal_peer *peer);

/* Runs progress until a rank of this job has started MPI. If it has ended instead, it fails, or the
 * launcher ends the job. */
void opal_peer_await_start(opal_peer *peer);

#endif
