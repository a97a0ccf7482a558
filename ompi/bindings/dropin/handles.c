/* The tables of predefined handles, and the conversions between C and Fortran. */
#include "ompi/bindings/dropin/fortran_support.h"
#include "ompi/bindings/dropin/special.h"

/* Filled as the library loads, since only then are the addresses of Open MPI's objects known. */
dropin_table dropin_own_handles[DROPIN_KINDS];
their_handle dropin_their_handles[DROPIN_NAMED_IDS];

/* The same for Fortran. */
static dropin_table own_integers[DROPIN_KINDS];
static int their_integers[DROPIN_NAMED_IDS];

static void enter(dropin_slot *table, uintptr_t theirs, const void *own)
{
    *dropin_slot_for(table, theirs) = (dropin_slot){theirs, own};
}

__attribute__((constructor)) static void fill_tables(void)
{
    for (int id = 1; id < DROPIN_NAMED_IDS; id++) {
        dropin_their_handles[id] = id + DROPIN_HANDLE_BASE;
        their_integers[id] = id;
    }
    their_integers[0] = -1;
    for (const dropin_predefined *each = dropin_predefined_handles; each->own; each++) {
        enter(dropin_own_handles[each->kind], each->theirs, each->own);
        enter(own_integers[each->kind], each->integer, each->own);
        dropin_their_handles[(uintptr_t)each->own] = each->theirs;
        their_integers[(uintptr_t)each->own] = each->integer;
    }
    sonde_abi_name = DROPIN_NAME;
    sonde_abi_spawn_error = THEIR_ERR_SPAWN;
}

static const void *from_integer(ompi_kind kind, int integer)
{
    if (dropin_is_plain(kind, integer))
        return (void *)(intptr_t)integer;
    return dropin_slot_for(own_integers[kind], integer)->own;
}

static int integer_for(const void *own)
{
    uintptr_t id = (uintptr_t)own;
    return id < DROPIN_NAMED_IDS ? their_integers[id] : (int)id;
}

/* These return a whole register, of which a narrow handle is the lower half. */
#define CONVERSION(from_integer_name, to_integer_name, kind, Handle)                               \
    DROPIN_FAST(uintptr_t, from_integer_name, (int integer))                                       \
    {                                                                                              \
        return handle_for(from_integer(kind, integer));                                            \
    }                                                                                              \
    DROPIN_FAST(int, to_integer_name, (Handle handle))                                             \
    {                                                                                              \
        return integer_for(own_handle(kind, handle));                                              \
    }

#define CONVERSIONS(Name, kind, Handle)                                                            \
    CONVERSION(MPI_##Name##_f2c, MPI_##Name##_c2f, kind, Handle)                                   \
    CONVERSION(MPI_##Name##_fromint, MPI_##Name##_toint, kind, Handle)

CONVERSIONS(Comm, OMPI_COMM, their_handle)
CONVERSIONS(Errhandler, OMPI_ERRHANDLER, their_handle)
CONVERSIONS(File, OMPI_FILE, uintptr_t)
CONVERSIONS(Group, OMPI_GROUP, their_handle)
CONVERSIONS(Info, OMPI_INFO, their_handle)
CONVERSIONS(Message, OMPI_MESSAGE, their_handle)
CONVERSIONS(Op, OMPI_OP, their_handle)
CONVERSIONS(Request, OMPI_REQUEST, their_handle)
CONVERSIONS(Session, OMPI_SESSION, their_handle)
CONVERSIONS(Type, OMPI_DATATYPE, their_handle)
CONVERSIONS(Win, OMPI_WIN, their_handle)

#define STATUS_CONVERSION(name)                                                                    \
    DROPIN_SMALL(int, name, (const their_status *from, their_status *to))                          \
    {                                                                                              \
        if (is_ignored(from) || is_ignored(to))                                                    \
            return dropin_raise(MPI_ERR_ARG);                                                      \
        *to = *from;                                                                               \
        return MPI_SUCCESS;                                                                        \
    }

STATUS_CONVERSION(MPI_Status_c2f)
STATUS_CONVERSION(MPI_Status_f2c)
STATUS_CONVERSION(MPI_Status_c2f08)
STATUS_CONVERSION(MPI_Status_f082c)
STATUS_CONVERSION(MPI_Status_f2f08)
STATUS_CONVERSION(MPI_Status_f082f)

static void store_handle(void *place, ompi_kind kind, const void *own)
{
    if (kind == OMPI_FILE)
        memcpy(place, &(void *){their_file(own)}, sizeof(void *));
    else
        memcpy(place, &(their_handle){handle_for(own)}, sizeof(their_handle));
}

static void store_integer(void *place, ompi_kind kind, const void *own)
{
    memcpy(place, &(int){integer_for(own)}, sizeof(int));
}

static int their_error(int code)
{
    return their_errorcode(code);
}

static int own_error(int code)
{
    return own_errorcode(code);
}

const sonde_dialect dropin_dialect = {store_handle, their_error, own_error};

static const sonde_dialect fortran_dialect = {store_integer, their_error, own_error};

int sonde_dropin_standard_integer(uintptr_t handle)
{
    void *own = NULL;
    for (ompi_kind kind = OMPI_COMM; !own && kind <= OMPI_WIN; kind++)
        own = own_handle(kind, handle);
    return (int)(intptr_t)own;
}

int sonde_dropin_fortran_op(int error, const their_handle *op)
{
    if (!error)
        sonde_op_set_dialect(own_handle(OMPI_OP, *op), &fortran_dialect);
    return error;
}

int sonde_dropin_fortran_errhandler(int error, const their_handle *errhandler)
{
    if (!error)
        sonde_errhandler_set_dialect(own_handle(OMPI_ERRHANDLER, *errhandler), &fortran_dialect);
    return error;
}
