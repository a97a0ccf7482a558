/* Bad calls get the right class and change nothing, and odd but legal ones are accepted. */
/* test: ranks=2 */
/* test: ranks=2 SONDE_MCA_rma_direct=false */
#include "windows.h"

enum { BYTES = 64 };
static int other, data[BYTES];
static MPI_Group just_other;

static int put_at(const window *w, int target, MPI_Aint offset)
{
    MPI_Aint start = target >= 0 && target < size ? w->starts[target] : 0;
    return MPI_Put(data, 1, MPI_INT, target, start + offset, 1, MPI_INT, w->win);
}

static void making_a_window_checks_its_arguments(void)
{
    MPI_Win win;
    MPI_Comm world = MPI_COMM_WORLD, inter;
    void *base;
    CHECK_CLASS(MPI_Win_create(data, -1, 1, MPI_INFO_NULL, world, &win), MPI_ERR_SIZE);
    CHECK_CLASS(MPI_Win_create(data, 4, 0, MPI_INFO_NULL, world, &win), MPI_ERR_DISP);
    CHECK_CLASS(MPI_Win_create(NULL, 4, 1, MPI_INFO_NULL, world, &win), MPI_ERR_ARG);
    CHECK_CLASS(MPI_Win_allocate(4, 1, MPI_INFO_NULL, world, NULL, &win), MPI_ERR_ARG);
    MPI_Intercomm_create(MPI_COMM_SELF, 0, world, other, 0, &inter);
    CHECK_CLASS(MPI_Win_create_dynamic(MPI_INFO_NULL, inter, &win), MPI_ERR_COMM);
    MPI_Comm_free(&inter);

    MPI_Aint bytes = rank == 0 ? INT64_MAX : 8; /* one rank's failure is everyone's */
    CHECK_CLASS(MPI_Win_allocate_shared(bytes, 1, MPI_INFO_NULL, world, &base, &win),
                getenv("TEST_SPANS_HOSTS") ? MPI_ERR_RMA_SHARED : MPI_ERR_NO_MEM);
#ifndef __SANITIZE_ADDRESS__ /* which ends a process that asks malloc for this much */
    CHECK_CLASS(MPI_Win_allocate(bytes, 1, MPI_INFO_NULL, world, &base, &win), MPI_ERR_NO_MEM);
#endif
    MPI_Win_create(NULL, 0, 1, MPI_INFO_NULL, world, &win);
    MPI_Win stale = win;
    MPI_Win_free(&win);
    CHECK_CLASS(MPI_Win_fence(0, stale), MPI_ERR_WIN);
}

static void calls_need_their_epoch(const window *w)
{
    int flag;
    CHECK_CLASS(put_at(w, other, 0), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Fetch_and_op(data, &flag, MPI_INT, other, w->starts[other], MPI_SUM, w->win),
                MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock(other, w->win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_unlock_all(w->win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush(other, w->win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush_local_all(w->win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_complete(w->win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_wait(w->win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_test(w->win, &flag), MPI_ERR_RMA_SYNC);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w->win);
    CHECK_CLASS(put_at(w, other, 0), MPI_ERR_RMA_SYNC);
}

static void check_no_epoch_can_start(const window *w)
{
    MPI_Win copy = w->win;
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, other, 0, w->win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_lock_all(0, w->win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_start(just_other, 0, w->win), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_free(&copy), MPI_ERR_RMA_SYNC);
    CHECK(copy == w->win);
}

static void epochs_do_not_overlap(const window *w)
{
    MPI_Win_fence(0, w->win);
    CHECK_EQ(put_at(w, other, 0), MPI_SUCCESS);
    check_no_epoch_can_start(w);
    MPI_Win_fence(0, w->win);

    CHECK_EQ(MPI_Win_lock(MPI_LOCK_SHARED, other, 0, w->win), MPI_SUCCESS);
    check_no_epoch_can_start(w);
    CHECK_CLASS(put_at(w, rank, 0), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_fence(0, w->win), MPI_ERR_RMA_SYNC);
    CHECK_EQ(MPI_Win_unlock(other, w->win), MPI_SUCCESS);
    CHECK_CLASS(put_at(w, other, 0), MPI_ERR_RMA_SYNC); /* the lock came after the fence */

    MPI_Win_lock_all(0, w->win);
    check_no_epoch_can_start(w);
    CHECK_CLASS(MPI_Win_unlock(other, w->win), MPI_ERR_RMA_SYNC);
    CHECK_EQ(MPI_Win_unlock_all(w->win), MPI_SUCCESS);

    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_post(just_other, 0, w->win);
    CHECK_CLASS(MPI_Win_post(just_other, 0, w->win), MPI_ERR_RMA_SYNC);
    MPI_Win_start(just_other, 0, w->win);
    check_no_epoch_can_start(w);
    CHECK_CLASS(put_at(w, rank, 0), MPI_ERR_RMA_SYNC);
    CHECK_CLASS(MPI_Win_flush(other, w->win), MPI_ERR_RMA_SYNC);
    CHECK_EQ(MPI_Win_complete(w->win), MPI_SUCCESS);
    CHECK_EQ(MPI_Win_wait(w->win), MPI_SUCCESS);
}

static void synchronisation_checks_its_arguments(const window *w)
{
    CHECK_CLASS(MPI_Win_lock(0, other, 0, w->win), MPI_ERR_LOCKTYPE);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, size, 0, w->win), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Win_flush(-9, w->win), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Win_lock(MPI_LOCK_SHARED, 0, MPI_MODE_NOPUT, w->win), MPI_ERR_ASSERT);
    CHECK_CLASS(MPI_Win_lock_all(1, w->win), MPI_ERR_ASSERT);
    CHECK_CLASS(MPI_Win_fence(MPI_MODE_NOCHECK, w->win), MPI_ERR_ASSERT);
    CHECK_CLASS(MPI_Win_post(just_other, MPI_MODE_NOSUCCEED, w->win), MPI_ERR_ASSERT);
    CHECK_CLASS(MPI_Win_start(just_other, MPI_MODE_NOSTORE, w->win), MPI_ERR_ASSERT);
}

static void a_group_must_be_in_the_window(void)
{
    MPI_Win win;
    MPI_Win_create_dynamic(MPI_INFO_NULL, MPI_COMM_SELF, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Win_post(just_other, 0, win), MPI_ERR_GROUP);
    CHECK_CLASS(MPI_Win_start(just_other, 0, win), MPI_ERR_GROUP);
    CHECK_EQ(MPI_Win_free(&win), MPI_SUCCESS);
}

/* In a dynamic window, it may take the target to tell. */
static void check_refused(const window *w, int code, int expected)
{
    int later = MPI_Win_flush(other, w->win);
    if (w->flavour == MPI_WIN_FLAVOR_DYNAMIC)
        CHECK_CLASS(code ? code : later, MPI_ERR_RMA_RANGE);
    else
        CHECK_CLASS(code, expected);
}

static void accesses_stay_in_range(const window *w)
{
    static char large[100 * 1000];
    MPI_Aint start = w->starts[other];
    MPI_Datatype backwards;
    MPI_Request request;
    MPI_Type_vector(2, 1, -1, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    MPI_Win_lock_all(0, w->win);
    check_refused(w, put_at(w, other, BYTES - 3), MPI_ERR_RMA_RANGE);
    check_refused(w, put_at(w, other, -1), MPI_ERR_DISP);
    check_refused(w, put_at(w, other, INT64_MAX - start), MPI_ERR_RMA_RANGE);
    check_refused(w, MPI_Put(data, 2, MPI_INT, other, start, 1, backwards, w->win),
                  MPI_ERR_RMA_RANGE);
    check_refused(w, MPI_Get(data, BYTES, MPI_INT, other, start, BYTES, MPI_INT, w->win),
                  MPI_ERR_RMA_RANGE);
    check_refused(
        w, MPI_Put(large, sizeof large, MPI_BYTE, other, start, sizeof large, MPI_BYTE, w->win),
        MPI_ERR_RMA_RANGE);
    int code = MPI_Rget(large, sizeof large, MPI_BYTE, other, start, sizeof large, MPI_BYTE, w->win,
                        &request);
    CHECK_CLASS(code ? code : MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_RMA_RANGE);
    CHECK_EQ(put_at(w, other, BYTES - 4), MPI_SUCCESS);
    CHECK_EQ(MPI_Win_unlock_all(w->win), MPI_SUCCESS);
    settle(w);
    for (int i = 0; i < BYTES / 4; i++)
        CHECK_EQ(((int *)w->memory)[i], i == BYTES / 4 - 1 ? data[0] : 0);
    MPI_Type_free(&backwards);
}

static void a_displacement_may_not_wrap(void)
{
    MPI_Win win;
    int *cells;
    MPI_Win_allocate(BYTES, 16, MPI_INFO_NULL, MPI_COMM_WORLD, &cells, &win);
    MPI_Win_set_errhandler(win, MPI_ERRORS_RETURN);
    MPI_Win_lock_all(0, win);
    CHECK_CLASS(MPI_Put(data, 1, MPI_INT, other, 1L << 60, 1, MPI_INT, win), MPI_ERR_RMA_RANGE);
    CHECK_CLASS(MPI_Put_c(data, 1L << 62, MPI_INT, other, 0, 1L << 62, MPI_INT, win),
                MPI_ERR_COUNT);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

static void keep(void *in, void *inout, int *length, MPI_Datatype *type)
{
}

static void operations_check_their_arguments(const window *w)
{
    MPI_Aint at = w->starts[other];
    MPI_Win win = w->win;
    MPI_Op own;
    MPI_Datatype two;
    MPI_Op_create(keep, true, &own);
    MPI_Type_contiguous(2, MPI_INT, &two);
    MPI_Type_commit(&two);
    double result;
    MPI_Win_lock_all(0, win);
    CHECK_CLASS(put_at(w, size, 0), MPI_ERR_RANK);
    CHECK_CLASS(MPI_Put(data, 2, MPI_INT, other, at, 1, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Get(data, 1, MPI_INT, other, at, 2, MPI_INT, win), MPI_ERR_TRUNCATE);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_INT, other, at, 1, MPI_INT, own, win), MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_INT, other, at, 1, MPI_INT, MPI_NO_OP, win),
                MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_FLOAT, other, at, 1, MPI_FLOAT, MPI_BOR, win),
                MPI_ERR_OP);
    CHECK_CLASS(MPI_Accumulate(data, 1, MPI_FLOAT, other, at, 1, MPI_INT, MPI_SUM, win),
                MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Get_accumulate(data, 1, MPI_DATATYPE_NULL, &result, 1, MPI_INT, other, at, 1,
                                   MPI_INT, MPI_SUM, win),
                MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Fetch_and_op(data, &result, two, other, at, MPI_SUM, win), MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Fetch_and_op(NULL, &result, MPI_INT, other, at, MPI_SUM, win), MPI_ERR_BUFFER);
    CHECK_CLASS(MPI_Compare_and_swap(data, data, &result, MPI_DOUBLE, other, at, win),
                MPI_ERR_TYPE);
    CHECK_CLASS(MPI_Compare_and_swap(data, NULL, &result, MPI_INT, other, at, win), MPI_ERR_BUFFER);
    MPI_Win_unlock_all(win);
    settle(w);
    CHECK_EQ(*(int *)w->memory, 0);
    MPI_Type_free(&two);
    MPI_Op_free(&own);
}

static void attaching_checks_flavour_and_overlap(const window *w)
{
    if (w->flavour != MPI_WIN_FLAVOR_DYNAMIC) {
        CHECK_CLASS(MPI_Win_attach(w->win, data, 4), MPI_ERR_RMA_FLAVOR);
        CHECK_CLASS(MPI_Win_detach(w->win, data), MPI_ERR_RMA_FLAVOR);
        return;
    }
    CHECK_CLASS(MPI_Win_shared_query(w->win, 0, &(MPI_Aint){0}, &(int){0}, &(void *){NULL}),
                MPI_ERR_RMA_FLAVOR);
    CHECK_CLASS(MPI_Win_attach(w->win, data, -1), MPI_ERR_SIZE);
    CHECK_EQ(MPI_Win_attach(w->win, data + 1, 4), MPI_SUCCESS);
    CHECK_CLASS(MPI_Win_attach(w->win, data, 5), MPI_ERR_RMA_ATTACH);
    CHECK_EQ(MPI_Win_attach(w->win, data, 4), MPI_SUCCESS);
    CHECK_CLASS(MPI_Win_detach(w->win, data + 2), MPI_ERR_RMA_ATTACH);

    /* An empty region at another's base is detached after it. */
    CHECK_EQ(MPI_Win_attach(w->win, data, 0), MPI_SUCCESS);
    CHECK_EQ(MPI_Win_detach(w->win, data), MPI_SUCCESS);
    CHECK_EQ(MPI_Win_attach(w->win, data, 4), MPI_SUCCESS);
    CHECK_EQ(MPI_Win_detach(w->win, data), MPI_SUCCESS);
    CHECK_EQ(MPI_Win_detach(w->win, data), MPI_SUCCESS);
    CHECK_CLASS(MPI_Win_detach(w->win, data), MPI_ERR_RMA_ATTACH);

    MPI_Win_lock_all(0, w->win);
    CHECK_EQ(put_at(w, other, 0), MPI_SUCCESS);
    CHECK_EQ(MPI_Win_flush(other, w->win), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    CHECK_EQ(MPI_Win_detach(w->win, w->memory), MPI_SUCCESS);
    MPI_Barrier(MPI_COMM_WORLD);
    check_refused(w, put_at(w, other, 0), MPI_ERR_RMA_RANGE);
    MPI_Win_unlock_all(w->win);
}

static void empty_operations_and_epochs_are_legal(const window *w)
{
    MPI_Win win = w->win;
    MPI_Request request;
    int untouched = 9, done;
    MPI_Win_set_errhandler(win, MPI_ERRORS_ARE_FATAL);
    MPI_Win_fence(0, win);
    MPI_Win_fence(0, win);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, MPI_PROC_NULL, 0, win);
    put_at(w, MPI_PROC_NULL, 0);
    MPI_Fetch_and_op(data, &untouched, MPI_INT, MPI_PROC_NULL, 0, MPI_SUM, win);
    MPI_Compare_and_swap(data, data, &untouched, MPI_INT, MPI_PROC_NULL, 0, win);
    MPI_Rget(&untouched, 1, MPI_INT, MPI_PROC_NULL, 0, 1, MPI_INT, win, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    MPI_Win_flush(MPI_PROC_NULL, win);
    MPI_Win_unlock(MPI_PROC_NULL, win);
    CHECK_EQ(untouched, 9);

    MPI_Win_lock(MPI_LOCK_SHARED, other, MPI_MODE_NOCHECK, win);
    MPI_Put(NULL, 0, MPI_INT, other, w->starts[other] + BYTES, 0, MPI_INT, win);
    MPI_Get_accumulate(NULL, -1, MPI_DATATYPE_NULL, &untouched, 1, MPI_INT, other, w->starts[other],
                       1, MPI_INT, MPI_NO_OP, win);
    MPI_Win_unlock(other, win);
    CHECK_EQ(untouched, 0);

    MPI_Win_post(MPI_GROUP_EMPTY, 0, win);
    MPI_Win_start(MPI_GROUP_EMPTY, 0, win);
    MPI_Win_complete(win);
    MPI_Win_test(win, &done);
    CHECK(done);
}

static void unchecked_epochs_need_no_handshake(const window *w)
{
    int done;
    MPI_Win_post(just_other, MPI_MODE_NOCHECK, w->win);
    MPI_Win_test(w->win, &done);
    CHECK(!done);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_start(just_other, MPI_MODE_NOCHECK, w->win);
    CHECK_EQ(MPI_Put(data, 1, MPI_INT, other, w->starts[other], 2, MPI_INT, w->win), MPI_SUCCESS);
    MPI_Win_complete(w->win);
    MPI_Win_wait(w->win);
    CHECK(((int *)w->memory)[0] == data[0] && ((int *)w->memory)[1] == 0);
}

static void (*current)(const window *w);

static void with_errors_returned(const window *w)
{
    MPI_Win_set_errhandler(w->win, MPI_ERRORS_RETURN);
    current(w);
}

int main(void)
{
    start_mpi();
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    other = 1 - rank;
    data[0] = data[1] = 42;
    MPI_Group world;
    MPI_Comm_group(MPI_COMM_WORLD, &world);
    MPI_Group_incl(world, 1, &other, &just_other);

    making_a_window_checks_its_arguments();
    a_group_must_be_in_the_window();
    a_displacement_may_not_wrap();
    void (*tests[])(const window *) = {calls_need_their_epoch,
                                       epochs_do_not_overlap,
                                       synchronisation_checks_its_arguments,
                                       accesses_stay_in_range,
                                       operations_check_their_arguments,
                                       attaching_checks_flavour_and_overlap,
                                       empty_operations_and_epochs_are_legal,
                                       unchecked_epochs_need_no_handshake};
    for (int i = 0; i < LENGTH(tests); i++) {
        current = tests[i];
        on_each_flavour(with_errors_returned, BYTES, MPI_INFO_NULL);
    }
    MPI_Group_free(&just_other);
    MPI_Group_free(&world);
    MPI_Finalize();
    return 0;
}
