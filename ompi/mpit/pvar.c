/* Performance variables: the counters of opal/util/counter.h, as each tool's session sees them.
 *
 * A level is always on and cannot be changed. A total is a stopwatch: each handle starts at zero,
 * and adds what is counted while it is started. */
#include <stdlib.h>
#include <string.h>

#include "ompi/mpit/mpit.h"
#include "opal/util/counter.h"

struct ompi_t_pvar_session {
    ompi_t_object object;
    opal_list variables;
};

typedef struct variable {
    ompi_t_object object;
    opal_list link;
    const ompi_t_pvar_session *session;
    const opal_counter *counter;
    bool started;
    uint64_t value; /* while started, an offset to add to the counter's value */
} variable;

static bool is_level(const opal_counter *counter)
{
    return counter->kind == OPAL_COUNTER_LEVEL;
}

static int class_of(const opal_counter *counter)
{
    return is_level(counter) ? MPI_T_PVAR_CLASS_LEVEL : MPI_T_PVAR_CLASS_COUNTER;
}

const char *ompi_t_pvar_name(int index)
{
    const opal_counter *counter = opal_counter_at(index);
    return counter ? counter->name : NULL;
}

int ompi_t_pvar_get_index(const char *name, int var_class, int *pvar_index)
{
    int index;
    int error = ompi_t_get_index(ompi_t_pvar_name, name, &index);
    if (error)
        return error;
    if (class_of(opal_counter_at(index)) != var_class)
        return MPI_T_ERR_INVALID_NAME;
    *pvar_index = index;
    return MPI_SUCCESS;
}

int ompi_t_pvar_get_info(int pvar_index, char *name, int *name_len, int *verbosity, int *var_class,
                         MPI_Datatype *datatype, MPI_T_enum *enumtype, char *desc, int *desc_len,
                         int *bind, int *readonly, int *continuous, int *atomic)
{
    const opal_counter *counter = opal_counter_at(pvar_index);
    ompi_t_text(name, name_len, counter->name);
    ompi_t_text(desc, desc_len, counter->help);
    OMPI_T_STORE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    OMPI_T_STORE(var_class, class_of(counter));
    OMPI_T_STORE(datatype, MPI_UNSIGNED_LONG_LONG);
    OMPI_T_STORE(enumtype, MPI_T_ENUM_NULL);
    OMPI_T_STORE(bind, MPI_T_BIND_NO_OBJECT);
    OMPI_T_STORE(readonly, is_level(counter));
    OMPI_T_STORE(continuous, is_level(counter));
    OMPI_T_STORE(atomic, !is_level(counter));
    return MPI_SUCCESS;
}

static void destroy_variable(void *object)
{
    opal_list_remove(&((variable *)object)->link);
    free(object);
}

static void destroy_session(void *object)
{
    ompi_t_pvar_session *session = object;
    OPAL_LIST_EACH (each, &session->variables, variable, link)
        ompi_t_drop(each);
    free(session);
}

/* NULL unless the handle is one of this session's. */
static variable *find(const ompi_t_pvar_session *session, MPI_T_pvar_handle handle)
{
    variable *found = ompi_t_lookup(handle, OMPI_T_PVAR);
    return found && found->session == session ? found : NULL;
}

int ompi_t_pvar_session_create(MPI_T_pvar_session *pe_session)
{
    ompi_t_pvar_session *session =
        ompi_t_new(sizeof *session, OMPI_T_PVAR_SESSION, destroy_session);
    opal_list_init(&session->variables);
    *pe_session = session->object.handle;
    return MPI_SUCCESS;
}

int ompi_t_pvar_handle_alloc(ompi_t_pvar_session *session, int pvar_index, void *obj_handle,
                             MPI_T_pvar_handle *handle, int *count)
{
    const opal_counter *counter = opal_counter_at(pvar_index);
    variable *made = ompi_t_new(sizeof *made, OMPI_T_PVAR, destroy_variable);
    made->session = session;
    made->counter = counter;
    made->started = is_level(counter);
    opal_list_append(&session->variables, &made->link);
    *handle = made->object.handle;
    OMPI_T_STORE(count, 1);
    return MPI_SUCCESS;
}

int ompi_t_pvar_handle_free(ompi_t_pvar_session *session, MPI_T_pvar_handle *handle)
{
    variable *found = find(session, *handle);
    if (!found)
        return MPI_T_ERR_INVALID_HANDLE;
    ompi_t_drop(found);
    *handle = MPI_T_PVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

static uint64_t get(const variable *pvar)
{
    return pvar->value + (pvar->started ? opal_counter_read(pvar->counter) : 0);
}

static void set(variable *pvar, uint64_t value, bool started)
{
    pvar->started = started;
    pvar->value = value - (started ? opal_counter_read(pvar->counter) : 0);
}

static void start(variable *pvar)
{
    set(pvar, get(pvar), true);
}

static void stop(variable *pvar)
{
    set(pvar, get(pvar), false);
}

static void reset(variable *pvar)
{
    set(pvar, 0, pvar->started);
}

/* Changes one total, or all those of the session. For a level, it returns `refusal`. */
static int change(ompi_t_pvar_session *session, MPI_T_pvar_handle handle,
                  void (*action)(variable *pvar), int refusal)
{
    if (handle == MPI_T_PVAR_ALL_HANDLES) {
        OPAL_LIST_EACH (each, &session->variables, variable, link)
            if (!is_level(each->counter))
                action(each);
        return MPI_SUCCESS;
    }
    variable *found = find(session, handle);
    if (!found || is_level(found->counter))
        return found ? refusal : MPI_T_ERR_INVALID_HANDLE;
    action(found);
    return MPI_SUCCESS;
}

int ompi_t_pvar_start(ompi_t_pvar_session *session, MPI_T_pvar_handle handle)
{
    return change(session, handle, start, MPI_T_ERR_PVAR_NO_STARTSTOP);
}

int ompi_t_pvar_stop(ompi_t_pvar_session *session, MPI_T_pvar_handle handle)
{
    return change(session, handle, stop, MPI_T_ERR_PVAR_NO_STARTSTOP);
}

int ompi_t_pvar_reset(ompi_t_pvar_session *session, MPI_T_pvar_handle handle)
{
    return change(session, handle, reset, MPI_T_ERR_PVAR_NO_WRITE);
}

int ompi_t_pvar_read(ompi_t_pvar_session *session, MPI_T_pvar_handle handle, void *buf)
{
    const variable *found = find(session, handle);
    if (!found)
        return MPI_T_ERR_INVALID_HANDLE;
    memcpy(buf, &(uint64_t){get(found)}, sizeof(uint64_t));
    return MPI_SUCCESS;
}

int ompi_t_pvar_readreset(ompi_t_pvar_session *session, MPI_T_pvar_handle handle, void *buf)
{
    int error = ompi_t_pvar_read(session, handle, buf);
    return error ? error : ompi_t_pvar_reset(session, handle);
}

int ompi_t_pvar_write(ompi_t_pvar_session *session, MPI_T_pvar_handle handle, const void *buf)
{
    variable *found = find(session, handle);
    if (!found || is_level(found->counter))
        return found ? MPI_T_ERR_PVAR_NO_WRITE : MPI_T_ERR_INVALID_HANDLE;
    uint64_t value;
    memcpy(&value, buf, sizeof value);
    set(found, value, found->started);
    return MPI_SUCCESS;
}
