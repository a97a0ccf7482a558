/* Categories. Each variable and event is in the one that the first word of its name gives, such as
 * "transport" for transport_shm_bytes. They do not nest. */
#include <stdlib.h>
#include <string.h>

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
        while (sorts[sort](placed[sort]))
            place(sorts[sort](placed[sort]++));
        total += placed[sort];
    }
    return total;
}

const char *ompi_t_cat_name(int index)
{
    catch_up();
    return index >= 0 && index < category_count ? categories[index] : NULL;
}

int ompi_t_members(int category, ompi_t_namer *sort, int room, int indices[])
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

int ompi_t_category_get_info(int cat_index, char *name, int *name_len, char *desc, int *desc_len,
                             int *num_cvars, int *num_pvars, int *num_categories)
{
    char *help = opal_format("Variables and events about \"%s\"", categories[cat_index]);
    ompi_t_text(name, name_len, categories[cat_index]);
    ompi_t_text(desc, desc_len, help);
    free(help);
    OMPI_T_STORE(num_cvars, ompi_t_members(cat_index, ompi_t_cvar_name, 0, NULL));
    OMPI_T_STORE(num_pvars, ompi_t_members(cat_index, ompi_t_pvar_name, 0, NULL));
    OMPI_T_STORE(num_categories, 0);
    return MPI_SUCCESS;
}

int ompi_t_category_changed(int *update_number)
{
    *update_number = catch_up();
    return MPI_SUCCESS;
}
