/* Attribute keys and their callbacks. */
#include "ompi/core/key.h"

#include <limits.h>
#include <stdlib.h>

#include "ompi/core/attr.h"
#include "ompi/core/cell.h"
#include "ompi/core/error.h"
#include "ompi/core/error_code.h"
#include "ompi/core/front.h"
#include "opal/progress/lock.h"

/* Above the predefined keys. */
enum { FIRST_KEYVAL = 1024 };

static ompi_key predefined[] = {
    {.keyval = MPI_TAG_UB, .kind = OMPI_COMM, .references = 1},
    {.keyval = MPI_IO, .kind = OMPI_COMM, .references = 1},
    {.keyval = MPI_HOST, .kind = OMPI_COMM, .references = 1},
    {.keyval = MPI_WTIME_IS_GLOBAL, .kind = OMPI_COMM, .references = 1},
    {.keyval = MPI_APPNUM, .kind = OMPI_COMM, .references = 1},
    {.keyval = MPI_LASTUSEDCODE, .kind = OMPI_COMM, .references = 1},
    {.keyval = MPI_UNIVERSE_SIZE, .kind = OMPI_COMM, .references = 1},
    {.keyval = MPI_WIN_BASE, .kind = OMPI_WIN, .references = 1},
    {.keyval = MPI_WIN_DISP_UNIT, .kind = OMPI_WIN, .references = 1},
    {.keyval = MPI_WIN_SIZE, .kind = OMPI_WIN, .references = 1},
    {.keyval = MPI_WIN_MODEL, .kind = OMPI_WIN, .references = 1},
    {.keyval = MPI_WIN_CREATE_FLAVOR, .kind = OMPI_WIN, .references = 1},
    {.keyval = MPI_FT, .kind = OMPI_COMM, .references = 1},
};

static opal_map keys;

static ompi_key *lookup(int keyval)
{
    if (keyval >= FIRST_KEYVAL)
        return opal_map_get(&keys, keyval);
    for (size_t i = 0; i < OPAL_LENGTH(predefined); i++)
        if (predefined[i].keyval == keyval)
            return &predefined[i];
    return NULL;
}

int ompi_key_find(int keyval, ompi_kind kind, bool reading, ompi_key **key)
{
    *key = lookup(keyval);
    if (keyval == MPI_KEYVAL_INVALID)
        return ompi_error(MPI_ERR_KEYVAL, "keyval is MPI_KEYVAL_INVALID");
    if (!*key)
        return ompi_error(MPI_ERR_KEYVAL, "keyval is %d, which is no key, or a freed one", keyval);
    if ((*key)->kind != kind)
        return ompi_error(MPI_ERR_KEYVAL, "keyval %d is for a %s, not for a %s", keyval,
                          ompi_kind_noun((*key)->kind), ompi_kind_noun(kind));
    if (!reading && keyval < FIRST_KEYVAL)
        return ompi_error(MPI_ERR_KEYVAL, "keyval %d is predefined, and can only be read", keyval);
    return MPI_SUCCESS;
}

void ompi_key_release(ompi_key *key)
{
    if (--key->references > 0)
        return;
    opal_map_remove(&keys, key->keyval);
    ompi_cell_release(key->extra_state);
    free(key);
}

static int copy_in_c(const ompi_key *key, void *handle, void *value, void **copy, int *flag)
{
    if (key->kind == OMPI_COMM)
        return ((MPI_Comm_copy_attr_function *)key->copy)(handle, key->keyval, key->extra_state,
                                                          value, copy, flag);
    /* Windows are never duplicated. */
    return ((MPI_Type_copy_attr_function *)key->copy)(handle, key->keyval, key->extra_state, value,
                                                      copy, flag);
}

static int delete_in_c(const ompi_key *key, void *handle, void *value)
{
    ompi_callback *function = key->erase;
    void *state = key->extra_state;
    if (key->kind == OMPI_COMM)
        return ((MPI_Comm_delete_attr_function *)function)(handle, key->keyval, value, state);
    if (key->kind == OMPI_WIN)
        return ((MPI_Win_delete_attr_function *)function)(handle, key->keyval, value, state);
    return ((MPI_Type_delete_attr_function *)function)(handle, key->keyval, value, state);
}

static const ompi_key_trampolines c_trampolines = {copy_in_c, delete_in_c};

int ompi_key_copy_value(const ompi_key *key, ompi_object *from, void *value, void **copy, int *flag)
{
    *copy = value;
    *flag = key->copy == (ompi_callback *)MPI_COMM_DUP_FN; /* the same number for every kind */
    if (*flag || !key->copy)
        return MPI_SUCCESS;
    void *handle = ompi_handle(from);
    opal_unlock();
    int code = key->trampolines->copy(key, handle, value, copy, flag);
    opal_lock();
    return ompi_callback_outcome(code, "an attribute's copy callback");
}

int ompi_key_delete_value(const ompi_key *key, ompi_object *object, void *value)
{
    if (!key->erase)
        return MPI_SUCCESS;
    void *handle = ompi_handle(object);
    opal_unlock();
    int code = key->trampolines->erase(key, handle, value);
    opal_lock();
    return ompi_callback_outcome(code, "an attribute's delete callback");
}

/* Numbers are reused as late as possible, so that a stale keyval is an error. */
static int unused_keyval(void)
{
    static int latest = FIRST_KEYVAL - 1;
    do
        latest = latest == INT_MAX ? FIRST_KEYVAL : latest + 1;
    while (lookup(latest));
    return latest;
}

int ompi_key_create(ompi_kind kind, ompi_callback *copy, ompi_callback *erase, int *keyval,
                    void *extra_state)
{
    ompi_key *key = opal_alloc(1, sizeof *key);
    *key = (ompi_key){.keyval = unused_keyval(),
                      .kind = kind,
                      .references = 1,
                      .trampolines = &c_trampolines,
                      .copy = copy,
                      .erase = erase,
                      .extra_state = extra_state};
    ompi_cell_retain(extra_state);
    opal_map_put(&keys, key->keyval, key);
    *keyval = key->keyval;
    return MPI_SUCCESS;
}

void sonde_keyval_set_trampolines(int keyval, const ompi_key_trampolines *trampolines)
{
    opal_lock();
    lookup(keyval)->trampolines = trampolines;
    opal_unlock();
}

int ompi_key_free(ompi_kind kind, int *keyval)
{
    ompi_key *key;
    int error = ompi_key_find(*keyval, kind, false, &key);
    if (error)
        return error;
    /* Libraries free a key in its delete callback, which runs once for each of its attributes. */
    if (!key->freed) {
        key->freed = true;
        ompi_key_release(key);
    }
    *keyval = MPI_KEYVAL_INVALID;
    return MPI_SUCCESS;
}
