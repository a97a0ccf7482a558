/* The options that say which hosts a job may use. */
#include <stdlib.h>
#include <string.h>

#include "ompi/tools/mpirun/cli/table.h"
#include "ompi/tools/mpirun/placement/allocation.h"
#include "ompi/tools/mpirun/placement/this_host.h"

static void add_hosts(const char *name, char **values)
{
    job_app *app = options_app();
    if (!*values[0])
        options_ignore(name, "its list is empty");
    char *hosts = app->host ? opal_format("%s,%s", app->host, values[0]) : opal_strdup(values[0]);
    free(app->host);
    app->host = hosts;
}

static void add_hostfile(const char *name, char **values)
{
    job_app *app = options_app();
    if (!*values[0] || strchr(values[0], HOSTFILE_SEPARATOR[0]))
        options_refuse("%s needs the name of a file.", name);
    char *files = app->hostfile
                      ? opal_format("%s" HOSTFILE_SEPARATOR "%s", app->hostfile, values[0])
                      : opal_strdup(values[0]);
    free(app->hostfile);
    app->hostfile = files;
}

static void choose_allocation(const char *name, char **values)
{
    options_check(name, allocation_choose(values[0]));
}

static void name_this_host(const char *name, char **values)
{
    this_host_add_name(values[0]);
}

static void order_hosts(const char *name, char **values)
{
    bool descending = options_choose(name, values[0], "ascending, descending");
    options.placement.host_order = descending ? -1 : 1;
}

static void set_default_slots(const char *name, char **values)
{
    bool is_number = *values[0] >= '0' && *values[0] <= '9';
    if (!is_number && options_choose(name, values[0], "cores, hwthreads") == 1)
        options.placement.use_threads = true;
    options.placement.default_slots =
        is_number ? OPAL_MIN(options_number(name, values[0], 1), JOB_SIZE_MAX) : SLOT_FOR_EACH_CORE;
}

const option host_options[] = {
    {"--host -H -hosts -hostlist --add-host", "HOST[:SLOTS],...", "Run on these hosts",
     .apply = add_hosts},
    {"--hostfile -machinefile -machine -f --add-hostfile", "FILE", "Run on the hosts in FILE",
     .apply = add_hostfile},
    {"--default-hostfile", "FILE", "The same, outside a batch job and without --host",
     .text = &options.placement.default_hostfile},
    {"--default-hosts", "HOSTS", .text = &options.placement.default_hosts},
    {"--default-slots", "N|cores", "The slots of a host that is named without a number",
     .apply = set_default_slots, .job_wide = true},
    {"--nolocal -skip-launch-node", NULL, "Run no rank on this host",
     .flag = &options.placement.no_local},
    {"-rmk", "SYSTEM", "Read this batch system's allocation, or with \"user\" none",
     .apply = choose_allocation, .job_wide = true},
    {"-order-nodes", "ORDER", .apply = order_hosts},
    {"--max-vm-size", "N", .number = &options.placement.host_limit},
    {"-localhost", "NAME", .apply = name_this_host},
    {"-iface", "NAME", "Use this network interface for TCP",
     .same_as = "--mca transport_tcp_if_include %s"},
    {"-hosts-group", "HOSTS", .same_as = "--host %s"},
    {"--hetero-nodes --hetero-apps -hybrid-hosts --do-not-resolve "
     "--novm --use-regexp",
     .help = NULL},
    {0},
};
