/* Finds the processes that make up each rank, and chooses which of them get a signal. */
#include "ompi/tools/mpirun/daemon/signals.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ompi/diagnose/picture.h"
#include "ompi/tools/mpirun/pmi/connection.h"
#include "ompi/tools/mpirun/tree/agent.h"

static pid_t own_session;

/* A wrapper such as "timeout" moves its program to another group. What has left the session, and is
 * not the MPI process, has detached itself on purpose. */
static bool belongs_to(const process *member, const local_rank *rank)
{
    return member->group == rank->group || (rank->client && member->pid == rank->client->pid) ||
           (member->top == rank->pid && member->session == own_session);
}

/* Only to those that have a use for it, as it would kill a script around them. Returns whether
 * there were any. */
static bool offer(const local_rank *rank, const process *family, int signal)
{
    bool taken = false;
    for (const process *member = family; member->pid; member++) {
        if (belongs_to(member, rank) && process_takes(member, signal)) {
            kill(member->pid, signal);
            taken = true;
        }
    }
    return taken;
}

static void deliver(const local_rank *rank, const process *family, int signal)
{
    killpg(rank->group, signal);
    for (const process *member = family; member->pid; member++) {
        if (!belongs_to(member, rank))
            continue;
        /* In a session of its own, the kernel lets SIGTSTP stop no process. */
        if (signal == SIGTSTP && member->session != own_session && !process_takes(member, signal) &&
            !process_ignores(member, signal))
            kill(member->pid, SIGSTOP);
        else if (member->group != rank->group)
            kill(member->pid, signal);
    }
}

static bool is_for_whole_group(int signal)
{
    return signal == SIGTSTP || signal == SIGCONT || signal == SIGINT || signal == SIGTERM ||
           signal == SIGHUP || signal == SIGQUIT;
}

/* SIGUSR1 is mpirun's own, and must not kill a rank that has no use for it. */
void signals_take_signal(message *in)
{
    int signal = unpack_int(in, 1, NSIG - 1);
    own_session = getsid(0);
    process *family = family_list(is_agent);
    EACH_LOCAL_RANK(rank)
    {
        if (!rank->group)
            continue;
        if (is_for_whole_group(signal) || (!offer(rank, family, signal) && signal != SIGUSR1))
            deliver(rank, family, signal);
    }
    free(family);
}

/* The masks of family_list() leave out the real-time signals. */
static bool catches(pid_t pid, int signal)
{
    static const char label[] = "SigCgt:";
    char line[256];
    snprintf(line, sizeof line, "/proc/%d/status", pid);
    FILE *status = fopen(line, "re");
    if (!status)
        return false;
    uint64_t mask = 0;
    while (fgets(line, sizeof line, status))
        if (strstr(line, label) == line)
            mask = strtoull(line + strlen(label), NULL, 16);
    fclose(status);
    return mask >> (signal - 1) & 1;
}

static void signal_each_thread(pid_t pid, int signal)
{
    char *path = opal_format("/proc/%d/task", pid);
    DIR *threads = opendir(path);
    free(path);
    if (!threads)
        return;
    for (const struct dirent *entry; (entry = readdir(threads));)
        if (entry->d_name[0] != '.')
            syscall(SYS_tgkill, pid, strtol(entry->d_name, NULL, 10), signal);
    closedir(threads);
}

void signals_take_sample(message *in)
{
    own_session = getsid(0);
    process *family = family_list(is_agent);
    EACH_LOCAL_RANK(rank)
    {
        for (const process *member = family; rank->group && member->pid; member++)
            if (belongs_to(member, rank) && catches(member->pid, OMPI_SAMPLE_SIGNAL))
                signal_each_thread(member->pid, OMPI_SAMPLE_SIGNAL);
    }
    free(family);
}

void signals_take_kill(message *in)
{
    const local_job *job = local_job_find((uint64_t)unpack_number(in));
    if (!job)
        return;
    const local_rank *end = job->ranks + job->count;
    for (const local_rank *rank = job->ranks; rank < end; rank++)
        if (rank->group) /* so that it neither starts nor mourns a child meanwhile */
            killpg(rank->group, SIGSTOP);
    process *family = family_list(is_agent);
    for (const local_rank *rank = job->ranks; rank < end; rank++) {
        for (const process *member = family; member->pid; member++)
            if (member->top == rank->pid)
                kill(member->pid, SIGKILL);
        if (rank->group)
            killpg(rank->group, SIGKILL);
    }
    free(family);
}
