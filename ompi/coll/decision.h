/* The choice of an algorithm. Private to ompi/coll. It depends only on facts that all ranks share.
 */
#ifndef OMPI_COLL_DECISION_H
#define OMPI_COLL_DECISION_H

#include "ompi/coll/schedule.h"

/* docs/collectives.md says what each is for each collective. */
typedef enum coll_algorithm {
    COLL_AUTOMATIC,
    COLL_DIRECT,
    COLL_TREE,
    COLL_DOUBLING,
    COLL_BRUCK,
    COLL_PIPELINED,
    COLL_CHAINED,
    COLL_ORDERED,
    COLL_BY_ALLREDUCE,
} coll_algorithm;

/* What a reduction's operands may be put through. */
typedef enum coll_order {
    COLL_ANY_ORDER,
    COLL_RANK_ORDER,      /* the operator does not commute */
    COLL_CANONICAL_ORDER, /* and the rounding must not depend on the placement */
} coll_order;

typedef struct coll_facts {
    coll_kind kind;
    int64_t bytes; /* of a vector, or of a mean block */
    bool varies;   /* no rank knows the sizes of all blocks, and `bytes` is 0 */
    coll_order order;
} coll_facts;

typedef struct coll_choice {
    coll_algorithm algorithm;
    int64_t limit; /* the largest block that is bundled */
    const struct coll_rule *rule;
} coll_choice;

/* Also sets schedule->shared. */
coll_choice coll_choose(coll_schedule *schedule, coll_facts facts);

/* Sets it for a call that has no choice of algorithm. */
void coll_allow_mailboxes(coll_schedule *schedule, coll_kind kind);

/* Whether the same call gets the same choice until a parameter is written. */
bool coll_choices_last(void);

/* How a pipeline cuts so many bytes, and how many of its segments run at once. */
typedef struct coll_cut {
    int64_t bytes;
    int window;
    int64_t lanes; /* that are worth using, if there is one root */
} coll_cut;

coll_cut coll_cut_for(const coll_schedule *schedule, coll_choice choice, int64_t total);

/* The order for a reduction that gives a rank so many bytes of this type. */
coll_order coll_order_for(const ompi_op *op, const ompi_datatype *type, int64_t bytes);

/* Whether a reduction along the hierarchy's trees must work on lists; see partials.h. */
static inline bool coll_needs_lists(const coll_schedule *schedule, coll_order order)
{
    return order != COLL_ANY_ORDER && !schedule->hierarchy->is_canonical;
}

enum { COLL_LONGEST_LISTED = 512 }; /* the most bytes of a value in a list */

/* For --explain. */
const char *coll_kind_name(coll_kind kind);
const char *coll_algorithm_name(coll_algorithm algorithm);
coll_algorithm coll_algorithm_for(const coll_hierarchy *hierarchy, coll_facts facts);

#endif
