/* The hints of a file. One that is unknown or malformed is ignored. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "generated/io.h"
#include "ompi/core/info.h"
#include "ompi/io/file.h"

enum {
    ONE_HOST_WINDOW = 512 * OPAL_KIB, /* stays in a core's cache on its way to the page cache */
    CLUSTER_WINDOW = 16 * OPAL_MIB,   /* file servers want long requests */
};

static const char *const choices[] = {
    [OMPI_IO_AUTOMATIC] = "automatic", [OMPI_IO_ENABLE] = "enable", [OMPI_IO_DISABLE] = "disable"};

/* Windows are dealt out in turn, as stripes are. So if each is one stripe, and one of the two
 * numbers divides the other, no server hears from more aggregators than it must. */
static int fit_to_stripes(int aggregators, int factor)
{
    if (aggregators >= factor)
        return aggregators - aggregators % factor;
    for (int fewer = aggregators; 2 * fewer > aggregators; fewer--)
        if (factor % fewer == 0)
            return fewer;
    return aggregators;
}

void ompi_io_default_hints(ompi_file *file)
{
    const opal_hostmap *hosts = file->host.map;
    ompi_io_hints *hints = &file->hints;
    *hints = (ompi_io_hints){.window = hosts ? CLUSTER_WINDOW : ONE_HOST_WINDOW,
                             .aggregators = hosts ? hosts->count : file->comm->size,
                             .collective_buffering = true,
                             .permissions = -1};
    if (file->striping.unit && file->striping.factor > 1) {
        hints->window = file->striping.unit;
        hints->aggregators = fit_to_stripes(hints->aggregators, (int)file->striping.factor);
    }
    hints->window = ompi_io_window(file);
}

int64_t ompi_io_window(const ompi_file *file)
{
    int64_t window = OPAL_MIN(file->hints.window, OMPI_IO_LARGEST_WINDOW);
    int64_t unit = file->striping.unit;
    if (!unit || unit > OMPI_IO_LARGEST_WINDOW)
        return window;
    return OPAL_MAX(window - window % unit, unit);
}

static int64_t integer_up_to(const ompi_info *info, const char *key, int64_t most, int64_t absent)
{
    int64_t value = ompi_info_integer(info, key, absent);
    return value >= 0 && value <= most ? value : absent;
}

ompi_io_striping ompi_io_wanted_striping(const ompi_info *info)
{
    bool all_targets = ompi_info_integer(info, "striping_factor", 0) == -1;
    return (ompi_io_striping){
        .unit = integer_up_to(info, "striping_unit", UINT32_MAX, 0),
        .factor = all_targets ? UINT16_MAX : integer_up_to(info, "striping_factor", INT16_MAX, 0),
        .first_target = integer_up_to(info, "start_iodevice", INT16_MAX, -1) + 1};
}

int ompi_io_permissions(const ompi_info *info)
{
    const char *text = ompi_info_value(info, "file_perm");
    if (!text)
        return -1;
    char *end;
    long permissions = strtol(text, &end, 8);
    return end != text && !*end && permissions >= 0 && permissions <= 0777 ? (int)permissions : -1;
}

static void read_choice(const ompi_info *info, const char *key, ompi_io_choice *choice)
{
    const char *text = ompi_info_value(info, key);
    for (size_t i = 0; text && i < OPAL_LENGTH(choices); i++)
        if (strcasecmp(text, choices[i]) == 0)
            *choice = (ompi_io_choice)i;
}

int ompi_file_set_info(ompi_file *file, ompi_info *info)
{
    ompi_io_hints *hints = &file->hints;
    int64_t window = ompi_info_integer(info, "cb_buffer_size", 0);
    if (window > 0)
        hints->window = window;
    int64_t aggregators = ompi_info_integer(info, "cb_nodes", 0);
    if (aggregators > 0)
        hints->aggregators = (int)OPAL_MIN(aggregators, file->comm->size);
    hints->collective_buffering =
        ompi_info_bool(info, "collective_buffering", hints->collective_buffering);
    read_choice(info, "romio_cb_read", &hints->buffer_reads);
    read_choice(info, "romio_cb_write", &hints->buffer_writes);
    read_choice(info, "romio_ds_read", &hints->sieve_reads);
    read_choice(info, "romio_ds_write", &hints->sieve_writes);
    return MPI_SUCCESS;
}

int ompi_file_get_info(ompi_file *file, ompi_info **info_used)
{
    const ompi_io_hints *hints = &file->hints;
    ompi_info *info = *info_used = ompi_info_copy(file->memory_kinds);
    if (strlen(file->name) < MPI_MAX_INFO_VAL)
        ompi_info_put(info, "filename", file->name);
    if (hints->permissions >= 0) {
        char text[16];
        snprintf(text, sizeof text, "%04o", (unsigned)hints->permissions);
        ompi_info_put(info, "file_perm", text);
    }
    ompi_info_put_integer(info, "cb_buffer_size", hints->window);
    ompi_info_put_integer(info, "cb_nodes", hints->aggregators);
    ompi_info_put(info, "collective_buffering", hints->collective_buffering ? "true" : "false");
    ompi_info_put(info, "romio_cb_read", choices[hints->buffer_reads]);
    ompi_info_put(info, "romio_cb_write", choices[hints->buffer_writes]);
    ompi_info_put(info, "romio_ds_read", choices[hints->sieve_reads]);
    ompi_info_put(info, "romio_ds_write", choices[hints->sieve_writes]);
    if (file->striping.unit)
        ompi_info_put_integer(info, "striping_unit", file->striping.unit);
    if (file->striping.factor)
        ompi_info_put_integer(info, "striping_factor", file->striping.factor);
    return MPI_SUCCESS;
}
