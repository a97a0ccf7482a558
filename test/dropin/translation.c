/* Every kind of value that a drop-in library translates. It is built with another MPI, and needs an
 * even number of ranks. */
#include <malloc.h>
#include <mpi.h>

#include "check.h"

static int rank, size, peer;

static void wildcards_and_null_ranks_keep_their_meaning(void)
{
    int out[3] = {rank, 1, 2}, in[5], count, flag;
    MPI_Status status = {.MPI_ERROR = 77};
    MPI_Sendrecv(out, 3, MPI_INT, peer, 5, in, 5, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                 MPI_COMM_WORLD, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(in[0] == peer && count == 3 && status.MPI_SOURCE == peer && status.MPI_TAG == 5);
    CHECK_EQ(status.MPI_ERROR, 77);

    MPI_Iprobe(MPI_ANY_SOURCE, 99, MPI_COMM_WORLD, &flag, &status);
    CHECK(!flag && status.MPI_TAG == 5);
    MPI_Message message;
    MPI_Mprobe(MPI_PROC_NULL, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    CHECK(message == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(in, 5, MPI_INT, &message, &status);
    CHECK(message == MPI_MESSAGE_NULL);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == MPI_ANY_TAG);

    MPI_Group world, self;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Comm_group(MPI_COMM_SELF, &self);
    MPI_Group_translate_ranks(world, 3, (int[]){peer, MPI_PROC_NULL, rank}, self, in);
    CHECK(in[0] == MPI_UNDEFINED && in[1] == MPI_PROC_NULL && in[2] == 0);
    MPI_Group_compare(world, self, &flag);
    CHECK_EQ(flag, MPI_UNEQUAL);
}

static void a_status_holds_a_large_count_and_a_cancellation(void)
{
    MPI_Status status = {0}, back;
    MPI_Fint fortran[sizeof status / sizeof(MPI_Fint)];
    MPI_Count count;
    int cancelled;
    MPI_Status_set_elements_x(&status, MPI_BYTE, 0x1280000001);
    MPI_Status_set_cancelled(&status, 1);
    MPI_Status_c2f(&status, fortran);
    MPI_Status_f2c(fortran, &back);
    MPI_Get_elements_x(&back, MPI_BYTE, &count);
    MPI_Test_cancelled(&back, &cancelled);
    CHECK(count == 0x1280000001 && cancelled);

    status.MPI_ERROR = MPI_ERR_TRUNCATE;
    MPI_Status_set_cancelled(&status, 0);
    CHECK_EQ(status.MPI_ERROR, MPI_ERR_TRUNCATE);
#if MPI_VERSION * 10 + MPI_SUBVERSION >= 41
    int error;
    MPI_Status_get_error(&status, &error);
    CHECK_EQ(error, MPI_ERR_TRUNCATE);
    MPI_Status_set_error(&status, MPI_ERR_REQUEST);
    CHECK_EQ(status.MPI_ERROR, MPI_ERR_REQUEST);
#endif
}

static void arrays_of_requests_and_statuses_have_any_length(void)
{
    for (int count = 1; count < 300; count += 33) {
        MPI_Request *requests = allocate(count + 1, sizeof(MPI_Request));
        MPI_Status *statuses = allocate(count + 1, sizeof *statuses);
        for (int i = 0; i < count; i++)
            MPI_Irecv(NULL, 0, MPI_INT, peer, i, MPI_COMM_WORLD, &requests[i]);
        requests[count] = MPI_REQUEST_NULL;
        for (int i = 0; i < count; i++)
            MPI_Send(NULL, 0, MPI_INT, peer, i, MPI_COMM_WORLD);
        MPI_Waitall(count + 1, requests, statuses);
        for (int i = 0; i < count; i++)
            CHECK(requests[i] == MPI_REQUEST_NULL && statuses[i].MPI_TAG == i);
        CHECK_EQ(statuses[count].MPI_SOURCE, MPI_ANY_SOURCE);
        free(statuses);
        free(requests);
    }
}

static void tests_in_vain_change_nothing_and_keep_no_memory(void)
{
    enum { COUNT = 200, TURNS = 1000 };
    MPI_Request requests[COUNT];
    MPI_Status statuses[COUNT] = {{.MPI_TAG = 77}};
    int indices[COUNT], one, all, any, some, index;
    for (int i = 0; i < COUNT; i++)
        MPI_Irecv(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF, &requests[i]);
    size_t before = mallinfo2().uordblks;
    for (int turn = 0; turn < TURNS; turn++) {
        MPI_Test(requests, &one, statuses);
        MPI_Testall(COUNT, requests, &all, statuses);
        MPI_Testany(COUNT, requests, &index, &any, statuses);
        MPI_Testsome(COUNT, requests, &some, indices, statuses);
        CHECK(!one && !all && !any && !some && index == MPI_UNDEFINED && statuses->MPI_TAG == 77);
    }
    CHECK(mallinfo2().uordblks < before + TURNS * sizeof requests / 2);

    for (int i = 0; i < COUNT; i++)
        MPI_Send(NULL, 0, MPI_INT, 0, i, MPI_COMM_SELF);
    for (all = 0; !all;)
        MPI_Testall(COUNT, requests, &all, statuses);
    CHECK(requests[COUNT - 1] == MPI_REQUEST_NULL && statuses[COUNT - 1].MPI_TAG == COUNT - 1);
}

static void join_bits(void *in, void *inout, int *count, MPI_Datatype *type)
{
    CHECK(*type == MPI_INT);
    *(int *)inout = *(int *)in | *(int *)inout;
}

static void collectives_take_sentinels_and_ignore_what_they_may(void)
{
    MPI_Op op;
    int bits = 1 << rank;
    MPI_Op_create(join_bits, 1, &op);
    MPI_Allreduce(MPI_IN_PLACE, &bits, 1, MPI_INT, op, MPI_COMM_WORLD);
    MPI_Op_free(&op);
    CHECK(bits == (1 << size) - 1 && op == MPI_OP_NULL);

    int all[size], ones[size], places[size];
    MPI_Datatype types[size], wild;
    memset(&wild, 0x7e, sizeof wild);
    MPI_Gather(&rank, 1, MPI_INT, all, 1, rank ? wild : MPI_INT, 0, MPI_COMM_WORLD);
    for (int i = 0; i < size; i++)
        all[i] = rank, ones[i] = 1, places[i] = i * (int)sizeof(int), types[i] = MPI_INT;
    MPI_Alltoallw(MPI_IN_PLACE, NULL, NULL, (MPI_Datatype *)8, all, ones, places, types,
                  MPI_COMM_WORLD);
    CHECK_EQ(all[size - 1], size - 1);

    MPI_Comm graph;
    MPI_Aint zero = 0;
    int kind, in, out, weighted;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 1, &peer, MPI_UNWEIGHTED, 1, &peer,
                                   MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    MPI_Topo_test(graph, &kind);
    MPI_Dist_graph_neighbors_count(graph, &in, &out, &weighted);
    MPI_Neighbor_alltoallw(&rank, ones, &zero, types, all, ones, &zero, types, graph);
    CHECK(kind == MPI_DIST_GRAPH && !weighted && all[0] == peer);
    MPI_Comm_free(&graph);
}

static void datatypes_are_built_and_decoded_with_their_constants(void)
{
    /* 19 is MPI_DISTRIBUTE_DFLT_DARG in the standard ABI. */
    int dargs[] = {19, MPI_DISTRIBUTE_DFLT_DARG}, integers[12], bytes, counts[3], combiner;
    MPI_Datatype type, old;
    MPI_Type_create_darray(2, 0, 2, (int[]){30, 1},
                           (int[]){MPI_DISTRIBUTE_CYCLIC, MPI_DISTRIBUTE_BLOCK}, dargs,
                           (int[]){2, 1}, MPI_ORDER_FORTRAN, MPI_CHAR, &type);
    MPI_Type_size(type, &bytes);
    MPI_Type_get_envelope(type, &counts[0], &counts[1], &counts[2], &combiner);
    CHECK(bytes == 19 && combiner == MPI_COMBINER_DARRAY);
    MPI_Type_get_contents(type, 12, 0, 1, integers, NULL, &old);
    CHECK(integers[5] == MPI_DISTRIBUTE_CYCLIC && integers[6] == MPI_DISTRIBUTE_BLOCK);
    CHECK(integers[7] == dargs[0] && integers[8] == dargs[1]);
    CHECK(integers[11] == MPI_ORDER_FORTRAN && old == MPI_CHAR);
    CHECK(MPI_Type_f2c(MPI_Type_c2f(type)) == type);
    MPI_Type_free(&type);

    MPI_Type_match_size(MPI_TYPECLASS_REAL, 8, &type);
    CHECK(type == MPI_REAL8 || type == MPI_DOUBLE || type == MPI_DOUBLE_PRECISION);
#ifdef MPICH
    MPI_Aint lb, ub;
    MPI_Type_struct(3, (int[]){1, 1, 1}, (MPI_Aint[]){-4, 0, 20},
                    (MPI_Datatype[]){MPI_LB, MPI_INT, MPI_UB}, &type);
    MPI_Type_lb(type, &lb);
    MPI_Type_ub(type, &ub);
    CHECK(lb == -4 && ub == 20);
#endif
}

static MPI_Comm heard_comm;
static int heard_code;

static void hear(MPI_Comm *comm, int *code, ...)
{
    heard_comm = *comm;
    heard_code = *code;
}

static int refuse(MPI_Comm comm, int keyval, void *state, void *value, void *copy, int *flag)
{
    return comm == MPI_COMM_SELF && keyval == *(int *)state ? MPI_ERR_QUOTA : MPI_SUCCESS;
}

static void errors_have_the_classes_of_the_abi(void)
{
    MPI_Errhandler handler;
    MPI_Comm_create_errhandler(hear, &handler);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, handler);
    MPI_Errhandler_free(&handler);
    CHECK_EQ(MPI_Bcast(&size, 1, MPI_INT, 9, MPI_COMM_SELF), MPI_ERR_ROOT);
    CHECK(heard_comm == MPI_COMM_SELF && heard_code == MPI_ERR_ROOT);
    MPI_Comm_call_errhandler(MPI_COMM_SELF, 123456);
    CHECK_EQ(heard_code, 123456);
    for (int dest = -5; dest < 0; dest++)
        CHECK_EQ(MPI_Send(NULL, 0, MPI_INT, dest, 0, MPI_COMM_SELF),
                 dest == MPI_PROC_NULL ? MPI_SUCCESS : MPI_ERR_RANK);
    MPI_Comm wild;
    memset(&wild, 0x7e, sizeof wild);
    CHECK_EQ(MPI_Barrier(wild), MPI_ERR_COMM);

    MPI_Request requests[2];
    MPI_Status statuses[2];
    int in, out[2] = {0}, keyval, flag, *last, added, length;
    MPI_Isend(out, 2, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[0]);
    MPI_Irecv(&in, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &requests[1]);
    CHECK_EQ(MPI_Waitall(2, requests, statuses), MPI_ERR_IN_STATUS);
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[1].MPI_ERROR == MPI_ERR_TRUNCATE);

    MPI_Comm_create_keyval(refuse, MPI_COMM_NULL_DELETE_FN, &keyval, &keyval);
    MPI_Comm_set_attr(MPI_COMM_SELF, keyval, NULL);
    CHECK_EQ(MPI_Comm_dup(MPI_COMM_SELF, &wild), MPI_ERR_QUOTA);
    MPI_Comm_delete_attr(MPI_COMM_SELF, keyval);
    MPI_Comm_free_keyval(&keyval);
    CHECK_EQ(keyval, MPI_KEYVAL_INVALID);

    char text[MPI_MAX_ERROR_STRING];
    MPI_Add_error_class(&added);
    MPI_Add_error_string(added, "ours");
    MPI_Error_string(added, text, &length);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_LASTUSEDCODE, &last, &flag);
    CHECK(added > MPI_ERR_LASTCODE && *last == added && strcmp(text, "ours") == 0);

    CHECK_EQ(
        MPI_Comm_spawn("/nowhere", MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_SELF, &wild, out),
        MPI_ERR_SPAWN);
    CHECK_EQ(out[1], MPI_ERR_SPAWN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
}

static void attributes_are_copied_and_predefined_ones_translated(void)
{
    int keyval, flag, *value;
    MPI_Comm copy;
    MPI_Comm_create_keyval(MPI_COMM_DUP_FN, MPI_COMM_NULL_DELETE_FN, &keyval, NULL);
    MPI_Comm_set_attr(MPI_COMM_WORLD, keyval, &size);
    MPI_Comm_dup(MPI_COMM_WORLD, &copy);
    MPI_Comm_get_attr(copy, keyval, &value, &flag);
    CHECK(flag && value == &size);
    MPI_Comm_free(&copy);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_IO, &value, &flag);
    CHECK_EQ(*value, MPI_ANY_SOURCE);

    MPI_Win win;
    int *base;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &base, &win);
    MPI_Win_get_attr(win, MPI_WIN_CREATE_FLAVOR, &value, &flag);
    CHECK_EQ(*value, MPI_WIN_FLAVOR_ALLOCATE);
    MPI_Win_get_attr(win, MPI_WIN_MODEL, &value, &flag);
    CHECK_EQ(*value, MPI_WIN_UNIFIED);
    MPI_Win_fence(MPI_MODE_NOPRECEDE | MPI_MODE_NOSTORE, win);
    MPI_Put(&rank, 1, MPI_INT, peer, 0, 1, MPI_INT, win);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, win);
    MPI_Win_lock(MPI_LOCK_SHARED, rank, 0, win);
    CHECK_EQ(*base, peer);
    MPI_Win_unlock(rank, win);
    MPI_Win_free(&win);
}

static void files_take_modes_and_positions(void)
{
    int mode = MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, found;
    MPI_File file;
    MPI_Status status;
    CHECK_EQ(MPI_File_open(MPI_COMM_WORLD, "none", MPI_MODE_RDONLY, MPI_INFO_NULL, &file),
             MPI_ERR_NO_SUCH_FILE);
    CHECK(file == MPI_FILE_NULL);
    MPI_File_open(MPI_COMM_WORLD, "data", mode, MPI_INFO_NULL, &file);
    MPI_File_get_amode(MPI_File_f2c(MPI_File_c2f(file)), &found);
    CHECK_EQ(found, mode);
    MPI_File_write_ordered(file, &rank, 1, MPI_INT, &status);
    MPI_File_sync(file);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_File_seek(file, -(MPI_Offset)sizeof(int), MPI_SEEK_END);
    MPI_File_read(file, &found, 1, MPI_INT, MPI_STATUS_IGNORE);
    CHECK_EQ(found, size - 1);
    MPI_File_close(&file);
}

static int query(void *state, MPI_Status *status)
{
    status->MPI_SOURCE = MPI_PROC_NULL;
    status->MPI_TAG = *(int *)state;
    return MPI_Status_set_elements(status, MPI_INT, 3);
}

static int release(void *state)
{
    return *(int *)state = MPI_SUCCESS;
}

static int cancel(void *state, int complete)
{
    return MPI_SUCCESS;
}

static void a_generalized_request_fills_its_status(void)
{
    int state = 8, count;
    MPI_Request request;
    MPI_Status status;
    MPI_Grequest_start(query, release, cancel, &state, &request);
    MPI_Grequest_complete(request);
    MPI_Wait(&request, &status);
    MPI_Get_count(&status, MPI_INT, &count);
    CHECK(status.MPI_SOURCE == MPI_PROC_NULL && status.MPI_TAG == 8 && count == 3 && state == 0);
}

static void strings_stay_within_the_limits_of_the_abi(void)
{
    char name[400] = "", back[MPI_MAX_OBJECT_NAME + 1], version[MPI_MAX_LIBRARY_VERSION_STRING];
    int length;
    memset(name, 'n', sizeof name - 1);
    back[MPI_MAX_OBJECT_NAME] = '!';
    MPI_Comm_set_name(MPI_COMM_WORLD, name);
    MPI_Comm_get_name(MPI_COMM_WORLD, back, &length);
    CHECK(length == MPI_MAX_OBJECT_NAME - 1 && !back[length] && back[length + 1] == '!');
    MPI_Get_library_version(version, &length);
    CHECK(strstr(version, "Sonde") == version);
}

static void spawned_copies_use_sonde_too(char *program)
{
    MPI_Comm children;
    MPI_Info infos[] = {MPI_INFO_NULL, MPI_INFO_NULL};
    int one = 1;
    MPI_Comm_spawn_multiple(rank ? 1 << 30 : 2, (char *[]){program, program}, MPI_ARGVS_NULL,
                            (int[]){1, 1}, infos, 0, MPI_COMM_WORLD, &children,
                            MPI_ERRCODES_IGNORE);
    MPI_Bcast(&one, 1, MPI_INT, rank ? MPI_PROC_NULL : MPI_ROOT, children);
    MPI_Comm_disconnect(&children);
}

int main(int count, char **arguments)
{
    int provided, one = 0;
    MPI_Comm parent;
    MPI_Init_thread(&count, &arguments, MPI_THREAD_MULTIPLE, &provided);
    CHECK_EQ(provided, MPI_THREAD_MULTIPLE);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        MPI_Bcast(&one, 1, MPI_INT, 0, parent);
        CHECK_EQ(one, 1);
        MPI_Comm_disconnect(&parent);
        return MPI_Finalize();
    }
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    peer = rank ^ 1;
    wildcards_and_null_ranks_keep_their_meaning();
    a_status_holds_a_large_count_and_a_cancellation();
    arrays_of_requests_and_statuses_have_any_length();
    tests_in_vain_change_nothing_and_keep_no_memory();
    collectives_take_sentinels_and_ignore_what_they_may();
    datatypes_are_built_and_decoded_with_their_constants();
    errors_have_the_classes_of_the_abi();
    attributes_are_copied_and_predefined_ones_translated();
    files_take_modes_and_positions();
    a_generalized_request_fills_its_status();
    strings_stay_within_the_limits_of_the_abi();
    spawned_copies_use_sonde_too(arguments[0]);
    return MPI_Finalize();
}
