/* Events: their types, their one source, the tools' registrations, and the queue between. */
#include "ompi/mpit/delivery.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/mpit/mpit.h"
#include "opal/progress/lock.h"
#include "opal/util/clock.h"

static const struct {
    const char *name, *elements, *help;
} types[OMPI_EVENT_TYPES] = {
    [OMPI_EVENT_MESSAGE_ARRIVED] = {"p2p_message_arrived", "context,source,tag,bytes",
                                    "The envelope of a message reached this process"},
    [OMPI_EVENT_MESSAGE_MATCHED] = {"p2p_message_matched", "context,source,tag,bytes",
                                    "A message met its receive"},
    [OMPI_EVENT_COMM_CREATED] = {"comm_created", "context,handle,rank,size",
                                 "A communicator was made"},
    [OMPI_EVENT_ERROR_RAISED] = {"error_raised", "code,handle",
                                 "An error was passed to the error handler of an object"},
    [OMPI_EVENT_SESSION_OPENED] = {"session_opened", "handle,thread_level",
                                   "A session began, or MPI_Init began its own"},
    [OMPI_EVENT_SESSION_CLOSED] = {"session_closed", "handle", "A session ended"},
};

/* From the weakest promise to the strongest. */
static const MPI_T_cb_safety safeties[] = {MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED,
                                           MPI_T_CB_REQUIRE_THREAD_SAFE,
                                           MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};

enum { SAFETIES = OPAL_LENGTH(safeties), QUEUE_LENGTH = 4096, SOURCE = 0 };

typedef struct callback {
    MPI_T_event_cb_function *function;
    void *user_data;
} callback;

typedef struct ompi_t_registration {
    ompi_t_object object;
    opal_list link;
    ompi_event_type type;
    uint64_t first, end; /* it gets the events [first, end); `end` is set when it is freed */
    callback callbacks[SAFETIES];
    int64_t dropped;
    MPI_T_event_dropped_cb_function *on_dropped;
    MPI_T_event_free_cb_function *on_free;
    void *free_data;
} registration;

typedef struct instance {
    ompi_event_type type;
    int64_t time;
    int64_t elements[OMPI_EVENT_ELEMENTS];
} instance;

bool ompi_events_due;

/* A freed registration stays here until no callback of it can be running. */
static opal_list registrations = OPAL_LIST_INIT(registrations);

/* A circular buffer, which exists while there are registrations. */
static instance *queue;
static uint64_t queued, delivered;

/* One thread at a time delivers, so callbacks run in order and never at once. */
static bool delivering;

static bool is_live(const registration *listener)
{
    return listener->end == UINT64_MAX;
}

static void count_listeners(ompi_event_type type, int change)
{
    static int64_t listeners[OMPI_EVENT_TYPES];
    listeners[type] += change;
    ompi_events_heard = (ompi_events_heard & ~(1U << type)) | (listeners[type] ? 1U << type : 0);
}

void ompi_event_queue(ompi_event_type type, const int64_t elements[OMPI_EVENT_ELEMENTS])
{
    ompi_events_due = true;
    if (queued - delivered == QUEUE_LENGTH) {
        OPAL_LIST_EACH (each, &registrations, registration, link)
            each->dropped += each->type == type && is_live(each);
        return;
    }
    instance *event = &queue[queued++ % QUEUE_LENGTH];
    *event = (instance){.type = type, .time = opal_job_time()};
    memcpy(event->elements, elements, sizeof event->elements);
}

/* No lock is held during a callback, so the one with the weakest safety level can be used. */
static callback chosen_callback(const registration *listener)
{
    for (int i = 0; i < SAFETIES; i++)
        if (listener->callbacks[i].function)
            return listener->callbacks[i];
    return (callback){0};
}

static void deliver_oldest(void)
{
    instance *event = &queue[delivered % QUEUE_LENGTH];
    OPAL_LIST_EACH (each, &registrations, registration, link) {
        callback chosen = chosen_callback(each);
        if (each->type != event->type || !chosen.function || delivered < each->first ||
            delivered >= each->end)
            continue;
        opal_unlock();
        chosen.function((MPI_T_event_instance)event, each->object.handle, MPI_T_CB_REQUIRE_NONE,
                        chosen.user_data);
        opal_lock();
    }
    delivered++;
}

static void report_drops(registration *listener)
{
    MPI_T_event_dropped_cb_function *function = listener->on_dropped;
    void *user_data = chosen_callback(listener).user_data;
    int64_t count = listener->dropped;
    listener->dropped = 0;
    if (!function || count == 0)
        return;
    opal_unlock();
    function(count, listener->object.handle, SOURCE, MPI_T_CB_REQUIRE_NONE, user_data);
    opal_lock();
}

static void bury(registration *listener)
{
    if (listener->on_free) {
        opal_unlock();
        listener->on_free(listener->object.handle, MPI_T_CB_REQUIRE_NONE, listener->free_data);
        opal_lock();
    }
    opal_list_remove(&listener->link);
    free(listener);
}

void ompi_events_deliver(void)
{
    if (delivering)
        return;
    delivering = true;
    while (ompi_events_due) {
        ompi_events_due = false;
        while (delivered < queued)
            deliver_oldest();
        OPAL_LIST_EACH (each, &registrations, registration, link) {
            report_drops(each);
            if (each->end <= delivered)
                bury(each);
        }
    }
    if (opal_list_empty(&registrations)) {
        free(queue);
        queue = NULL;
    }
    delivering = false;
}

const char *ompi_t_event_name(int index)
{
    return index >= 0 && index < OMPI_EVENT_TYPES ? types[index].name : NULL;
}

static int element_count(ompi_event_type type)
{
    return ompi_t_item_count(types[type].elements);
}

int ompi_t_event_get_info(int event_index, char *name, int *name_len, int *verbosity,
                          MPI_Datatype array_of_datatypes[], MPI_Aint array_of_displacements[],
                          int *num_elements, MPI_T_enum *enumtype, MPI_Info *info, char *desc,
                          int *desc_len, int *bind)
{
    int count = element_count(event_index);
    for (int i = 0; num_elements && i < OPAL_MIN(count, *num_elements); i++) {
        if (array_of_datatypes)
            array_of_datatypes[i] = MPI_COUNT;
        if (array_of_displacements)
            array_of_displacements[i] = i * (MPI_Aint)sizeof(MPI_Count);
    }
    OMPI_T_STORE(num_elements, count);
    ompi_t_text(name, name_len, types[event_index].name);
    ompi_t_text(desc, desc_len, types[event_index].help);
    OMPI_T_STORE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    OMPI_T_STORE(enumtype, ompi_t_enum(types[event_index].name, types[event_index].elements));
    OMPI_T_STORE(info, ompi_handle(ompi_info_new()));
    OMPI_T_STORE(bind, MPI_T_BIND_NO_OBJECT);
    return MPI_SUCCESS;
}

static void end_registration(void *object)
{
    registration *listener = object;
    listener->end = queued;
    count_listeners(listener->type, -1);
    ompi_events_due = true;
}

int ompi_t_event_handle_alloc(int event_index, void *obj_handle, ompi_info *info,
                              MPI_T_event_registration *event_registration)
{
    if (!queue)
        queue = opal_alloc(QUEUE_LENGTH, sizeof *queue);
    registration *listener = ompi_t_new(sizeof *listener, OMPI_T_REGISTRATION, end_registration);
    listener->type = event_index;
    listener->first = queued;
    listener->end = UINT64_MAX;
    opal_list_append(&registrations, &listener->link);
    count_listeners(event_index, 1);
    *event_registration = listener->object.handle;
    return MPI_SUCCESS;
}

/* NULL if that is no safety level. */
static callback *callback_of(registration *listener, MPI_T_cb_safety safety)
{
    for (int i = 0; i < SAFETIES; i++)
        if (safeties[i] == safety)
            return &listener->callbacks[i];
    return NULL;
}

int ompi_t_event_handle_free(registration *listener, void *user_data,
                             MPI_T_event_free_cb_function *free_cb_function)
{
    listener->on_free = free_cb_function;
    listener->free_data = user_data;
    ompi_t_drop(listener);
    return MPI_SUCCESS;
}

int ompi_t_event_register_callback(registration *listener, MPI_T_cb_safety cb_safety,
                                   ompi_info *info, void *user_data,
                                   MPI_T_event_cb_function *event_cb_function)
{
    callback *slot = callback_of(listener, cb_safety);
    if (!slot)
        return MPI_T_ERR_INVALID;
    *slot = (callback){event_cb_function, user_data};
    return MPI_SUCCESS;
}

int ompi_t_event_set_dropped_handler(registration *listener,
                                     MPI_T_event_dropped_cb_function *dropped_cb_function)
{
    listener->on_dropped = dropped_cb_function;
    return MPI_SUCCESS;
}

int ompi_t_event_callback_set_info(registration *listener, MPI_T_cb_safety cb_safety,
                                   ompi_info *info)
{
    return callback_of(listener, cb_safety) ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int ompi_t_event_callback_get_info(registration *listener, MPI_T_cb_safety cb_safety,
                                   MPI_Info *info_used)
{
    if (!callback_of(listener, cb_safety))
        return MPI_T_ERR_INVALID;
    *info_used = ompi_handle(ompi_info_new());
    return MPI_SUCCESS;
}

/* Only the event whose callbacks are running can be asked about. Any other gives NULL. */
static const instance *find_instance(MPI_T_event_instance handle)
{
    const instance *event =
        delivering && delivered < queued ? &queue[delivered % QUEUE_LENGTH] : NULL;
    return (const void *)handle == event ? event : NULL;
}

int ompi_t_event_read(MPI_T_event_instance event_instance, int element_index, void *buffer)
{
    const instance *event = find_instance(event_instance);
    if (!event)
        return MPI_T_ERR_INVALID_HANDLE;
    if (element_index < 0 || element_index >= element_count(event->type))
        return MPI_T_ERR_INVALID_INDEX;
    memcpy(buffer, &event->elements[element_index], sizeof *event->elements);
    return MPI_SUCCESS;
}

int ompi_t_event_copy(MPI_T_event_instance event_instance, void *buffer)
{
    const instance *event = find_instance(event_instance);
    if (!event)
        return MPI_T_ERR_INVALID_HANDLE;
    memcpy(buffer, event->elements, element_count(event->type) * sizeof *event->elements);
    return MPI_SUCCESS;
}

int ompi_t_event_get_timestamp(MPI_T_event_instance event_instance, MPI_Count *event_timestamp)
{
    const instance *event = find_instance(event_instance);
    if (!event)
        return MPI_T_ERR_INVALID_HANDLE;
    *event_timestamp = event->time;
    return MPI_SUCCESS;
}

int ompi_t_event_get_source(MPI_T_event_instance event_instance, int *source_index)
{
    *source_index = SOURCE;
    return find_instance(event_instance) ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

const char *ompi_t_source_name(int index)
{
    return index == SOURCE ? "sonde" : NULL;
}

int ompi_t_source_get_info(int source_index, char *name, int *name_len, char *desc, int *desc_len,
                           MPI_T_source_order *ordering, MPI_Count *ticks_per_second,
                           MPI_Count *max_ticks, MPI_Info *info)
{
    ompi_t_text(name, name_len, ompi_t_source_name(source_index));
    ompi_t_text(desc, desc_len, "The library, timed in nanoseconds on the clock of MPI_Wtime");
    OMPI_T_STORE(ordering, MPI_T_SOURCE_ORDERED);
    OMPI_T_STORE(ticks_per_second, 1000000000);
    OMPI_T_STORE(max_ticks, INT64_MAX);
    OMPI_T_STORE(info, ompi_handle(ompi_info_new()));
    return MPI_SUCCESS;
}
