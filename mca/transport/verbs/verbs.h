/* The parts of the verbs transport. */
#ifndef MCA_TRANSPORT_VERBS_VERBS_H
#define MCA_TRANSPORT_VERBS_VERBS_H

#include <infiniband/verbs.h>

#include "mca/common/fabric/fabric.h"
#include "mca/common/fabric/library.h"

/* The header makes macros of some of these names, so their calls need parentheses. */
/* clang-format off */
#define VERBS_FUNCTIONS(X)                                                                         \
    X(ibv_get_device_list) X(ibv_free_device_list) X(ibv_open_device) X(ibv_close_device)          \
    X(ibv_query_device) X(ibv_query_port) X(_ibv_query_gid_ex) X(ibv_alloc_pd) X(ibv_dealloc_pd)   \
    X(ibv_reg_mr) X(ibv_dereg_mr) X(ibv_create_comp_channel) X(ibv_destroy_comp_channel)           \
    X(ibv_create_cq) X(ibv_resize_cq) X(ibv_destroy_cq) X(ibv_get_cq_event) X(ibv_ack_cq_events)   \
    X(ibv_create_srq) X(ibv_destroy_srq) X(ibv_create_qp) X(ibv_modify_qp) X(ibv_destroy_qp)       \
    X(ibv_wc_status_str)
/* clang-format on */

extern struct verbs_functions {
    VERBS_FUNCTIONS(FABRIC_MEMBER)
} lib;

enum { VERBS_SHARED_RECEIVES = 128, VERBS_OWN_RECEIVES = 16 };

/* Where a port is, and what it can do. */
typedef struct verbs_address {
    uint8_t gid[16];
    uint16_t lid;
    uint8_t mtu;   /* an enum ibv_mtu */
    uint8_t reads; /* that a queue pair may have under way, in either direction */
} verbs_address;

/* verbs.c */

extern struct verbs_port {
    struct ibv_context *context;
    struct ibv_pd *domain;
    struct ibv_comp_channel *channel;
    struct ibv_cq *completions;
    struct ibv_srq *shared; /* NULL: each queue pair has receives of its own */
    uint8_t number, gid_index;
    bool is_ethernet;
    verbs_address address;
} verbs_port;

/* pair.c */

/* Fills the shared receive queue, if there is one, and tries a queue pair. */
opal_verdict verbs_start(void);

#endif
