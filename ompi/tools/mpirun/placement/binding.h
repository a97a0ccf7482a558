/* Which processors the ranks of one host get. */
#ifndef OMPI_TOOLS_MPIRUN_PLACEMENT_BINDING_H
#define OMPI_TOOLS_MPIRUN_PLACEMENT_BINDING_H

#include "ompi/tools/mpirun/placement/policy.h"

typedef struct rank_binding {
    int location; /* a hardware thread where the rank was mapped, even if it is not bound */
    char *cpus;   /* to free(), or NULL if it is not bound */
} rank_binding;

/* The part of a host that the policy's lists of processors leave, or NULL if they leave nothing. */
const host_hardware *binding_usable(const placement_policy *policy, const host_hardware *whole);

/* How many ranks a host takes under ppr, PE=N or a list of processors; otherwise 0. */
int binding_capacity(const placement_policy *policy, const host_hardware *usable);

/* Fills in `count` bindings, in the order of mapping. */
opal_verdict binding_assign(const placement_policy *policy, const host_hardware *whole, int count,
                            rank_binding *bindings);

#endif
