/* Error classes and codes, predefined and the user's, and their texts. */
#include "ompi/core/error_code.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "generated/error.h"
#include "ompi/core/error.h"

#define CLASS(name, meaning) name, #name ": " meaning

static const struct {
    int code;
    const char *text;
} predefined[] = {
    {CLASS(MPI_SUCCESS, "no error")},
    {CLASS(MPI_ERR_BUFFER, "invalid buffer")},
    {CLASS(MPI_ERR_COUNT, "invalid count")},
    {CLASS(MPI_ERR_TYPE, "invalid datatype")},
    {CLASS(MPI_ERR_TAG, "invalid tag")},
    {CLASS(MPI_ERR_COMM, "invalid communicator")},
    {CLASS(MPI_ERR_RANK, "invalid rank")},
    {CLASS(MPI_ERR_REQUEST, "invalid request")},
    {CLASS(MPI_ERR_ROOT, "invalid root")},
    {CLASS(MPI_ERR_GROUP, "invalid group")},
    {CLASS(MPI_ERR_OP, "invalid operator")},
    {CLASS(MPI_ERR_TOPOLOGY, "invalid topology")},
    {CLASS(MPI_ERR_DIMS, "invalid dimensions")},
    {CLASS(MPI_ERR_ARG, "invalid argument")},
    {CLASS(MPI_ERR_UNKNOWN, "unknown error")},
    {CLASS(MPI_ERR_TRUNCATE, "message truncated")},
    {CLASS(MPI_ERR_OTHER, "error of no other class")},
    {CLASS(MPI_ERR_INTERN, "internal error")},
    {CLASS(MPI_ERR_PENDING, "request still pending")},
    {CLASS(MPI_ERR_IN_STATUS, "the error codes are in the statuses")},
    {CLASS(MPI_ERR_ACCESS, "permission denied")},
    {CLASS(MPI_ERR_AMODE, "invalid access mode")},
    {CLASS(MPI_ERR_ASSERT, "invalid assertion")},
    {CLASS(MPI_ERR_BAD_FILE, "invalid file name")},
    {CLASS(MPI_ERR_BASE, "invalid base address")},
    {CLASS(MPI_ERR_CONVERSION, "data conversion failed")},
    {CLASS(MPI_ERR_DISP, "invalid displacement")},
    {CLASS(MPI_ERR_DUP_DATAREP, "data representation already registered")},
    {CLASS(MPI_ERR_FILE_EXISTS, "file exists")},
    {CLASS(MPI_ERR_FILE_IN_USE, "file in use")},
    {CLASS(MPI_ERR_FILE, "invalid file")},
    {CLASS(MPI_ERR_INFO_KEY, "invalid info key")},
    {CLASS(MPI_ERR_INFO_NOKEY, "no such info key")},
    {CLASS(MPI_ERR_INFO_VALUE, "invalid info value")},
    {CLASS(MPI_ERR_INFO, "invalid info object")},
    {CLASS(MPI_ERR_IO, "input or output failed")},
    {CLASS(MPI_ERR_KEYVAL, "invalid attribute key")},
    {CLASS(MPI_ERR_LOCKTYPE, "invalid lock type")},
    {CLASS(MPI_ERR_NAME, "service name not published")},
    {CLASS(MPI_ERR_NO_MEM, "out of memory")},
    {CLASS(MPI_ERR_NOT_SAME, "arguments differ between processes")},
    {CLASS(MPI_ERR_NO_SPACE, "no space left")},
    {CLASS(MPI_ERR_NO_SUCH_FILE, "no such file")},
    {CLASS(MPI_ERR_PORT, "invalid port name")},
    {CLASS(MPI_ERR_QUOTA, "quota exceeded")},
    {CLASS(MPI_ERR_READ_ONLY, "read-only file or file system")},
    {CLASS(MPI_ERR_RMA_ATTACH, "memory cannot be attached")},
    {CLASS(MPI_ERR_RMA_CONFLICT, "conflicting accesses to a window")},
    {CLASS(MPI_ERR_RMA_RANGE, "access outside the window")},
    {CLASS(MPI_ERR_RMA_SHARED, "memory cannot be shared")},
    {CLASS(MPI_ERR_RMA_SYNC, "wrong synchronisation of one-sided calls")},
    {CLASS(MPI_ERR_SERVICE, "invalid service name")},
    {CLASS(MPI_ERR_SIZE, "invalid size")},
    {CLASS(MPI_ERR_SPAWN, "processes could not be spawned")},
    {CLASS(MPI_ERR_UNSUPPORTED_DATAREP, "unsupported data representation")},
    {CLASS(MPI_ERR_UNSUPPORTED_OPERATION, "unsupported operation")},
    {CLASS(MPI_ERR_WIN, "invalid window")},
    {CLASS(MPI_ERR_RMA_FLAVOR, "wrong flavour of window")},
    {CLASS(MPI_ERR_PROC_ABORTED, "a peer process has aborted")},
    {CLASS(MPI_ERR_VALUE_TOO_LARGE, "value too large to store")},
    {CLASS(MPI_ERR_SESSION, "invalid session")},
    {CLASS(MPI_ERR_ERRHANDLER, "invalid error handler")},
    {CLASS(MPI_ERR_ABI, "ABI setting refused")},
    {CLASS(MPIX_ERR_PROC_FAILED, "a process has failed")},
    {CLASS(MPIX_ERR_PROC_FAILED_PENDING, "a possible sender has failed")},
    {CLASS(MPIX_ERR_REVOKED, "communicator revoked")},
    {CLASS(MPI_T_ERR_CANNOT_INIT, "the tool interface cannot start")},
    {CLASS(MPI_T_ERR_NOT_ACCESSIBLE, "not accessible now")},
    {CLASS(MPI_T_ERR_NOT_INITIALIZED, "the tool interface is not initialised")},
    {CLASS(MPI_T_ERR_NOT_SUPPORTED, "not supported")},
    {CLASS(MPI_T_ERR_MEMORY, "out of memory")},
    {CLASS(MPI_T_ERR_INVALID, "invalid argument")},
    {CLASS(MPI_T_ERR_INVALID_INDEX, "invalid index")},
    {CLASS(MPI_T_ERR_INVALID_ITEM, "invalid item")},
    {CLASS(MPI_T_ERR_INVALID_SESSION, "invalid performance experiment session")},
    {CLASS(MPI_T_ERR_INVALID_HANDLE, "invalid handle")},
    {CLASS(MPI_T_ERR_INVALID_NAME, "no such name")},
    {CLASS(MPI_T_ERR_OUT_OF_HANDLES, "out of handles")},
    {CLASS(MPI_T_ERR_OUT_OF_SESSIONS, "out of performance experiment sessions")},
    {CLASS(MPI_T_ERR_CVAR_SET_NOT_NOW, "the variable cannot be set now")},
    {CLASS(MPI_T_ERR_CVAR_SET_NEVER, "the variable can never be set")},
    {CLASS(MPI_T_ERR_PVAR_NO_WRITE, "the variable cannot be written or reset")},
    {CLASS(MPI_T_ERR_PVAR_NO_STARTSTOP, "the variable cannot be started or stopped")},
    {CLASS(MPI_T_ERR_PVAR_NO_ATOMIC, "the variable cannot be read and reset at once")},
    {CLASS(MPI_ERR_LASTCODE, "the last predefined error code")},
};

/* The user's classes and codes share one range of numbers. A class is its own class. */
enum { FIRST_ADDED = MPI_ERR_LASTCODE + 1 };

typedef struct added_code {
    int class; /* 0: the number is free */
    int codes; /* of a class: how many others are in it */
    char *text;
} added_code;

static added_code *added;
static int added_count;
static int used_up_to = MPI_ERR_LASTCODE; /* no number up to this one is free */

int ompi_last_used_class = MPI_ERR_LASTCODE;

static const char *predefined_text(int code)
{
    for (size_t i = 0; i < OPAL_LENGTH(predefined); i++)
        if (predefined[i].code == code)
            return predefined[i].text;
    return NULL;
}

static added_code *find_added(int code)
{
    if (code < FIRST_ADDED || code - FIRST_ADDED >= added_count)
        return NULL;
    added_code *entry = &added[code - FIRST_ADDED];
    return entry->class ? entry : NULL;
}

static bool is_added_class(int code)
{
    const added_code *entry = find_added(code);
    return entry && entry->class == code;
}

bool ompi_is_error_code(int code)
{
    return predefined_text(code) || find_added(code);
}

char *ompi_error_describe(int code)
{
    const added_code *entry = find_added(code);
    if (entry)
        return opal_format("error code %d of class %d%s%s", code, entry->class,
                           entry->text ? ": " : "", entry->text ? entry->text : "");
    const char *text = predefined_text(code);
    return text ? opal_strdup(text) : opal_format("unknown error code %d", code);
}

static int unknown_code(int code)
{
    return ompi_error(MPI_ERR_ARG, "errorcode is %d, which is no error code", code);
}

static int not_added(const char *name, int code, const char *maker)
{
    return ompi_error(MPI_ERR_ARG, "%s is %d, which did not come from %s", name, code, maker);
}

int ompi_error_class(int errorcode, int *errorclass)
{
    if (!ompi_is_error_code(errorcode))
        return unknown_code(errorcode);
    const added_code *entry = find_added(errorcode);
    *errorclass = entry ? entry->class : errorcode;
    return MPI_SUCCESS;
}

int ompi_error_string(int errorcode, char *string, int *resultlen)
{
    if (!ompi_is_error_code(errorcode))
        return unknown_code(errorcode);
    const added_code *entry = find_added(errorcode);
    const char *reason = ompi_reason_for(errorcode);
    if (entry)
        snprintf(string, MPI_MAX_ERROR_STRING, "%s", entry->text ? entry->text : "");
    else if (reason)
        snprintf(string, MPI_MAX_ERROR_STRING, "%s (%s)", predefined_text(errorcode), reason);
    else
        snprintf(string, MPI_MAX_ERROR_STRING, "%s", predefined_text(errorcode));
    *resultlen = (int)strlen(string);
    return MPI_SUCCESS;
}

/* The lowest free number above `floor`, so processes that make the same calls get the same one. */
static int free_number(int floor)
{
    int index = floor + 1 - FIRST_ADDED;
    while (index < added_count && added[index].class)
        index++;
    if (index == added_count) {
        static int capacity;
        if (added_count == capacity) {
            capacity = 2 * capacity + 16;
            added = opal_resize(added, capacity, sizeof *added);
        }
        added[added_count++] = (added_code){0};
    }
    return FIRST_ADDED + index;
}

int ompi_add_error_class(int *errorclass)
{
    int class = free_number(ompi_last_used_class);
    added[class - FIRST_ADDED].class = class;
    ompi_last_used_class = class;
    *errorclass = class;
    return MPI_SUCCESS;
}

int ompi_add_error_code(int errorclass, int *errorcode)
{
    if (errorclass == MPI_SUCCESS || !(predefined_text(errorclass) || is_added_class(errorclass)))
        return ompi_error(MPI_ERR_ARG, "errorclass is %d, which is no error class", errorclass);
    int code = used_up_to = free_number(used_up_to);
    if (is_added_class(errorclass))
        find_added(errorclass)->codes++;
    added[code - FIRST_ADDED].class = errorclass;
    *errorcode = code;
    return MPI_SUCCESS;
}

int ompi_add_error_string(int errorcode, const char *string)
{
    added_code *entry = find_added(errorcode);
    if (!entry)
        return not_added("errorcode", errorcode, "MPI_Add_error_class or MPI_Add_error_code");
    if (strlen(string) >= MPI_MAX_ERROR_STRING)
        return ompi_error(MPI_ERR_ARG, "string has %zu characters, and the most is %d",
                          strlen(string), MPI_MAX_ERROR_STRING - 1);
    free(entry->text);
    entry->text = opal_strdup(string);
    return MPI_SUCCESS;
}

int ompi_remove_error_string(int errorcode)
{
    added_code *entry = find_added(errorcode);
    if (!entry || !entry->text)
        return ompi_error(MPI_ERR_ARG, "errorcode %d has no string from MPI_Add_error_string",
                          errorcode);
    free(entry->text);
    entry->text = NULL;
    return MPI_SUCCESS;
}

static int remove_number(const char *name, int code)
{
    added_code *entry = find_added(code);
    if (entry->text)
        return ompi_error(MPI_ERR_ARG, "%s %d still has a string; remove that first", name, code);
    if (entry->class != code && is_added_class(entry->class))
        find_added(entry->class)->codes--;
    entry->class = 0;
    used_up_to = OPAL_MIN(used_up_to, code - 1);
    while (ompi_last_used_class > MPI_ERR_LASTCODE && !is_added_class(ompi_last_used_class))
        ompi_last_used_class--;
    return MPI_SUCCESS;
}

int ompi_remove_error_code(int errorcode)
{
    if (!find_added(errorcode) || is_added_class(errorcode))
        return not_added("errorcode", errorcode, "MPI_Add_error_code");
    return remove_number("errorcode", errorcode);
}

int ompi_remove_error_class(int errorclass)
{
    if (!is_added_class(errorclass))
        return not_added("errorclass", errorclass, "MPI_Add_error_class");
    for (int i = 0; find_added(errorclass)->codes && i < added_count; i++)
        if (added[i].class == errorclass && FIRST_ADDED + i != errorclass)
            return ompi_error(MPI_ERR_ARG, "errorclass %d still has the code %d; remove that first",
                              errorclass, FIRST_ADDED + i);
    return remove_number("errorclass", errorclass);
}
