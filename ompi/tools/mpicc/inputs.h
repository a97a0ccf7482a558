/* What the inputs of a link command tell of the MPI ABI that they were built for. */
#ifndef OMPI_TOOLS_MPICC_INPUTS_H
#define OMPI_TOOLS_MPICC_INPUTS_H

#include "ompi/bindings/dropin/linkage.h"

typedef struct link_inputs {
    char *built_for[OMPI_ABIS]; /* the first input for each ABI, or NULL */
    bool has_unknown_abi;       /* an object may call MPI, and does not show its ABI */
    ompi_abi *is_library_of;    /* for each argument: the ABI if it names an MPI's own library */
    bool hides_our_library;     /* with these -L folders, -lmpi is another MPI's library */
} link_inputs;

/* Files that cannot be read tell nothing: the compiler reports those. */
link_inputs link_inputs_survey(int count, char *const *arguments);
void link_inputs_release(link_inputs *inputs);

#endif
