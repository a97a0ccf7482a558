/* Name publishing, among the processes of one user on one host, with no server and no file.
 *
 * A published name is a listening socket. A thread of the publisher, which sleeps otherwise and
 * never takes the lock, hands the port to whoever connects, so the publisher is free to compute. A
 * job on several hosts also enters its names in its launcher's directory.
 *
 * A name has two labels. One is of the publisher's family: a job and all that spawning links to it.
 * The other is the first free one of a few public labels, which other families search. */
#include "ompi/dpm/names.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "generated/dpm.h"
#include "ompi/core/error.h"
#include "ompi/core/session.h"
#include "ompi/dpm/support.h"
#include "opal/framework/pm.h"
#include "opal/oob/unix.h"
#include "opal/progress/event.h"
#include "opal/progress/thread.h"
#include "opal/util/list.h"

enum { ANSWER_WITHIN = 10 /* s */, RETRY_AFTER = 10 /* ms */ };

/* How many families may publish one name and all be found by others. Each label in a launcher's
 * directory costs a failing look-up a round trip. */
enum { PUBLIC_ON_HOST = 64, PUBLIC_WITH_LAUNCHER = 4 };

enum { FAMILY, PUBLIC, SCOPES };

#define FAMILY_VARIABLE "SONDE_FAMILY"

typedef struct label {
    char text[48];
} label;

typedef struct publication {
    opal_list link;
    char *service, *port;
    int sockets[SCOPES];         /* negative where there is none */
    label with_launcher[SCOPES]; /* empty where there is none */
    pthread_t server;
} publication;

static opal_list publications = OPAL_LIST_INIT(publications);

/* The first job of our family. Only a spawned job trusts the variable, as an unrelated job may have
 * inherited it. */
static uint64_t family(void)
{
    const char *given = opal_process.parent ? getenv(FAMILY_VARIABLE) : NULL;
    return given ? strtoull(given, NULL, 16) : opal_process.job;
}

char *ompi_names_setting(void)
{
    return opal_format(FAMILY_VARIABLE "=%" PRIx64, family());
}

/* A socket's name is too short to hold a service name, so a label holds its hash. Each user
 * has labels of their own. */
static label hashed_label(const char *service, uint64_t seed)
{
    label result;
    size_t length = strlen(service);
    seed = opal_mix(geteuid(), seed);
    snprintf(result.text, sizeof result.text, "name-%016" PRIx64 "%016" PRIx64,
             opal_hash(seed + 1, service, length), opal_hash(seed + 2, service, length));
    return result;
}

static label family_label(const char *service)
{
    return hashed_label(service, family());
}

static label public_label(const char *service, int index)
{
    return hashed_label(service, 2 * (uint64_t)index);
}

static void serve_caller(const publication *entry, int listening_socket)
{
    int client = accept4(listening_socket, NULL, NULL, SOCK_CLOEXEC);
    if (client < 0) { /* out of descriptors, which may pass */
        poll(NULL, 0, RETRY_AFTER);
        return;
    }
    if (opal_unix_is_same_user(client, &(pid_t){0}))
        send(client, entry->port, strlen(entry->port) + 1, MSG_DONTWAIT | MSG_NOSIGNAL);
    close(client);
}

/* Ends when the family's listening socket is shut down. */
static void *serve(void *argument)
{
    const publication *entry = argument;
    for (;;) {
        struct pollfd sockets[SCOPES];
        for (int scope = 0; scope < SCOPES; scope++)
            sockets[scope] = (struct pollfd){.fd = entry->sockets[scope], .events = POLLIN};
        poll(sockets, SCOPES, -1);
        if (sockets[FAMILY].revents & ~POLLIN)
            return NULL;
        for (int scope = 0; scope < SCOPES; scope++)
            if (sockets[scope].revents)
                serve_caller(entry, sockets[scope].fd);
    }
}

/* Returns 0 or an errno value. */
static int start_server(publication *entry)
{
    for (int scope = 0; scope < SCOPES; scope++)
        if (entry->sockets[scope] >= 0 && listen(entry->sockets[scope], SOMAXCONN) != 0)
            return errno;
    return opal_thread_start(&entry->server, serve, entry);
}

static void discard(publication *entry)
{
    for (int scope = 0; scope < SCOPES; scope++)
        opal_unix_unbind(entry->sockets[scope]);
    free(entry->service);
    free(entry->port);
    free(entry);
}

static void withdraw(publication *entry)
{
    opal_list_remove(&entry->link);
    for (int scope = 0; scope < SCOPES; scope++)
        if (*entry->with_launcher[scope].text)
            opal_pm_unpublish(entry->with_launcher[scope].text);
    shutdown(entry->sockets[FAMILY], SHUT_RDWR);
    pthread_join(entry->server, NULL);
    discard(entry);
}

static void withdraw_all(void)
{
    OPAL_LIST_EACH (entry, &publications, publication, link)
        withdraw(entry);
}

static bool launcher_has(label name)
{
    char *port = opal_pm_look_up(name.text);
    bool found = port;
    free(port);
    return found;
}

/* Returns 0 or an errno value, which is EADDRINUSE if our family has the name already. With no
 * public label left, the name serves the family alone. */
static int open_sockets(publication *entry)
{
    label own = family_label(entry->service);
    int *sockets = entry->sockets;
    sockets[PUBLIC] = -EADDRINUSE;
    sockets[FAMILY] = launcher_has(own) ? -EADDRINUSE : opal_unix_bind(SOCK_SEQPACKET, own.text);
    if (sockets[FAMILY] < 0)
        return -sockets[FAMILY];
    for (int i = 0; i < PUBLIC_ON_HOST && sockets[PUBLIC] == -EADDRINUSE; i++)
        sockets[PUBLIC] = opal_unix_bind(SOCK_SEQPACKET, public_label(entry->service, i).text);
    return sockets[PUBLIC] >= 0 || sockets[PUBLIC] == -EADDRINUSE ? 0 : -sockets[PUBLIC];
}

static bool tell_launcher(publication *entry, int scope, label name)
{
    if (launcher_has(name) || !opal_pm_publish(name.text, entry->port))
        return false;
    entry->with_launcher[scope] = name;
    return true;
}

int ompi_publish_name(const char *service_name, ompi_info *info, const char *port_name)
{
    if (strnlen(port_name, MPI_MAX_PORT_NAME) == MPI_MAX_PORT_NAME)
        return ompi_error(MPI_ERR_PORT, "port_name is longer than MPI_MAX_PORT_NAME");
    publication *entry = opal_alloc(1, sizeof *entry);
    *entry = (publication){.service = opal_strdup(service_name), .port = opal_strdup(port_name)};
    int failure = open_sockets(entry);
    if (failure || (failure = start_server(entry)))
        discard(entry);
    if (failure == EADDRINUSE)
        return ompi_error(MPI_ERR_SERVICE, "\"%.80s\" is published already", service_name);
    if (failure)
        return ompi_error(MPI_ERR_SERVICE, "cannot publish \"%.80s\": %s", service_name,
                          strerror(failure));
    if (tell_launcher(entry, FAMILY, family_label(service_name))) {
        for (int i = 0; i < PUBLIC_WITH_LAUNCHER; i++)
            if (tell_launcher(entry, PUBLIC, public_label(service_name, i)))
                break;
    }
    opal_list_append(&publications, &entry->link);
    ompi_runtime_at_close(withdraw_all);
    return MPI_SUCCESS;
}

int ompi_unpublish_name(const char *service_name, ompi_info *info, const char *port_name)
{
    OPAL_LIST_EACH (entry, &publications, publication, link) {
        if (strcmp(entry->service, service_name) == 0 && strcmp(entry->port, port_name) == 0) {
            withdraw(entry);
            return MPI_SUCCESS;
        }
    }
    return ompi_error(MPI_ERR_SERVICE, "this process has not published \"%.80s\" with that port",
                      service_name);
}

/* Returns 0 or an errno value. */
static int read_answer(int connection, char *port_name)
{
    if (!opal_unix_is_same_user(connection, &(pid_t){0}))
        return EACCES;
    if (!ompi_dpm_await_descriptor(connection, OPAL_READABLE, ANSWER_WITHIN * (int64_t)1e9))
        return ETIMEDOUT;
    char answer[MPI_MAX_PORT_NAME];
    ssize_t bytes = recv(connection, answer, sizeof answer, 0);
    if (bytes <= 0 || answer[bytes - 1] != '\0')
        return ECONNREFUSED;
    memcpy(port_name, answer, bytes);
    return 0;
}

/* Returns 0 or an errno value, which is ECONNREFUSED if nobody has the label. */
static int ask_host(label name, char *port_name)
{
    int connection = opal_unix_connect(SOCK_SEQPACKET, name.text);
    if (connection < 0)
        return -connection;
    int failure = read_answer(connection, port_name);
    close(connection);
    return failure;
}

static bool ask_launcher(label name, char *port_name)
{
    char *answer = opal_pm_look_up(name.text);
    bool found = answer && strlen(answer) < MPI_MAX_PORT_NAME;
    if (found)
        memcpy(port_name, answer, strlen(answer) + 1);
    free(answer);
    return found;
}

/* Returns what ask_host() does. A publisher that does not answer hides no other. */
static int ask_other_families(const char *service, char *port_name)
{
    int outcome = ECONNREFUSED;
    for (int i = 0; i < PUBLIC_ON_HOST && outcome; i++) {
        int failure = ask_host(public_label(service, i), port_name);
        if (failure != ECONNREFUSED)
            outcome = failure;
    }
    for (int i = 0; i < PUBLIC_WITH_LAUNCHER && outcome; i++)
        if (ask_launcher(public_label(service, i), port_name))
            outcome = 0;
    return outcome;
}

int ompi_lookup_name(const char *service_name, ompi_info *info, char *port_name)
{
    label own = family_label(service_name);
    int failure = ask_host(own, port_name);
    if (failure == ECONNREFUSED)
        failure = ask_launcher(own, port_name) ? 0 : ask_other_families(service_name, port_name);
    if (failure == ECONNREFUSED)
        return ompi_error(MPI_ERR_NAME, "no process of this user on this host publishes \"%.80s\"",
                          service_name);
    if (failure)
        return ompi_error(MPI_ERR_NAME, "cannot ask the publisher of \"%.80s\": %s", service_name,
                          strerror(failure));
    return MPI_SUCCESS;
}
