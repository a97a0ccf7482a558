/* What the generated Fortran glue uses. The glue is compiled once for each ABI, and calls that
 * ABI's C interface. It follows GNU Fortran's conventions, with default integers and logicals of 4
 * bytes.
 *
 * FORTRAN_ABI names a header like standard.h. It declares the ABI's types, constants and PMPI_
 * functions, whose status must be laid out as its Fortran status is, and it defines:
 *
 *   FORTRAN_F2C(Kind, integer), FORTRAN_C2F(Kind, handle)    Kind is Comm, Datatype, ...
 *   FORTRAN_CORE(Kind, integer)      the standard ABI's integer for a Fortran handle
 *   FORTRAN_IS_...(address)          the tests for the sentinels; plural ones count as singular
 *   FORTRAN_BUFFER_AUTOMATIC         that sentinel's address
 *
 * It may also replace the macros that have a default below. */
#ifndef OMPI_FORTRAN_GLUE_H
#define OMPI_FORTRAN_GLUE_H

#include <stdlib.h>

#include "opal/base.h"

/* A user's subroutine, whose true type the code that calls it knows. */
typedef void fortran_procedure(void);

#ifdef FORTRAN_ABI
#include FORTRAN_ABI
#else
#include "ompi/fortran/standard.h"
#endif

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__,
               "a wide integer starts with a narrow one");

/* These defaults hand Fortran's callbacks to C as they are, which is right if a C handle starts
 * with its Fortran integer. */
#ifndef FORTRAN_OP_CREATE
#define FORTRAN_OP_CREATE(function, commute, op, large)                                            \
    ((large) ? PMPI_Op_create_c((MPI_User_function_c *)(function), commute, op)                    \
             : PMPI_Op_create((MPI_User_function *)(function), commute, op))
#define FORTRAN_CREATE_ERRHANDLER(Kind, function, errhandler)                                      \
    PMPI_##Kind##_create_errhandler((MPI_##Kind##_errhandler_function *)(function), errhandler)
#endif

#ifndef FORTRAN_IS_BUFFER_AUTOMATIC
#define FORTRAN_IS_BUFFER_AUTOMATIC(address) ((address) == FORTRAN_BUFFER_AUTOMATIC)
#endif

/* C's number for a key that may be predefined. */
#ifndef FORTRAN_KEYVAL
#define FORTRAN_KEYVAL(keyval) (keyval)
#endif

/* Whether a procedure is MPI_CONVERSION_FN_NULL under a name that callbacks.c does not give it. */
#ifndef FORTRAN_IS_CONVERSION_FN_NULL
#define FORTRAN_IS_CONVERSION_FN_NULL(procedure) false
#endif

/* Exports a function of this file. The symbol is weak, so that a profiler may replace it. */
#define FORTRAN_EXPORT(function, symbol)                                                           \
    OPAL_API __typeof__(function) symbol __attribute__((weak, alias(#function)))
#define FORTRAN_BODY static __attribute__((noinline, unused))

/* Arguments. */

static inline int fortran_result(int error, int *ierror)
{
    if (ierror)
        *ierror = error;
    return error;
}

/* Where MPI_Sizeof has a procedure for each type, it is one of these. */
#define FORTRAN_SIZE_OF(bytes)                                                                     \
    FORTRAN_BODY void size_of_##bytes(const void *x, int *size, int *ierror)                       \
    {                                                                                              \
        *size = bytes;                                                                             \
        fortran_result(MPI_SUCCESS, ierror);                                                       \
    }

FORTRAN_SIZE_OF(1)
FORTRAN_SIZE_OF(2)
FORTRAN_SIZE_OF(4)
FORTRAN_SIZE_OF(8)
FORTRAN_SIZE_OF(16)
FORTRAN_SIZE_OF(32)

static inline void *fortran_buffer(const void *address)
{
    if (FORTRAN_IS_BOTTOM(address))
        return MPI_BOTTOM;
    if (FORTRAN_IS_IN_PLACE(address))
        return MPI_IN_PLACE;
    return FORTRAN_IS_BUFFER_AUTOMATIC(address) ? MPI_BUFFER_AUTOMATIC : (void *)address;
}

static inline void fortran_detached(void **buffer_addr, void *buffer)
{
    *buffer_addr = buffer == MPI_BUFFER_AUTOMATIC ? FORTRAN_BUFFER_AUTOMATIC : buffer;
}

static inline MPI_Status *fortran_status(const void *address)
{
    return FORTRAN_IS_STATUS_IGNORE(address) ? MPI_STATUS_IGNORE : (MPI_Status *)address;
}

static inline int *fortran_errorcode(void *address)
{
    return FORTRAN_IS_ERRCODES_IGNORE(address) ? MPI_ERRCODES_IGNORE : address;
}

static inline int *fortran_weight(const void *address)
{
    if (FORTRAN_IS_UNWEIGHTED(address))
        return MPI_UNWEIGHTED;
    return FORTRAN_IS_WEIGHTS_EMPTY(address) ? MPI_WEIGHTS_EMPTY : (int *)address;
}

static inline void fortran_from_one(int *indices, int count)
{
    for (int i = 0; i < count; i++)
        indices[i] += indices[i] >= 0;
}

/* Arrays of handles (handles.c). `_array` converts the integers, or fills in null handles if they
 * are NULL. `_array_end` stores the integers unless they are NULL, and frees the array. */

typedef struct fortran_handles {
    void *items;
    int64_t count;
    void *few[32];
} fortran_handles;

#define FORTRAN_DECLARE_ARRAY(Kind)                                                                \
    MPI_##Kind *fortran_##Kind##_array(fortran_handles *room, const int *integers, int64_t count); \
    void fortran_##Kind##_array_end(fortran_handles *room, int *integers)
FORTRAN_DECLARE_ARRAY(Datatype);
FORTRAN_DECLARE_ARRAY(Info);
FORTRAN_DECLARE_ARRAY(Request);

/* Their lengths. A bad communicator gives 0. */
int fortran_peers(MPI_Comm comm);
int fortran_degree(MPI_Comm comm, bool outgoing);
bool fortran_is_root(MPI_Comm comm, int root);

/* Strings (strings.c). */

enum { FORTRAN_LONGEST_STRING = 8192 };

typedef struct fortran_strings {
    const char *items;
    size_t size; /* of each */
} fortran_strings;

/* A C string to free(), without the padding. */
char *fortran_string(const char *text, size_t size, bool keep_leading_blanks);

/* Room for any string that MPI returns. `_end` pads it into `text` if it was written, and frees it.
 */
char *fortran_string_room(void);
void fortran_string_end(char *room, char *text, size_t size);

int fortran_info_get_string(MPI_Info info, const char *key, int *buflen, char *value, int *flag);
int fortran_session_get_nth_pset(MPI_Session session, MPI_Info info, int n, int *pset_len,
                                 char *pset_name);
int fortran_comm_spawn(const char *command, fortran_strings argv, int maxprocs, MPI_Info info,
                       int root, MPI_Comm comm, MPI_Comm *intercomm, int *errcodes);
int fortran_comm_spawn_multiple(int count, fortran_strings commands, fortran_strings argvs,
                                const int *maxprocs, const MPI_Info *infos, int root, MPI_Comm comm,
                                MPI_Comm *intercomm, int *errcodes);

/* Array sections (sections.c). */

/* GNU Fortran's descriptor of an assumed-rank array, as it has been since version 8. */
typedef struct fortran_array {
    void *address;
    size_t offset, element_size;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span; /* the unit of the strides */
    struct {
        ptrdiff_t stride, lower, upper;
    } dimensions[];
} fortran_array;

bool fortran_is_contiguous(const fortran_array *array);

/* Returns the array's address if it is contiguous. Otherwise returns a copy's, and adds the copy to
 * the list. Scattering writes back the copies that were `written`, and frees the list. */
typedef struct fortran_copy fortran_copy;
void *fortran_gather(const fortran_array *array, bool written, fortran_copy **copies);
void fortran_scatter(fortran_copy *copies);
void fortran_scatter_later(fortran_copy *copies, int error, int request);

/* A count and a datatype that reach the given items in the array itself. */
typedef struct fortran_view {
    MPI_Count count;
    int datatype;
    bool usable, made;
} fortran_view;

fortran_view fortran_describe(const fortran_array *array, MPI_Count count, int datatype);
void fortran_view_end(fortran_view *view);

/* Raises the error for a section that a call cannot use; `scope` is from FORTRAN_CORE, or 0. */
int fortran_refuse(int scope, const char *function, int *ierror);

/* Attributes (attributes.c). */

#define FORTRAN_DECLARE_ATTRIBUTES(kind, Handle)                                                   \
    int fortran_##kind##_create_keyval(fortran_procedure *copy, fortran_procedure *erase,          \
                                       int *keyval, MPI_Aint state);                               \
    int fortran_##kind##_get_attr(Handle object, int keyval, MPI_Aint *value, int *flag);          \
    int fortran_##kind##_set_attr(Handle object, int keyval, MPI_Aint value)
FORTRAN_DECLARE_ATTRIBUTES(comm, MPI_Comm);
FORTRAN_DECLARE_ATTRIBUTES(type, MPI_Datatype);
FORTRAN_DECLARE_ATTRIBUTES(win, MPI_Win);

int fortran_keyval_create(fortran_procedure *copy, fortran_procedure *erase, int *keyval,
                          int state);
int fortran_attr_get(MPI_Comm comm, int keyval, int *value, int *flag);

/* Other callbacks (callbacks.c). */

int fortran_grequest_start(fortran_procedure *query, fortran_procedure *release,
                           fortran_procedure *cancel, MPI_Aint *state, MPI_Request *request);
int fortran_register_datarep(const char *name, fortran_procedure *read, fortran_procedure *write,
                             fortran_procedure *extent, MPI_Aint state, bool large);

/* The calls that MPI 3.0 removed (removed.c). */

int fortran_address(const void *location, int *address);
int fortran_type_bounds(MPI_Datatype type, int *lb, int *extent, int *ub);
int fortran_type_hindexed(int count, const int *lengths, const int *displacements,
                          MPI_Datatype type, MPI_Datatype *newtype);
int fortran_type_struct(int count, const int *lengths, const int *displacements,
                        const MPI_Datatype *types, MPI_Datatype *newtype);

#endif
