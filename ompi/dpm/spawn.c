/* Spawning. The root opens a port and launches the programs, which connect to it in MPI_Init. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "generated/dpm.h"
#include "ompi/coll/coll.h"
#include "ompi/core/error.h"
#include "ompi/core/front.h"
#include "ompi/core/info.h"
#include "ompi/datatype/datatype.h"
#include "ompi/dpm/dpm.h"
#include "ompi/dpm/handshake.h"
#include "ompi/dpm/names.h"
#include "ompi/dpm/soft.h"
#include "ompi/dpm/support.h"
#include "opal/framework/pm.h"
#include "opal/util/clock.h"
#include "opal/util/message.h"

/* The arguments of MPI_Comm_spawn_multiple, which are significant only at the root. */
typedef struct order {
    int count;
    const char *const *commands;
    char **const *argvs;
    const int *maxprocs;
    const MPI_Info *infos;
} order;

/* What became of one program's processes. */
typedef struct tally {
    int wanted, started;
} tally;

/* A list of texts that it owns, ending with NULL. */
typedef struct texts {
    char **items;
    size_t count;
} texts;

/* The info keys that reach the children as environment variables. */
static const struct {
    const char *key, *variable;
} passed_keys[] = {
    {"mpi_initial_errhandler", "SONDE_INITIAL_ERRHANDLER"},
    {"mpi_memory_alloc_kinds", "SONDE_MEMORY_ALLOC_KINDS"},
};

/* The parent's handle is whichever communicator has this context, until the user frees it. */
static uint64_t parent_context;

static void texts_add(texts *list, char *text)
{
    list->items = opal_resize(list->items, list->count + 2, sizeof(char *));
    list->items[list->count++] = text;
    list->items[list->count] = NULL;
}

static void texts_free(texts *list)
{
    for (size_t i = 0; i < list->count; i++)
        free(list->items[i]);
    free(list->items);
}

/* The key "env" has one NAME=VALUE on each line. */
static int read_settings(const ompi_info *info, texts *settings)
{
    for (size_t i = 0; i < OPAL_LENGTH(passed_keys); i++) {
        const char *value = ompi_info_value(info, passed_keys[i].key);
        if (value)
            texts_add(settings, opal_format("%s=%s", passed_keys[i].variable, value));
    }
    const char *line = ompi_info_value(info, "env");
    while (line && *(line += strspn(line, "\n"))) {
        int length = (int)strcspn(line, "\n");
        if (*line == '=' || !memchr(line, '=', length))
            return ompi_error(MPI_ERR_INFO_VALUE, "env has the line \"%.*s\", not NAME=VALUE",
                              length, line);
        texts_add(settings, opal_format("%.*s", length, line));
        line += length;
    }
    texts_add(settings, opal_clock_setting());
    texts_add(settings, ompi_names_setting());
    return MPI_SUCCESS;
}

/* Oversubscription is always allowed, so this picks the largest count that "soft" accepts. */
static int choose_count(const ompi_info *info, int maxprocs, int *count)
{
    const char *soft = ompi_info_value(info, "soft");
    *count = maxprocs;
    if (soft && !ompi_soft_largest(soft, maxprocs, count))
        return ompi_error(MPI_ERR_INFO_VALUE, "soft is \"%.80s\", not a list such as 1,4:16:2",
                          soft);
    if (*count < 0)
        return ompi_error(MPI_ERR_SPAWN, "soft allows no count up to maxprocs, which is %d",
                          maxprocs);
    return MPI_SUCCESS;
}

static int describe(const order *wishes, int index, opal_app *app, texts *settings)
{
    const ompi_info *info;
    int error = ompi_dpm_root_info(wishes->infos[index], "info", &info);
    if (!error)
        error = read_settings(info, settings);
    if (error)
        return error;
    *app = (opal_app){.command = wishes->commands[index],
                      .arguments = wishes->argvs ? wishes->argvs[index] : NULL,
                      .settings = settings->items,
                      .wdir = ompi_info_value(info, "wdir"),
                      .path = ompi_info_value(info, "path"),
                      .host = ompi_info_value(info, "host"),
                      .hostfile = ompi_info_value(info, "hostfile")};
    return choose_count(info, wishes->maxprocs[index], &app->count);
}

static int check_order(const order *wishes)
{
    if (wishes->count <= 0)
        return ompi_error(MPI_ERR_ARG, "count is %d, which is not positive", wishes->count);
    if (!wishes->commands)
        return ompi_bad_pointer("array_of_commands");
    if (!wishes->maxprocs)
        return ompi_bad_pointer("array_of_maxprocs");
    if (!wishes->infos)
        return ompi_bad_pointer("array_of_info");
    int64_t total = 0;
    for (int i = 0; i < wishes->count; i++) {
        if (!wishes->commands[i])
            return ompi_bad_pointer("command");
        if (wishes->maxprocs[i] < 0)
            return ompi_bad_length("maxprocs", wishes->maxprocs[i]);
        total += wishes->maxprocs[i];
    }
    if (total == 0 || total > INT_MAX)
        return ompi_error(MPI_ERR_ARG, "maxprocs asks for %lld processes", (long long)total);
    return MPI_SUCCESS;
}

/* Only mpirun knows where the job will run, and so whether the port must be open to other hosts. */
static int ask_launcher(const opal_app *apps, int count, ompi_port *port, uint64_t *job)
{
    char name[OMPI_PORT_NAME_BYTES];
    ompi_port_write_name(port, name);
    opal_spawn request = {apps, count, name};
    opal_verdict verdict = opal_pm_spawn(&request);
    if (request.needs_listener) {
        ompi_port_close(port);
        int error = ompi_port_open_to_all_hosts(port);
        if (error)
            return error;
        ompi_port_write_name(port, name);
        request.has_listener = true;
        verdict = opal_pm_spawn(&request);
    }
    *job = request.job;
    return verdict.ok ? MPI_SUCCESS : ompi_error(MPI_ERR_SPAWN, "%s", verdict.reason);
}

static int launch(const order *wishes, ompi_port *port, tally tallies[], uint64_t *job)
{
    opal_app *apps = opal_alloc(wishes->count, sizeof *apps);
    texts *settings = opal_alloc(wishes->count, sizeof *settings);
    int error = MPI_SUCCESS, total = 0;
    for (int i = 0; i < wishes->count && !error; i++) {
        error = describe(wishes, i, &apps[i], &settings[i]);
        tallies[i].started = apps[i].count;
        total += apps[i].count;
    }
    if (!error && total == 0)
        error = ompi_error(MPI_ERR_SPAWN, "soft allows no process to start");
    if (!error)
        error = ask_launcher(apps, wishes->count, port, job);
    for (int i = 0; i < wishes->count; i++)
        texts_free(&settings[i]);
    free(settings);
    free(apps);
    return error;
}

static void lead(ompi_leader_exchange *leader_exchange, const order *wishes, tally tallies[])
{
    ompi_port port;
    leader_exchange->error = ompi_port_open(&port);
    if (leader_exchange->error)
        return;
    ompi_deadline patience = {.comm = leader_exchange->local};
    leader_exchange->error = launch(wishes, &port, tallies, &patience.spawned);
    if (!leader_exchange->error)
        ompi_handshake_accept(leader_exchange, &port, patience);
    if (leader_exchange->error == MPI_ERR_PORT)
        leader_exchange->error =
            ompi_error(MPI_ERR_SPAWN, "the new job ended without finishing MPI_Init");
    ompi_port_close(&port);
}

/* Gives every member the root's tallies. Only the root has them before. */
static int share_tallies(tally **tallies, int *count, int root, ompi_comm *comm)
{
    int error = ompi_bcast(count, 1, ompi_type(MPI_INT), root, comm, OMPI_BLOCKING);
    if (error)
        return error;
    if (!*tallies)
        *tallies = opal_alloc(*count, sizeof **tallies);
    return ompi_bcast(*tallies, *count, ompi_type(MPI_2INT), root, comm, OMPI_BLOCKING);
}

static void fill_errcodes(int errcodes[], const tally tallies[], int count, bool spawned)
{
    for (int i = 0; i < count; i++)
        for (int process = 0; process < tallies[i].wanted; process++)
            *errcodes++ =
                spawned && process < tallies[i].started ? MPI_SUCCESS : sonde_abi_spawn_error;
}

/* Marks every process as not started, before anything else can fail. Only the root's arguments say
 * how many there are. A member that cannot hear from the root sets only the first code. */
static int preset_errcodes(int errcodes[], const tally tallies[], int count, int root,
                           ompi_comm *comm)
{
    int total = 0;
    for (int i = 0; i < count; i++)
        total += tallies[i].wanted;
    int error = ompi_bcast(&total, 1, ompi_type(MPI_INT), root, comm, OMPI_BLOCKING);
    if (error && comm->rank != root)
        total = 1;
    for (int process = 0; errcodes != MPI_ERRCODES_IGNORE && process < total; process++)
        errcodes[process] = sonde_abi_spawn_error;
    return error;
}

static int spawn(const order *wishes, int root, ompi_comm *comm, ompi_comm **intercomm,
                 int errcodes[])
{
    int error = ompi_dpm_check_root(root, comm);
    if (error)
        return error;
    ompi_leader_exchange leader_exchange = {0};
    tally *tallies = NULL;
    int count = 0;
    if (comm->rank == root)
        leader_exchange.error = check_order(wishes);
    if (comm->rank == root && !leader_exchange.error) {
        count = wishes->count;
        tallies = opal_alloc(count, sizeof *tallies);
        for (int i = 0; i < count; i++)
            tallies[i].wanted = wishes->maxprocs[i];
    }
    error = preset_errcodes(errcodes, tallies, count, root, comm);
    if (error || (error = ompi_dpm_gather_members(comm))) {
        free(tallies);
        return error;
    }
    if (tallies) {
        leader_exchange = ompi_leader_exchange_begin(comm);
        lead(&leader_exchange, wishes, tallies);
    }
    error = ompi_leader_exchange_conclude(&leader_exchange, comm, root, intercomm);
    int shared = share_tallies(&tallies, &count, root, comm);
    if (errcodes != MPI_ERRCODES_IGNORE && !shared)
        fill_errcodes(errcodes, tallies, count, !error);
    free(tallies);
    return error ? error : shared;
}

int ompi_comm_spawn(const char *command, char *argv[], int maxprocs, MPI_Info info, int root,
                    ompi_comm *comm, ompi_comm **intercomm, int array_of_errcodes[])
{
    order wishes = {
        .count = 1, .commands = &command, .argvs = &argv, .maxprocs = &maxprocs, .infos = &info};
    return spawn(&wishes, root, comm, intercomm, array_of_errcodes);
}

int ompi_comm_spawn_multiple(int count, char *array_of_commands[], char **array_of_argv[],
                             const int array_of_maxprocs[], const MPI_Info array_of_info[],
                             int root, ompi_comm *comm, ompi_comm **intercomm,
                             int array_of_errcodes[])
{
    order wishes = {.count = count,
                    .commands = (const char *const *)array_of_commands,
                    .argvs = array_of_argv,
                    .maxprocs = array_of_maxprocs,
                    .infos = array_of_info};
    return spawn(&wishes, root, comm, intercomm, array_of_errcodes);
}

/* A fatal error would end the parents too, who have been told of the failure and may recover. To
 * them and to mpirun, an exit is only another death. */
static int give_up_on_parent(void)
{
    static const char reason[] = "the spawn that started this process has failed";
    if (opal_process.fault_tolerant &&
        ompi_handle(ompi_errhandler_initial()) != MPI_ERRORS_RETURN) {
        opal_warn("ends, because %s.", reason);
        fflush(stdout);
        _exit(EXIT_FAILURE);
    }
    return ompi_error(MPI_ERR_SPAWN, "%s", reason);
}

int ompi_dpm_meet_parent(void)
{
    ompi_comm *world = ompi_lookup(MPI_COMM_WORLD, OMPI_COMM), *parent = NULL;
    int error = ompi_comm_connect(opal_process.parent, MPI_INFO_NULL, 0, world, &parent);
    if (error)
        return give_up_on_parent();
    parent->name = opal_strdup("MPI_COMM_PARENT");
    parent_context = parent->context;
    return MPI_SUCCESS;
}

int ompi_comm_get_parent(ompi_comm **parent)
{
    ompi_comm *comm = ompi_comm_with_context(parent_context);
    *parent = comm && comm->object.kind == OMPI_COMM ? comm : NULL;
    return MPI_SUCCESS;
}
