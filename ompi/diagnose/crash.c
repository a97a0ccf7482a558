/* Shows the stack at a fatal signal, at MPI_Abort, at a fatal error and at mpirun's time-out. Our
 * mpirun gets the frames and prints them, once for all ranks. Elsewhere the rank does. */
#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "ompi/diagnose/observe.h"
#include "ompi/diagnose/picture.h"
#include "ompi/diagnose/stack.h"
#include "opal/framework/pm.h"
#include "opal/param/param.h"
#include "opal/pmi/client.h"

enum { CAUSE_TEXT = 64, NEAR_NULL = 64 * OPAL_KIB, HANDLER_STACK = OPAL_MIB, PATIENCE_MS = 3000 };

static bool stacks, timeout_stacks;

static const opal_param params[] = {
    {"diagnose_stacks", OPAL_PARAM_BOOL, &stacks, "true", .level = 2,
     .help =
         "Print the stack at a crash, MPI_Abort or a fatal error. If false, no signal is taken"},
    {"diagnose_timeout_stacks", OPAL_PARAM_BOOL, &timeout_stacks, "false", .level = 2,
     .help = "Print every thread's stack at mpirun's time-out, as --get-stack-traces does"},
    {0}};
OPAL_CORE_PARAMS(params)

static const struct {
    int number;
    char name[8];
} fatal_signals[] = {{SIGSEGV, "SIGSEGV"},
                     {SIGBUS, "SIGBUS"},
                     {SIGFPE, "SIGFPE"},
                     {SIGILL, "SIGILL"},
                     {SIGABRT, "SIGABRT"}};

static pid_t owner; /* a forked child inherits the handlers, and is no rank */

static bool has_our_launcher(void)
{
    return opal_pmi_launcher.extended && opal_pmi_launcher.user == getpid();
}

static char *append_hex(char *to, const char *text)
{
    for (const unsigned char *at = (const unsigned char *)text; *at; at++) {
        *to++ = "0123456789abcdef"[*at >> 4];
        *to++ = "0123456789abcdef"[*at & 0xf];
    }
    return to;
}

/* opal_pmi_send() allocates. The first newline ends a line that this signal has cut short. */
static void send_to_launcher(ompi_stack *stack, const char *cause)
{
    char *end = append_hex(stpcpy(stack->report, "\ncmd=sonde_stack frames="), stack->frames);
    end = append_hex(stpcpy(end, " cause="), cause);
    *end++ = '\n';
    struct pollfd launcher = {.fd = opal_pmi_launcher.fd, .events = POLLOUT};
    for (const char *next = stack->report; next < end && poll(&launcher, 1, PATIENCE_MS) > 0;) {
        ssize_t sent = send(launcher.fd, next, end - next, MSG_NOSIGNAL);
        if (sent < 0 && errno != EAGAIN)
            return;
        next += OPAL_MAX(sent, 0);
    }
}

/* Of a host's ranks that share a stack, the first prints it. The others give it time, as their
 * deaths would make the launcher kill it. */
static void print_crash(ompi_stack *stack, const char *cause)
{
    if (!opal_pmi_claim_name(opal_hash(opal_process.job, stack->frames, strlen(stack->frames)))) {
        poll(NULL, 0, PATIENCE_MS);
        return;
    }
    char host[HOST_NAME_MAX + 1] = "";
    gethostname(host, sizeof host - 1);
    snprintf(stack->report, sizeof stack->report, "sonde: rank %d on %s got %s.\n  The stack:\n",
             opal_process.rank, host, cause);
    ompi_stack_resolve(stack);
    TEMP_FAILURE_RETRY(write(STDERR_FILENO, stack->report, strlen(stack->report)));
}

/* Other addresses differ between ranks, and would keep them from sharing a report. */
static void describe_signal(char cause[CAUSE_TEXT], int number, const siginfo_t *info)
{
    for (size_t i = 0; i < OPAL_LENGTH(fatal_signals); i++)
        if (fatal_signals[i].number == number)
            cause = stpcpy(cause, fatal_signals[i].name);
    if (number == SIGSEGV && info->si_code == SEGV_MAPERR && (uintptr_t)info->si_addr < NEAR_NULL)
        sprintf(cause, " at address 0x%" PRIxPTR, (uintptr_t)info->si_addr);
}

static void on_fatal_signal(int number, siginfo_t *info, void *context)
{
    ompi_stack *stack = owner == getpid() ? ompi_stack_take(OMPI_STACK_OF_CRASH, context) : NULL;
    char cause[CAUSE_TEXT] = "";
    describe_signal(cause, number, info);
    if (stack && has_our_launcher())
        send_to_launcher(stack, cause);
    else if (stack)
        print_crash(stack, cause);
    /* A bad access recurs when we return, so that a core dump has its address and registers. */
    signal(number, SIG_DFL);
    if (number != SIGSEGV || info->si_code <= 0)
        raise(number);
}

/* The signal ends a sleep, so the thread is held while the other ranks are sampled. */
static void on_sample(int number, siginfo_t *info, void *context)
{
    if (!has_our_launcher())
        return;
    int saved = errno;
    ompi_stack *stack = ompi_stack_take(OMPI_STACK_OF_SAMPLE, context);
    if (stack)
        send_to_launcher(stack, syscall(SYS_gettid) == getpid() ? "" : "another thread");
    ompi_stack_free(stack);
    ppoll(NULL, 0, &(struct timespec){.tv_sec = PATIENCE_MS / 1000},
          &((ucontext_t *)context)->uc_sigmask);
    errno = saved;
}

/* Returns whether the program had left the signal alone. */
static bool take_signal(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction old, ours = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    sigfillset(&ours.sa_mask);
    return sigaction(number, NULL, &old) == 0 && old.sa_handler == SIG_DFL &&
           sigaction(number, &ours, NULL) == 0;
}

/* So that the handler can run after this thread's stack has overflowed. */
static void give_thread_a_spare_stack(void)
{
    stack_t spare;
    if (sigaltstack(NULL, &spare) != 0 || !(spare.ss_flags & SS_DISABLE))
        return;
    spare = (stack_t){.ss_size = HANDLER_STACK};
    spare.ss_sp = mmap(NULL, spare.ss_size, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK | MAP_NORESERVE, -1, 0);
    if (spare.ss_sp != MAP_FAILED)
        sigaltstack(&spare, NULL);
}

void ompi_crash_take_signals(void)
{
    if (owner)
        return;
    owner = getpid();
    for (size_t i = 0; stacks && i < OPAL_LENGTH(fatal_signals); i++) {
        int number = fatal_signals[i].number;
        if (take_signal(number, on_fatal_signal, SA_ONSTACK) && number == SIGSEGV)
            give_thread_a_spare_stack();
    }
    if (timeout_stacks)
        take_signal(OMPI_SAMPLE_SIGNAL, on_sample, SA_RESTART);
}

void ompi_diagnose_abort(int status, const char *text)
{
    ompi_stack *stack = stacks ? ompi_stack_take(OMPI_STACK_OF_CALL, NULL) : NULL;
    if (stack && has_our_launcher()) {
        send_to_launcher(stack, "");
    } else if (stack && *stack->frames) {
        opal_pm_await_turn_to_speak();
        snprintf(stack->report, sizeof stack->report, "%s\n  The stack:\n", text);
        ompi_stack_resolve(stack);
        stack->report[strlen(stack->report) - 1] = '\0';
        opal_pm_abort(status, stack->report);
        dprintf(STDERR_FILENO, "%s\n", stack->report);
        _exit(status);
    }
    opal_pm_abort(status, text);
}
