/* MPI_Comm_accept, MPI_Comm_connect and MPI_Comm_disconnect. */
#include <stdlib.h>

#include "generated/dpm.h"
#include "ompi/comm/life.h"
#include "ompi/core/error.h"
#include "ompi/core/info.h"
#include "ompi/dpm/handshake.h"
#include "ompi/dpm/support.h"
#include "ompi/ft/ft.h"
#include "ompi/p2p/p2p.h"
#include "opal/param/param.h"

enum { LONGEST_TIMEOUT = 1000000000 }; /* seconds; more would overflow the clock */

static int64_t connect_timeout;

static const opal_param params[] = {
    {"dpm_connect_timeout", OPAL_PARAM_INT, &connect_timeout, "3600", .min = 0,
     .max = LONGEST_TIMEOUT, .unit = "seconds", .level = 4,
     .help = "How long MPI_Comm_connect waits to be accepted, unless its info has a timeout. "
             "0 is for ever"},
    {0}};
OPAL_CORE_PARAMS(params)

/* The end of the time that the info key "timeout" gives, or else `seconds`; 0 if there is none. */
static int read_deadline(MPI_Info handle, double seconds, int64_t *deadline)
{
    const ompi_info *info;
    int error = ompi_dpm_root_info(handle, "info", &info);
    const char *text = ompi_info_value(info, "timeout");
    if (error)
        return error;
    if (text) {
        char *end;
        seconds = strtod(text, &end);
        if (end == text || *end || !(seconds >= 0))
            return ompi_error(MPI_ERR_INFO_VALUE, "timeout is \"%.40s\", not a number of seconds",
                              text);
    }
    if (seconds > 0)
        *deadline = opal_now() + (int64_t)(OPAL_MIN(seconds, LONGEST_TIMEOUT) * 1e9);
    return MPI_SUCCESS;
}

static ompi_leader_exchange lead(const char *port_name, MPI_Info info, ompi_comm *comm,
                                 bool accepting)
{
    ompi_port port;
    int64_t deadline = 0;
    int error = ompi_port_from_argument(&port, port_name);
    if (!error && accepting)
        error = ompi_port_check_ours(&port);
    if (!error)
        error = read_deadline(info, accepting ? 0 : (double)connect_timeout, &deadline);
    if (error)
        return (ompi_leader_exchange){.error = error};
    ompi_leader_exchange leader_exchange = ompi_leader_exchange_begin(comm);
    ompi_deadline patience = {.deadline = deadline, .comm = comm};
    if (accepting)
        ompi_handshake_accept(&leader_exchange, &port, patience);
    else
        ompi_handshake_connect(&leader_exchange, &port, patience);
    return leader_exchange;
}

static int meet(const char *port_name, MPI_Info info, int root, ompi_comm *comm, bool accepting,
                ompi_comm **newcomm)
{
    int error = ompi_dpm_check_root(root, comm);
    if (error || (error = ompi_dpm_gather_members(comm)))
        return error;
    ompi_leader_exchange_await_group(comm);
    ompi_leader_exchange leader_exchange = {0};
    if (comm->rank == root)
        leader_exchange = lead(port_name, info, comm, accepting);
    return ompi_leader_exchange_conclude(&leader_exchange, comm, root, newcomm);
}

int ompi_comm_accept(const char *port_name, MPI_Info info, int root, ompi_comm *comm,
                     ompi_comm **newcomm)
{
    return meet(port_name, info, root, comm, true, newcomm);
}

int ompi_comm_connect(const char *port_name, MPI_Info info, int root, ompi_comm *comm,
                      ompi_comm **newcomm)
{
    return meet(port_name, info, root, comm, false, newcomm);
}

/* The communicator is freed even if the barrier fails, since a dead peer will never join one. */
int ompi_comm_disconnect(ompi_comm **comm)
{
    int error = ompi_comm_wind_down(*comm);
    if (error)
        return error;
    ompi_p2p_drain(*comm);
    error = ompi_ft_barrier(*comm);
    ompi_comm_withdraw(*comm);
    *comm = NULL;
    return error;
}
