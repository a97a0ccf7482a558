/* Gives ranks the variables that scripts written for Open MPI's and Hydra's launchers read. */
#include "ompi/tools/mpirun/placement/environment.h"

#include <stdlib.h>

#include "opal/pmi/wire.h"

enum { GPUS_MAX = 64 };

void environment_add_program(texts *environment, const job_plan *plan, const job_app *app)
{
    if (environment->count == 0)
        texts_add_copies(environment, plan->environment.items);
    else
        for (size_t i = 0; i < plan->environment.count; i++)
            texts_set(environment, opal_strdup(plan->environment.items[i]));
    for (size_t i = 0; i < app->settings.count; i++)
        texts_set(environment, opal_strdup(app->settings.items[i]));
}

static void set_gpus(texts *environment, int local_rank)
{
    int count = opal_pmi_integer(texts_get(environment, GPUS_PER_RANK_VARIABLE), 0);
    if (count < 1 || count > GPUS_MAX)
        return;
    char *list = opal_format("%d", local_rank * count);
    for (int i = 1; i < count; i++) {
        char *longer = opal_format("%s,%d", list, local_rank * count + i);
        free(list);
        list = longer;
    }
    texts_set(environment, opal_format("CUDA_VISIBLE_DEVICES=%s", list));
    free(list);
}

void environment_set_rank(texts *environment, const rank_numbers *numbers)
{
    const struct {
        const char *name;
        int value;
    } variables[] = {
        {"PMI_RANK", numbers->rank},
        {"OMPI_COMM_WORLD_RANK", numbers->rank},
        {"PMI_SIZE", numbers->size},
        {"OMPI_COMM_WORLD_SIZE", numbers->size},
        {"MPI_LOCALRANKID", numbers->local_rank},
        {"OMPI_COMM_WORLD_LOCAL_RANK", numbers->local_rank},
        {"OMPI_COMM_WORLD_NODE_RANK", numbers->local_rank},
        {"MPI_LOCALNRANKS", numbers->local_size},
        {"OMPI_COMM_WORLD_LOCAL_SIZE", numbers->local_size},
    };
    for (size_t i = 0; i < OPAL_LENGTH(variables); i++)
        texts_set(environment, opal_format("%s=%d", variables[i].name, variables[i].value));
    set_gpus(environment, numbers->local_rank);
}
