/* Threads run collectives at once, each on its own communicator, and advance one another's. */
/* test: ranks=3 SONDE_MCA_coll_shared_after=4 */
#include <pthread.h>

#include "trial.h"

enum { THREADS = 4, TRIALS = 120 };

static MPI_Comm comms[THREADS];

static void *concurrent_collectives_match_the_reference(void *argument)
{
    MPI_Comm *comm = argument;
    team team = team_of(*comm, false);
    uint64_t state = test_seed() * THREADS + (comm - comms);
    for (int i = 0; i < TRIALS; i++) {
        run_trial(random_trial(&team, &state, 40000));
        MPI_Barrier(*comm);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    int provided;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    open_trials();
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        pthread_create(&threads[i], NULL, concurrent_collectives_match_the_reference, &comms[i]);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&comms[i]);
    }
    close_trials();
    return MPI_Finalize();
}
