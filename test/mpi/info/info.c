/* Info objects, before, during and after MPI. */
/* test: ranks=2 args=one,two SONDE_INITIAL_ERRHANDLER=mpi_errors_return */
#include <mpi.h>

#include "check.h"

static const char *value_of(MPI_Info info, const char *key)
{
    static char value[MPI_MAX_INFO_VAL + 1];
    int length = sizeof value, flag;
    CHECK_EQ(MPI_Info_get_string(info, key, &length, value, &flag), MPI_SUCCESS);
    return flag ? value : "(absent)";
}

typedef struct reference {
    struct {
        char key[16], value[16];
    } entries[16];
    int count;
} reference;

static void check_same(MPI_Info info, const reference *expected)
{
    int count;
    MPI_Info_get_nkeys(info, &count);
    CHECK_EQ(count, expected->count);
    for (int n = 0; n < count; n++) {
        char key[MPI_MAX_INFO_KEY];
        MPI_Info_get_nthkey(info, n, key);
        CHECK_TEXT(key, expected->entries[n].key);
        CHECK_TEXT(value_of(info, key), expected->entries[n].value);
    }
}

static void change_at_random(MPI_Info info, reference *list, uint64_t *seed)
{
    char key[16];
    snprintf(key, sizeof key, "key%d", (int)random_below(seed, LENGTH(list->entries)));
    int at = 0;
    while (at < list->count && strcmp(list->entries[at].key, key) != 0)
        at++;
    if (random_below(seed, 2)) {
        strcpy(list->entries[at].key, key);
        snprintf(list->entries[at].value, 16, "%d", (int)random_below(seed, 1000));
        list->count += at == list->count;
        MPI_Info_set(info, key, list->entries[at].value);
    } else if (at == list->count) {
        CHECK_CLASS(MPI_Info_delete(info, key), MPI_ERR_INFO_NOKEY);
    } else {
        MPI_Info_delete(info, key);
        for (list->count--; at < list->count; at++)
            list->entries[at] = list->entries[at + 1];
    }
}

static void random_changes_match_a_list_and_spare_a_duplicate(void)
{
    uint64_t seed = test_seed();
    reference list = {0};
    MPI_Info info, copy;
    MPI_Info_create(&info);
    for (int step = 0; step < 500; step++) {
        reference before = list;
        MPI_Info_dup(info, &copy);
        change_at_random(info, &list, &seed);
        check_same(info, &list);
        check_same(copy, &before);
        MPI_Info_free(&copy);
    }
    MPI_Info_free(&info);
    CHECK(info == MPI_INFO_NULL);
}

static void values_are_cut_to_the_buffer(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "key", "abcdef");
    char value[] = "xxxxxxxx";
    int length = 0, flag;
    MPI_Info_get_string(info, "key", &length, NULL, &flag);
    CHECK(flag && length == 7);
    length = 3;
    MPI_Info_get_string(info, "key", &length, value, &flag);
    CHECK(length == 7 && memcmp(value, "ab\0x", 4) == 0);
    MPI_Info_get(info, "key", 3, value, &flag);
    CHECK(flag && memcmp(value, "abc\0x", 5) == 0);
    MPI_Info_get_valuelen(info, "key", &length, &flag);
    CHECK(flag && length == 6);
    MPI_Info_get_string(info, "Key", &length, value, &flag);
    CHECK(!flag && length == 6);
    MPI_Info_free(&info);
}

static void bad_arguments_have_their_classes(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    char text[MPI_MAX_INFO_VAL + 2] = "";
    memset(text, 'x', MPI_MAX_INFO_VAL + 1);
    CHECK_CLASS(MPI_Info_set(info, "key", text), MPI_ERR_INFO_VALUE);
    CHECK_CLASS(MPI_Info_set(info, "key", NULL), MPI_ERR_INFO_VALUE);
    CHECK_EQ(MPI_Info_set(info, "key", text + 1), MPI_SUCCESS);
    text[MPI_MAX_INFO_KEY] = '\0';
    CHECK_CLASS(MPI_Info_set(info, text, "value"), MPI_ERR_INFO_KEY);
    CHECK_EQ(MPI_Info_set(info, text + 1, ""), MPI_SUCCESS);
    CHECK_CLASS(MPI_Info_set(info, "", "value"), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_delete(info, NULL), MPI_ERR_INFO_KEY);
    CHECK_CLASS(MPI_Info_get_nthkey(info, 2, text), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Info_get(info, "key", -1, text, &(int){0}), MPI_ERR_ARG);
    MPI_Info stale = info;
    MPI_Info_free(&info);
    CHECK_CLASS(MPI_Info_free(&stale), MPI_ERR_INFO);
    CHECK_CLASS(MPI_Info_set(MPI_INFO_NULL, "key", "value"), MPI_ERR_INFO);
    CHECK_CLASS(MPI_Info_free(&(MPI_Info){MPI_INFO_ENV}), MPI_ERR_INFO);
}

static void check_describes_the_launch(MPI_Info info, const char *command)
{
    char folder[4096];
    CHECK(getcwd(folder, sizeof folder));
    CHECK_TEXT(value_of(info, "command"), command);
    CHECK_TEXT(value_of(info, "argv"), "one two");
    CHECK_TEXT(value_of(info, "maxprocs"), "2");
    CHECK_TEXT(value_of(info, "wdir"), folder);
    CHECK_TEXT(value_of(info, "mpi_initial_errhandler"), "mpi_errors_return");
}

static void the_environment_is_known_with_or_without_arguments(int argc, char **argv)
{
    for (int given = 0; given < 2; given++) {
        MPI_Info info;
        MPI_Info_create_env(given ? argc : 0, given ? argv : NULL, &info);
        check_describes_the_launch(info, argv[0]);
        MPI_Info_free(&info);
    }
}

static void a_key_that_replaces_the_last_is_found_by_its_index(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    for (int last = 0; last < 3; last++) {
        char key[MPI_MAX_INFO_KEY], kept[] = {(char)('a' + last), '\0'};
        MPI_Info_set(info, "gone", "value");
        MPI_Info_get_nthkey(info, last, key);
        MPI_Info_delete(info, key);
        MPI_Info_set(info, kept, "value");
        CHECK_EQ(MPI_Info_get_nthkey(info, last, key), MPI_SUCCESS);
        CHECK_TEXT(key, kept);
    }
    MPI_Info_free(&info);
}

static void at_any_time(int argc, char **argv)
{
    a_key_that_replaces_the_last_is_found_by_its_index();
    random_changes_match_a_list_and_spare_a_duplicate();
    values_are_cut_to_the_buffer();
    bad_arguments_have_their_classes();
    the_environment_is_known_with_or_without_arguments(argc, argv);
}

int main(int argc, char **argv)
{
    at_any_time(argc, argv);
    MPI_Init(NULL, NULL);
    at_any_time(argc, argv);
    check_describes_the_launch(MPI_INFO_ENV, argv[0]);
    MPI_Finalize();
    at_any_time(argc, argv);
}
