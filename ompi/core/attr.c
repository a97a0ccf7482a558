/* The attributes of an object: a list, newest first, that callbacks may change as it is walked. */
#include "ompi/core/attr.h"

#include <limits.h>
#include <stdlib.h>

#include "ompi/core/cell.h"
#include "ompi/core/error.h"
#include "ompi/core/error_code.h"
#include "ompi/core/key.h"
#include "opal/framework/pm.h"

typedef struct ompi_attribute {
    struct ompi_attribute *older, *newer;
    struct ompi_attribute *hidden; /* an older one of its key, which was leaving when it was set */
    ompi_key *key;                 /* a reference */
    void *value;
    bool leaving; /* its delete callback is running, and may still read it */
} ompi_attribute;

static ompi_attribute *find(const ompi_object *object, const ompi_key *key)
{
    return opal_map_get(&key->attributes, (uintptr_t)object);
}

static void attach(ompi_object *object, ompi_key *key, void *value)
{
    ompi_attribute *attribute = opal_alloc(1, sizeof *attribute);
    *attribute = (ompi_attribute){
        .older = object->attributes, .hidden = find(object, key), .key = key, .value = value};
    key->references++;
    ompi_cell_retain(value);
    if (attribute->older)
        attribute->older->newer = attribute;
    object->attributes = attribute;
    opal_map_put(&key->attributes, (uintptr_t)object, attribute);
}

static void remove_from_key(const ompi_object *object, const ompi_attribute *attribute)
{
    ompi_key *key = attribute->key;
    ompi_attribute *newest = find(object, key), **link = &newest;
    while (*link != attribute)
        link = &(*link)->hidden;
    *link = attribute->hidden;
    if (newest)
        opal_map_put(&key->attributes, (uintptr_t)object, newest);
    else
        opal_map_remove(&key->attributes, (uintptr_t)object);
}

static void detach(ompi_object *object, ompi_attribute *attribute)
{
    remove_from_key(object, attribute);
    if (attribute->older)
        attribute->older->newer = attribute->newer;
    if (attribute->newer)
        attribute->newer->older = attribute->older;
    else
        object->attributes = attribute->older;
    ompi_key_release(attribute->key);
    ompi_cell_release(attribute->value);
    free(attribute);
}

static ompi_attribute *newest_staying(const ompi_object *object)
{
    ompi_attribute *attribute = object->attributes;
    while (attribute && attribute->leaving)
        attribute = attribute->older;
    return attribute;
}

/* If the callback fails, the attribute stays unless `regardless`. */
static int delete_one(ompi_object *object, ompi_attribute *attribute, bool regardless)
{
    if (!attribute || attribute->leaving)
        return MPI_SUCCESS;
    attribute->leaving = true;
    int error = ompi_key_delete_value(attribute->key, object, attribute->value);
    attribute->leaving = false;
    if (!error || regardless)
        detach(object, attribute);
    return error;
}

int ompi_attributes_delete(ompi_object *object)
{
    int error = MPI_SUCCESS;
    for (ompi_attribute *next; !error && (next = newest_staying(object));)
        error = delete_one(object, next, false);
    return error;
}

int ompi_attributes_clear(ompi_object *object)
{
    int first_error = MPI_SUCCESS;
    for (ompi_attribute *next; (next = newest_staying(object));) {
        int error = delete_one(object, next, true);
        first_error = first_error ? first_error : error;
    }
    return first_error;
}

void ompi_attributes_discard(ompi_object *object)
{
    for (ompi_attribute *next; (next = newest_staying(object));)
        detach(object, next);
}

static int copy_one(ompi_object *from, ompi_object *to, ompi_key *key)
{
    const ompi_attribute *attribute = find(from, key);
    if (!attribute) /* an earlier callback deleted it */
        return MPI_SUCCESS;
    void *copy;
    int wanted;
    int error = ompi_key_copy_value(key, from, attribute->value, &copy, &wanted);
    if (!error && wanted)
        attach(to, key, copy);
    return error;
}

int ompi_attributes_copy(ompi_object *from, ompi_object *to)
{
    /* Callbacks may change the list, so walk a copy of its keys. Oldest first keeps the order. */
    ompi_object pending = {0};
    for (const ompi_attribute *each = from->attributes; each; each = each->older)
        attach(&pending, each->key, NULL);

    int error = MPI_SUCCESS;
    while (pending.attributes) {
        if (!error)
            error = copy_one(from, to, pending.attributes->key);
        detach(&pending, pending.attributes);
    }
    if (error)
        ompi_attributes_clear(to);
    return error;
}

void ompi_attribute_predefine(ompi_object *object, int keyval, void *value)
{
    ompi_key *key;
    if (ompi_key_find(keyval, object->kind, true, &key) == MPI_SUCCESS)
        attach(object, key, value);
}

/* The attributes that describe the job, which every communicator has; or NULL. */
static int *job_attribute(int keyval)
{
    static int largest_tag = INT_MAX, host = MPI_PROC_NULL, io = MPI_ANY_SOURCE, yes = 1, no = 0;
    switch (keyval) {
    case MPI_TAG_UB:
        return &largest_tag;
    case MPI_HOST:
        return &host;
    case MPI_IO:
        return &io;
    case MPI_WTIME_IS_GLOBAL:
        return opal_process.local_size == opal_process.size ? &yes : &no;
    case MPI_APPNUM:
        return opal_process.appnum >= 0 ? &opal_process.appnum : NULL;
    case MPI_UNIVERSE_SIZE:
        return opal_process.universe_size > 0 ? &opal_process.universe_size : NULL;
    case MPI_FT:
        return opal_process.fault_tolerant ? &yes : &no;
    case MPI_LASTUSEDCODE:
        return &ompi_last_used_class;
    default:
        return NULL;
    }
}

int ompi_attribute_get(void *object, int keyval, void **value, int *flag)
{
    ompi_key *key;
    int error = ompi_key_find(keyval, ((ompi_object *)object)->kind, true, &key);
    if (error)
        return error;
    const ompi_attribute *attribute = find(object, key);
    void *found = attribute ? attribute->value : job_attribute(keyval);
    *flag = attribute || found;
    if (*flag)
        *value = found;
    return MPI_SUCCESS;
}

int ompi_attribute_set(void *object, int keyval, void *value)
{
    ompi_key *key;
    int error = ompi_key_find(keyval, ((ompi_object *)object)->kind, false, &key);
    if (error)
        return error;
    key->references++;
    /* A loop, since another thread may set it again while the callback runs. */
    for (ompi_attribute *old; !error && (old = find(object, key)) && !old->leaving;)
        error = delete_one(object, old, false);
    if (!error)
        attach(object, key, value);
    ompi_key_release(key);
    return error;
}

int ompi_attribute_delete(void *object, int keyval)
{
    ompi_key *key;
    int error = ompi_key_find(keyval, ((ompi_object *)object)->kind, false, &key);
    return error ? error : delete_one(object, find(object, key), false);
}
