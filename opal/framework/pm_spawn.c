/* Asks an mpirun for a new job: the one that started us, or else one that we start for the purpose.
 *
 * The request has like= (the pid of our launcher), listener= (1 if other hosts can reach the
 * parent), parent=, cwd= and an env= for each variable. Then each program has command=, followed by
 * its count=, wdir=, path=, host=, hostfile=, and each arg= and set=. Texts are in hexadecimal. */
#include <errno.h>
#include <inttypes.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "opal/framework/pm.h"
#include "opal/pmi/client.h"
#include "opal/util/hex.h"
#include "opal/util/paths.h"

static pid_t spawner;

/* Returns 0 or an errno value. */
static int run_spawner(char *program, int fd)
{
    posix_spawn_file_actions_t actions;
    int error = posix_spawn_file_actions_init(&actions);
    if (error)
        return error;
    error = posix_spawn_file_actions_adddup2(&actions, fd, OPAL_PMI_SERVED_FD);
    if (!error)
        error = posix_spawn(&spawner, program, &actions, NULL, (char *[]){program, "--serve", NULL},
                            environ);
    posix_spawn_file_actions_destroy(&actions);
    return error;
}

static opal_verdict start_spawner(void)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return opal_unavailable("cannot make a socket: %s", strerror(errno));
    char *program = opal_format("%s/mpirun", opal_path(OPAL_BINDIR));
    int error = run_spawner(program, ends[1]);
    opal_verdict verdict =
        error ? opal_unavailable("cannot run %s: %s", program, strerror(error)) : opal_available();
    free(program);
    close(ends[1]);
    if (error) {
        close(ends[0]);
        return verdict;
    }

    opal_pmi_spawner.fd = ends[0];
    opal_pmi_spawner.extended = true;
    opal_pmi_begin(&opal_pmi_spawner);
    opal_pmi_set_open(&opal_pmi_spawner, true);
    return verdict;
}

void opal_pmi_dismiss_spawner(void)
{
    if (opal_pmi_spawner.user != getpid())
        return;
    opal_pmi_finalize(&opal_pmi_spawner);
    while (waitpid(spawner, NULL, 0) < 0 && errno == EINTR)
        continue;
}

static void add_text(struct evbuffer *request, const char *key, const char *text)
{
    if (!text)
        return;
    char *hex = opal_hex_encode(text, strlen(text));
    evbuffer_add_printf(request, " %s=%s", key, hex);
    free(hex);
}

static void add_texts(struct evbuffer *request, const char *key, char *const *texts)
{
    for (; texts && *texts; texts++)
        add_text(request, key, *texts);
}

static struct evbuffer *describe(const opal_spawn *spawn)
{
    struct evbuffer *request = opal_pmi_buffer();
    /* The children get the processors of whoever launched us, which may have bound us to one. */
    evbuffer_add_printf(request, " like=%d listener=%d", opal_process.launcher,
                        spawn->has_listener);
    add_text(request, "parent", spawn->parent);
    char *folder = getcwd(NULL, 0);
    add_text(request, "cwd", folder);
    free(folder);
    add_texts(request, "env", environ);
    for (const opal_app *app = spawn->apps; app < spawn->apps + spawn->app_count; app++) {
        add_text(request, "command", app->command);
        evbuffer_add_printf(request, " count=%d", app->count);
        add_text(request, "wdir", app->wdir);
        add_text(request, "path", app->path);
        add_text(request, "host", app->host);
        add_text(request, "hostfile", app->hostfile);
        add_texts(request, "arg", app->arguments);
        add_texts(request, "set", app->settings);
    }
    return request;
}

static opal_verdict ask_for(opal_pmi_client *server, struct evbuffer *request, opal_spawn *spawn)
{
    size_t length = evbuffer_get_length(request);
    if (length > OPAL_PMI_LINE_MAX / 2)
        return opal_unavailable("the arguments and the environment are too long");
    opal_pmi_line answer = opal_pmi_ask(server, "cmd=sonde_spawn%.*s", (int)length,
                                        (const char *)evbuffer_pullup(request, -1));
    char *reason = opal_hex_decode_text(opal_pmi_field(&answer, "reason"));
    opal_verdict verdict = opal_pmi_number(&answer, "rc", -1) == 0
                               ? opal_available()
                               : opal_unavailable("%s", reason ? reason : "mpirun refused");
    spawn->job = opal_pmi_job(&answer);
    spawn->needs_listener = opal_pmi_number(&answer, "needs_listener", 0) == 1;
    free(reason);
    free(answer.text);
    return verdict;
}

static opal_pmi_client *spawn_server(void)
{
    bool ours = opal_pmi_launcher.user && opal_pmi_launcher.extended;
    return ours ? &opal_pmi_launcher : &opal_pmi_spawner;
}

opal_verdict opal_pm_spawn(opal_spawn *spawn)
{
    opal_pmi_client *server = spawn_server();
    opal_verdict verdict = server->user ? opal_available() : start_spawner();
    if (!verdict.ok)
        return verdict;
    struct evbuffer *request = describe(spawn);
    verdict = ask_for(server, request, spawn);
    evbuffer_free(request);
    return verdict;
}

bool opal_pm_is_running(uint64_t job)
{
    opal_pmi_line answer = opal_pmi_ask(spawn_server(), "cmd=sonde_running job=%" PRIx64, job);
    bool running = opal_pmi_number(&answer, "rc", -1) == 0;
    free(answer.text);
    return running;
}
