/* Categories. Each variable and event is in the one that the first word of its name gives, such as
 * "transport" for transport_shm_bytes. They do not nest. */
#include <stdlib.h>
#include <string.h>

#include "generated/mpit.h"
#include "ompi/mpit/mpit.h"

static ompi_t_namer *const sorts[] = {ompi_t_event_name, ompi_t_cvar_name, ompi_t_pvar_name};

/* They last until exit, like the variables, so that their indices never change. */
static char **categories;
static int category_count;

static bool is_in(const char *name, const char *category)
{
    size_t length = strcspn(name, "_");
    return length == strlen(category) && strncmp(name, category, length) == 0;
}

static void place(const char *name)
{
    for (int i = 0; i < category_count; i++)
        if (is_in(name, categories[i]))
            return;
    categories = opal_resize(categories, category_count + 1, sizeof *categories);
    categories[category_count++] = opal_format("%.*s", (int)strcspn(name, "_"), name);
}

/* Categorises new variables and events, and returns how many there are in all. */
static int catch_up(void)
{
    static int placed[OPAL_LENGTH(sorts)];
    int total = 0;
    for (size_t sort = 0; sort < OPAL_LENGTH(sorts); sort++) {
        while (ompi_t_is_open() && sorts[sort](placed[sort]))
            place(sorts[sort](placed[sort]++));
        total += placed[sort];
    }
    return total;
}

static const char *category_name(int index)
{
    catch_up();
    return index >= 0 && index < category_count ? categories[index] : NULL;
}

static const char *no_name(int index)
{
    return NULL;
}

/* Stores the first `room` members of one sort, and returns how many there are. */
static int members(int category, ompi_t_namer *sort, int room, int indices[])
{
    int count = 0;
    for (int i = 0; sort(i); i++) {
        if (!is_in(sort(i), categories[category]))
            continue;
        if (count < room)
            indices[count] = i;
        count++;
    }
    return count;
}

static int check_category(int index)
{
    return ompi_t_check(category_name(index) != NULL, MPI_T_ERR_INVALID_INDEX);
}

static int get_members(int category, ompi_t_namer *sort, int len, int indices[])
{
    int error = check_category(category);
    if (error)
        return error;
    if (len < 0 || (len > 0 && !indices))
        return MPI_T_ERR_INVALID;
    members(category, sort, len, indices);
    return MPI_SUCCESS;
}

int ompi_t_category_get_cvars(int cat_index, int len, int indices[])
{
    return get_members(cat_index, ompi_t_cvar_name, len, indices);
}

int ompi_t_category_get_pvars(int cat_index, int len, int indices[])
{
    return get_members(cat_index, ompi_t_pvar_name, len, indices);
}

int ompi_t_category_get_events(int cat_index, int len, int indices[])
{
    return get_members(cat_index, ompi_t_event_name, len, indices);
}

int ompi_t_category_get_categories(int cat_index, int len, int indices[])
{
    return get_members(cat_index, no_name, len, indices);
}

int ompi_t_category_get_num(int *num_cat)
{
    return ompi_t_get_num(category_name, num_cat);
}

int ompi_t_category_get_index(const char *name, int *cat_index)
{
    return ompi_t_get_index(category_name, name, cat_index);
}

int ompi_t_category_get_info(int cat_index, char *name, int *name_len, char *desc, int *desc_len,
                             int *num_cvars, int *num_pvars, int *num_categories)
{
    int error = check_category(cat_index);
    if (error)
        return error;
    char *help = opal_format("Variables and events about \"%s\"", categories[cat_index]);
    ompi_t_text(name, name_len, categories[cat_index]);
    ompi_t_text(desc, desc_len, help);
    free(help);
    OMPI_T_STORE(num_cvars, members(cat_index, ompi_t_cvar_name, 0, NULL));
    OMPI_T_STORE(num_pvars, members(cat_index, ompi_t_pvar_name, 0, NULL));
    OMPI_T_STORE(num_categories, 0);
    return MPI_SUCCESS;
}

int ompi_t_category_get_num_events(int cat_index, int *num_events)
{
    int error = check_category(cat_index);
    if (error || !num_events)
        return error ? error : MPI_T_ERR_INVALID;
    *num_events = members(cat_index, ompi_t_event_name, 0, NULL);
    return MPI_SUCCESS;
}

int ompi_t_category_changed(int *update_number)
{
    int error = ompi_t_check(update_number != NULL, MPI_T_ERR_INVALID);
    if (!error)
        *update_number = catch_up();
    return error;
}
