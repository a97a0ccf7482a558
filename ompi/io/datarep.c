/* The predefined and the registered data representations, and conversion to and from them. */
#include "ompi/io/datarep.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "generated/io.h"
#include "ompi/core/error.h"
#include "ompi/core/session.h"
#include "ompi/datatype/device.h"
#include "opal/progress/lock.h"

static const ompi_datarep predefined[] = {
    {.name = "native", .kind = OMPI_DATAREP_NATIVE},
    {.name = "internal", .kind = OMPI_DATAREP_NATIVE},
    {.name = "external32", .kind = OMPI_DATAREP_EXTERNAL32},
};

static ompi_datarep *registered;

const ompi_datarep *ompi_datarep_find(const char *name)
{
    for (size_t i = 0; i < OPAL_LENGTH(predefined); i++)
        if (strcasecmp(predefined[i].name, name) == 0)
            return &predefined[i];
    const ompi_datarep *datarep = registered;
    while (datarep && strcmp(datarep->name, name) != 0)
        datarep = datarep->next;
    return datarep;
}

static void forget_registered(void)
{
    while (registered) {
        ompi_datarep *next = registered->next;
        free(registered);
        registered = next;
    }
}

int ompi_register_datarep(const char *name, ompi_callback *read, ompi_callback *write,
                          MPI_Datarep_extent_function *extent, void *state, bool large)
{
    size_t length = strlen(name);
    if (length == 0 || length >= MPI_MAX_DATAREP_STRING)
        return ompi_error(MPI_ERR_ARG, "datarep has %zu characters, and needs 1 to %d", length,
                          MPI_MAX_DATAREP_STRING - 1);
    if (ompi_datarep_find(name))
        return ompi_error(MPI_ERR_DUP_DATAREP, "datarep \"%s\" is already defined", name);

    ompi_datarep *datarep = opal_alloc(1, sizeof *datarep);
    *datarep = (ompi_datarep){.kind = OMPI_DATAREP_USER,
                              .next = registered,
                              .read = read,
                              .write = write,
                              .large = large,
                              .extent = extent,
                              .state = state};
    memcpy(datarep->name, name, length + 1);
    registered = datarep;
    ompi_runtime_at_close(forget_registered);
    return MPI_SUCCESS;
}

static int element_extent(const ompi_datarep *datarep, ompi_datatype *element, int64_t *extent)
{
    if (datarep->kind != OMPI_DATAREP_USER)
        *extent = element->shape.external_size;
    else if (datarep->extent(ompi_handle(element), extent, datarep->state))
        return MPI_ERR_CONVERSION;
    if (*extent == MPI_UNDEFINED)
        return MPI_ERR_VALUE_TOO_LARGE;
    return *extent > 0 ? MPI_SUCCESS : MPI_ERR_CONVERSION;
}

static int element_extent_under_lock(void *context, ompi_datatype *element, int64_t *extent)
{
    const ompi_datarep *datarep = context;
    opal_unlock();
    int error = element_extent(datarep, element, extent);
    opal_lock();
    if (error)
        return ompi_error(error, "the extent function of \"%s\" gave no extent", datarep->name);
    return MPI_SUCCESS;
}

int ompi_datarep_layout(const ompi_datarep *datarep, ompi_datatype *type, ompi_datatype **layout)
{
    if (datarep->kind != OMPI_DATAREP_NATIVE)
        return ompi_datatype_rescale(type, element_extent_under_lock, (void *)datarep, layout);
    *layout = ompi_retain(type);
    return MPI_SUCCESS;
}

int ompi_io_data_init(ompi_io_data *data, const ompi_datarep *datarep, void *buffer, int64_t count,
                      ompi_datatype *type)
{
    *data = (ompi_io_data){
        .buffer = buffer, .type = type, .datarep = datarep, .item_bytes = type->size};
    if (datarep->kind == OMPI_DATAREP_EXTERNAL32) {
        data->item_bytes = type->shape.external_size;
    } else if (datarep->kind == OMPI_DATAREP_USER) {
        ompi_datatype *layout;
        int error = ompi_datarep_layout(datarep, type, &layout);
        if (error)
            return error;
        data->item_bytes = layout->size;
        ompi_release(layout);
    }
    if (__builtin_mul_overflow(count, data->item_bytes, &data->bytes))
        return ompi_error(MPI_ERR_COUNT, "count times the size of datatype overflows");
    return MPI_SUCCESS;
}

char *ompi_io_data_plain(const ompi_io_data *data)
{
    if (data->datarep->kind != OMPI_DATAREP_NATIVE || data->bytes == 0)
        return NULL;
    return ompi_plain_bytes(data->buffer, data->bytes / data->item_bytes, data->type);
}

int64_t ompi_io_data_covered(const ompi_io_data *data, int64_t bytes)
{
    if (data->datarep->kind == OMPI_DATAREP_NATIVE || bytes == 0)
        return bytes;
    return bytes / data->item_bytes * data->type->size;
}

static void *item_at(const ompi_io_data *data, int64_t item)
{
    return ompi_displace(data->buffer, item * data->type->extent);
}

/* The elements of one item that are complete in its first encoded bytes. */
typedef struct prefix {
    const ompi_datarep *datarep;
    int64_t encoded_left;
    int64_t elements, bytes;
    const char *encoded; /* optional: "external32" to decode into `item` on the way */
    void *item;
    int error;
} prefix;

static bool extend_prefix(void *context, ompi_datatype *element, int64_t displacement,
                          int64_t elements)
{
    prefix *found = context;
    int64_t extent;
    found->error = element_extent(found->datarep, element, &extent);
    if (found->error)
        return false;
    int64_t complete = OPAL_MIN(elements, found->encoded_left / extent);
    if (found->encoded) {
        void *first = ompi_displace(found->item, displacement);
        ompi_from_external(found->encoded, first, complete, element);
        found->encoded += complete * extent;
    }
    found->encoded_left -= complete * extent;
    found->elements += complete;
    found->bytes += complete * element->size;
    return complete == elements;
}

static bool count_elements(void *context, ompi_datatype *element, int64_t displacement,
                           int64_t elements)
{
    *(int64_t *)context += elements;
    return true;
}

/* Converts whole items, and then some elements of the next. A user's function counts elements. */
static int convert_by_user(const ompi_io_data *data, ompi_callback *function, int64_t first,
                           int64_t items, int64_t elements, void *encoded)
{
    int64_t per_item = 0;
    ompi_walk_elements(data->type, 1, count_elements, &per_item);
    elements += items * per_item;
    if (elements == 0)
        return MPI_SUCCESS;
    if (!data->datarep->large && elements > INT_MAX)
        return MPI_ERR_VALUE_TOO_LARGE;
    MPI_Datatype type = ompi_handle(data->type);
    MPI_Offset position = first * per_item;
    void *state = data->datarep->state;
    int failed = data->datarep->large
                     ? ((MPI_Datarep_conversion_function_c *)function)(data->buffer, type, elements,
                                                                       encoded, position, state)
                     : ((MPI_Datarep_conversion_function *)function)(
                           data->buffer, type, (int)elements, encoded, position, state);
    return failed ? MPI_ERR_CONVERSION : MPI_SUCCESS;
}

/* Without a conversion function, a file holds native bytes. */
static int check_unconverted(const ompi_io_data *data)
{
    return data->item_bytes == data->type->size ? MPI_SUCCESS : MPI_ERR_CONVERSION;
}

int ompi_io_encode(const ompi_io_data *data, int64_t offset, int64_t bytes, void *encoded)
{
    const ompi_datarep *datarep = data->datarep;
    int64_t first = offset / data->item_bytes, items = bytes / data->item_bytes;
    if (datarep->write)
        return convert_by_user(data, datarep->write, first, items, 0, encoded);
    if (datarep->kind == OMPI_DATAREP_EXTERNAL32) {
        bool fits = ompi_to_external(encoded, item_at(data, first), items, data->type);
        return ompi_device_outcome(fits ? MPI_SUCCESS : MPI_ERR_CONVERSION);
    }
    int error = check_unconverted(data);
    if (!error)
        ompi_gather_bytes(encoded, data->buffer, data->type, offset, bytes);
    return ompi_device_outcome(error);
}

static int decode_items(const ompi_io_data *data, int64_t offset, int64_t bytes, char *encoded,
                        int64_t *stored)
{
    const ompi_datarep *datarep = data->datarep;
    int64_t first = offset / data->item_bytes, items = bytes / data->item_bytes;
    prefix last = {.datarep = datarep, .encoded_left = bytes % data->item_bytes};
    if (!datarep->read) {
        ompi_from_external(encoded, item_at(data, first), items, data->type);
        last.encoded = encoded + items * data->item_bytes;
        last.item = item_at(data, first + items);
    }
    if (last.encoded_left > 0)
        ompi_walk_elements(data->type, 1, extend_prefix, &last);
    int error = ompi_device_outcome(last.error);
    if (!error && datarep->read)
        error = convert_by_user(data, datarep->read, first, items, last.elements, encoded);
    if (!error)
        *stored += items * data->type->size + last.bytes;
    return error;
}

int ompi_io_decode(const ompi_io_data *data, int64_t offset, int64_t bytes, void *encoded,
                   int64_t *stored)
{
    if (bytes == 0)
        return MPI_SUCCESS;
    if (data->datarep->read || data->datarep->kind == OMPI_DATAREP_EXTERNAL32)
        return decode_items(data, offset, bytes, encoded, stored);
    int error = check_unconverted(data);
    if (!error) {
        ompi_scatter_bytes(encoded, data->buffer, data->type, offset, bytes);
        error = ompi_device_error();
        *stored += error ? 0 : bytes;
    }
    return error;
}
