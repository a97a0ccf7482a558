/* MPI objects and their handles. A handle is a small integer. Its low bits are a slot in one table,
 * and the others a generation, which changes with each use of the slot. So a stale, foreign or wild
 * handle is an error, never a crash or a newer object. Callers hold the lock. */
#ifndef OMPI_CORE_OBJECT_H
#define OMPI_CORE_OBJECT_H

#include <mpi-ext.h>
#include <mpi.h>

#include "opal/util/base.h"

_Static_assert(_Generic((MPI_Aint)0, int64_t : 1, default : 0), "addresses are 64 bits");

/* Each of these starts with an ompi_object. */
typedef struct ompi_comm ompi_comm;
typedef struct ompi_datatype ompi_datatype;
typedef struct ompi_errhandler ompi_errhandler;
typedef struct ompi_file ompi_file;
typedef struct ompi_group ompi_group;
typedef struct ompi_info ompi_info;
typedef struct ompi_message ompi_message;
typedef struct ompi_op ompi_op;
typedef struct ompi_request ompi_request;
typedef struct ompi_session ompi_session;
typedef struct ompi_win ompi_win;

typedef enum ompi_kind {
    OMPI_NO_KIND, /* hides an object from ompi_lookup() */
    OMPI_COMM,
    OMPI_DATATYPE,
    OMPI_ERRHANDLER,
    OMPI_FILE,
    OMPI_GROUP,
    OMPI_INFO,
    OMPI_MESSAGE,
    OMPI_OP,
    OMPI_REQUEST,
    OMPI_SESSION,
    OMPI_WIN,
} ompi_kind;

typedef struct ompi_object {
    uint32_t id;
    ompi_kind kind;
    int64_t references;
    void (*destroy)(void *object);     /* frees it; NULL for a predefined one, which stays */
    ompi_errhandler *errhandler;       /* a reference, or NULL for MPI_ERRORS_ARE_FATAL */
    struct ompi_attribute *attributes; /* see ompi/core/attr.h */
} ompi_object;

/* The ABI's predefined handles come first. All stay below MPICH's constants, so that one number
 * serves in every ABI and in Fortran. The table moves when it grows. */
enum { OMPI_PREDEFINED_HANDLES = 4096, OMPI_MOST_HANDLES = 1 << 26 };
extern OPAL_NEAR ompi_object **ompi_handles;
extern OPAL_NEAR size_t ompi_handle_mask; /* the table's size, less one */

/* The object, or NULL if the handle is not a live one of this kind. */
static inline void *ompi_lookup(const void *handle, ompi_kind kind)
{
    uintptr_t id = (uintptr_t)handle;
    ompi_object *object = ompi_handles[id & ompi_handle_mask];
    return OPAL_LIKELY(object && object->id == id && object->kind == kind) ? object : NULL;
}

static inline void *ompi_handle(const void *object)
{
    return (void *)(uintptr_t)((const ompi_object *)object)->id;
}

static inline bool ompi_is_predefined(const void *object)
{
    return ((const ompi_object *)object)->id < OMPI_PREDEFINED_HANDLES;
}

/* Gives a zeroed object a handle and one reference. */
void ompi_object_init(void *object, ompi_kind kind, void (*destroy)(void *object));

/* The same with one of the ABI's own handles. Safe in a constructor. */
void ompi_object_predefine(void *object, ompi_kind kind, const void *handle,
                           void (*destroy)(void *object));

/* Gives a pooled object a new handle for its next use. It keeps its slot until that slot's
 * generations are used up. */
OPAL_COLD void ompi_object_change_slot(ompi_object *object);

static inline bool ompi_object_keeps_slot(const ompi_object *object)
{
    return object->id + (uint32_t)ompi_handle_mask + 1 < OMPI_MOST_HANDLES;
}

static inline void ompi_object_renew(ompi_object *object)
{
    if (OPAL_LIKELY(ompi_object_keeps_slot(object)))
        object->id += (uint32_t)ompi_handle_mask + 1;
    else
        ompi_object_change_slot(object);
}

/* Takes away the handle, drops the error handler and calls destroy. */
void ompi_object_destroy(ompi_object *object);

/* Both take NULL too. */
static inline void *ompi_retain(void *object)
{
    if (object)
        ((ompi_object *)object)->references++;
    return object;
}

static inline void ompi_release(void *object)
{
    OPAL_ASSERT(!object || !((ompi_object *)object)->destroy ||
                ((ompi_object *)object)->references > 0);
    if (object && OPAL_UNLIKELY(--((ompi_object *)object)->references == 0))
        ompi_object_destroy(object);
}

/* Copy an object's name from and to the user. Only leading spaces are significant. */
void ompi_name_set(char name[MPI_MAX_OBJECT_NAME], const char *given);
void ompi_name_get(char *result, int *length, const char *name);

/* A user's array of int or of 64-bit integers. */
typedef struct ompi_numbers {
    const void *items;
    bool wide;
} ompi_numbers;

static inline int64_t ompi_number(ompi_numbers numbers, int64_t index)
{
    return numbers.wide ? ((const int64_t *)numbers.items)[index]
                        : ((const int *)numbers.items)[index];
}

/* Which form of a collective was called. */
typedef struct ompi_form {
    ompi_request **request; /* where the request goes; NULL in the blocking form */
    bool persistent;
} ompi_form;

#define OMPI_BLOCKING ((ompi_form){NULL, false})

/* A user's function of any type. The trampoline stored beside it casts it back. */
typedef void ompi_callback(void);

#endif
