/* Finds the requests and objects that the user has created and not freed. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "ompi/core/comm.h"
#include "ompi/core/error_code.h"
#include "ompi/core/request.h"
#include "ompi/datatype/datatype.h"
#include "ompi/diagnose/check.h"
#include "ompi/diagnose/text.h"
#include "opal/util/map.h"

/* The user's unfreed references to one object, or in the report, to all made at one call site. */
typedef struct debt {
    const ompi_function *function;
    const ompi_site *site;
    const char *noun, *fate;
    int64_t count;
    bool of_world;
} debt;

static opal_map debts; /* by the object's address */

static bool must_be_freed(const ompi_object *object)
{
    return !ompi_is_predefined(object) &&
           !(object->kind == OMPI_DATATYPE && ((const ompi_datatype *)object)->permanent);
}

/* The communicator whose session the new object belongs to, or NULL if any session may free it. */
static const ompi_comm *home_of(const ompi_call *call, ompi_kind kind)
{
    if (call->made->kind == OMPI_COMM)
        return (const ompi_comm *)call->made;
    bool bound = kind == OMPI_COMM || kind == OMPI_WIN || kind == OMPI_FILE || kind == OMPI_MESSAGE;
    return bound ? ompi_call_comm(call) : NULL;
}

static void borrow(const ompi_call *call)
{
    /* A communicator from MPI_Comm_idup may have no kind yet. */
    ompi_kind kind = call->made->kind ? call->made->kind : OMPI_COMM;
    debt *owed = opal_map_get(&debts, (uintptr_t)call->made);
    if (!owed) {
        owed = opal_alloc(1, sizeof *owed);
        opal_map_put(&debts, (uintptr_t)call->made, owed);
    }
    const char *fate = kind == OMPI_FILE ? "closed" : "freed";
    *owed = (debt){.function = call->function,
                   .site = ompi_site_here(),
                   .noun = ompi_kind_noun(kind),
                   .fate = kind == OMPI_MESSAGE ? "received" : fate,
                   .count = owed->count + 1,
                   .of_world = ompi_is_of_world(home_of(call, kind))};
}

void ompi_check_ownership(const ompi_call *ended)
{
    if (ended->made && must_be_freed(ended->made) && !ompi_call_is(ended, OMPI_CALL_BORROWS))
        borrow(ended);
    debt *owed = ended->freed ? opal_map_get(&debts, (uintptr_t)ended->given) : NULL;
    if (owed && --owed->count == 0) {
        opal_map_remove(&debts, (uintptr_t)ended->given);
        free(owed);
    }
}

typedef struct totals {
    debt *items;
    size_t count;
} totals;

static void add(totals *all, debt more)
{
    for (debt *total = all->items; total < all->items + all->count; total++) {
        if (total->site == more.site && total->function == more.function &&
            total->fate == more.fate) {
            total->count += more.count;
            return;
        }
    }
    all->items = opal_resize(all->items, all->count + 1, sizeof *all->items);
    all->items[all->count++] = more;
}

static int by_place(const void *one, const void *other)
{
    uint64_t a = ((const debt *)one)->site->address, b = ((const debt *)other)->site->address;
    return (a > b) - (a < b);
}

void ompi_check_print_leaks(FILE *lines, bool only_world)
{
    totals all = {0};
    const ompi_request *request;
    for (size_t cursor = 0; (request = ompi_request_next(&cursor));) {
        const ompi_origin *origin = ompi_origin_of(request);
        if (!origin || (only_world && !origin->of_world))
            continue;
        if (request->active)
            ompi_check_fail();
        add(&all, (debt){.function = origin->call.function,
                         .site = origin->site,
                         .noun = "request",
                         .fate = request->active ? "waited for" : "freed",
                         .count = 1});
    }
    const debt *owed;
    for (size_t cursor = 0; (owed = opal_map_next(&debts, &cursor));)
        if (owed->of_world || !only_world)
            add(&all, *owed);
    if (all.count)
        qsort(all.items, all.count, sizeof *all.items, by_place);
    for (size_t i = 0; i < all.count; i++) {
        owed = &all.items[i];
        fprintf(lines, "%" PRId64 " %s%s never %s, from %s%s\n", owed->count, owed->noun,
                ompi_plural(owed->count), owed->fate, owed->function->name,
                ompi_site_text(owed->site));
    }
    free(all.items);
}

void ompi_check_leaks_close(void)
{
    opal_map_destroy(&debts, free);
}
