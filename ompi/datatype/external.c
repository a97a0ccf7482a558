/* The representation "external32": big-endian, with the sizes that the standard gives. */
#include <stdlib.h>
#include <string.h>

#include "ompi/datatype/device.h"

enum { WIDEST = 16 }; /* bytes in the widest number */

typedef struct conversion {
    char *external; /* advances */
    void *buffer;
    bool outward; /* from the buffer to `external`, or else the other way */
    bool fits;
    char *packed; /* if not NULL, the buffer's packed form, which is used instead and advances */
} conversion;

/* Copies a number from the machine's byte order to big-endian, or back. */
static inline void reorder(void *to, const void *from, int64_t size)
{
    for (int64_t i = 0; i < size; i++)
        ((char *)to)[i] =
            ((const char *)from)[__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? i : size - 1 - i];
}

/* The byte that extends a big-endian integer to the left. */
static int extension(ompi_format format, const unsigned char *number)
{
    return format <= OMPI_INT128 && number[0] >= 0x80 ? 0xff : 0;
}

/* Returns whether the number fits. */
static bool export_number(unsigned char *external, const void *native, ompi_format format,
                          int64_t size, int64_t external_size)
{
    ompi_quad quad;
    if (format == OMPI_LONG_DOUBLE) {
        long double value;
        memcpy(&value, native, sizeof value);
        quad = value;
        native = &quad;
    }
    unsigned char whole[WIDEST] = {0};
    reorder(whole, native, size);
    memcpy(external, whole + size - external_size, external_size);
    for (int64_t i = 0; i < size - external_size; i++)
        if (whole[i] != extension(format, external))
            return false;
    return true;
}

static void import_number(const unsigned char *external, void *native, ompi_format format,
                          int64_t size, int64_t external_size)
{
    unsigned char whole[WIDEST];
    memset(whole, extension(format, external), sizeof whole);
    memcpy(whole + size - external_size, external, external_size);
    reorder(native, whole, size);
    if (format == OMPI_LONG_DOUBLE) {
        ompi_quad quad;
        memcpy(&quad, native, sizeof quad);
        long double value;
        memset(&value, 0, sizeof value); /* for its padding */
        value = (long double)quad;
        memcpy(native, &value, sizeof value);
    }
}

/* Converts an array of one scalar type in host memory. */
static void convert_scalars(conversion *state, const ompi_datatype *type, int64_t displacement,
                            int64_t count)
{
    char *native = state->packed ? state->packed : ompi_displace(state->buffer, displacement);
    unsigned char *external = (unsigned char *)state->external;
    ompi_format format = type->element.format;
    int parts = type->element.family == OMPI_COMPLEX ? 2 : 1;
    int64_t size = type->size / parts, external_size = type->shape.external_size / parts;
    bool only_order = size == external_size && format != OMPI_LONG_DOUBLE;
    for (int64_t i = 0; i < count * parts; i++, native += size, external += external_size) {
        if (only_order && state->outward)
            reorder(external, native, size);
        else if (only_order)
            reorder(native, external, size);
        else if (state->outward)
            state->fits &= export_number(external, native, format, size, external_size);
        else
            import_number(external, native, format, size, external_size);
    }
    state->external += count * type->shape.external_size;
    if (state->packed)
        state->packed += count * type->size;
}

static bool convert(void *context, ompi_datatype *type, int64_t displacement, int64_t count)
{
    const ompi_element *element = &type->element;
    if (element->family != OMPI_PAIR) {
        convert_scalars(context, type, displacement, count);
        return true;
    }
    for (int64_t i = 0; i < count; i++, displacement += type->extent) {
        convert_scalars(context, element->value, displacement, 1);
        convert_scalars(context, element->index, displacement + element->index_offset, 1);
    }
    return true;
}

/* Converts copies on the host, a batch of items at a time. */
static void convert_through_host(conversion *state, const ompi_datatype *type, int64_t count)
{
    const ompi_datatype *byte = ompi_type(MPI_BYTE);
    int64_t size = type->size, external_size = type->shape.external_size;
    int64_t batch = OPAL_MIN(OPAL_MAX(OPAL_MIB / size, 1), count);
    char *packed = opal_resize(NULL, batch, size + external_size),
         *external = packed + batch * size;
    for (int64_t done = 0; done < count; done += batch) {
        int64_t items = OPAL_MIN(count - done, batch);
        if (state->outward)
            ompi_gather_bytes(packed, state->buffer, type, done * size, items * size);
        else
            ompi_gather_bytes(external, state->external, byte, done * external_size,
                              items * external_size);
        if (ompi_device_failed())
            break;
        conversion copies = {
            .external = external, .outward = state->outward, .fits = true, .packed = packed};
        ompi_walk_elements(type, items, convert, &copies);
        state->fits &= copies.fits;
        if (state->outward)
            ompi_scatter_bytes(external, state->external, byte, done * external_size,
                               items * external_size);
        else
            ompi_scatter_bytes(packed, state->buffer, type, done * size, items * size);
    }
    free(packed);
}

static void convert_items(conversion *state, const ompi_datatype *type, int64_t count)
{
    if (count == 0 || type->size == 0)
        return;
    if (opal_on_device(ompi_displace(state->buffer, type->true_lb)) ||
        opal_on_device(state->external))
        convert_through_host(state, type, count);
    else
        ompi_walk_elements(type, count, convert, state);
}

bool ompi_to_external(void *packed, const void *buffer, int64_t count, const ompi_datatype *type)
{
    conversion state = {
        .external = packed, .buffer = (void *)buffer, .outward = true, .fits = true};
    convert_items(&state, type, count);
    return state.fits;
}

void ompi_from_external(const void *packed, void *buffer, int64_t count, const ompi_datatype *type)
{
    conversion state = {.external = (char *)packed, .buffer = buffer, .outward = false};
    convert_items(&state, type, count);
}
