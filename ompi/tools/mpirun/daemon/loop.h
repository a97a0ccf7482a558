/* mpirun's one event loop. Unlike a rank's, it never spins. */
#ifndef OMPI_TOOLS_MPIRUN_DAEMON_LOOP_H
#define OMPI_TOOLS_MPIRUN_DAEMON_LOOP_H

#include <event2/event.h>

/* An event that is not yet added: on `fd`, or a timer if that is -1. */
struct event *loop_event(int fd, short kinds, event_callback_fn callback, void *context);

/* Starts a timer, or starts it again. */
void loop_after(struct event *timer, long milliseconds);

/* Sleeps until something is due, and runs it. */
void loop_turn(void);

#endif
