/* The parts of a drop-in library that do more than translate, for ompi/bindings/dropin.api. They
 * take and return the standard ABI's values unless it says otherwise. */
#ifndef OMPI_BINDINGS_DROPIN_SPECIAL_H
#define OMPI_BINDINGS_DROPIN_SPECIAL_H

#include "ompi/bindings/dropin/translate.h"

/* Callbacks (callbacks.c). */

extern const sonde_dialect dropin_dialect;
extern const ompi_key_trampolines dropin_trampolines;

int dropin_grequest_start(ompi_callback *query, MPI_Grequest_free_function *release,
                          MPI_Grequest_cancel_function *cancel, void *state, MPI_Request *request);
int dropin_register_datarep(const char *name, ompi_callback *read, ompi_callback *write,
                            ompi_callback *extent, void *state, bool large);

/* The rest (special.c). */

/* Calls the error handler of MPI_COMM_SELF, and returns the code in the program's ABI. */
int dropin_raise(int code);

int dropin_abi_get_version(int *major, int *minor);
int dropin_get_version(int *version, int *subversion);
int dropin_comm_ishrink(MPI_Comm comm, their_handle *newcomm, MPI_Request *request);
int dropin_recv_enqueue(void *buf, MPI_Count count, MPI_Datatype type, int source, int tag,
                        MPI_Comm comm, void *status);
int dropin_waitall_enqueue(int count, MPI_Request *requests, void *statuses);
int dropin_comm_split_type(MPI_Comm comm, int type, int key, MPI_Info info, MPI_Comm *newcomm);
int dropin_type_ub(MPI_Datatype type, MPI_Aint *ub);
int dropin_type_struct(int count, const int *lengths, const MPI_Aint *displacements,
                       const MPI_Datatype *types, MPI_Datatype *newtype);

/* These mend the outputs of a call, whose outcome they take and return. */
int dropin_attribute(int error, int keyval, void *value, const int *flag);
int dropin_contents(int error, MPI_Datatype type, int *integers);
int dropin_status_error(int error, const their_status *status, int *their_code);
int dropin_drop_long_keys(int error, const MPI_Info *info);

#endif
