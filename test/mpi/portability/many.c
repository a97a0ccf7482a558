/* Hundreds of thousands of attributes, keys, codes, handles, regions and file operations. If one
 * call's cost grew with their number, this would run far past its time-out. */
/* test: ranks=2 */
#include <mpi.h>

#include "check.h"

enum { MANY = 300000 };

static int rank;

static void attributes_are_found_copied_and_deleted_oldest_first(void)
{
    int *keys = allocate(MANY, sizeof *keys), found;
    MPI_Comm comm, copy;
    MPI_Comm_dup(MPI_COMM_SELF, &comm);
    for (int i = 0; i < MANY; i++) {
        MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keys[i], NULL);
        MPI_Comm_set_attr(comm, keys[i], &keys[i]);
    }
    MPI_Comm_dup(comm, &copy);
    for (int i = 0; i < MANY; i++) {
        void *value;
        MPI_Comm_delete_attr(comm, keys[i]);
        MPI_Comm_get_attr(comm, keys[i], &value, &found);
        CHECK(!found);
        MPI_Comm_get_attr(copy, keys[i], &value, &found);
        CHECK(found && value == &keys[i]);
        MPI_Comm_free_keyval(&keys[i]);
    }
    MPI_Comm_free(&comm);
    MPI_Comm_free(&copy);
    free(keys);
}

static int nth_key(MPI_Info info, int n)
{
    char key[MPI_MAX_INFO_KEY];
    MPI_Info_get_nthkey(info, n, key);
    return (int)strtol(key, NULL, 10);
}

static void delete_key(MPI_Info info, int number)
{
    char key[16];
    snprintf(key, sizeof key, "%d", number);
    MPI_Info_delete(info, key);
}

static void info_keys_keep_their_order(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    for (int i = 0; i < MANY; i++) {
        char key[16];
        snprintf(key, sizeof key, "%d", i);
        MPI_Info_set(info, key, "value");
    }
    for (int i = 0; i < MANY / 2; i++) {
        CHECK_EQ(nth_key(info, i), 2LL * i);
        CHECK_EQ(nth_key(info, i + 1), 2LL * i + 1);
        delete_key(info, 2 * i + 1);
    }
    for (int i = 0; i < MANY / 4; i++) {
        CHECK_EQ(nth_key(info, 0), 2LL * i);
        delete_key(info, 2 * i);
        CHECK_EQ(nth_key(info, MANY / 2 - 2 * i - 2), MANY - 2 - 2LL * i);
        delete_key(info, MANY - 2 - 2 * i);
    }
    MPI_Info_free(&info);
}

static void error_codes_are_added_and_removed(void)
{
    int *classes = allocate(MANY, sizeof *classes), *codes = allocate(MANY, sizeof *codes);
    for (int i = 0; i < MANY; i++) {
        MPI_Add_error_class(&classes[i]);
        MPI_Add_error_code(classes[i], &codes[i]);
    }
    for (int i = 0; i < MANY; i++) {
        CHECK_CLASS(codes[i], classes[i]);
        MPI_Remove_error_code(codes[i]);
        MPI_Remove_error_class(classes[i]);
    }
    free(classes);
    free(codes);
}

static void finalizing_frees_the_tools_handles(void)
{
    MPI_T_cvar_handle handle;
    MPI_T_event_registration registration;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
    for (int i = 0; i < MANY; i++) {
        CHECK_EQ(MPI_T_cvar_handle_alloc(0, NULL, &handle, &(int){0}), MPI_SUCCESS);
        CHECK_EQ(MPI_T_event_handle_alloc(0, NULL, MPI_INFO_NULL, &registration), MPI_SUCCESS);
    }
    CHECK_EQ(MPI_T_finalize(), MPI_SUCCESS);
}

/* Returns the class of the error. Where packets carry the put, the flush reports that. */
static int put(MPI_Win win, int value, MPI_Aint address)
{
    int error = MPI_Put(&value, 1, MPI_INT, 0, address, 1, MPI_INT, win), class;
    MPI_Error_class(error ? error : MPI_Win_flush(0, win), &class);
    return class;
}

/* Rank 0 attaches downwards and detaches upwards, and rank 1 looks in between. */
static void origins_follow_the_changes_of_a_dynamic_window(void)
{
    enum { BATCH = 100 };
    int *cells = allocate(MANY, sizeof *cells);
    MPI_Aint base;
    MPI_Get_address(cells, &base);
    MPI_Bcast(&base, 1, MPI_AINT, 0, MPI_COMM_WORLD);
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_WORLD, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    for (int first = MANY - BATCH; first >= 0; first -= BATCH) {
        for (int i = first + BATCH - 1; rank == 0 && i >= first; i--)
            CHECK_EQ(MPI_Win_attach(win, &cells[i], sizeof *cells), MPI_SUCCESS);
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1)
            CHECK_EQ(put(win, first + 1, base + first * sizeof *cells), MPI_SUCCESS);
    }
    for (int first = 0; first < MANY; first += BATCH) {
        MPI_Barrier(MPI_COMM_WORLD);
        for (int i = first; rank == 0 && i < first + BATCH; i++) {
            CHECK_EQ(cells[i], i == first ? i + 1 : 0);
            CHECK_EQ(MPI_Win_detach(win, &cells[i]), MPI_SUCCESS);
        }
        MPI_Barrier(MPI_COMM_WORLD);
        if (rank == 1)
            CHECK_EQ(put(win, 0, base + first * sizeof *cells), MPI_ERR_RMA_RANGE);
        if (rank == 1 && first + BATCH < MANY)
            CHECK_EQ(put(win, 0, base + (MANY - 1) * sizeof *cells), MPI_SUCCESS);
    }
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
    free(cells);
}

static void outstanding_collective_writes_all_arrive(void)
{
    enum { WRITES = MANY / 10 };
    MPI_Request *requests = allocate(WRITES, sizeof(MPI_Request));
    int *values = allocate(WRITES, sizeof *values), *read = allocate(WRITES, sizeof *read);
    MPI_File file;
    MPI_File_open(MPI_COMM_WORLD, "data",
                  MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file);
    MPI_Offset start = (MPI_Offset)rank * WRITES * sizeof *values;
    for (int i = 0; i < WRITES; i++) {
        values[i] = i + rank;
        MPI_File_iwrite_at_all(file, start + i * sizeof *values, &values[i], 1, MPI_INT,
                               &requests[i]);
    }
    MPI_Waitall(WRITES, requests, MPI_STATUSES_IGNORE);
    MPI_File_read_at(file, start, read, WRITES, MPI_INT, MPI_STATUS_IGNORE);
    CHECK(memcmp(read, values, WRITES * sizeof *read) == 0);
    MPI_File_close(&file);
    free(requests);
    free(values);
    free(read);
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        attributes_are_found_copied_and_deleted_oldest_first();
        error_codes_are_added_and_removed();
    } else {
        info_keys_keep_their_order();
        finalizing_frees_the_tools_handles();
    }
    origins_follow_the_changes_of_a_dynamic_window();
    outstanding_collective_writes_all_arrive();
    MPI_Finalize();
}
