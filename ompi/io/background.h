/* The I/O thread, which makes the system calls of nonblocking accesses, one job after the other.
 * It exists only while there is work, and for a moment longer. Callers hold the lock. */
#ifndef OMPI_IO_BACKGROUND_H
#define OMPI_IO_BACKGROUND_H

#include "opal/util/list.h"

typedef struct ompi_io_job {
    void (*work)(struct ompi_io_job *job); /* runs without the lock */
    void (*done)(struct ompi_io_job *job); /* runs afterwards, inside progress */
    opal_list link;
} ompi_io_job;

/* Never runs progress. If there can be no thread, it does the work at once. */
void ompi_io_submit(ompi_io_job *job);

/* Whether any job is not done. */
bool ompi_io_is_busy(void);

#endif
