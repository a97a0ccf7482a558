/* Every kind of call must leave in device buffers exactly what it leaves in host buffers, gaps
 * included. Each rank draws its own places and layouts. The argument is a number of passes. */
#include "gpu/device.h"

enum { SPREAD = 3, IRREGULAR = 48, ROOT = 0 };

/* Each is IRREGULAR integers, within SPREAD times as many. */
static MPI_Datatype layouts[5];
static MPI_Op user_sum;

typedef struct trial {
    char *in, *out; /* room for `count` items for each rank */
    int count;
    MPI_Datatype in_type, out_type, common_type; /* the last is the same on all ranks */
    MPI_Aint bytes;                              /* of each buffer */
    int next, previous;
} trial;

static void make_layouts(void)
{
    int places[IRREGULAR];
    for (int i = 0; i < IRREGULAR; i++)
        places[i] = i * 37 % IRREGULAR * SPREAD + i % 2;
    MPI_Datatype shapes[LENGTH(layouts)];
    MPI_Type_contiguous(IRREGULAR, MPI_UNSIGNED, &layouts[0]);
    MPI_Type_vector(IRREGULAR, 1, SPREAD, MPI_UNSIGNED, &shapes[1]);
    MPI_Type_contiguous(IRREGULAR, MPI_UNSIGNED, &shapes[2]);
    MPI_Type_create_indexed_block(IRREGULAR, 1, places, MPI_UNSIGNED, &shapes[3]);
    MPI_Type_indexed(2, (int[]){5, IRREGULAR - 5}, (int[]){IRREGULAR + 9, 2}, MPI_UNSIGNED,
                     &shapes[4]);
    for (int i = 1; i < LENGTH(layouts); i++) {
        MPI_Type_create_resized(shapes[i], 0, sizeof(unsigned) * IRREGULAR * SPREAD, &layouts[i]);
        MPI_Type_free(&shapes[i]);
    }
    for (int i = 0; i < LENGTH(layouts); i++)
        MPI_Type_commit(&layouts[i]);
}

/* It reads its operands with the CPU. */
static void add(void *in, void *inout, int *count, MPI_Datatype *type)
{
    for (int i = 0; i < *count; i++)
        ((unsigned *)inout)[i] += ((unsigned *)in)[i];
}

#define IN t->in, t->count, t->in_type
#define OUT t->out, t->count, t->out_type
#define REDUCTION t->in, t->out, t->count, t->common_type, MPI_SUM

static void standard_send(const trial *t)
{
    MPI_Sendrecv(IN, t->next, 0, OUT, t->previous, 0, WORLD, MPI_STATUS_IGNORE);
}

static void early_synchronous_send(const trial *t)
{
    MPI_Request request;
    MPI_Message message;
    MPI_Issend(IN, t->next, 0, WORLD, &request);
    MPI_Mprobe(t->previous, 0, WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(OUT, &message, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void buffered_send_and_replace(const trial *t)
{
    MPI_Bsend(IN, t->next, 0, WORLD);
    MPI_Recv(OUT, t->previous, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Sendrecv_replace(IN, t->previous, 1, t->next, 1, WORLD, MPI_STATUS_IGNORE);
}

static void truncated_send(const trial *t)
{
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK_CLASS(MPI_Sendrecv(IN, t->next, 0, t->out, t->count / 2, t->out_type, t->previous, 0,
                             WORLD, MPI_STATUS_IGNORE),
                MPI_ERR_TRUNCATE);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void persistent_partitions(const trial *t)
{
    MPI_Request requests[2];
    int parts = t->count % 2 ? 1 : 2;
    MPI_Psend_init(t->in, parts, t->count / parts, t->in_type, t->next, 0, WORLD, MPI_INFO_NULL,
                   &requests[0]);
    MPI_Precv_init(t->out, 1, t->count, t->out_type, t->previous, 0, WORLD, MPI_INFO_NULL,
                   &requests[1]);
    for (int turn = 0; turn < 2; turn++) {
        MPI_Startall(2, requests);
        MPI_Pready_range(0, parts - 1, requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

static void rooted_collectives(const trial *t)
{
    MPI_Gather(IN, OUT, ROOT, WORLD);
    MPI_Bcast(OUT, size - 1, WORLD);
    MPI_Scatter(OUT, IN, ROOT, WORLD);
}

static void exchanges(const trial *t)
{
    MPI_Request request;
    MPI_Alltoall(IN, OUT, WORLD);
    MPI_Allgather(OUT, IN, WORLD);
    MPI_Ialltoall(MPI_IN_PLACE, 0, MPI_BYTE, OUT, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void reductions_to_all(const trial *t)
{
    MPI_Request request;
    MPI_Allreduce(REDUCTION, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, t->in, t->count * IRREGULAR, MPI_UNSIGNED, user_sum, WORLD);
    MPI_Iallreduce(MPI_IN_PLACE, t->out, t->count, MPI_SHORT_INT, MPI_MAXLOC, WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void reduce_and_scan(const trial *t)
{
    MPI_Scan(REDUCTION, WORLD);
    MPI_Reduce(t->out, t->in, t->count, t->common_type, MPI_BXOR, ROOT, WORLD);
}

static void reduce_scatter_and_local(const trial *t)
{
    MPI_Reduce_scatter_block(REDUCTION, WORLD);
    MPI_Reduce_local(t->out, t->in, t->count, t->in_type, MPI_SUM);
}

static void packing(const trial *t)
{
    int position = 0;
    MPI_Aint wide_position = 0;
    MPI_Pack(IN, t->out, (int)t->bytes, &position, WORLD);
    MPI_Unpack_external("external32", t->out, t->bytes, &wide_position, t->in, t->count,
                        t->out_type);
    position = wide_position = 0;
    MPI_Pack_external("external32", t->in, t->count, t->in_type, t->out, t->bytes, &wide_position);
    MPI_Unpack(t->out, (int)t->bytes, &position, t->in, t->count, t->out_type, WORLD);
}

static void one_sided_under_fences(const trial *t)
{
    MPI_Win win;
    MPI_Win_create(t->out, t->bytes, 1, MPI_INFO_NULL, WORLD, &win);
    MPI_Win_fence(0, win);
    MPI_Put(IN, t->next, 0, t->count, t->common_type, win);
    MPI_Win_fence(0, win);
    MPI_Accumulate(IN, ROOT, 0, t->count, t->common_type, MPI_SUM, win);
    MPI_Win_fence(0, win);
    MPI_Get(IN, t->previous, 0, t->count, t->out_type, win);
    MPI_Win_fence(0, win);
    MPI_Win_free(&win);
}

static void fetch_and_swap(const trial *t, MPI_Aint start, MPI_Win win)
{
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, t->next, 0, win);
    MPI_Put(IN, t->next, start, t->count, t->common_type, win);
    MPI_Win_flush(t->next, win);
    MPI_Fetch_and_op(t->in, t->in + 8, MPI_UINT64_T, t->next, start, MPI_NO_OP, win);
    MPI_Win_flush(t->next, win);
    MPI_Compare_and_swap(t->in, t->in + 8, t->in + 16, MPI_UINT64_T, t->next, start, win);
    MPI_Get_accumulate(t->in + 32, 8, MPI_UNSIGNED, t->in + 64, 8, MPI_UNSIGNED, t->next, start, 8,
                       MPI_UNSIGNED, MPI_SUM, win);
    MPI_Win_unlock(t->next, win);
    MPI_Barrier(WORLD);
}

static void one_sided_on_attached_memory(const trial *t)
{
    MPI_Win win;
    MPI_Aint ours, theirs;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &win);
    MPI_Win_attach(win, t->out, t->bytes);
    MPI_Get_address(t->out, &ours);
    MPI_Sendrecv(&ours, 1, MPI_AINT, t->previous, 0, &theirs, 1, MPI_AINT, t->next, 0, WORLD,
                 MPI_STATUS_IGNORE);
    fetch_and_swap(t, theirs, win);
    MPI_Win_free(&win);
}

static void one_sided_on_allocated_memory(const trial *t)
{
    MPI_Win win;
    void *memory;
    MPI_Win_allocate(t->bytes, 1, MPI_INFO_NULL, WORLD, &memory, &win);
    memset(memory, 0, t->bytes);
    MPI_Barrier(WORLD);
    fetch_and_swap(t, 0, win);
    MPI_Win_lock_all(0, win);
    MPI_Get(OUT, t->previous, 0, t->count, t->out_type, win);
    MPI_Win_unlock_all(win);
    MPI_Win_free(&win);
}

/* The ranks' items alternate in the file. */
static void through_a_file(const trial *t, const char *representation)
{
    MPI_File file;
    MPI_Datatype tile;
    MPI_Type_create_resized(layouts[0], 0, sizeof(unsigned) * IRREGULAR * size, &tile);
    MPI_Type_commit(&tile);
    MPI_File_open(WORLD, "data", MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE,
                  MPI_INFO_NULL, &file);
    MPI_File_set_errhandler(file, MPI_ERRORS_ARE_FATAL);
    MPI_File_set_view(file, (MPI_Offset)sizeof(unsigned) * IRREGULAR * rank, MPI_UNSIGNED, tile,
                      representation, MPI_INFO_NULL);
    MPI_File_write_at_all(file, 0, IN, MPI_STATUS_IGNORE);
    MPI_File_read_at(file, 0, OUT, MPI_STATUS_IGNORE);
    MPI_File_write_at(file, 0, t->out, t->count, t->common_type, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, IN, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    MPI_Type_free(&tile);
}

static void native_file(const trial *t)
{
    through_a_file(t, "native");
}

static void portable_file(const trial *t)
{
    through_a_file(t, "external32");
}

static void (*const behaviours[])(const trial *) = {standard_send,
                                                    early_synchronous_send,
                                                    buffered_send_and_replace,
                                                    truncated_send,
                                                    persistent_partitions,
                                                    rooted_collectives,
                                                    exchanges,
                                                    reductions_to_all,
                                                    reduce_and_scan,
                                                    reduce_scatter_and_local,
                                                    packing,
                                                    one_sided_under_fences,
                                                    one_sided_on_attached_memory,
                                                    one_sided_on_allocated_memory,
                                                    native_file,
                                                    portable_file};

static place draw_place(uint64_t *state)
{
    int64_t draw = random_below(state, 8);
    if (draw == 1 && device.stand_in)
        return MANAGED;
    return draw == 0 ? HOST : draw == 2 ? POOL : DEVICE;
}

static MPI_Datatype draw_layout(uint64_t *state)
{
    return layouts[random_below(state, 2) ? 0 : random_below(state, LENGTH(layouts))];
}

static void compare(int behaviour, int count, uint64_t *common, uint64_t *own)
{
    trial t = {.count = count, .next = (rank + 1) % size, .previous = (rank + size - 1) % size};
    t.bytes = (MPI_Aint)sizeof(unsigned) * IRREGULAR * SPREAD * count * size;
    t.in_type = draw_layout(own);
    t.out_type = draw_layout(own);
    t.common_type = draw_layout(common);
    uint64_t key = random_below(own, INT32_MAX);
    block in[2], out[2];
    for (int i = 0; i < 2; i++) {
        in[i] = block_new(i ? draw_place(own) : HOST, t.bytes, key);
        out[i] = block_new(i ? draw_place(own) : HOST, t.bytes, key + 1);
        t.in = in[i].at;
        t.out = out[i].at;
        behaviours[behaviour](&t);
    }
    if (memcmp(in[0].at, block_see(&in[1]), t.bytes) != 0 ||
        memcmp(out[0].at, block_see(&out[1]), t.bytes) != 0) {
        fprintf(stderr, "behaviour %d with %d items\n", behaviour, count);
        CHECK(false);
    }
    for (int i = 0; i < 2; i++) {
        block_free(&in[i]);
        block_free(&out[i]);
    }
}

int main(int argc, char **argv)
{
    static const int counts[] = {1, 30, 250, 1700};
    start_mpi();
    make_layouts();
    MPI_Op_create(add, true, &user_sum);
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    uint64_t common = test_seed(), own = test_seed() * 1000 + rank;
    for (long pass = strtol(argv[1], NULL, 10); pass > 0; pass--)
        for (int behaviour = 0; behaviour < LENGTH(behaviours); behaviour++)
            for (int i = 0; i < LENGTH(counts); i++)
                compare(behaviour, counts[i], &common, &own);
    MPI_Op_free(&user_sum);
    for (int i = 0; i < LENGTH(layouts); i++)
        MPI_Type_free(&layouts[i]);
    return end_mpi();
}
