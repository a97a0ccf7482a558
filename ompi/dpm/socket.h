/* Listening Unix sockets with abstract names, by which a process shows the others on its host that
 * it holds a port or a published name. The kernel answers for the holder, and takes the name away
 * when the holder ends, however it ends. A forked child closes its parent's sockets. */
#ifndef OMPI_DPM_SOCKET_H
#define OMPI_DPM_SOCKET_H

/* Each takes a socket type and a short label, which is unique per user but visible to all users.
 * Each returns a nonblocking socket or minus an errno value. */
int ompi_socket_listen(int type, const char *label);
int ompi_socket_connect(int type, const char *label); /* end it with close() */

void ompi_socket_close(int listening_socket);

#endif
