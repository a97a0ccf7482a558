/* Each thread's last reason for an error, and the reasons for the usual bad arguments. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "ompi/core/error.h"
#include "ompi/core/error_code.h"
#include "ompi/core/front.h"
#include "ompi/core/hooks.h"
#include "ompi/core/session.h"

enum { LONGEST_REASON = 1024 };

static _Thread_local struct {
    int code;
    int cause;
    bool raised; /* it belongs to an error that the user has been given */
    char text[LONGEST_REASON];
} last;

void ompi_error_reason(int code, const char *format, ...)
{
    char text[LONGEST_REASON]; /* an argument may point to last.text */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    strcpy(last.text, text);
    last.cause = code == MPI_ERR_IN_STATUS && last.code && !last.raised ? last.cause : code;
    last.code = code;
    last.raised = false;
}

const char *ompi_error_last_reason(void)
{
    return last.raised ? "" : last.text;
}

const char *ompi_reason_for(int code)
{
    bool matches = code == last.code || code == last.cause;
    return code != MPI_SUCCESS && matches ? last.text : NULL;
}

void ompi_reason_forget(void)
{
    last.code = last.cause = MPI_SUCCESS;
}

void ompi_reason_raise(void)
{
    if (last.raised)
        ompi_reason_forget();
    last.raised = true;
}

int ompi_error_cause(int code)
{
    return code == last.code ? last.cause : code;
}

int ompi_callback_outcome(int code, const char *callback)
{
    if (code == MPI_SUCCESS)
        return MPI_SUCCESS;
    int class = ompi_is_error_code(code) ? code : MPI_ERR_OTHER;
    return ompi_error(class, "%s returned %d", callback, code);
}

#define NAMED(handle) #handle, handle

static const struct {
    const char *noun, *null_name;
    const void *null;
    int class;
} kinds[] = {
    [OMPI_COMM] = {"communicator", NAMED(MPI_COMM_NULL), MPI_ERR_COMM},
    [OMPI_DATATYPE] = {"datatype", NAMED(MPI_DATATYPE_NULL), MPI_ERR_TYPE},
    [OMPI_ERRHANDLER] = {"error handler", NAMED(MPI_ERRHANDLER_NULL), MPI_ERR_ERRHANDLER},
    [OMPI_FILE] = {"file", NAMED(MPI_FILE_NULL), MPI_ERR_FILE},
    [OMPI_GROUP] = {"group", NAMED(MPI_GROUP_NULL), MPI_ERR_GROUP},
    [OMPI_INFO] = {"info object", NAMED(MPI_INFO_NULL), MPI_ERR_INFO},
    [OMPI_MESSAGE] = {"message", NAMED(MPI_MESSAGE_NULL), MPI_ERR_REQUEST},
    [OMPI_OP] = {"operator", NAMED(MPI_OP_NULL), MPI_ERR_OP},
    [OMPI_REQUEST] = {"request", NAMED(MPI_REQUEST_NULL), MPI_ERR_REQUEST},
    [OMPI_SESSION] = {"session", NAMED(MPI_SESSION_NULL), MPI_ERR_SESSION},
    [OMPI_WIN] = {"window", NAMED(MPI_WIN_NULL), MPI_ERR_WIN},
};

const char *ompi_kind_noun(ompi_kind kind)
{
    return kinds[kind].noun;
}

const void *ompi_null_handle(ompi_kind kind)
{
    return kinds[kind].null;
}

int ompi_not_running(void)
{
    if (ompi_world_stage == OMPI_WORLD_ENDED)
        return ompi_error(MPI_ERR_OTHER, "it was called after MPI_Finalize");
    return ompi_error(MPI_ERR_OTHER, "it was called before MPI_Init, and no session is open");
}

/* Such a handle has 01 in its top two bits and the kind in the next four. Objects that were
 * compiled with MPICH's header show no other sign of it, so the wrappers cannot warn of them. */
static bool is_predefined_in_mpich(const void *handle, ompi_kind kind)
{
    static const uint16_t upper_halves[OPAL_LENGTH(kinds)] = {
        [OMPI_COMM] = 0x4400,       [OMPI_GROUP] = 0x4800, [OMPI_DATATYPE] = 0x4c00,
        [OMPI_ERRHANDLER] = 0x5400, [OMPI_OP] = 0x5800,    [OMPI_INFO] = 0x5c00};
    return upper_halves[kind] && (uintptr_t)handle >> 16 == upper_halves[kind];
}

int ompi_bad_handle(const char *name, const void *handle, ompi_kind kind)
{
    int class = kinds[kind].class;
    if (handle == kinds[kind].null)
        return ompi_error(class, "%s is %s", name, kinds[kind].null_name);
    if (kind == OMPI_COMM && (handle == MPI_COMM_WORLD || handle == MPI_COMM_SELF))
        return ompi_error(class, "%s is %s, which exists only between MPI_Init and MPI_Finalize",
                          name, handle == MPI_COMM_WORLD ? "MPI_COMM_WORLD" : "MPI_COMM_SELF");
    ompi_hooks.bad_handle(kinds[kind].noun);
    if (is_predefined_in_mpich(handle, kind) && strcmp(sonde_abi_name, "MPICH") != 0)
        return ompi_error(class,
                          "%s is %#" PRIxPTR ", which is a predefined %s in MPICH's ABI. If the "
                          "caller was compiled with MPICH, build the whole program with -abi=mpich",
                          name, (uintptr_t)handle, kinds[kind].noun);
    return ompi_error(class, "%s is %#" PRIxPTR ", which is no %s, or one that has been freed",
                      name, (uintptr_t)handle, kinds[kind].noun);
}

const void *ompi_lost_handles[OPAL_LENGTH(kinds)];

int ompi_no_object(const char *name, ompi_kind kind)
{
    if (ompi_lost_handles[kind] != kinds[kind].null)
        ompi_hooks.bad_handle(kinds[kind].noun);
    return ompi_error(kinds[kind].class, "%s is not %s %s", name,
                      strchr("aeiou", *kinds[kind].noun) ? "an" : "a", kinds[kind].noun);
}

int ompi_bad_pointer(const char *name)
{
    return ompi_error(MPI_ERR_ARG, "%s is a null pointer", name);
}

int ompi_bad_buffer(const char *name)
{
    return ompi_error(MPI_ERR_BUFFER, "%s is a null pointer or MPI_IN_PLACE, and must hold data",
                      name);
}

int ompi_negative(int code, const char *name, int64_t value)
{
    return ompi_error(code, "%s is %" PRId64 ", which is negative", name, value);
}

int ompi_bad_rank(const char *name, int rank, int size)
{
    return ompi_error(MPI_ERR_RANK, "%s is %d, and the ranks are 0 to %d", name, rank, size - 1);
}

int ompi_uncommitted(const char *name)
{
    return ompi_error(MPI_ERR_TYPE, "%s has not been committed with MPI_Type_commit", name);
}
