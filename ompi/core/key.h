/* Attribute keys, which live while the user or an attribute holds one. Callers hold the lock. */
#ifndef OMPI_CORE_KEY_H
#define OMPI_CORE_KEY_H

#include "ompi/core/object.h"
#include "opal/util/map.h"

typedef struct ompi_key ompi_key;

/* How a language calls a key's functions. Both run without the lock. A value is a word that only
 * the front end reads, so it may as well be an integer as an address. */
typedef struct ompi_key_trampolines {
    int (*copy)(const ompi_key *key, void *handle, void *value, void **copy, int *flag);
    int (*erase)(const ompi_key *key, void *handle, void *value);
} ompi_key_trampolines;

struct ompi_key {
    int keyval;
    ompi_kind kind;
    int64_t references;
    bool freed;                              /* the user's reference is gone */
    const ompi_key_trampolines *trampolines; /* NULL in a predefined key */
    ompi_callback *copy, *erase;
    void *extra_state;
    opal_map attributes; /* the newest on each object, by the object's address */
};

/* Finds a key for this kind of object. A predefined key is an error unless `reading` is set. */
int ompi_key_find(int keyval, ompi_kind kind, bool reading, ompi_key **key);
void ompi_key_release(ompi_key *key);

/* Run the key's callbacks, without the lock. */
int ompi_key_copy_value(const ompi_key *key, ompi_object *from, void *value, void **copy,
                        int *flag);
int ompi_key_delete_value(const ompi_key *key, ompi_object *object, void *value);

#endif
