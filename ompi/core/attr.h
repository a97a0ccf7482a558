/* Attributes cached on communicators, datatypes and windows. The user's callbacks run without the
 * lock, which callers hold. */
#ifndef OMPI_CORE_ATTR_H
#define OMPI_CORE_ATTR_H

#include "ompi/core/object.h"

/* Runs the copy callbacks for a duplicate. After an error, `to` has no attributes. */
int ompi_attributes_copy(ompi_object *from, ompi_object *to);

/* Runs the delete callbacks, newest first. Call it when the user frees the object. It stops at the
 * first that fails, whose attribute stays, with the older ones. */
int ompi_attributes_delete(ompi_object *object);

/* The same for an object that is freed regardless: runs all callbacks and returns the first
 * error. */
int ompi_attributes_clear(ompi_object *object);

/* Drops the attributes and runs no callback. */
void ompi_attributes_discard(ompi_object *object);

/* Attaches a predefined attribute, such as MPI_WIN_SIZE, with the value that C callers get. */
void ompi_attribute_predefine(ompi_object *object, int keyval, void *value);

/* The user's calls, which are the same for the three kinds of object. */
int ompi_key_create(ompi_kind kind, ompi_callback *copy, ompi_callback *erase, int *keyval,
                    void *extra_state);
int ompi_key_free(ompi_kind kind, int *keyval);
int ompi_attribute_set(void *object, int keyval, void *value);
int ompi_attribute_get(void *object, int keyval, void **value, int *flag);
int ompi_attribute_delete(void *object, int keyval);

#endif
