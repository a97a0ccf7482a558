/* Lines of the PMI-1 wire protocol, for both ends: "cmd=NAME KEY=VALUE ...\n".
 *
 * Our launcher adds these commands, and says so by setting SONDE_LAUNCHER=ADDRESS,PID,JOB. ADDRESS
 * names its listening socket. HEX is a text or bytes in hexadecimal.
 *
 *   From a rank                                 The answer
 *   sonde_claim job= rank=                      sonde_claimed rc=   (first, on a new connection)
 *   sonde_init                                  sonde_welcome job= appnum= universe= local= ft=
 *                                               parent=HEX
 *   sonde_open, sonde_close                     none; an exit between the two is a failure
 *   sonde_world open=                           none; whether that is through MPI_Init
 *   sonde_alone is=                             none; whether it has let go of all other jobs
 *   sonde_put key= value=                       none
 *   sonde_await ticket= rank= key=              sonde_answer ticket= rc= value=
 *   sonde_spawn ticket= ... (see pm_spawn.c)    sonde_answer ticket= rc= job= reason=HEX
 *   sonde_running ticket= job=                  sonde_answer ticket= rc=
 *   sonde_blocked wait= seconds= jobs=HEX       none (see mpirun/job/stall.c)
 *   sonde_state ticket= state=HEX               none; it answers "sonde_query ticket="
 *   abort exitcode= text=HEX                    none
 *
 * The launcher may send sonde_query, "sonde_died job= rank=" and "sonde_end status=" at any time.
 */
#ifndef OPAL_PMI_WIRE_H
#define OPAL_PMI_WIRE_H

#include <event2/buffer.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "opal/util/base.h"

/* A spawn request holds a whole environment and command line. */
enum { OPAL_PMI_LINE_MAX = 16 * OPAL_MIB };

/* Where "mpirun --serve" finds its connection to the process that started it. */
enum { OPAL_PMI_SERVED_FD = 3 };

typedef struct opal_pmi_line {
    char *text; /* the words, each ended by a null byte; released with free() */
    size_t length;
} opal_pmi_line;

OPAL_API struct evbuffer *opal_pmi_buffer(void) __attribute__((returns_nonnull));

/* Appends what a socket holds, without waiting. Returns the number of bytes, or -1 at the end of
 * the stream, on an error, or when a line is too long. */
OPAL_API ssize_t opal_pmi_receive(int fd, struct evbuffer *input);

/* Removes the first line, if it is complete. */
OPAL_API bool opal_pmi_take(struct evbuffer *input, opal_pmi_line *line);

/* The word after `word`, or the first if that is NULL; NULL after the last. */
OPAL_API const char *opal_pmi_next(const opal_pmi_line *line, const char *word);

/* What follows "KEY=" in this word, or in the line's first such word; otherwise NULL. */
OPAL_API const char *opal_pmi_value(const char *word, const char *key);
OPAL_API const char *opal_pmi_field(const opal_pmi_line *line, const char *key);

OPAL_API bool opal_pmi_is(const opal_pmi_line *line, const char *command);

/* A decimal number, or `fallback` if the text is NULL or anything else. */
OPAL_API int opal_pmi_integer(const char *text, int fallback);
OPAL_API int opal_pmi_number(const opal_pmi_line *line, const char *key, int fallback);

/* The name of a job, which travels in hexadecimal, or 0. */
OPAL_API uint64_t opal_pmi_job(const opal_pmi_line *line);

/* Fills in the abstract address of a launcher's listening socket, and returns its length. */
OPAL_API socklen_t opal_pmi_address(uint64_t address, struct sockaddr_un *name);

/* Holds, until exit, a name that only one process on the host can have. False if one has it. */
OPAL_API bool opal_pmi_claim_name(uint64_t name);

/* The credentials of a Unix socket's peer. The pid is 0 if it is outside our PID namespace, and -1
 * if `fd` is not a socket. */
OPAL_API struct ucred opal_pmi_peer(int fd);

#endif
