/* Answers questions about values, and asks the parent each of them once at a time. */
#include "ompi/tools/mpirun/pmi/cache.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/tree/node.h"

/* One who waits for a value: a client's get, a client's await, or a child. */
typedef struct asker {
    opal_list link; /* among those of its fetch, until it has the answer */
    opal_list of_client;
    connection *client; /* NULL for a child */
    int child, ticket;
    bool awaits, answered;
    char *value;
} asker;

typedef struct fetch {
    value_request request;
    opal_list askers;
} fetch;

static value_request request_of(const connection *client, const opal_pmi_line *line, int owner_rank)
{
    const char *key = opal_pmi_field(line, "key");
    int round = client->rank->status.round;
    return (value_request){.job = client->rank->job->spec.id,
                           .slot = opal_hash(round, key ? key : "", key ? strlen(key) : 0),
                           .owner = owner_rank,
                           .round = round};
}

/* A question that may wait cannot share its answer with one that may not. */
static uint64_t fetch_key(const value_request *request)
{
    return opal_mix(request->slot, (uint64_t)request->owner);
}

static message *with_request(message_type type, const value_request *request)
{
    message *out = message_new(type);
    pack_bytes(out, request, sizeof *request);
    return out;
}

static void store(local_job *job, uint64_t slot, const char *value)
{
    free(opal_map_get(&job->values, slot));
    opal_map_put(&job->values, slot, opal_strdup(value));
}

static void free_asker(asker *each)
{
    opal_list_remove(&each->link);
    opal_list_remove(&each->of_client);
    free(each->value);
    free(each);
}

static void reply_in_order(connection *client)
{
    OPAL_LIST_EACH (each, &client->gets, asker, of_client) {
        if (each->awaits)
            continue;
        if (!each->answered)
            return;
        if (each->value)
            connection_send(client, "cmd=get_result rc=0 value=%s", each->value);
        else
            connection_send(client, "cmd=get_result rc=-1 msg=no_such_key");
        free_asker(each);
    }
}

/* `value` is NULL if there is none. */
static void answer(asker *each, const value_request *request, const char *value)
{
    if (each->client && !each->awaits) {
        opal_list_remove(&each->link);
        each->answered = true;
        each->value = value ? opal_strdup(value) : NULL;
        reply_in_order(each->client);
        return;
    }
    if (each->client) {
        connection_send(each->client, "cmd=sonde_answer ticket=%d rc=%d value=%s", each->ticket,
                        value ? 0 : -1, value ? value : "");
    } else {
        message *out = with_request(MESSAGE_VALUE, request);
        pack_text(out, value);
        node_tell_child(each->child, out);
    }
    free_asker(each);
}

static asker *new_asker(connection *client)
{
    asker *each = opal_alloc(1, sizeof *each);
    each->client = client;
    opal_list_init(&each->link);
    opal_list_init(&each->of_client);
    if (client)
        opal_list_append(&client->gets, &each->of_client);
    return each;
}

static void ask(asker *each, const value_request *request)
{
    local_job *job = local_job_get(request->job);
    const char *value = opal_map_get(&job->values, request->slot);
    if (value) {
        answer(each, request, value);
        return;
    }
    fetch *open = opal_map_get(&job->fetches, fetch_key(request));
    if (!open) {
        open = opal_alloc(1, sizeof *open);
        open->request = *request;
        opal_list_init(&open->askers);
        opal_map_put(&job->fetches, fetch_key(request), open);
        node_tell_parent(with_request(MESSAGE_GET, request));
    }
    opal_list_append(&open->askers, &each->link);
}

void cache_put(connection *client, const opal_pmi_line *line)
{
    const char *given = opal_pmi_field(line, "value"), *value = given ? given : "";
    value_request request = request_of(client, line, -1);
    store(client->rank->job, request.slot, value);
    message *out = MESSAGE(MESSAGE_PUT, request.job, client->rank->number, request.slot);
    pack_text(out, value);
    node_send(out);
}

void cache_get(connection *client, const opal_pmi_line *line)
{
    const char *key = opal_pmi_field(line, "key");
    value_request request = request_of(client, line, -1);
    if (key && strcmp(key, "PMI_process_mapping") == 0)
        answer(new_asker(client), &request, client->rank->job->spec.mapping);
    else
        ask(new_asker(client), &request);
}

void cache_await(connection *client, const opal_pmi_line *line)
{
    value_request request = request_of(client, line, opal_pmi_number(line, "rank", -1));
    asker *each = new_asker(client);
    each->awaits = true;
    each->ticket = opal_pmi_number(line, "ticket", 0);
    if (request.owner < 0 || request.owner >= client->rank->job->spec.size)
        answer(each, &request, NULL);
    else
        ask(each, &request);
}

void cache_take_get(message *in)
{
    value_request request;
    unpack_exactly(in, &request, sizeof request);
    asker *each = new_asker(NULL);
    each->child = in->daemon;
    ask(each, &request);
}

/* Answering one get may free later ones of that client, but only those that have left their fetch.
 */
static void close_fetch(fetch *open, const char *value)
{
    OPAL_LIST_EACH (each, &open->askers, asker, link)
        answer(each, &open->request, value);
    free(open);
}

void cache_take_value(message *in)
{
    value_request request;
    unpack_exactly(in, &request, sizeof request);
    char *value = unpack_copy(in);
    local_job *job = local_job_find(request.job);
    fetch *open = job ? opal_map_get(&job->fetches, fetch_key(&request)) : NULL;
    if (open) {
        opal_map_remove(&job->fetches, fetch_key(&request));
        if (value)
            store(job, request.slot, value);
        close_fetch(open, value);
    }
    free(value);
}

void cache_ask_again(void)
{
    OPAL_LIST_EACH (job, &local_jobs, local_job, link) {
        size_t cursor = 0;
        for (const fetch *open; (open = opal_map_next(&job->fetches, &cursor));)
            node_tell_parent(with_request(MESSAGE_GET, &open->request));
    }
}

void cache_forget(connection *client)
{
    OPAL_LIST_EACH (each, &client->gets, asker, of_client)
        free_asker(each);
}

void cache_clear(local_job *job)
{
    size_t cursor = 0;
    for (fetch *open; (open = opal_map_next(&job->fetches, &cursor));)
        close_fetch(open, NULL);
    opal_map_clear(&job->fetches);
    cursor = 0;
    for (char *value; (value = opal_map_next(&job->values, &cursor));)
        free(value);
    opal_map_clear(&job->values);
}
