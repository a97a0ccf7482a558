/* Collectives across hosts, in which only one rank of each host uses the network. Private to
 * ompi/coll. Each stage is a flat algorithm among a team: our host's ranks, or the hosts' leaders.
 */
#ifndef OMPI_COLL_HIERARCHY_H
#define OMPI_COLL_HIERARCHY_H

#include "ompi/coll/schedule.h"

/* The hosts of a group's members. A host's lowest rank is its leader, and hosts are numbered in the
 * order of their leaders. */
typedef struct coll_hosts {
    int count;
    bool consecutive; /* each host has consecutive ranks */
    int local_count, local_rank;
    int *leaders, *locals;
    int host_of[];
} coll_hosts;

/* NULL if the group is on one host, or has one rank on each. All members get the same answer, with
 * no message. It lasts as long as the group. */
const coll_hosts *coll_hosts_of(ompi_group *group);

/* These are for a schedule whose `hosts` is set, and mean the same as the flat versions. A
 * dissemination needs consecutive ranks, and so does a reduction that does not commute. */
void coll_plan_barrier_by_host(coll_schedule *schedule);
void coll_plan_bcast_by_host(coll_schedule *schedule, coll_data data, int root);
void coll_plan_reduce_by_host(coll_schedule *schedule, coll_data in, coll_data out, int root);
void coll_plan_disseminate_by_host(coll_schedule *schedule, const coll_row *row);

#endif
