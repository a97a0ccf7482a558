/* Attributes, their keys and their callbacks. Values are letters, and callbacks log them. */
/* test: ranks=2 */
#include <limits.h>
#include <mpi.h>

#include "check.h"

static char letters[] = "abcdefgh";
static char deleted[32];
static int delete_outcome;

static char *letter(char which)
{
    return strchr(letters, which);
}

static void check_deleted(const char *expected)
{
    CHECK_TEXT(deleted, expected);
    memset(deleted, 0, sizeof deleted);
}

static int log_deletion(const char *value)
{
    deleted[strlen(deleted)] = *value;
    return delete_outcome;
}

static int on_comm_delete(MPI_Comm comm, int keyval, void *value, void *state)
{
    int size, finalized;
    CHECK_EQ(MPI_Comm_size(comm, &size), MPI_SUCCESS);
    MPI_Finalized(&finalized);
    CHECK(!finalized && state == letters);
    return log_deletion(value);
}

static int on_type_delete(MPI_Datatype type, int keyval, void *value, void *state)
{
    int size;
    CHECK_EQ(MPI_Type_size(type, &size), MPI_SUCCESS);
    return log_deletion(value);
}

static int on_win_delete(MPI_Win win, int keyval, void *value, void *state)
{
    int *flavour, flag;
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &flavour, &flag);
    CHECK(flag && *flavour == MPI_WIN_FLAVOR_CREATE);
    return log_deletion(value);
}

static int copy_next_letter(MPI_Comm comm, int keyval, void *state, void *in, void *out, int *flag)
{
    *(char **)out = (char *)in + 1;
    *flag = *(char *)in != 'g';
    return *(char *)in == 'h' ? -77 : MPI_SUCCESS;
}

static int copy_for_type(MPI_Datatype type, int keyval, void *state, void *in, void *out, int *flag)
{
    *(void **)out = state;
    *flag = 1;
    return MPI_SUCCESS;
}

static int logged_key(MPI_Comm_copy_attr_function *copy)
{
    int keyval;
    MPI_Comm_create_keyval(copy, on_comm_delete, &keyval, letters);
    return keyval;
}

/* Sets an attribute whose key the user no longer holds, and returns the key. */
static int attach(MPI_Comm comm, MPI_Comm_copy_attr_function *copy, char value)
{
    int keyval = logged_key(copy);
    MPI_Comm_set_attr(comm, keyval, letter(value));
    CHECK_EQ(MPI_Comm_free_keyval(&(int){keyval}), MPI_SUCCESS);
    return keyval;
}

static char letter_on(MPI_Comm comm, int keyval)
{
    char *value;
    int flag;
    CHECK_EQ(MPI_Comm_get_attr(comm, keyval, &value, &flag), MPI_SUCCESS);
    return flag ? *value : '-';
}

static MPI_Comm new_comm(void)
{
    MPI_Comm comm;
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    return comm;
}

static void setting_again_deletes_the_old_value(void)
{
    int keyval = logged_key(MPI_COMM_NULL_COPY_FN);
    CHECK_EQ(letter_on(MPI_COMM_WORLD, keyval), '-');
    MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, letter('a'));
    MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, letter('b'));
    check_deleted("a");
    CHECK_EQ(letter_on(MPI_COMM_WORLD, keyval), 'b');
    MPI_Comm_delete_attr(MPI_COMM_WORLD, keyval);
    CHECK_EQ(MPI_Comm_delete_attr(MPI_COMM_WORLD, keyval), MPI_SUCCESS);
    check_deleted("b");
    MPI_Comm_free_keyval(&keyval);
    CHECK_EQ(keyval, MPI_KEYVAL_INVALID);
}

static void duplicates_get_what_the_callbacks_give_in_the_same_order(void)
{
    MPI_Comm comm = new_comm(), copy;
    int same = attach(comm, MPI_COMM_DUP_FN, 'a'), none = attach(comm, MPI_COMM_NULL_COPY_FN, 'b');
    int next = attach(comm, copy_next_letter, 'c'), declined = attach(comm, copy_next_letter, 'g');
    MPI_Comm_dup(comm, &copy);
    CHECK(letter_on(copy, same) == 'a' && letter_on(copy, none) == '-');
    CHECK(letter_on(copy, next) == 'd' && letter_on(copy, declined) == '-');
    CHECK_EQ(MPI_Comm_free_keyval(&(int){same}), MPI_SUCCESS); /* again, while it is in use */
    MPI_Comm_free(&comm);
    check_deleted("gcba");
    MPI_Comm_free(&copy);
    check_deleted("da");
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, same, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_free_keyval(&same), MPI_ERR_KEYVAL);
}

static void a_failed_copy_undoes_the_earlier_ones(void)
{
    MPI_Comm comm = new_comm(), copy;
    attach(comm, copy_next_letter, 'a');
    attach(comm, copy_next_letter, 'h');
    CHECK_CLASS(MPI_Comm_dup(comm, &copy), MPI_ERR_OTHER);
    CHECK(copy == MPI_COMM_NULL);
    check_deleted("b");
    MPI_Comm_free(&comm);
    check_deleted("ha");
}

static void a_failed_deletion_loses_nothing(void)
{
    MPI_Comm comm = new_comm();
    int keyval = attach(comm, MPI_COMM_NULL_COPY_FN, 'a');
    delete_outcome = MPI_ERR_IO;
    CHECK_CLASS(MPI_Comm_delete_attr(comm, keyval), MPI_ERR_IO);
    CHECK_CLASS(MPI_Comm_set_attr(comm, keyval, letter('b')), MPI_ERR_IO);
    CHECK_CLASS(MPI_Comm_free(&comm), MPI_ERR_IO);
    CHECK_EQ(letter_on(comm, keyval), 'a');
    delete_outcome = MPI_SUCCESS;
    CHECK_EQ(MPI_Comm_free(&comm), MPI_SUCCESS);
    check_deleted("aaaa");
}

static int delete_neighbour(MPI_Comm comm, int keyval, void *value, void *neighbour)
{
    CHECK_EQ(letter_on(comm, keyval), *(char *)value);
    CHECK_EQ(MPI_Comm_delete_attr(comm, keyval), MPI_SUCCESS);
    CHECK_EQ(MPI_Comm_delete_attr(comm, *(int *)neighbour), MPI_SUCCESS);
    MPI_Comm_free_keyval(&keyval);
    MPI_Barrier(comm);
    return log_deletion(value);
}

static void callbacks_may_communicate_and_change_the_attributes(void)
{
    MPI_Comm comm = new_comm();
    int neighbour = attach(comm, MPI_COMM_NULL_COPY_FN, 'a'), keyval;
    attach(comm, MPI_COMM_NULL_COPY_FN, 'b');
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_neighbour, &keyval, &neighbour);
    MPI_Comm_set_attr(comm, keyval, letter('c'));
    MPI_Comm_free(&comm);
    check_deleted("acb");
}

static void datatypes_have_attributes(void)
{
    int keyval, flag;
    char *value;
    MPI_Datatype copy;
    MPI_Type_create_keyval(copy_for_type, on_type_delete, &keyval, letter('e'));
    CHECK_CLASS(MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Win_free_keyval(&keyval), MPI_ERR_KEYVAL);
    MPI_Type_set_attr(MPI_INT, keyval, letter('a'));
    MPI_Type_dup(MPI_INT, &copy);
    MPI_Type_get_attr(copy, keyval, &value, &flag);
    CHECK(flag && *value == 'e');
    MPI_Type_delete_attr(MPI_INT, keyval);
    MPI_Type_free_keyval(&keyval);
    MPI_Type_free(&copy);
    check_deleted("ae");
}

static void windows_have_attributes(void)
{
    int keyval, flag;
    char *value;
    MPI_Win win;
    MPI_Win_create(letters, 4, 1, MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_get_attr(win, MPI_WIN_BASE, &value, &flag);
    CHECK(flag && value == letters);
    CHECK_CLASS(MPI_Win_delete_attr(win, MPI_WIN_BASE), MPI_ERR_KEYVAL);
    MPI_Win_create_keyval(MPI_WIN_DUP_FN, on_win_delete, &keyval, NULL);
    MPI_Win_set_attr(win, keyval, letter('a'));
    MPI_Win_delete_attr(win, keyval);
    MPI_Win_set_attr(win, keyval, letter('b'));
    MPI_Win_free_keyval(&keyval);
    MPI_Win_free(&win);
    check_deleted("ab");
}

static void the_old_names_share_keys_with_the_new(void)
{
    int keyval, flag;
    char *value;
    MPI_Keyval_create(MPI_DUP_FN, on_comm_delete, &keyval, letters);
    MPI_Attr_put(MPI_COMM_WORLD, keyval, letter('a'));
    CHECK_EQ(letter_on(MPI_COMM_WORLD, keyval), 'a');
    MPI_Attr_get(MPI_COMM_WORLD, keyval, &value, &flag);
    CHECK(flag && *value == 'a');
    MPI_Attr_delete(MPI_COMM_WORLD, keyval);
    check_deleted("a");
    MPI_Keyval_free(&keyval);
    CHECK_CLASS(MPI_Attr_put(MPI_COMM_WORLD, keyval, NULL), MPI_ERR_KEYVAL);
}

static int predefined(MPI_Comm comm, int keyval)
{
    int *value, flag;
    MPI_Comm_get_attr(comm, keyval, &value, &flag);
    CHECK(flag);
    CHECK_CLASS(MPI_Comm_set_attr(comm, keyval, NULL), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_delete_attr(comm, keyval), MPI_ERR_KEYVAL);
    CHECK_CLASS(MPI_Comm_free_keyval(&keyval), MPI_ERR_KEYVAL);
    return *value;
}

static void predefined_attributes_describe_the_job_and_cannot_change(void)
{
    CHECK_EQ(predefined(MPI_COMM_WORLD, MPI_TAG_UB), INT_MAX);
    CHECK_EQ(predefined(MPI_COMM_SELF, MPI_TAG_UB), INT_MAX);
    CHECK_EQ(predefined(MPI_COMM_WORLD, MPI_HOST), MPI_PROC_NULL);
    CHECK_EQ(predefined(MPI_COMM_WORLD, MPI_IO), MPI_ANY_SOURCE);
    CHECK_EQ(predefined(MPI_COMM_WORLD, MPI_WTIME_IS_GLOBAL), !getenv("TEST_SPANS_HOSTS"));
    CHECK_EQ(predefined(MPI_COMM_WORLD, MPI_APPNUM), 0);
#ifdef SONDE_MPI
    CHECK_EQ(predefined(MPI_COMM_WORLD, MPI_FT), 0);
#endif
    CHECK(predefined(MPI_COMM_WORLD, MPI_UNIVERSE_SIZE) >= 2);
}

static void finalize_deletes_those_of_comm_self_first(void)
{
    attach(MPI_COMM_SELF, MPI_COMM_NULL_COPY_FN, 'a');
    attach(MPI_COMM_SELF, MPI_COMM_NULL_COPY_FN, 'b');
    attach(MPI_COMM_WORLD, MPI_COMM_NULL_COPY_FN, 'c');
    MPI_Finalize();
    check_deleted("bac");
}

int main(void)
{
    MPI_Init(NULL, NULL);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    setting_again_deletes_the_old_value();
    duplicates_get_what_the_callbacks_give_in_the_same_order();
    a_failed_copy_undoes_the_earlier_ones();
    a_failed_deletion_loses_nothing();
    callbacks_may_communicate_and_change_the_attributes();
    datatypes_have_attributes();
    windows_have_attributes();
    the_old_names_share_keys_with_the_new();
    predefined_attributes_describe_the_job_and_cannot_change();
    finalize_deletes_those_of_comm_self_first();
}
