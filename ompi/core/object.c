/* The table of handles. */
#include "ompi/core/object.h"

#include <stdlib.h>
#include <string.h>

#include "opal/util/message.h"

enum { FIRST_CAPACITY = 2 * OMPI_PREDEFINED_HANDLES };

static ompi_object *first_table[FIRST_CAPACITY];
ompi_object **ompi_handles = first_table;
size_t ompi_handle_mask = FIRST_CAPACITY - 1;

/* The next id of each free slot, in a queue as large as the table. The table grows before the queue
 * is shorter than QUARANTINE, so that no one slot runs through its generations quickly. */
enum { QUARANTINE = 256 };
static uint32_t *spare;
static size_t spare_first, spare_count;

static size_t capacity(void)
{
    return ompi_handle_mask + 1;
}

static void add_spare(uint32_t id)
{
    spare[(spare_first + spare_count++) & ompi_handle_mask] = id % OMPI_MOST_HANDLES;
}

static void fill_first_queue(void)
{
    spare = opal_alloc(FIRST_CAPACITY, sizeof *spare);
    for (uint32_t id = OMPI_PREDEFINED_HANDLES; id < FIRST_CAPACITY; id++)
        add_spare(id);
}

/* Each slot becomes two. Its id goes to one of them, and the id that would have followed goes to
 * the other, so no stale handle becomes valid. */
static void grow_table(void)
{
    ompi_object **old_table = ompi_handles;
    uint32_t *old_spare = spare;
    size_t old_capacity = capacity(), old_first = spare_first, old_count = spare_count;
    ompi_handle_mask = 2 * old_capacity - 1;
    ompi_handles = opal_alloc(capacity(), sizeof *old_table);
    spare = opal_alloc(capacity(), sizeof *spare);
    spare_first = spare_count = 0;

    for (size_t slot = 0; slot < old_capacity; slot++) {
        ompi_object *object = old_table[slot];
        if (object) {
            ompi_handles[object->id & ompi_handle_mask] = object;
            add_spare(object->id + old_capacity);
        } else if (slot < OMPI_PREDEFINED_HANDLES) {
            add_spare(slot + old_capacity);
        }
    }
    for (size_t i = 0; i < old_count; i++) {
        uint32_t id = old_spare[(old_first + i) & (old_capacity - 1)];
        add_spare(id);
        add_spare(id + old_capacity);
    }
    free(old_spare);
    if (old_table != first_table)
        free(old_table);
}

static void enter(ompi_object *object, uint32_t id)
{
    object->id = id;
    ompi_handles[id & ompi_handle_mask] = object;
}

static uint32_t take_id(void)
{
    if (!spare)
        fill_first_queue();
    if (spare_count <= QUARANTINE && capacity() < OMPI_MOST_HANDLES)
        grow_table();
    if (spare_count == 0)
        opal_fatal("has %d MPI objects, the most there can be.\n"
                   "Free datatypes and communicators, and complete requests.",
                   OMPI_MOST_HANDLES);
    spare_count--;
    return spare[spare_first++ & ompi_handle_mask];
}

static void vacate(const ompi_object *object)
{
    ompi_handles[object->id & ompi_handle_mask] = NULL;
    if (!ompi_is_predefined(object))
        add_spare(object->id + capacity());
}

void ompi_object_predefine(void *object, ompi_kind kind, const void *handle,
                           void (*destroy)(void *object))
{
    ompi_object *base = object;
    base->kind = kind;
    base->references = 1;
    base->destroy = destroy;
    enter(base, (uint32_t)(uintptr_t)handle);
}

void ompi_object_init(void *object, ompi_kind kind, void (*destroy)(void *object))
{
    ompi_object_predefine(object, kind, (void *)(uintptr_t)take_id(), destroy);
}

void ompi_object_change_slot(ompi_object *object)
{
    vacate(object);
    enter(object, take_id());
}

void ompi_object_destroy(ompi_object *object)
{
    while (object && object->destroy) {
        ompi_object *handler = (ompi_object *)object->errhandler;
        vacate(object);
        object->destroy(object);
        object = handler && --handler->references == 0 ? handler : NULL;
    }
}

void ompi_name_set(char name[MPI_MAX_OBJECT_NAME], const char *given)
{
    size_t length = strnlen(given, MPI_MAX_OBJECT_NAME - 1);
    while (length > 0 && given[length - 1] == ' ')
        length--;
    memcpy(name, given, length);
    name[length] = '\0';
}

void ompi_name_get(char *result, int *length, const char *name)
{
    *length = (int)(stpcpy(result, name ? name : "") - result);
}
