/* Checks that the members of a collective agree. Each compares its call with that of the rank
 * before it, and a blocking call goes on only when all have, so that no other error comes first. */
#include <stdlib.h>

#include "ompi/coll/coll.h"
#include "ompi/datatype/datatype.h"
#include "ompi/diagnose/check.h"
#include "ompi/diagnose/signature.h"
#include "ompi/diagnose/state.h"
#include "ompi/diagnose/text.h"
#include "ompi/op/op.h"
#include "ompi/p2p/p2p.h"
#include "opal/framework/pm.h"
#include "opal/util/message.h"

/* One member's call. Its texts are unchecked, and so printed with a precision. */
typedef struct account {
    char function[OMPI_FUNCTION_NAME], op[32];
    int32_t rank, root; /* -1 if there is none */
    ompi_signature gives, expects;
    ompi_site site;
} account;

typedef struct comparison {
    account ours, theirs;
    ompi_object *scope; /* a reference */
    int unfinished;     /* pending transfers, plus one for the caller */
} comparison;

static ompi_signature either(ompi_amount first, ompi_amount second)
{
    return ompi_signature_of(first.type ? first : second, INT64_MAX);
}

static account account_of(const ompi_call *call, const ompi_comm *comm)
{
    account own = {.rank = comm->rank, .root = -1, .site = *ompi_site_here()};
    own.gives.bytes = own.expects.bytes = -1;
    memcpy(own.function, call->function->name, sizeof own.function);
    if (call->op)
        snprintf(own.op, sizeof own.op, "%s",
                 call->op->function ? "a user's operator" : call->op->name);
    if (ompi_call_is(call, OMPI_CALL_ROOTED))
        own.root = call->root;
    if (!ompi_call_is(call, OMPI_CALL_VARIES)) {
        own.gives = either(ompi_call_gives(call, own.root), ompi_call_gives(call, comm->rank));
        own.expects =
            either(ompi_call_expects(call, own.root), ompi_call_expects(call, comm->rank));
    }
    return own;
}

static void print_account(FILE *out, const account *call)
{
    fprintf(out, "\nrank %d: %.40s", call->rank, call->function);
    if (call->gives.bytes >= 0)
        fprintf(out, " of " OMPI_SIGNATURE_TEXT, call->gives.text);
    if (call->expects.bytes >= 0 &&
        (call->gives.bytes < 0 || ompi_signatures_differ(&call->gives, &call->expects)))
        fprintf(out, " into " OMPI_SIGNATURE_TEXT, call->expects.text);
    if (call->op[0])
        fprintf(out, " with %.32s", call->op);
    if (call->root >= 0)
        fprintf(out, " %s root %d", call->op[0] ? "and" : "with", call->root);
    fputs(ompi_site_text(&call->site), out);
}

/* Going on would hang or give a wrong answer. */
static _Noreturn void refuse(const ompi_object *scope, const char *about, const account *one,
                             const account *other)
{
    ompi_text text;
    FILE *out = ompi_text_open(&text);
    fprintf(out, "found (--check) that ranks disagree about the %s of a collective on ", about);
    ompi_print_scope(out, scope);
    fputc('.', out);
    print_account(out, one->rank < other->rank ? one : other);
    if (one->rank != other->rank)
        print_account(out, one->rank < other->rank ? other : one);
    opal_fatal("%s", ompi_text_close(&text));
}

static const char *difference(const ompi_signature *one, const ompi_signature *other)
{
    if (!ompi_signatures_differ(one, other))
        return NULL;
    return one->bytes == other->bytes ? "datatype" : "size";
}

static const char *disagreement(const account *ours, const account *theirs)
{
    if (strncmp(ours->function, theirs->function, sizeof ours->function) != 0)
        return "operation";
    if (ours->root != theirs->root)
        return "root";
    if (ours->op[0] && theirs->op[0] && strncmp(ours->op, theirs->op, sizeof ours->op) != 0)
        return "operator";
    const ompi_signature *all[] = {&ours->gives, &ours->expects, &theirs->gives, &theirs->expects};
    const char *about = NULL;
    for (size_t i = 0; i < OPAL_LENGTH(all); i++)
        for (size_t j = 0; j < i && !about; j++)
            about = difference(all[i], all[j]);
    return about;
}

static void release(comparison *pair)
{
    if (--pair->unfinished > 0)
        return;
    ompi_release(pair->scope);
    free(pair);
}

static void sent(ompi_request *request)
{
    release(request->state);
    ompi_request_abandon(request);
}

static void received(ompi_request *request)
{
    const comparison *pair = request->state;
    bool whole =
        !request->status.MPI_ERROR && ompi_status_bytes(&request->status) == sizeof pair->theirs;
    const char *about = whole ? disagreement(&pair->ours, &pair->theirs) : NULL;
    if (about)
        refuse(pair->scope, about, &pair->ours, &pair->theirs);
    sent(request);
}

static void follow(comparison *pair, ompi_request *request, void (*when_over)(ompi_request *))
{
    if (request == &ompi_request_done)
        return;
    pair->unfinished++;
    request->state = pair;
    if (request->complete)
        when_over(request);
    else
        request->on_complete = when_over;
}

/* For calls with an amount per pair of ranks, such as MPI_Alltoallv: exchanges all signatures. */
static void compare_pairs(const ompi_call *call, ompi_comm *comm, account ours)
{
    ompi_signature *gives = opal_alloc(2 * (size_t)comm->size, sizeof *gives);
    ompi_signature *given = gives + comm->size;
    for (int rank = 0; rank < comm->size; rank++)
        gives[rank] = ompi_signature_of(ompi_call_gives(call, rank), INT64_MAX);
    ompi_datatype *byte = ompi_type(MPI_BYTE);
    int error =
        ompi_alltoall(gives, sizeof *gives, byte, given, sizeof *given, byte, comm, OMPI_BLOCKING);
    for (int rank = 0; !error && rank < comm->size; rank++) {
        account theirs = ours;
        theirs.rank = rank;
        theirs.gives = given[rank];
        theirs.site = (ompi_site){0};
        ompi_signature expects = ompi_signature_of(ompi_call_expects(call, rank), INT64_MAX);
        const char *about = difference(&given[rank], &expects);
        if (about) {
            ours.expects = expects;
            ours.gives = rank == comm->rank ? given[rank] : ours.gives;
            refuse(call->scope, about, &theirs, &ours);
        }
    }
    free(gives);
}

/* Another job may not be checking, and after a failure the members do not all get here. */
bool ompi_can_check(const ompi_comm *comm)
{
    if (!comm || comm->remote || comm->revoked || opal_process.fault_tolerant)
        return false;
    return ompi_group_in_job(comm->group);
}

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the caller's own count keeps the pair to the end */
void ompi_check_collective(const ompi_call *call)
{
    ompi_comm *comm = ompi_call_comm(call);
    if (!ompi_can_check(comm) || comm->size == 1)
        return;
    comparison *pair = opal_alloc(1, sizeof *pair);
    *pair =
        (comparison){account_of(call, comm), .scope = ompi_retain(call->scope), .unfinished = 1};
    ompi_datatype *byte = ompi_type(MPI_BYTE);
    int next = (comm->rank + 1) % comm->size, previous = (comm->rank + comm->size - 1) % comm->size;
    follow(pair,
           ompi_post_send(&pair->ours, sizeof(account), byte, next, OMPI_TAG_CHECK, comm,
                          OMPI_CONTEXT_INTERNAL),
           sent);
    follow(pair,
           ompi_post_recv(&pair->theirs, sizeof(account), byte, previous, OMPI_TAG_CHECK, comm,
                          OMPI_CONTEXT_INTERNAL),
           received);
    if (ompi_call_is(call, OMPI_CALL_WAITS)) {
        for (opal_waiter waiter = {0}; pair->unfinished > 1;)
            opal_wait(&waiter);
        if (ompi_call_is(call, OMPI_CALL_VARIES)) {
            ompi_barrier(comm, OMPI_BLOCKING);
            compare_pairs(call, comm, pair->ours);
        }
        ompi_barrier(comm, OMPI_BLOCKING);
    }
    release(pair);
}
/* NOLINTEND(clang-analyzer-unix.Malloc) */
