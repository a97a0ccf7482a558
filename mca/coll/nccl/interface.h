/* What we use of NCCL, and of RCCL, which has the same names. test/gpu/nccl_declarations.cc
 * compares it with NCCL's header. */
#ifndef MCA_COLL_NCCL_INTERFACE_H
#define MCA_COLL_NCCL_INTERFACE_H

#include <stddef.h>

typedef struct nccl_id {
    char bytes[128];
} nccl_id;

enum { NCCL_IS_IN_PROGRESS = 7 };
enum { NCCL_SUM, NCCL_PROD, NCCL_MAX, NCCL_MIN };
enum {
    NCCL_INT8,
    NCCL_UINT8,
    NCCL_INT32,
    NCCL_UINT32,
    NCCL_INT64,
    NCCL_UINT64,
    NCCL_FLOAT = 7,
    NCCL_DOUBLE
};

/* X(result, name, parameters), with "nccl" before the name. */
#define NCCL_CALLS(X)                                                                              \
    X(int, GetVersion, (int *version))                                                             \
    X(const char *, GetErrorString, (int code))                                                    \
    X(int, GetUniqueId, (nccl_id * id))                                                            \
    X(int, CommInitRank, (void **comm, int size, nccl_id id, int rank))                            \
    X(int, CommAbort, (void *comm))                                                                \
    X(int, CommGetAsyncError, (void *comm, int *code))                                             \
    X(int, AllReduce,                                                                              \
      (const void *send, void *recv, size_t count, int type, int op, void *comm, void *stream))    \
    X(int, Reduce,                                                                                 \
      (const void *send, void *recv, size_t count, int type, int op, int root, void *comm,         \
       void *stream))                                                                              \
    X(int, Broadcast,                                                                              \
      (const void *send, void *recv, size_t count, int type, int root, void *comm, void *stream))  \
    X(int, AllGather,                                                                              \
      (const void *send, void *recv, size_t count, int type, void *comm, void *stream))

#endif
