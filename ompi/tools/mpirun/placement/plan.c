/* Keeps the list of a job's programs. */
#include "ompi/tools/mpirun/placement/plan.h"

#include <stdlib.h>

job_app *plan_add_app(job_plan *plan)
{
    plan->apps = opal_resize(plan->apps, (size_t)plan->app_count + 1, sizeof *plan->apps);
    plan->apps[plan->app_count] = (job_app){0};
    return &plan->apps[plan->app_count++];
}

int64_t plan_size(const job_plan *plan)
{
    int64_t size = 0;
    for (int i = 0; i < plan->app_count; i++)
        size += plan->apps[i].count;
    return size;
}

void plan_free(job_plan *plan)
{
    for (int i = 0; i < plan->app_count; i++) {
        texts_free(&plan->apps[i].command);
        texts_free(&plan->apps[i].settings);
        free(plan->apps[i].wdir);
        free(plan->apps[i].path);
        free(plan->apps[i].host);
        free(plan->apps[i].hostfile);
        free(plan->apps[i].pset);
        free(plan->apps[i].soft);
    }
    free(plan->apps);
    texts_free(&plan->environment);
    free(plan->cwd);
    *plan = (job_plan){0};
}
