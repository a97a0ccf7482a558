/* Error codes, their classes and texts, and each thread's last reason. Callers hold the lock. */
#ifndef OMPI_CORE_ERROR_CODE_H
#define OMPI_CORE_ERROR_CODE_H

#include "ompi/core/object.h"

/* The largest class, the user's included: the value of the attribute MPI_LASTUSEDCODE. */
extern int ompi_last_used_class;

bool ompi_is_error_code(int code);

/* Describes any code, valid or not, for a message. The caller frees the result. */
char *ompi_error_describe(int code);

/* This thread's last reason if it was given for this code, or else NULL. */
const char *ompi_reason_for(int code);
void ompi_reason_forget(void);

/* Ties the reason to the error being raised, so that a later error without one does not show it. */
void ompi_reason_raise(void);

/* For MPI_ERR_IN_STATUS, the code of the request that failed; otherwise the code itself. */
int ompi_error_cause(int code);

/* The exit status of a job that ends with this code. It is 0 only if the code is. */
static inline int ompi_exit_status(int code)
{
    return code != 0 && (code & 0xff) == 0 ? 1 : code & 0xff;
}

/* What a kind of object is called in a message, such as "communicator". */
const char *ompi_kind_noun(ompi_kind kind);
const void *ompi_null_handle(ompi_kind kind);

#endif
