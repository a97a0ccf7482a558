/* Serves those commands, and drops what a client leaves behind. */
#include "ompi/tools/mpirun/job/requests.h"

#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/job/debugger.h"
#include "ompi/tools/mpirun/job/ending.h"
#include "ompi/tools/mpirun/job/spawn.h"
#include "ompi/tools/mpirun/job/stacks.h"

enum { ANY_CLIENT = 0 };

typedef struct publication {
    opal_list link;
    client_name client;
    uint64_t key;
    char *port;
} publication;

static opal_list publications = OPAL_LIST_INIT(publications);
static opal_map by_service;

static uint64_t key_of(const opal_pmi_line *line)
{
    const char *service = opal_pmi_field(line, "service");
    return opal_hash(0, service ? service : "", service ? strlen(service) : 0);
}

static void withdraw(publication *entry)
{
    opal_map_remove(&by_service, entry->key);
    opal_list_remove(&entry->link);
    free(entry->port);
    free(entry);
}

static void publish(const job_rank *rank, client_name client, const opal_pmi_line *line)
{
    const char *port = opal_pmi_field(line, "port");
    bool accepted = port && !opal_map_get(&by_service, key_of(line));
    if (accepted) {
        publication *entry = opal_alloc(1, sizeof *entry);
        *entry = (publication){.client = client, .key = key_of(line), .port = opal_strdup(port)};
        opal_list_append(&publications, &entry->link);
        opal_map_put(&by_service, entry->key, entry);
    }
    client_reply(client, "cmd=publish_result rc=%d", accepted ? 0 : -1);
}

static void unpublish(const job_rank *rank, client_name client, const opal_pmi_line *line)
{
    publication *entry = opal_map_get(&by_service, key_of(line));
    client_reply(client, "cmd=unpublish_result rc=%d", entry ? 0 : -1);
    if (entry)
        withdraw(entry);
}

static void look_up(const job_rank *rank, client_name client, const opal_pmi_line *line)
{
    const publication *entry = opal_map_get(&by_service, key_of(line));
    if (entry)
        client_reply(client, "cmd=lookup_result rc=0 port=%s", entry->port);
    else
        client_reply(client, "cmd=lookup_result rc=-1 msg=no_such_name");
}

static void take_finding(const job_rank *rank, client_name client, const opal_pmi_line *line)
{
    ending_note_finding();
}

static const struct command {
    const char *name;
    void (*serve)(const job_rank *rank, client_name client, const opal_pmi_line *line);
} commands[] = {
    {"publish_name", publish},
    {"unpublish_name", unpublish},
    {"lookup_name", look_up},
    {"sonde_spawn", spawn_begin},
    {"sonde_running", spawn_tell_running},
    {"sonde_stack", stacks_take},
    {"sonde_finding", take_finding},
    {"sonde_hold", debugger_take_hold},
};

void requests_take(message *in)
{
    const job_rank *rank = job_unpack_rank(in);
    if (!rank)
        return;
    client_name client = {.daemon = in->daemon, .serial = unpack_number(in)};
    size_t bytes;
    char *text = (char *)unpack_bytes(in, &bytes);
    if (bytes == 0 || text[bytes - 1] != '\0')
        message_refuse(in);
    opal_pmi_line line = {.text = text, .length = bytes - 1};
    for (size_t i = 0; i < OPAL_LENGTH(commands); i++) {
        if (opal_pmi_is(&line, commands[i].name)) {
            commands[i].serve(rank, client, &line);
            return;
        }
    }
    /* Any reply might be mistaken, and with none the rank would hang. */
    const char *first = opal_pmi_next(&line, NULL);
    char *who = job_describe_rank(rank);
    ending_fail(1, "%s sent the PMI command \"%.40s\", which mpirun does not serve.", who,
                first ? first : "");
    free(who);
}

static bool matches(client_name client, client_name pattern)
{
    return client.daemon == pattern.daemon &&
           (pattern.serial == ANY_CLIENT || client.serial == pattern.serial);
}

static void forget(client_name pattern)
{
    OPAL_LIST_EACH (entry, &publications, publication, link) {
        if (matches(entry->client, pattern))
            withdraw(entry);
    }
    OPAL_LIST_EACH (job, &all_jobs, job_state, link) {
        if (job->spawning && matches(job->spawner, pattern))
            ending_fail_job(job, 1, "its spawner has gone.");
    }
}

void requests_take_departure(message *in)
{
    forget((client_name){.daemon = in->daemon, .serial = unpack_number(in)});
}

void requests_note_loss(int daemon)
{
    forget((client_name){.daemon = daemon, .serial = ANY_CLIENT});
}
