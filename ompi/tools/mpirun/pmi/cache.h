/* The values that ranks put, such as their addresses. Each goes to mpirun. A daemon fetches one
 * from its parent when a rank or a child first asks for it, and keeps it for the next. */
#ifndef OMPI_TOOLS_MPIRUN_PMI_CACHE_H
#define OMPI_TOOLS_MPIRUN_PMI_CACHE_H

#include "ompi/tools/mpirun/pmi/connection.h"

/* The commands sonde_put, get and sonde_await. A client may have many gets under way, and they are
 * answered in order. */
void cache_put(connection *client, const opal_pmi_line *line);
void cache_get(connection *client, const opal_pmi_line *line);
void cache_await(connection *client, const opal_pmi_line *line);

/* The messages GET and VALUE. */
void cache_take_get(message *in);
void cache_take_value(message *in);

/* Repeats the open questions, for a new parent. */
void cache_ask_again(void);

void cache_forget(connection *client);
void cache_clear(local_job *job);

#endif
