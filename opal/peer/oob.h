/* What the table of peers needs of out-of-band messages. Private; callers hold the lock. */
#ifndef OPAL_PEER_OOB_H
#define OPAL_PEER_OOB_H

#include "opal/peer/peer.h"

/* Publishes our out-of-band address to the job, once. Unlike an endpoint address, it never goes
 * stale. */
void opal_peer_publish_whereabouts(void);

/* Cancels the messages from opal_peer_post() that are still under way to a peer. */
void opal_peer_recall_messages(const opal_peer *peer);

/* Runs progress until a rank of this job has started MPI. If it has ended instead, it is marked as
 * failed, or the launcher ends the job. */
void opal_peer_await_start(opal_peer *peer);

#endif
