/* What the parts of the tool information interface share. The entry points have checked
 * that it is open, and their pointers, indices and handles. Callers hold the lock. */
#ifndef OMPI_MPIT_MPIT_H
#define OMPI_MPIT_MPIT_H

#include "generated/mpit.h"
#include "ompi/core/info.h"
#include "opal/util/list.h"

/* Whether MPI_T_init_thread has been called more often than MPI_T_finalize. */
bool ompi_t_is_open(void);

/* Stores a result that the user may have declined with a null pointer. */
#define OMPI_T_STORE(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)

/* Returns a string by the convention of this interface; both pointers may be NULL. */
void ompi_t_text(char *buffer, int *length, const char *text);

typedef enum ompi_t_kind {
    OMPI_T_ENUMERATION,
    OMPI_T_CVAR,
    OMPI_T_PVAR,
    OMPI_T_PVAR_SESSION,
    OMPI_T_REGISTRATION,
} ompi_t_kind;

/* The header of every object with a handle. Handles are not reused, so a stale one is an error. */
typedef struct ompi_t_object {
    void *handle;
    ompi_t_kind kind;
    void (*destroy)(void *object);
    opal_list link;
} ompi_t_object;

/* A zeroed object with a handle. It lasts until ompi_t_drop() or the last MPI_T_finalize, which
 * call `destroy`. */
void *ompi_t_new(size_t bytes, ompi_t_kind kind, void (*destroy)(void *object));
void *ompi_t_lookup(const void *handle, ompi_t_kind kind);
void ompi_t_drop(void *object);

/* An enumeration of these comma-separated names, numbered from 0. The same name gives the same
 * handle. Both texts must last until exit. */
MPI_T_enum ompi_t_enum(const char *name, const char *items);
int ompi_t_item_count(const char *items);
char *ompi_t_item(const char *items, int index); /* to free(), or NULL outside the range */

/* The variables or events of one sort. Their indices never change, but more may be added. */
typedef const char *ompi_t_namer(int index); /* NULL outside the range */
const char *ompi_t_cvar_name(int index);
const char *ompi_t_pvar_name(int index);
const char *ompi_t_event_name(int index);
const char *ompi_t_cat_name(int index);
const char *ompi_t_source_name(int index);

int ompi_t_count(ompi_t_namer *namer);
int ompi_t_get_index(ompi_t_namer *namer, const char *name, int *index);

/* Stores the first `room` members of one sort in a category, and returns how many there are. */
int ompi_t_members(int category, ompi_t_namer *sort, int room, int indices[]);

#endif
