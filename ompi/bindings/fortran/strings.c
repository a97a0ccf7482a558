/* Strings between Fortran, which pads them with blanks, and C, which ends them with a null. */
#include <string.h>

#include "ompi/bindings/fortran/glue.h"

/* Fills the room until a string is written there; an empty string overwrites the first byte too. */
static const char UNWRITTEN[] = "\377\376";

char *fortran_string(const char *text, size_t size, bool keep_leading_blanks)
{
    while (size && text[size - 1] == ' ')
        size--;
    while (size && !keep_leading_blanks && *text == ' ')
        text++, size--;
    return memcpy(opal_alloc(size + 1, 1), text, size);
}

char *fortran_string_room(void)
{
    return memcpy(opal_resize(NULL, FORTRAN_LONGEST_STRING + 1, 1), UNWRITTEN, sizeof UNWRITTEN);
}

void fortran_string_end(char *room, char *text, size_t size)
{
    if (strcmp(room, UNWRITTEN) != 0)
        memcpy(memset(text, ' ', size), room, strnlen(room, size));
    free(room);
}

/* C's lengths count the terminator, except that 0 asks for the length alone. */
static int with_terminator(int length)
{
    return length > 0 ? OPAL_MIN(length, FORTRAN_LONGEST_STRING) + 1 : length;
}

int fortran_info_get_string(FORTRAN_C_FUNCTION(Info_get_string), MPI_Info info, const char *key,
                            int *buflen, char *value, int *flag)
{
    int length = with_terminator(*buflen);
    int error = c_function(info, key, &length, value, flag);
    if (!error && *flag)
        *buflen = length - 1;
    return error;
}

int fortran_session_get_nth_pset(FORTRAN_C_FUNCTION(Session_get_nth_pset), MPI_Session session,
                                 MPI_Info info, int n, int *pset_len, char *pset_name)
{
    int length = with_terminator(*pset_len);
    int error = c_function(session, info, n, &length, pset_name);
    if (!error)
        *pset_len = length - 1;
    return error;
}

static char *string_at(fortran_strings strings, size_t index)
{
    return fortran_string(strings.items + index * strings.size, strings.size, false);
}

/* Every `step`th string, up to a blank one, as a list that ends with NULL. */
static char **list_of(fortran_strings strings, size_t first, size_t step)
{
    char **list = NULL;
    for (size_t count = 0;; count++) {
        list = opal_resize(list, count + 1, sizeof *list);
        list[count] = string_at(strings, first + count * step);
        if (!*list[count]) {
            free(list[count]);
            list[count] = NULL;
            return list;
        }
    }
}

static void free_list(char **list)
{
    for (char **each = list; each && *each; each++)
        free(*each);
    free(list);
}

int fortran_comm_spawn(FORTRAN_C_FUNCTION(Comm_spawn), const char *command, fortran_strings argv,
                       int maxprocs, MPI_Info info, int root, MPI_Comm comm, MPI_Comm *intercomm,
                       int *errcodes)
{
    bool given = sonde_sentinel_at(argv.items) != SENTINEL_ARGV_NULL && fortran_is_root(comm, root);
    char **list = given ? list_of(argv, 0, 1) : NULL;
    int error = c_function(command, list, maxprocs, info, root, comm, intercomm, errcodes);
    free_list(list);
    return error;
}

int fortran_comm_spawn_multiple(FORTRAN_C_FUNCTION(Comm_spawn_multiple), int count,
                                fortran_strings commands, fortran_strings argvs,
                                const int *maxprocs, const MPI_Info *infos, int root, MPI_Comm comm,
                                MPI_Comm *intercomm, int *errcodes)
{
    int given = count > 0 && fortran_is_root(comm, root) ? count : 0;
    bool has_arguments = sonde_sentinel_at(argvs.items) != SENTINEL_ARGV_NULL;
    char **names = opal_alloc((size_t)given + 1, sizeof *names);
    char ***lists = opal_alloc((size_t)given + 1, sizeof *lists);
    for (int i = 0; i < given; i++) {
        names[i] = string_at(commands, i);
        lists[i] = has_arguments ? list_of(argvs, i, count) : NULL;
    }
    int error = c_function(count, names, has_arguments ? lists : NULL, maxprocs, infos, root, comm,
                           intercomm, errcodes);
    for (int i = 0; i < given; i++)
        free_list(lists[i]);
    free(lists);
    free_list(names);
    return error;
}
