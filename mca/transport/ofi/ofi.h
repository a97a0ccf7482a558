/* The parts of the libfabric transport. */
#ifndef MCA_TRANSPORT_OFI_OFI_H
#define MCA_TRANSPORT_OFI_OFI_H

#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_rma.h>

#include "mca/common/fabric/fabric.h"
#include "mca/common/fabric/library.h"

/* The rest of libfabric is inline, and calls through its objects. */
#define OFI_FUNCTIONS(X)                                                                           \
    X(fi_version) X(fi_getinfo) X(fi_dupinfo) X(fi_freeinfo) X(fi_fabric) X(fi_strerror)

extern struct ofi_functions {
    OFI_FUNCTIONS(FABRIC_MEMBER)
} lib;

/* provider.c */

/* Offers `try` the providers that may be used, best first, until it accepts one. */
opal_verdict ofi_choose(const char *include, const char *exclude,
                        opal_verdict (*try)(struct fi_info *info));

/* endpoint.c */

opal_verdict ofi_endpoint_open(struct fi_info *info);
void ofi_endpoint_close(void);

#endif
