/* The PMI-1 server, with the extensions that opal/pmi/wire.h lists. */
#ifndef OMPI_TOOLS_MPIRUN_PMI_SERVER_H
#define OMPI_TOOLS_MPIRUN_PMI_SERVER_H

#include "ompi/tools/mpirun/pmi/connection.h"

/* Acts on one unchecked line. Returns false if the connection should be closed. */
bool server_handle(connection *client, const opal_pmi_line *line);

/* Drops every reference to a connection that is closing. */
void server_forget(connection *client);

/* The messages DIED and REPLY. */
void server_take_death(message *in);
void server_take_reply(message *in);

#endif
