/* The one event loop of mpirun, or of a daemon. Unlike a rank's, it never spins. */
#ifndef OMPI_TOOLS_MPIRUN_LOOP_H
#define OMPI_TOOLS_MPIRUN_LOOP_H

#include <event2/event.h>
#include <signal.h>
#include <stdbool.h>

struct event_base *loop_base(void);

/* An event that is not yet added: on `fd`, or a timer if that is -1. */
struct event *loop_event(int fd, short kinds, event_callback_fn callback, void *context);

/* Starts a timer, or starts it again. */
void loop_after(struct event *timer, long milliseconds);

/* Calls `handle` for each signal of the set, which must be blocked. */
void loop_watch_signals(const sigset_t *set, void (*handle)(int signal));

/* Sleeps until something is due, and runs it. Not for callbacks, and neither is the next. */
void loop_turn(void);

/* Runs the loop while a condition holds, for at most this long. Returns whether it still holds. */
bool loop_while(bool (*condition)(void), long milliseconds);

#endif
