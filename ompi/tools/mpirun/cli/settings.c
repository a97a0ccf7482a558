/* Parameters and variables by which users of other MPIs set their launcher's options. Each stands
 * for options of ours, and yields to the command line. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ompi/tools/mpirun/cli/table.h"
#include "ompi/tools/mpirun/placement/allocation.h"
#include "opal/param/setting.h"
#include "opal/param/text.h"

#define OFF "0,false,no,off,disable,disabled,f,n"
#define ON "1,true,yes,on,enable,enabled,t,y"

typedef struct setting_row {
    const char *names; /* of parameters, or in capitals of variables */

    /* One of these says what it does, as for an option. */
    const char *same_as, *ignored;
    void (*apply)(const char *value);

    const char *unless; /* it does nothing with these values, nor with an empty one */
} setting_row;

static void export_variables(const char *value)
{
    const opal_setting *delimiter = opal_setting_find("mca_base_env_list_delimiter");
    texts items = {0};
    texts_split(&items, value, delimiter && *delimiter->value ? delimiter->value : ";");
    for (size_t i = 0; i < items.count; i++)
        options_apply("-x %s", items.items[i] + strspn(items.items[i], " "));
    texts_free(&items);
}

/* Open MPI passes over those that are missing. */
static void add_parameter_files(const char *value)
{
    texts paths = {0};
    texts_split(&paths, value, ",:");
    for (size_t i = 0; i < paths.count; i++)
        if (access(paths.items[i], F_OK) == 0)
            options_apply("--tune %s", paths.items[i]);
    texts_free(&paths);
}

/* Under Hydra, the variable comes before a batch system's allocation. */
static void set_hostfile(const char *value)
{
    if (!options.plan.apps->host && !options.plan.apps->hostfile)
        options_apply("--hostfile %s", value);
}

static void choose_mapper(const char *value)
{
    if (strcasecmp(value, "seq") == 0)
        options_apply("--map-by seq", NULL);
}

static void choose_allocation(const char *value)
{
    bool excludes = *value == '^';
    allocation_kind found = allocation_find();
    if (found != ALLOCATION_NONE && allocation_is_among(found, value + excludes) == excludes)
        options_apply("-rmk user", NULL);
}

/* A batch system may set this to its own name, which is what we find anyway. */
static void choose_launcher(const char *value)
{
    if (opal_words_find("ssh,rsh", value) >= 0)
        options_apply("-launcher %s", value);
}

static void require_allocation(const char *value)
{
    if (allocation_find() == ALLOCATION_NONE)
        options_refuse("mpirun may run only inside a batch system's job.");
}

/* These may name further settings, and so come first. */
static const setting_row file_rows[] = {
    {"mca_base_param_files,mca_param_files", .apply = add_parameter_files, .unless = "none"},
    {"mca_base_param_file_prefix,mca_base_envar_file_prefix", "--tune %s"},
    {0},
};

/* Among settings from one source, the later row wins. */
static const setting_row rows[] = {
    {"mca_base_env_list", .apply = export_variables},
    {"HYDRA_ENV,I_MPI_HYDRA_ENV", "-genvnone", .unless = "all"},
    {"orte_fork_agent,prte_fork_agent,odls_base_exec_agent", "--exec-agent %s"},

    {"orte_default_hostfile,prte_default_hostfile", "--default-hostfile %s", .unless = "none"},
    {"orte_default_dash_host,prte_default_dash_host", "--default-hosts %s"},
    {"HYDRA_HOST_FILE,I_MPI_HYDRA_HOST_FILE", .apply = set_hostfile},
    {"orte_set_default_slots,prte_set_default_slots", "--default-slots %s", .unless = "none"},
    {"orte_max_vm_size,prte_max_vm_size", "--max-vm-size %s", .unless = "-1"},
    {"ras", .apply = choose_allocation},
    {"HYDRA_RMK,I_MPI_HYDRA_RMK", "-rmk %s"},
    {"orte_allocation_required,prte_allocation_required", .apply = require_allocation,
     .unless = OFF},
    {"rmaps_base_no_schedule_local", "--nolocal", .unless = OFF},

    {"HYDRA_BINDING", "--bind-to %s"},
    {"HYDRA_MAPPING", "--map-by %s"},
    {"HYDRA_MEMBIND", "-membind %s"},
    {"I_MPI_PERHOST", "-ppn %s"},
    {"rmaps", .apply = choose_mapper},
    {"rmaps_base_byslot", "--byslot", .unless = OFF},
    {"rmaps_base_bycore", "--bycore", .unless = OFF},
    {"rmaps_base_bynode", "--bynode", .unless = OFF},
    {"rmaps_base_schedule_policy,rmaps_base_mapping_policy,rmaps_default_mapping_policy",
     "--map-by %s"},
    {"rmaps_base_pernode,rmaps_ppr_pernode", "--pernode", .unless = OFF},
    {"rmaps_base_n_pernode,rmaps_ppr_n_pernode", "-ppn %s", .unless = "0"},
    {"rmaps_base_n_persocket,rmaps_ppr_n_persocket", "--npersocket %s", .unless = "0"},
    {"rmaps_base_pattern,rmaps_ppr_pattern", "--ppr %s"},
    {"orte_rankfile,rmaps_rank_file_path", "--rankfile %s"},
    {"rmaps_rank_file_physical", "--rankfile-physical", .unless = OFF},
    {"rmaps_base_ranking_policy,rmaps_default_ranking_policy", "--rank-by %s"},
    {"rmaps_base_cpus_per_proc,rmaps_base_cpus_per_rank", "--cpus-per-rank %s", .unless = "0"},
    {"rmaps_base_no_oversubscribe", "--nooversubscribe", .unless = OFF},
    {"rmaps_base_oversubscribe", "--oversubscribe", .unless = OFF},
    {"hwloc_base_bind_to_core", "--bind-to core", .unless = OFF},
    {"hwloc_base_bind_to_socket", "--bind-to package", .unless = OFF},
    {"hwloc_base_binding_policy,hwloc_default_binding_policy", "--bind-to %s"},
    {"hwloc_base_slot_list,hwloc_base_cpu_set,hwloc_base_cpu_list,hwloc_default_cpu_list",
     "--cpu-set %s"},
    {"hwloc_base_use_hwthreads_as_cpus", "--use-hwthread-cpus", .unless = OFF},
    {"hwloc_base_report_bindings,rmaps_base_display_map,rmaps_base_display_devel_map,"
     "rmaps_base_display_diffable_map",
     "--report-bindings", .unless = OFF},
    {"orte_display_alloc,orte_display_devel_alloc,ras_base_display_alloc", "--display allocation",
     .unless = OFF},
    {"rmaps_base_display_topo_with_map", "--display topo", .unless = OFF},
    {"orte_do_not_launch,prte_do_not_launch", "--do-not-launch", .unless = OFF},

    {"I_MPI_JOB_TIMEOUT,I_MPI_MPIEXEC_TIMEOUT,MPIEXEC_TIMEOUT", "--timeout %s", .unless = "-1"},
    {"MPIEXEC_UNIVERSE_SIZE", "-usize %s", .unless = "0"},
    {"orte_enable_recovery,prte_enable_recovery,prte_enable_ft,mpi_ft_enable", "--with-ft ulfm",
     .unless = OFF},
    {"mpi_show_mca_params", "--explain", .unless = OFF},
    {"HYDRA_LAUNCHER,HYDRA_BOOTSTRAP,I_MPI_HYDRA_BOOTSTRAP", .apply = choose_launcher},
    {"orte_startup_timeout,I_MPI_JOB_STARTUP_TIMEOUT", "--spawn-timeout %s", .unless = "0"},
    {"I_MPI_HYDRA_BRANCH_COUNT", "-branch-count %s", .unless = "0,-1"},
    {"orte_launch_agent,prte_launch_agent", "--launch-agent %s", .unless = "orted,prted"},
    {"plm_slurm_args", .unless = "--external-launcher",
     .ignored = "srun takes its options from variables too, such as SLURM_OVERLAP"},

    {"orte_output_filename", "--output-filename %s"},
    {"orte_timestamp_output", "--timestamp-output", .unless = OFF},
    {"orte_xml_output,orte_xml_file,orte_xterm", .unless = OFF,
     .ignored = "output is plain text. --tag-output marks each line with its rank"},
    {"ompi_stream_buffering", "--stream-buffering %s"},
    {"MPIEXEC_PREFIX_STDOUT,MPIEXEC_PREFIX_STDERR", .ignored = "use -prepend-pattern"},
    {"orte_tag_output", "--tag-output", .unless = OFF},
    {"iof_base_redirect_app_stderr_to_stdout", "--merge-stderr-to-stdout", .unless = OFF},
    {"HYDRA_PREPEND_RANK,I_MPI_HYDRA_PREPEND_RANK,MPIEXEC_PREFIX_DEFAULT", "-prepend-rank",
     .unless = OFF},

    {"orte_abort_on_non_zero_status,state_base_error_nonzero_exit,prte_abort_on_non_zero_status",
     "--no-abort-on-nonzero-status", .unless = ON},
    {"orte_max_restarts,prte_max_restarts", "--max-restarts %s", .unless = "0"},
    {"orte_report_child_jobs_separately,prte_report_child_jobs_separately",
     "--report-child-jobs-separately", .unless = OFF},
    {"orte_server", "--ompi-server %s"},
    {"rmaps_base_inherit,rmaps_default_inherit", "--map-by :INHERIT", .unless = OFF},
    {"orte_allowed_exit_without_sync,prte_allowed_exit_without_sync", .unless = OFF,
     .ignored = "a rank that exits without MPI_Finalize ends the job. To let the others go on, "
                "use \"--with-ft ulfm\""},
    {"mpi_abort_delay,opal_abort_delay", .unless = "0",
     .ignored = "a job ends at once. To catch the error, run the ranks in a debugger"},
    {"mpi_show_handle_leaks,mpi_show_mpi_alloc_mem_leaks,mpi_no_free_handles", .unless = OFF,
     .ignored = "use --check to look for mistakes"},
    {"opal_set_max_sys_limits,prte_set_max_sys_limits", .unless = OFF,
     .ignored = "ranks inherit their limits. Raise them with ulimit"},
    {"hwloc_base_mem_alloc_policy,hwloc_default_mem_alloc_policy", .unless = "none",
     .ignored =
         "memory lies where it is first touched. To bind it, run the program through numactl"},
    {"hwloc_base_topo_file,hwloc_use_topo_file,rmaps_base_topology",
     .ignored = "name the file in the variable HWLOC_XMLFILE"},
    {"oob_tcp_static_ipv4_ports,oob_tcp_static_ipv6_ports",
     .ignored = "each rank needs a port. Give a range with \"--mca tcp_port_range FIRST-LAST\""},
    {"btl_tcp_disable_family", .unless = "0",
     .ignored = "choose addresses by their subnet with \"--mca transport_tcp_if_include\""},
    {"coll_tuned_use_dynamic_rules", .unless = OFF,
     .ignored = "Open MPI's algorithms cannot be chosen. \"ompi_info --param coll all\" lists "
                "what can"},
    {"pml_monitoring_enable,mpi_spc_dump_enabled,I_MPI_STATS", .unless = OFF,
     .ignored = "use \"--profile FILE.html\" to see the traffic"},
    {"I_MPI_FABRICS,I_MPI_DEVICE", .unless = "shm,shm:ofi,ofi",
     .ignored = "Sonde chooses the network. To choose it yourself, use \"--mca transport NAME\""},
    {"I_MPI_PIN_PROCESSOR_EXCLUDE_LIST", .ignored = "name the processors to use with --cpu-list"},
    {0},
};

static void apply_row(const setting_row *row, const char *value, const char *origin)
{
    if (!*value || (row->unless && opal_words_find(row->unless, value) >= 0))
        return;
    options_source.origin = origin;
    if (row->apply)
        row->apply(value);
    else if (row->same_as)
        options_apply(row->same_as, value);
    else
        options_ignore(origin, row->ignored);
    options_source.origin = NULL;
}

static void apply_source(const setting_row *row, opal_param_source source)
{
    texts names = {0};
    texts_split(&names, row->names, ",");
    for (char **name = names.items; *name; name++) {
        bool is_variable = **name >= 'A' && **name <= 'Z';
        const opal_setting *setting = is_variable ? NULL : opal_setting_find(*name);
        if (setting && setting->source == source)
            apply_row(row, setting->value, setting->origin);
        else if (is_variable && source == OPAL_SOURCE_ENVIRONMENT && environment_value(*name))
            apply_row(row, options_keep(environment_value(*name)), *name);
    }
    texts_free(&names);
}

/* The strongest source comes last. */
static void apply_rows(const setting_row *table)
{
    for (opal_param_source source = OPAL_SOURCE_SYSTEM_FILE; source <= OPAL_SOURCE_COMMAND_LINE;
         source++)
        for (const setting_row *row = table; row->names; row++)
            apply_source(row, source);
}

/* Kubernetes' MPI operator mounts this file, and usually names it in a variable too. */
static void find_operators_hostfile(void)
{
    static const char path[] = "/etc/mpi/hostfile";
    const char *role = getenv("K_MPI_JOB_ROLE");
    if (role && strcmp(role, "launcher") == 0 && access(path, F_OK) == 0)
        options_apply("--default-hostfile %s", path);
}

void read_settings(void)
{
    const placement_policy given = options.placement;
    options_source.is_default = true;
    environment_export_parameters();
    opal_settings_read_early();
    apply_rows(file_rows);
    if (read_tune_files()) {
        environment_export_parameters();
        opal_settings_read_early();
    }
    find_operators_hostfile();
    read_intel_pinning();
    apply_rows(rows);
    options_source.is_default = false;

    /* These may also be set through an option other than the one that the command line has. */
    placement_policy *policy = &options.placement;
    if (given.ranks_per_host || given.ranks_per_unit)
        policy->ranks_per_host = given.ranks_per_host;
    if (given.cpus_per_rank)
        policy->cpus_per_rank = given.cpus_per_rank;
    if (given.binding != BIND_SHARE || given.mapping == MAP_RANKFILE)
        policy->binding = given.binding;
    if (given.no_oversubscribe || given.oversubscribe)
        policy->no_oversubscribe = given.no_oversubscribe;
}
