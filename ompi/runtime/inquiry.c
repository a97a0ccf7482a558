/* Versions, the processor's name and the clock. */
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <time.h>

#include "config.h"
#include "generated/session.h"
#include "ompi/core/error.h"
#include "ompi/core/front.h"
#include "opal/util/clock.h"

static const double seconds_per_tick = 1e-9;

int ompi_get_version(int *version, int *subversion)
{
    *version = MPI_VERSION;
    *subversion = MPI_SUBVERSION;
    return MPI_SUCCESS;
}

int ompi_get_library_version(char *version, int *resultlen)
{
    int length = sprintf(version, "%s (MPI %d.%d, %s ABI", PACKAGE_STRING, MPI_VERSION,
                         MPI_SUBVERSION, sonde_abi_name);
    if (strcmp(sonde_abi_name, "standard") == 0)
        length += sprintf(version + length, " %d.%d", MPI_ABI_VERSION, MPI_ABI_SUBVERSION);
    *resultlen = length + sprintf(version + length, ")");
    return MPI_SUCCESS;
}

int ompi_get_processor_name(char *name, int *resultlen)
{
    struct utsname system;
    if (uname(&system) != 0)
        return ompi_error(MPI_ERR_OTHER, "the host has no name: %s", strerror(errno));
    *resultlen = snprintf(name, MPI_MAX_PROCESSOR_NAME, "%s", system.nodename);
    return MPI_SUCCESS;
}

double ompi_wtime(void)
{
    return (double)opal_job_time() * seconds_per_tick;
}

double ompi_wtick(void)
{
    struct timespec step = {.tv_nsec = 1};
    clock_getres(CLOCK_MONOTONIC, &step);
    return (double)step.tv_sec + (double)step.tv_nsec * seconds_per_tick;
}

/* It exists for profilers to intercept. */
int ompi_pcontrol(int level)
{
    return MPI_SUCCESS;
}
