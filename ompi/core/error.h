/* Errors. A function returns MPI_SUCCESS or `ompi_error(class, reason)`, and its entry point passes
 * that to the right handler. The code is the class. Callers hold the lock. */
#ifndef OMPI_CORE_ERROR_H
#define OMPI_CORE_ERROR_H

#include "ompi/core/object.h"

/* The class of a failed copy to or from a device. Transfers have no other error of this class. */
enum { OMPI_ERR_DEVICE = MPI_ERR_OTHER };

/* Records this thread's reason and yields the code. The reason names the argument as the standard
 * does and has no full stop: "root is 9, and the communicator has 4 ranks". */
#define ompi_error(code, ...) (ompi_error_reason(code, __VA_ARGS__), (code))
OPAL_COLD void ompi_error_reason(int code, const char *format, ...) OPAL_PRINTF(2, 3);

/* The reason recorded in this call, or an empty text. It may be an argument of the next
 * ompi_error(). */
const char *ompi_error_last_reason(void);

/* Sends this thread's next raised error to this object's handler, for calls such as MPI_Wait that
 * name no such object. Holds a reference until then. Takes NULL too. */
OPAL_COLD void ompi_error_blame(ompi_object *scope);

/* Calls the handler of `scope`, or MPI_COMM_SELF's or the initial one if that is NULL, without the
 * lock, and returns the code for the user. Only entry points raise. */
OPAL_COLD int ompi_raise(ompi_object *scope, int code, const char *function);

/* The same for a call that takes the handler (NULL if that was bad) of the object it is making. */
OPAL_COLD int ompi_raise_through(ompi_errhandler *handler, ompi_kind kind, int code,
                                 const char *function);

/* Holds the handler of MPI_FILE_NULL, which a new file inherits. */
extern ompi_object ompi_file_null;

/* Checks that a handler suits this kind of object. */
int ompi_errhandler_check(const ompi_errhandler *handler, ompi_kind kind);

/* The handler that MPI_COMM_WORLD, MPI_COMM_SELF and the parent start with; not a new reference. */
ompi_errhandler *ompi_errhandler_initial(void);

/* The calls that communicators, files, sessions and windows share. NULL is MPI_FILE_NULL. */
int ompi_errhandler_create(ompi_kind kind, ompi_callback *function, ompi_errhandler **errhandler);
int ompi_errhandler_get(void *object, ompi_errhandler **errhandler);
int ompi_errhandler_set(void *object, ompi_errhandler *errhandler);
int ompi_errhandler_call(void *object, int errorcode, const char *function);

/* Turns the code that a user's callback returned into this call's error. An unknown code becomes
 * MPI_ERR_OTHER, and MPI_SUCCESS stays. `callback` names the callback for the message. */
int ompi_callback_outcome(int code, const char *callback);

/* Looks up an argument that is checked later, and only if it is significant on this rank. Keeps the
 * last invalid handle of each kind, for ompi_no_object(). */
extern const void *ompi_lost_handles[OMPI_WIN + 1];

static inline void *ompi_lookup_loose(const void *handle, ompi_kind kind)
{
    void *object = ompi_lookup(handle, kind);
    if (OPAL_UNLIKELY(!object))
        ompi_lost_handles[kind] = handle;
    return object;
}

/* The usual bad arguments. Each records the reason and returns the class. */
OPAL_COLD int ompi_not_running(void);
OPAL_COLD int ompi_bad_handle(const char *name, const void *handle, ompi_kind kind);
OPAL_COLD int ompi_no_object(const char *name, ompi_kind kind); /* after ompi_lookup_loose() */
OPAL_COLD int ompi_bad_pointer(const char *name);
OPAL_COLD int ompi_bad_buffer(const char *name);
OPAL_COLD int ompi_negative(int code, const char *name, int64_t value);
OPAL_COLD int ompi_bad_rank(const char *name, int rank, int size);
OPAL_COLD int ompi_uncommitted(const char *name);
#define ompi_bad_count(name, count) ompi_negative(MPI_ERR_COUNT, name, count)
#define ompi_bad_length(name, length) ompi_negative(MPI_ERR_ARG, name, length)

#endif
