/* Notices a job that uses TCP although it has a faster network, and says so once. */
#ifndef OPAL_PEER_FALLBACK_H
#define OPAL_PEER_FALLBACK_H

#include "opal/peer/peer.h"

typedef struct opal_device_list {
    char names[128]; /* with commas between them; empty if there is none */
} opal_device_list;

/* The host's RDMA, EFA and Slingshot devices, as the kernel lists them. Loads no library. */
OPAL_API opal_device_list opal_fabric_devices(void);

/* The rest is for this folder. From now on, forwards other ranks' reports towards rank 0. */
void opal_fallback_listen(void);

/* Notes that we reach this peer, which is on another host, through TCP. */
void opal_fallback_note(opal_peer *peer);

/* Whether no report is still being sent. */
bool opal_fallback_idle(void);

#endif
