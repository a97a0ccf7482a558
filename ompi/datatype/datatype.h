/* Datatypes, and the one engine that moves typed data.
 *
 * The "packed" form of a buffer is its elements' bytes in the order of the type map, with no gaps.
 * The engine works on any range of those bytes, keeps no state between calls, and copes with device
 * memory. It needs a committed type and a reference to it, but not the lock. */
#ifndef OMPI_DATATYPE_DATATYPE_H
#define OMPI_DATATYPE_DATATYPE_H

#include "ompi/core/object.h"
#include "ompi/datatype/element.h"
#include "ompi/datatype/shape.h"
#include "opal/framework/accelerator.h"

struct ompi_datatype {
    ompi_object object;
    int64_t size, lb, extent, true_lb, true_extent;
    bool committed;
    bool solid;           /* one item is `size` bytes at true_lb, in the order of the type map */
    bool dense;           /* and so is any number of items: solid, with extent == size */
    ompi_datatype *basic; /* the predefined type of all its elements, or NULL if they differ */

    /* The rest is for this folder and the operators. */
    bool permanent;                      /* predefined, with or without a name */
    bool freed;                          /* by the user, while others still hold references */
    ompi_element element;                /* of a type that is its own `basic` */
    ompi_shape shape;                    /* of one item */
    ompi_step item[OMPI_GRANULARITIES];  /* the program for one item */
    ompi_step all[OMPI_GRANULARITIES];   /* and for any number of them */
    struct ompi_type_contents *contents; /* a reference to how it was made; NULL in a named type */
    char name[MPI_MAX_OBJECT_NAME];
};

/* A predefined type's object: ompi_type(MPI_INT). */
static inline ompi_datatype *ompi_type(MPI_Datatype handle)
{
    return ompi_lookup(handle, OMPI_DATATYPE);
}

/* Address arithmetic that is defined for MPI_BOTTOM too. */
static inline void *ompi_displace(const void *buffer, int64_t bytes)
{
    return (void *)((uintptr_t)buffer + (uintptr_t)bytes);
}

/* The buffer as plain host memory that already is its packed form, or NULL. */
static inline void *ompi_plain_bytes(const void *buffer, int64_t count, const ompi_datatype *type)
{
    if (!OPAL_LIKELY(type->dense) && !(type->solid && count == 1))
        return NULL;
    void *start = ompi_displace(buffer, type->true_lb);
    return opal_on_device(start) ? NULL : start;
}

/* Whether this is a valid buffer. MPI_BOTTOM needs absolute addresses; MPI_IN_PLACE is not one. */
static inline bool ompi_is_buffer(const void *buffer, int64_t count, const ompi_datatype *type)
{
    return OPAL_LIKELY((uintptr_t)buffer > (uintptr_t)MPI_IN_PLACE) || count == 0 ||
           type->size == 0 || (buffer == MPI_BOTTOM && type->true_lb != 0);
}

/* Copy the packed bytes [offset, offset + bytes) of the items at `buffer` to or from `packed`. */
void ompi_gather_bytes(void *packed, const void *buffer, const ompi_datatype *type, int64_t offset,
                       int64_t bytes);
void ompi_scatter_bytes(const void *packed, void *buffer, const ompi_datatype *type, int64_t offset,
                        int64_t bytes);

/* Copies the first `bytes` packed bytes of one typed buffer into another. */
void ompi_copy_typed(void *to, const ompi_datatype *to_type, const void *from,
                     const ompi_datatype *from_type, int64_t bytes);

/* `count` blocks of `length` bytes, `stride` apart, from `displacement` on. */
typedef struct ompi_run {
    int64_t displacement, length, stride, count;
} ompi_run;

/* Copies the blocks of a run to their packed form if `gather`, and otherwise from it. */
void ompi_copy_run(const void *packed, const void *buffer, const ompi_run *run, bool gather);

/* Tells `visit` where the packed bytes [offset, offset + bytes) lie, in order, as displacements
 * from the buffer. Stops early, and returns false, when `visit` returns false. */
bool ompi_walk(const ompi_datatype *type, int64_t offset, int64_t bytes,
               bool (*visit)(void *context, const ompi_run *run), void *context);

/* The same for the type map of `count` items, as runs of adjacent elements of a predefined type.
 * A pair such as MPI_DOUBLE_INT counts as one element. */
bool ompi_walk_elements(const ompi_datatype *type, int64_t count,
                        bool (*visit)(void *context, ompi_datatype *element, int64_t displacement,
                                      int64_t elements),
                        void *context);

/* Memory for `count` items laid out as the type says. Returns what to free(), or NULL, and stores
 * the buffer's address, which differs by the lower bound. */
void *ompi_allocate_typed(const ompi_datatype *type, int64_t count, void **buffer);

/* An equal type to hand to the user, who frees it: a new one with the same contents and no
 * attributes, or the type itself if it is predefined. Needs the lock. */
ompi_datatype *ompi_datatype_clone(ompi_datatype *type);

/* The packed form in "external32". The conversions handle `count` whole items. An integer that is
 * too large for its external size keeps its low bytes, and ompi_to_external() returns false. */
bool ompi_to_external(void *packed, const void *buffer, int64_t count, const ompi_datatype *type);
void ompi_from_external(const void *packed, void *buffer, int64_t count, const ompi_datatype *type);

/* MPI_Pack_size, MPI_Pack and MPI_Unpack, or with a `datarep` their _external forms. The caller of
 * ompi_pack_items() holds the lock, which it may give up. */
int ompi_packed_size(const char *datarep, int64_t count, const ompi_datatype *type, int64_t *bytes);
int ompi_pack_items(const char *datarep, bool packing, const void *buffer, int64_t count,
                    ompi_datatype *type, const void *packed, int64_t size, int64_t *position);

/* Builds the type again for a data representation in which each predefined type has the extent that
 * `extent_of` stores. Portable displacements scale, and byte displacements stay. The result is a
 * new committed type made of bytes. Needs the lock, which `extent_of` may give up. */
int ompi_datatype_rescale(ompi_datatype *type,
                          int (*extent_of)(void *context, ompi_datatype *element, int64_t *extent),
                          void *context, ompi_datatype **result);

#endif
