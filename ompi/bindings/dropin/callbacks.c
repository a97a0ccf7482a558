/* Calls the program's functions for attributes, generalized requests and data representations. */
#include <stdlib.h>

#include "ompi/bindings/dropin/special.h"

typedef int copy_function(their_handle object, int keyval, void *state, void *value, void **copy,
                          int *flag);
typedef int delete_function(their_handle object, int keyval, void *value, void *state);

static int copy_attribute(const ompi_key *key, void *object, void *value, void **copy, int *flag)
{
    int code = ((copy_function *)key->copy)(handle_for(object), their_keyval(key->keyval),
                                            key->extra_state, value, copy, flag);
    return own_errorcode(code);
}

static int delete_attribute(const ompi_key *key, void *object, void *value)
{
    int code = ((delete_function *)key->erase)(handle_for(object), their_keyval(key->keyval), value,
                                               key->extra_state);
    return own_errorcode(code);
}

const ompi_key_trampolines dropin_trampolines = {copy_attribute, delete_attribute};

typedef struct grequest {
    int (*query)(void *state, their_status *status);
    MPI_Grequest_free_function *release;
    MPI_Grequest_cancel_function *cancel;
    void *state;
} grequest;

static int query_request(void *state, MPI_Status *status)
{
    const grequest *user = state;
    their_status theirs = {0};
    store_status(status, &theirs);
    int code = user->query ? user->query(user->state, &theirs) : MPI_SUCCESS;
    own_status(status, &theirs);
    status->MPI_ERROR = own_errorcode(theirs.error);
    return own_errorcode(code);
}

static int free_request(void *state)
{
    grequest *user = state;
    int code = user->release ? user->release(user->state) : MPI_SUCCESS;
    free(user);
    return own_errorcode(code);
}

static int cancel_request(void *state, int complete)
{
    const grequest *user = state;
    int code = user->cancel ? user->cancel(user->state, complete) : MPI_SUCCESS;
    return own_errorcode(code);
}

int dropin_grequest_start(ompi_callback *query, MPI_Grequest_free_function *release,
                          MPI_Grequest_cancel_function *cancel, void *state, MPI_Request *request)
{
    grequest *user = opal_alloc(1, sizeof *user);
    *user = (grequest){(__typeof__(user->query))query, release, cancel, state};
    int error = sonde_Grequest_start(query_request, free_request, cancel_request, user, request);
    if (error)
        free(user);
    return error;
}

/* It is never freed, since nothing says when the core forgets a representation. */
typedef struct datarep {
    ompi_callback *read, *write, *extent;
    void *state;
} datarep;

/* The core asks only whether these fail, so their codes need no translation. */
#define CONVERSION(name, direction, Count)                                                         \
    static int name(void *buffer, MPI_Datatype type, Count count, void *encoded,                   \
                    MPI_Offset position, void *state)                                              \
    {                                                                                              \
        typedef int function(void *, their_handle, Count, void *, MPI_Offset, void *);             \
        const datarep *user = state;                                                               \
        return ((function *)user->direction)(buffer, handle_for(type), count, encoded, position,   \
                                             user->state);                                         \
    }

CONVERSION(read_few, read, int)
CONVERSION(read_many, read, MPI_Count)
CONVERSION(write_few, write, int)
CONVERSION(write_many, write, MPI_Count)

static int extent_in_file(MPI_Datatype type, MPI_Aint *extent, void *state)
{
    typedef int function(their_handle, MPI_Aint *, void *);
    const datarep *user = state;
    return ((function *)user->extent)(handle_for(type), extent, user->state);
}

int dropin_register_datarep(const char *name, ompi_callback *read, ompi_callback *write,
                            ompi_callback *extent, void *state, bool large)
{
    datarep *user = opal_alloc(1, sizeof *user);
    *user = (datarep){read, write, extent, state};
    MPI_Datarep_extent_function *measure = extent ? extent_in_file : NULL;
    int error = large ? sonde_Register_datarep_c(name, read ? read_many : NULL,
                                                 write ? write_many : NULL, measure, user)
                      : sonde_Register_datarep(name, read ? read_few : NULL,
                                               write ? write_few : NULL, measure, user);
    if (error)
        free(user);
    return error;
}
