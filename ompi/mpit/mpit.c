/* Opening and closing the tool information interface, its handles and its enumerations. */
#include "ompi/mpit/mpit.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/core/session.h"
#include "opal/param/param.h"
#include "opal/registry/registry.h"
#include "opal/util/map.h"

struct ompi_t_enumeration {
    ompi_t_object object;
    const char *name, *items;
};

static int64_t openings;
static opal_map objects;
static opal_list all_objects = OPAL_LIST_INIT(all_objects);
static opal_map enumerations; /* by the address of their name */

bool ompi_t_is_open(void)
{
    return openings > 0;
}

int ompi_t_init_thread(int required, int *provided)
{
    /* The table of parameters and the counters outlive the plugins, so none needs to stay loaded,
     * and what a tool writes before MPI_Init still decides which open. A bad setting is left for
     * MPI_Init to report, which has a way to give the reason. */
    if (openings == 0)
        opal_params_discover(); /* gives up the lock, so `openings` must not count us yet */
    openings++;
    OMPI_T_STORE(provided, ompi_thread_level(required));
    return MPI_SUCCESS;
}

int ompi_t_finalize(void)
{
    if (--openings > 0)
        return MPI_SUCCESS;
    while (objects.count > 0)
        ompi_t_drop(OPAL_CONTAINER(all_objects.next, ompi_t_object, link));
    opal_map_clear(&enumerations);
    return MPI_SUCCESS;
}

void *ompi_t_new(size_t bytes, ompi_t_kind kind, void (*destroy)(void *object))
{
    static uintptr_t latest = OMPI_PREDEFINED_HANDLES;
    ompi_t_object *object = opal_alloc(1, bytes);
    *object = (ompi_t_object){(void *)++latest, kind, destroy};
    opal_map_put(&objects, latest, object);
    opal_list_append(&all_objects, &object->link);
    return object;
}

void *ompi_t_lookup(const void *handle, ompi_t_kind kind)
{
    ompi_t_object *object = opal_map_get(&objects, (uintptr_t)handle);
    return object && object->kind == kind ? object : NULL;
}

void ompi_t_drop(void *object)
{
    ompi_t_object *base = object;
    opal_map_remove(&objects, (uintptr_t)base->handle);
    opal_list_remove(&base->link);
    base->destroy(object);
}

void ompi_t_text(char *buffer, int *length, const char *text)
{
    if (length)
        ompi_text_out(buffer, length, text ? text : "");
}

int ompi_t_count(ompi_t_namer *namer)
{
    int count = 0;
    while (namer(count))
        count++;
    return count;
}

int ompi_t_get_index(ompi_t_namer *namer, const char *name, int *index)
{
    for (int i = 0; namer(i); i++) {
        if (strcmp(namer(i), name) == 0) {
            *index = i;
            return MPI_SUCCESS;
        }
    }
    return MPI_T_ERR_INVALID_NAME;
}

int ompi_t_item_count(const char *items)
{
    int count = 1;
    for (; *items; items++)
        count += *items == ',';
    return count;
}

char *ompi_t_item(const char *items, int index)
{
    if (index < 0 || index >= ompi_t_item_count(items))
        return NULL;
    while (index-- > 0)
        items += strcspn(items, ",") + 1;
    return opal_format("%.*s", (int)strcspn(items, ","), items);
}

MPI_T_enum ompi_t_enum(const char *name, const char *items)
{
    ompi_t_enumeration *made = opal_map_get(&enumerations, (uintptr_t)name);
    if (!made) {
        made = ompi_t_new(sizeof *made, OMPI_T_ENUMERATION, free);
        made->name = name;
        made->items = items;
        opal_map_put(&enumerations, (uintptr_t)name, made);
    }
    return made->object.handle;
}

int ompi_t_enum_get_info(ompi_t_enumeration *enumtype, int *num, char *name, int *name_len)
{
    OMPI_T_STORE(num, ompi_t_item_count(enumtype->items));
    ompi_t_text(name, name_len, enumtype->name);
    return MPI_SUCCESS;
}

int ompi_t_enum_get_item(ompi_t_enumeration *enumtype, int index, int *value, char *name,
                         int *name_len)
{
    char *item = ompi_t_item(enumtype->items, index);
    if (!item)
        return MPI_T_ERR_INVALID_INDEX;
    OMPI_T_STORE(value, index);
    ompi_t_text(name, name_len, item);
    free(item);
    return MPI_SUCCESS;
}
