/* Describes a communicator's hierarchy and algorithms, for --explain. */
#include <inttypes.h>

#include "ompi/coll/coll.h"
#include "ompi/coll/decision.h"
#include "ompi/op/op.h"

static void print_count(FILE *out, int count, const char *noun)
{
    fprintf(out, "%d %s%s", count, noun, count == 1 ? "" : "s");
}

void ompi_coll_print_hierarchy(FILE *out, ompi_comm *comm)
{
    static const char *const nouns[COLL_LEVELS] = {
        [COLL_CACHE] = "shared cache", [COLL_NUMA] = "NUMA node", [COLL_PACKAGE] = "package"};
    const coll_hierarchy *hierarchy = coll_hierarchy_of(comm->group);
    print_count(out, hierarchy->hosts->count, "host");
    if (!hierarchy->hosts->consecutive)
        fputs(", whose ranks are not consecutive", out);
    fputs("; on this one, ", out);
    for (coll_level level = COLL_PACKAGE; level > COLL_CORE; level--) {
        int count = 1;
        for (int i = 1; i < hierarchy->local_size; i++)
            count += hierarchy->positions[i].level >= level;
        if (count > 1) {
            print_count(out, count, nouns[level]);
            fputs(", ", out);
        }
    }
    print_count(out, hierarchy->local_size, "rank");
    fputc('\n', out);
}

static const char *algorithm_at(const coll_hierarchy *hierarchy, coll_kind kind, int64_t bytes)
{
    coll_facts facts = {.kind = kind, .bytes = bytes};
    if (kind >= COLL_REDUCE)
        facts.order = coll_order_for(ompi_operator(MPI_SUM), ompi_type(MPI_DOUBLE), bytes);
    return coll_algorithm_name(coll_algorithm_for(hierarchy, facts));
}

/* The table's limits are powers of two. Reductions are shown as sums of doubles. */
void ompi_coll_print_algorithms(FILE *out, ompi_comm *comm)
{
    const coll_hierarchy *hierarchy = coll_hierarchy_of(comm->group);
    for (coll_kind kind = COLL_BARRIER; kind < COLL_NEIGHBOR; kind++) {
        const char *name = algorithm_at(hierarchy, kind, 1);
        fprintf(out, "%s: %s", coll_kind_name(kind), name);
        for (int64_t bytes = 1; kind != COLL_BARRIER && bytes < OPAL_MIB; bytes *= 2) {
            const char *next = algorithm_at(hierarchy, kind, bytes + 1);
            if (next != name && bytes < OPAL_KIB)
                fprintf(out, " up to %" PRId64 " B, then %s", bytes, next);
            else if (next != name)
                fprintf(out, " up to %" PRId64 " KiB, then %s", bytes / OPAL_KIB, next);
            name = next;
        }
        fputc('\n', out);
    }
}
