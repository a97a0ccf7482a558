/* Every algorithm of every collective against a naive reference, on seeded hierarchies. The
 * argument is the number of hierarchies. */
/* test: ranks=5,7 args=6 */
/* test: ranks=2,3,4,6,9,12 args=36 slow timeout=600 */
/* test: ranks=19,37 args=6 slow timeout=900 */
#include "shapes.h"
#include "trial.h"

static const char *const families[KINDS] = {
    [BCAST] = "bcast",
    [GATHER] = "gather",
    [GATHERV] = "gather",
    [SCATTER] = "scatter",
    [SCATTERV] = "scatter",
    [ALLGATHER] = "allgather",
    [ALLGATHERV] = "allgather",
    [ALLTOALL] = "alltoall",
    [ALLTOALLV] = "alltoall",
    [ALLTOALLW] = "alltoall",
    [REDUCE] = "reduce",
    [ALLREDUCE] = "allreduce",
    [REDUCE_SCATTER] = "reduce_scatter",
    [REDUCE_SCATTER_BLOCK] = "reduce_scatter",
    [SCAN] = "scan",
    [EXSCAN] = "scan",
};

/* Forces a family's algorithm of this number, where 0 is none. Returns whether there is one. */
static bool force(const char *family, int number)
{
    char name[64];
    int index, count;
    MPI_T_enum choices;
    snprintf(name, sizeof name, "coll_%s_algorithm", family);
    CHECK_EQ(MPI_T_cvar_get_index(name, &index), MPI_SUCCESS);
    MPI_T_cvar_get_info(index, NULL, NULL, NULL, NULL, &choices, NULL, NULL, NULL, NULL);
    CHECK_EQ(MPI_T_enum_get_info(choices, &count, NULL, NULL), MPI_SUCCESS);
    set_parameter(name, &(int){number < count ? number : 0});
    return number < count;
}

/* Short segments make pipelines that are longer than their windows. */
static void each_algorithm_matches(const team *team, uint64_t *state)
{
    static const struct {
        int words;
        MPI_Count segment;
    } sizes[] = {{16, 24}, {700, 40}, {6000, 3000}, {30000, 0}};
    for (kind kind = 0; kind < KINDS; kind++) {
        for (int number = 0; force(families[kind], number); number++) {
            int size = (int)random_below(state, LENGTH(sizes));
            set_parameter("coll_segment_size", &sizes[size].segment);
            set_parameter("coll_reproducible", &(int){random_below(state, 4) == 0});
            trial t = random_trial(team, state, 0);
            t.kind = kind;
            t.words = 2 + 2 * (int)random_below(state, sizes[size].words / 2);
            run_trial(t);
        }
    }
}

static void no_rank_leaves_a_barrier_early(const team *team, uint64_t *state)
{
    for (int number = 0; force("barrier", number); number++) {
        int late = (int)random_below(state, team->size);
        if (team->rank == late)
            usleep(2000);
        double entered = MPI_Wtime();
        MPI_Barrier(team->comm);
        double left = MPI_Wtime();
        MPI_Bcast(&entered, 1, MPI_DOUBLE, late, team->comm);
        CHECK(left >= entered);
    }
}

/* Programs give the size of their buffer as the count to receive, and other MPIs accept that. */
static void a_receiver_may_expect_more_than_it_gets(const team *team)
{
    enum { ROOM = 1000 };
    static int all[MOST_BLOCKS], got[ROOM];
    int counts[MOST_BLOCKS], displs[MOST_BLOCKS];
    for (int i = 0; i < team->size; i++) {
        counts[i] = 1;
        all[i] = displs[i] = i;
    }
    for (int number = 0; force("scatter", number); number++) {
        got[0] = -1;
        MPI_Scatterv(all, counts, displs, MPI_INT, got, ROOM, MPI_INT, 0, team->comm);
        CHECK_EQ(got[0], team->rank);
    }
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init(&argc, &argv);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    open_trials();
    uint64_t state = test_seed() * 100 + team_of(MPI_COMM_WORLD, false).size;
    for (long i = strtol(argv[1], NULL, 10); i > 0; i--) {
        MPI_Comm comm = comm_of_shape(i % SHAPES, &state);
        team team = team_of(comm, false);
        each_algorithm_matches(&team, &state);
        no_rank_leaves_a_barrier_early(&team, &state);
        a_receiver_may_expect_more_than_it_gets(&team);
        MPI_Comm_free(&comm);
    }
    close_trials();
    MPI_T_finalize();
    return MPI_Finalize();
}
