/* Opening and closing, the properties of a file, its pointers, and bad arguments. */
/* test: ranks=1,3 */
/* test: ranks=3 SONDE_MCA_io_shared_pointer=file */
#include "files.h"

static int try_open(const char *name, int amode)
{
    MPI_File file;
    int error = MPI_File_open(WORLD, name, amode, MPI_INFO_NULL, &file);
    if (error)
        CHECK(file == MPI_FILE_NULL);
    else
        OK(MPI_File_close(&file));
    return error;
}

static bool exists(const char *name)
{
    bool found = access(name, F_OK) == 0;
    MPI_Barrier(WORLD);
    return found;
}

static void open_fails_alike_in_all_ranks(void)
{
    CHECK_CLASS(try_open(NAME, MPI_MODE_CREATE), MPI_ERR_AMODE);
    CHECK_CLASS(try_open(NAME, MPI_MODE_RDONLY | MPI_MODE_RDWR), MPI_ERR_AMODE);
    CHECK_CLASS(try_open(NAME, MPI_MODE_RDONLY | MPI_MODE_CREATE), MPI_ERR_AMODE);
    CHECK_CLASS(try_open(NAME, MPI_MODE_RDWR | MPI_MODE_SEQUENTIAL), MPI_ERR_AMODE);
    CHECK_CLASS(try_open(NAME, rank == 0 ? MPI_MODE_NOCHECK | SCRATCH : SCRATCH), MPI_ERR_AMODE);
    CHECK_CLASS(try_open(NAME, MPI_MODE_RDWR), MPI_ERR_NO_SUCH_FILE);
    CHECK_CLASS(try_open("missing/" NAME, SCRATCH), MPI_ERR_NO_SUCH_FILE);
    CHECK_CLASS(try_open(".", MPI_MODE_RDONLY), MPI_ERR_BAD_FILE);
    CHECK_CLASS(try_open("", SCRATCH), MPI_ERR_BAD_FILE);
    if (size > 1) {
        CHECK_CLASS(try_open(NAME, rank ? SCRATCH : MPI_MODE_RDONLY), MPI_ERR_NOT_SAME);
        CHECK_CLASS(try_open(rank == 1 ? NAME : "/dev/null", MPI_MODE_RDONLY),
                    MPI_ERR_NO_SUCH_FILE);
    }
    CHECK(!exists(NAME));
}

static void exclusive_creation_succeeds_once(void)
{
    int amode = MPI_MODE_CREATE | MPI_MODE_EXCL | MPI_MODE_WRONLY;
    OK(try_open(NAME, amode));
    CHECK_CLASS(try_open(NAME, amode), MPI_ERR_FILE_EXISTS);
    if (rank == 0) {
        OK(MPI_File_delete("ufs:" NAME, MPI_INFO_NULL));
        CHECK_CLASS(MPI_File_delete(NAME, MPI_INFO_NULL), MPI_ERR_NO_SUCH_FILE);
    }
}

static void only_known_prefixes_are_dropped(void)
{
    MPI_File file = open_file("ufs:12:30", SCRATCH);
    CHECK(exists("12:30"));
    OK(try_open("12:30", MPI_MODE_RDONLY));
    OK(MPI_File_close(&file));
}

static void deleting_on_close_survives_a_change_of_directory(void)
{
    char *home = getcwd(NULL, 0);
    MPI_File file = open_file(NAME, SCRATCH);
    CHECK_EQ(chdir("/"), 0);
    OK(MPI_File_close(&file));
    CHECK(file == MPI_FILE_NULL);
    CHECK_EQ(chdir(home), 0);
    CHECK(!exists(NAME));
    free(home);
}

static void a_file_reports_its_mode_and_group(void)
{
    MPI_File file = open_file(NAME, SCRATCH | MPI_MODE_UNIQUE_OPEN);
    int amode, relation, atomic;
    OK(MPI_File_get_amode(file, &amode));
    CHECK_EQ(amode, SCRATCH | MPI_MODE_UNIQUE_OPEN);
    MPI_Group group, world;
    OK(MPI_File_get_group(file, &group));
    MPI_Comm_group(WORLD, &world);
    MPI_Group_compare(group, world, &relation);
    CHECK_EQ(relation, MPI_IDENT);
    MPI_Group_free(&group);
    MPI_Group_free(&world);
    OK(MPI_File_get_atomicity(file, &atomic));
    CHECK_EQ(atomic, 0);
    OK(MPI_File_set_atomicity(file, 1 + rank));
    OK(MPI_File_get_atomicity(file, &atomic));
    CHECK_EQ(atomic, 1);
    OK(MPI_File_close(&file));
}

static void resizing_keeps_content_and_pointers(void)
{
    put_content(NAME, "abcdef", 6);
    MPI_File file = open_file(NAME, SCRATCH | MPI_MODE_APPEND);
    CHECK_EQ(position_of(file), 6);
    CHECK_EQ(shared_position_of(file), 6);
    OK(MPI_File_preallocate(file, 2));
    CHECK_EQ(size_of(file), 6);
    OK(MPI_File_set_size(file, 3));
    CHECK_EQ(size_of(file), 3);
    OK(MPI_File_preallocate(file, 5));
    OK(MPI_File_write_at_all(file, 0, "A", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    OK(MPI_File_sync(file));
    check_content(NAME, "Abc\0\0", 5);
    CHECK_EQ(position_of(file), 6);
    OK(MPI_File_seek_shared(file, -1, MPI_SEEK_END));
    OK(MPI_File_seek_shared(file, -1, MPI_SEEK_CUR));
    CHECK_EQ(shared_position_of(file), 3);
    CHECK_CLASS(MPI_File_set_size(file, -1), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_size(file, rank), size > 1 ? MPI_ERR_NOT_SAME : MPI_SUCCESS);
    OK(MPI_File_close(&file));
}

static void check_hint(MPI_File file, const char *key, const char *expected)
{
    MPI_Info info;
    OK(MPI_File_get_info(file, &info));
    char value[MPI_MAX_INFO_VAL] = "absent";
    int length = sizeof value, found;
    MPI_Info_get_string(info, key, &length, value, &found);
    CHECK_TEXT(value, expected);
    MPI_Info_free(&info);
}

static void hints_in_use_are_reported(void)
{
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "file_perm", "0600");
    MPI_Info_set(info, "cb_buffer_size", "12345");
    MPI_Info_set(info, "no_such_hint", "1");
    MPI_File file;
    OK(MPI_File_open(WORLD, NAME, SCRATCH, info, &file));
    struct stat facts;
    CHECK_EQ(stat(NAME, &facts), 0);
    CHECK_EQ(facts.st_mode & 0777, 0600);
    set_hint(file, "cb_buffer_size", "many");
    set_hint(file, "collective_buffering", "false");
    check_hint(file, "cb_buffer_size", "12345");
    check_hint(file, "collective_buffering", "false");
    check_hint(file, "file_perm", "0600");
    check_hint(file, "filename", NAME);
    check_hint(file, "no_such_hint", "absent");
    MPI_Info_set(info, "cb_nodes", "1");
    OK(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "native", info));
    check_hint(file, "cb_nodes", "1");
    MPI_Info_free(&info);
    OK(MPI_File_close(&file));
}

static void the_view_comes_back_as_new_types(void)
{
    MPI_File file = open_file(NAME, SCRATCH);
    set_strided_view(file, MPI_INT, 2, 5);
    for (int again = 0; again < 2; again++) {
        MPI_Offset disp;
        MPI_Datatype etype, filetype;
        char datarep[MPI_MAX_DATAREP_STRING];
        OK(MPI_File_get_view(file, &disp, &etype, &filetype, datarep));
        CHECK(disp == 8 && etype == MPI_INT);
        CHECK_TEXT(datarep, "native");
        MPI_Aint extent;
        OK(MPI_File_get_type_extent(file, filetype, &extent));
        CHECK_EQ(extent, 20);
        OK(MPI_File_set_view(file, disp, etype, filetype, datarep, MPI_INFO_NULL));
        MPI_Type_free(&filetype);
    }
    OK(MPI_File_close(&file));
}

static int try_filetype(MPI_File file, MPI_Aint first, MPI_Aint second)
{
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(2, 1, (MPI_Aint[]){first, second}, MPI_INT, &type);
    MPI_Type_commit(&type);
    int error = MPI_File_set_view(file, 0, MPI_INT, type, "native", MPI_INFO_NULL);
    MPI_Type_free(&type);
    return error;
}

static void a_bad_view_in_one_rank_changes_none(void)
{
    MPI_File file = open_file(NAME, SCRATCH);
    MPI_Info none = MPI_INFO_NULL;
    OK(MPI_File_seek(file, 7, MPI_SEEK_SET));
    CHECK_CLASS(try_filetype(file, rank == 0 ? 16 : 0, 8), MPI_ERR_IO);
    CHECK_CLASS(try_filetype(file, -8, 8), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_SHORT, "native", none), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_File_set_view(file, -8, MPI_INT, MPI_INT, "native", none), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", none),
                MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_set_view(file, 0, MPI_INT, MPI_INT, "morse", none),
                MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK_EQ(position_of(file), 7);
    OK(MPI_File_close(&file));
}

static void bad_accesses_are_refused(void)
{
    int value = 0;
    MPI_Status *ignore = MPI_STATUS_IGNORE;
    MPI_Request request;
    MPI_File file = open_file(NAME, MPI_MODE_CREATE | MPI_MODE_WRONLY);
    set_strided_view(file, MPI_INT, rank, size);
    CHECK_CLASS(MPI_File_read(file, &value, 1, MPI_INT, ignore), MPI_ERR_ACCESS);
    CHECK_CLASS(MPI_File_write(file, &value, 3, MPI_BYTE, ignore), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_File_write_at(file, INT64_MAX / 2, &value, 1, MPI_INT, ignore), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_iwrite_at(file, -1, &value, 1, MPI_INT, &request), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_write_at_all(file, rank - 1, &value, 1, MPI_INT, ignore),
                rank == 0 ? MPI_ERR_ARG : MPI_SUCCESS);
    CHECK_CLASS(MPI_File_seek(file, -1, MPI_SEEK_CUR), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_seek(file, 0, 99), MPI_ERR_ARG);
    CHECK_CLASS(MPI_File_seek_shared(file, -1, MPI_SEEK_SET), MPI_ERR_ARG);
    CHECK_EQ(position_of(file), 0);

    CHECK_CLASS(MPI_File_write_all_end(file, &value, ignore), MPI_ERR_IO);
    OK(MPI_File_write_all_begin(file, &value, 1, MPI_INT));
    CHECK_CLASS(MPI_File_write_all_begin(file, &value, 1, MPI_INT), MPI_ERR_IO);
    CHECK_CLASS(MPI_File_write_ordered_end(file, &value, ignore), MPI_ERR_IO);
    OK(MPI_File_write_all_end(file, &value, ignore));
    OK(MPI_File_close(&file));

    file = open_file(NAME, MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE);
    CHECK_CLASS(MPI_File_write_all(file, &value, 1, MPI_INT, ignore), MPI_ERR_READ_ONLY);
    CHECK_CLASS(MPI_File_set_size(file, 0), MPI_ERR_READ_ONLY);
    MPI_File stale = file;
    OK(MPI_File_close(&file));
    CHECK_CLASS(MPI_File_sync(stale), MPI_ERR_FILE);
}

static void a_sequential_view_starts_at_the_shared_pointer(void)
{
    MPI_Status *ignore = MPI_STATUS_IGNORE;
    MPI_File file = open_file(NAME, MPI_MODE_CREATE | MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL |
                                        MPI_MODE_DELETE_ON_CLOSE);
    CHECK_CLASS(MPI_File_write(file, "x", 1, MPI_CHAR, ignore), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK_CLASS(MPI_File_seek_shared(file, 0, MPI_SEEK_SET), MPI_ERR_UNSUPPORTED_OPERATION);
    OK(MPI_File_write_ordered(file, "head:", rank == 0 ? 5 : 0, MPI_CHAR, ignore));
    OK(MPI_File_set_view(file, MPI_DISPLACEMENT_CURRENT, MPI_CHAR, MPI_CHAR, "native",
                         MPI_INFO_NULL));
    OK(MPI_File_write_ordered(file, &"0123456789"[rank], 1, MPI_CHAR, ignore));
    check_content(NAME, "head:0123456789", 5 + size);
    OK(MPI_File_close(&file));
}

static int errors_heard;

static void count_error(MPI_File *file, int *code, ...)
{
    errors_heard++;
}

static void a_file_inherits_the_handler_of_the_null_file(void)
{
    MPI_Errhandler handler;
    MPI_File_create_errhandler(count_error, &handler);
    MPI_File_set_errhandler(MPI_FILE_NULL, handler);
    MPI_Errhandler_free(&handler);
    CHECK_CLASS(try_open(NAME, MPI_MODE_RDONLY), MPI_ERR_NO_SUCH_FILE);
    CHECK_EQ(errors_heard, 1);
    MPI_File file = open_file(NAME, SCRATCH);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_File_seek(file, -1, MPI_SEEK_SET), MPI_ERR_ARG);
    CHECK_EQ(errors_heard, 2);
    OK(MPI_File_close(&file));
}

static void nonblocking_collectives_start_without_the_others(void)
{
    enum { CALLS = 4, COUNT = 500 };
    int values[CALLS * COUNT], back[CALLS * COUNT];
    for (int i = 0; i < LENGTH(values); i++)
        values[i] = i * size + rank;
    MPI_File file = open_file(NAME, SCRATCH);
    set_strided_view(file, MPI_INT, rank, size);
    set_hint(file, "cb_buffer_size", "512");

    MPI_Request requests[CALLS];
    if (rank > 0)
        MPI_Recv(NULL, 0, MPI_BYTE, rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    for (int i = 0; i < CALLS; i++)
        OK(MPI_File_iwrite_all(file, values + i * COUNT, COUNT, MPI_INT, &requests[i]));
    CHECK_EQ(position_of(file), CALLS * COUNT);
    if (rank < size - 1)
        MPI_Send(NULL, 0, MPI_BYTE, rank + 1, 0, WORLD);
    for (int i = 0; i < CALLS; i++)
        OK(MPI_Wait(&requests[(i + rank) % CALLS], MPI_STATUS_IGNORE));

    OK(MPI_File_read_at(file, 0, back, LENGTH(back), MPI_INT, MPI_STATUS_IGNORE));
    CHECK_EQ(memcmp(values, back, sizeof back), 0);
    OK(MPI_File_close(&file));
}

/* The others stay outside MPI until the last rank's write shows in the file. */
static void the_shared_pointer_moves_while_others_compute(void)
{
    MPI_File file = open_file(NAME, SCRATCH);
    MPI_Barrier(WORLD);
    if (rank == size - 1)
        OK(MPI_File_write_shared(file, "x", 1, MPI_CHAR, MPI_STATUS_IGNORE));
    struct stat facts;
    while (stat(NAME, &facts) == 0 && facts.st_size == 0)
        usleep(1000);
    CHECK_EQ(shared_position_of(file), 1);
    OK(MPI_File_close(&file));
}

static void resizing_follows_a_write_whose_request_was_freed(void)
{
    static int values[1 << 20];
    MPI_File file = open_file("resized", SCRATCH);
    set_strided_view(file, MPI_INT, rank, size + 1);
    MPI_Request request;
    OK(MPI_File_iwrite(file, values, LENGTH(values), MPI_INT, &request));
    OK(MPI_Request_free(&request));
    OK(MPI_File_set_size(file, 0));
    OK(MPI_File_sync(file));
    CHECK_EQ(size_of(file), 0);
    OK(MPI_File_close(&file));
}

int main(void)
{
    start_mpi();
    resizing_follows_a_write_whose_request_was_freed();
    open_fails_alike_in_all_ranks();
    exclusive_creation_succeeds_once();
    only_known_prefixes_are_dropped();
    deleting_on_close_survives_a_change_of_directory();
    a_file_reports_its_mode_and_group();
    resizing_keeps_content_and_pointers();
    hints_in_use_are_reported();
    the_view_comes_back_as_new_types();
    a_bad_view_in_one_rank_changes_none();
    bad_accesses_are_refused();
    a_sequential_view_starts_at_the_shared_pointer();
    a_file_inherits_the_handler_of_the_null_file();
    nonblocking_collectives_start_without_the_others();
    the_shared_pointer_moves_while_others_compute();
    MPI_Finalize();
}
