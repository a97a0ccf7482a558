/* The warning of a fallback to TCP. Any rank may notice one, so reports go up a tree of ranks in
 * out-of-band messages. Each rank forwards only the first that it has, and rank 0 prints it. */
#include "opal/peer/fallback.h"

#include <dirent.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "opal/framework/pm.h"
#include "opal/registry/plugin.h"
#include "opal/util/message.h"

enum { BRANCHES = 64, LONGEST_REPORT = 3000 };

static const char *const FABRICS[] = {"ofi", "ucx", "verbs"};

static char *first_report;
static opal_connection *connection;

opal_device_list opal_fabric_devices(void)
{
    static const char *const folders[] = {"/sys/class/infiniband", "/sys/class/cxi"};
    opal_device_list list = {""};
    for (size_t i = 0; i < OPAL_LENGTH(folders); i++) {
        DIR *folder = opendir(folders[i]);
        for (struct dirent *entry; folder && (entry = readdir(folder));) {
            size_t used = strlen(list.names);
            if (entry->d_name[0] != '.' && used + strlen(entry->d_name) + 2 < sizeof list.names)
                strcat(strcat(list.names, used ? ", " : ""), entry->d_name);
        }
        if (folder)
            closedir(folder);
    }
    return list;
}

static void warn(void)
{
    opal_warn("warns that the job falls back to TCP, which is slower.\n%s\n"
              "Run \"ompi_info --probe\" on each host, or accept TCP with "
              "\"--mca transport shm,tcp\".",
              first_report);
}

/* A parent that has ended by now is no failure. */
static void tell_parent(opal_peer *parent)
{
    if (!parent->endpoint || parent->failed) {
        warn();
        return;
    }
    opal_contact to = opal_contact_of(parent->endpoint);
    opal_oob_post(&to, OPAL_OOB_FALLBACK, first_report, strlen(first_report), &connection);
}

bool opal_fallback_idle(void)
{
    return opal_connection_state(connection) != OPAL_CONNECTION_UNDER_WAY;
}

static void report(const char *text, size_t length)
{
    if (first_report)
        return;
    first_report = opal_format("%.*s", (int)OPAL_MIN(length, LONGEST_REPORT), text);
    opal_peer *parent = opal_peer_of_rank(OPAL_MAX(opal_process.rank - 1, 0) / BRANCHES);
    if (parent != opal_self && opal_peer_introduced(parent))
        opal_peer_look_up(parent, tell_parent);
    else
        warn();
}

static void read_report(opal_oob_message *message)
{
    report((const char *)message->data, message->bytes);
}

void opal_fallback_listen(void)
{
    opal_oob_subscribe(OPAL_OOB_FALLBACK, read_report);
}

static void explain(FILE *out, const char *fabric)
{
    const opal_plugin_record *record;
    for (int i = 0; (record = opal_registry_record(i)); i++)
        if (record->framework == OPAL_TRANSPORT && strcmp(record->name, fabric) == 0)
            break;
    if (!record)
        fprintf(out, "\n%s: it is not part of this installation.", fabric);
    else if (record->verdict.ok)
        fprintf(out, "\n%s: it works here (%s), but not with that rank.", fabric,
                record->verdict.reason);
    else if (record->library)
        fprintf(out, "\n%s: %s. Loaded %s (%s).", fabric, record->verdict.reason, record->library,
                record->library_version);
    else
        fprintf(out, "\n%s: %s.", fabric, record->verdict.reason);
}

void opal_fallback_note(opal_peer *peer)
{
    static bool looked;
    if (looked)
        return;
    looked = true;
    opal_device_list devices = opal_fabric_devices();
    char host[HOST_NAME_MAX + 1] = "", *text = NULL;
    size_t length;
    FILE *out = *devices.names ? open_memstream(&text, &length) : NULL;
    if (!out)
        return;
    gethostname(host, sizeof host - 1);
    fprintf(out, "Rank %d on %s has the device %s, yet reaches rank %" PRIu64 "%s through tcp.",
            opal_process.rank, host, devices.names, peer->name.rank,
            peer->name.job == opal_process.job ? "" : " of another job");
    opal_selection selection = opal_selection_of(OPAL_TRANSPORT);
    bool unwanted = false;
    for (size_t i = 0; i < OPAL_LENGTH(FABRICS); i++) {
        if (!opal_selection_allows(&selection, FABRICS[i]))
            continue;
        explain(out, FABRICS[i]);
        unwanted = true;
    }
    if (fclose(out) == 0 && unwanted)
        report(text, length);
    free(text);
}
