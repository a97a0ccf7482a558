/* Small things that several of the dynamic-process calls need. Callers hold the lock. */
#ifndef OMPI_DPM_SUPPORT_H
#define OMPI_DPM_SUPPORT_H

#include "ompi/core/comm.h"

/* Checks the arguments `root` and `comm`, which all members give. */
int ompi_dpm_check_root(int root, const ompi_comm *comm);

/* Waits for every member, so that the root involves no other job unless the communicator works. */
int ompi_dpm_gather_members(ompi_comm *comm);

/* Looks up an info argument that is significant only at the root. MPI_INFO_NULL gives NULL. */
int ompi_dpm_root_info(MPI_Info handle, const char *name, const ompi_info **info);

/* Runs progress until a descriptor has these events (see opal/progress/event.h) and returns true,
 * or until `timeout` ns have passed (0: no limit). */
bool ompi_dpm_await_descriptor(int fd, int events, int64_t timeout);

#endif
