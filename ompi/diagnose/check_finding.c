/* Fails the job's status for what --check has found, and keeps a finding from being repeated. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/diagnose/check.h"
#include "opal/pmi/client.h"
#include "opal/util/map.h"

static pid_t finder;

/* glibc lets an exit handler call exit(), and goes on with the remaining handlers. */
static void spoil_status(int status, void *unused)
{
    if (status == 0 && finder == getpid())
        exit(1);
}

void ompi_check_fail(void)
{
    if (finder)
        return;
    finder = getpid();
    if (opal_pmi_launcher.extended)
        opal_pmi_send(&opal_pmi_launcher, "cmd=sonde_finding");
    else
        on_exit(spoil_status, NULL);
}

bool ompi_check_finds(const char *kind, const ompi_site *one, const ompi_site *other)
{
    static opal_map printed;
    ompi_check_fail();
    uint64_t key = opal_hash(opal_mix(one->address, other->address), kind, strlen(kind));
    if (opal_map_get(&printed, key))
        return false;
    opal_map_put(&printed, key, &printed);
    return true;
}
