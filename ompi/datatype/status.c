/* Turns the bytes in a status into counts of items or of basic elements, and back. */
#include <inttypes.h>

#include "generated/datatype.h"
#include "ompi/core/error.h"
#include "ompi/core/request.h"
#include "ompi/datatype/datatype.h"

/* An amount of data is measured in both. */
typedef enum unit { BYTES, ELEMENTS, UNITS } unit;

/* Moves up to `most` whole pieces of this size from `*left` into `total`. Returns how many. */
static int64_t take(int64_t *left, unit given, int64_t total[UNITS], int64_t bytes,
                    int64_t elements, int64_t most)
{
    int64_t each = given == BYTES ? bytes : elements;
    int64_t count = OPAL_MIN(*left / each, most);
    *left -= count * each;
    total[BYTES] += count * bytes;
    total[ELEMENTS] += count * elements;
    return count;
}

/* Measures the first `amount` of any number of items in the other unit. Returns MPI_UNDEFINED if
 * that ends inside an element. The bytes must not overflow. */
static int64_t convert(const ompi_datatype *type, int64_t amount, unit given)
{
    int64_t total[UNITS] = {0};
    if (type->size == 0)
        return amount ? MPI_UNDEFINED : 0;
    take(&amount, given, total, type->size, type->shape.elements, INT64_MAX);
    ompi_step step = type->item[OMPI_ELEMENTS];
    const ompi_body *body = NULL;
    for (int64_t index = 0; amount > 0;) {
        int64_t elements = ompi_step_elements(&step), count = step.loop.count;
        if (take(&amount, given, total, step.length, elements, count) == count && body) {
            step = ompi_body_step(body, ++index); /* less than a whole body is left */
        } else if (step.loop.body) {
            body = step.loop.body;
            index = 0;
            step = ompi_body_step(body, 0);
        } else {
            const ompi_datatype *element = step.element;
            take(&amount, given, total, element->size, element->shape.elements, INT64_MAX);
            if (element->element.family == OMPI_PAIR)
                take(&amount, given, total, element->element.value->size, 1, 1);
            break;
        }
    }
    return amount ? MPI_UNDEFINED : total[given == BYTES ? ELEMENTS : BYTES];
}

int ompi_get_count(const MPI_Status *status, ompi_datatype *datatype, int64_t *count)
{
    int64_t bytes = ompi_status_bytes(status);
    if (bytes == 0)
        *count = 0;
    else if (datatype->size == 0 || bytes % datatype->size != 0)
        *count = MPI_UNDEFINED;
    else
        *count = bytes / datatype->size;
    return MPI_SUCCESS;
}

int ompi_get_elements(const MPI_Status *status, ompi_datatype *datatype, int64_t *count)
{
    *count = convert(datatype, ompi_status_bytes(status), BYTES);
    return MPI_SUCCESS;
}

int ompi_status_set_elements(MPI_Status *status, ompi_datatype *datatype, int64_t count)
{
    int64_t bytes = 0, elements = datatype->shape.elements;
    if (count < 0)
        return ompi_bad_count("count", count);
    if (elements > 0 &&
        (__builtin_mul_overflow(count / elements, datatype->size, &bytes) ||
         __builtin_add_overflow(bytes, convert(datatype, count % elements, ELEMENTS), &bytes)))
        return ompi_error(MPI_ERR_COUNT, "count is %" PRId64 ", whose bytes do not fit in 64 bits",
                          count);
    ompi_status_set_bytes(status, bytes);
    return MPI_SUCCESS;
}
