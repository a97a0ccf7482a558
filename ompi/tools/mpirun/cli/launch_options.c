/* The options about how other hosts are reached, and about signals. */
#include <string.h>

#include "ompi/tools/mpirun/cli/table.h"
#include "opal/param/text.h"

/* Hydra's and Intel MPI's names for the ways to start daemons. */
static void set_launcher(const char *name, char **values)
{
    static const char *const meanings[] = {
        "--mca launch ssh", "--mca launch ssh",  "--mca launch slurm",
        "--mca launch pbs", "--mca launch pbs",  "--mca launch gridengine",
        "--mca launch lsf", "--mca launch flux", "--mca launch local"};
    if (opal_words_find("ll,pdsh,jmi,manual,persist,service", values[0]) >= 0) {
        options_ignore(name, "Sonde lacks that launcher, and chooses one of its own");
        return;
    }
    int index =
        options_choose(name, values[0], "ssh, rsh, slurm, pbs, pbsdsh, sge, lsf, flux, fork");
    options_apply(meanings[index], NULL);
    if (strcasecmp(values[0], "rsh") == 0 && !environment_value("SONDE_MCA_launch_agent"))
        options_apply("--mca launch_agent rsh", NULL);
}

const option launch_options[] = {
    {"-launcher -bootstrap", "NAME", "Start daemons through ssh, slurm, pbs, lsf, sge or flux",
     .apply = set_launcher},
    {"-launcher-exec -bootstrap-exec -rsh -r", "COMMAND", "Reach hosts with this, not with ssh",
     .same_as = "--mca launch_agent %s"},
    {"-bootstrap-exec-args", "ARGUMENTS", .same_as = "--mca launch_agent_args %s"},
    {"--prefix", "DIR", "Sonde is in DIR on the other hosts", .same_as = "--mca launch_prefix %s"},
    {"-branch-count", "N", .same_as = "--mca launch_fanout %s"},
    {"--forward-signals", "LIST|none", "Pass further signals on to the ranks",
     .same_as = "--mca launch_forward_signals %s"},
    {"--noprefix -disable-x -disable-hostname-propagation -enable-hostname-propagation",
     .help = NULL},
    {"-enable-x", .same_as = "--mca launch_agent_args -X"},
    {"--launch-agent", "COMMAND",
     .ignored = "the daemon is always mpirun itself. --prefix says where, and -launcher-exec how "
                "hosts are reached"},
    {"--spawn-timeout", "SECONDS", .same_as = "--mca launch_timeout %s"},
    {"-d --debug-devel --debug-daemons --debug-daemons-file --output-proctable", .same_as = "-v"},
    {"--leave-session-attached", .help = NULL},
    {"--daemonize --set-sid", .refused = "run mpirun through setsid or nohup"},
    {"--keepalive", "PIPE", .refused = "send mpirun a signal to end the job"},
    {"--serve", .flag = &options.serve},
    {0},
};
