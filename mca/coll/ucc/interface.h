/* The part of the binary interface of UCC 1.x that the component uses, so that it builds where UCC
 * is not installed. test/coll/declarations.in compares it with UCC's own header. */
#ifndef MCA_COLL_UCC_INTERFACE_H
#define MCA_COLL_UCC_INTERFACE_H

#include <stddef.h>
#include <stdint.h>

enum { API_MAJOR = 1, API_MINOR = 0 };
enum { STATUS_OK, STATUS_NOT_SUPPORTED = -1, STATUS_NOT_IMPLEMENTED = -2, STATUS_NO_MESSAGE = -6 };
enum { THREAD_MULTIPLE = 2, EP_MAP_CALLBACK = 4, EP_RANGE_CONTIGUOUS = 0 };

/* The bits that say which members of a struct are set. */
enum { LIB_THREAD_MODE = 1 << 0, CONTEXT_OOB = 1 << 2 };
enum { TEAM_EP = 1 << 2, TEAM_EP_RANGE = 1 << 4, TEAM_OOB = 1 << 7, TEAM_EP_MAP = 1 << 10 };

enum {
    TYPE_ALLGATHER = 1 << 0,
    TYPE_ALLREDUCE = 1 << 2,
    TYPE_ALLTOALL = 1 << 3,
    TYPE_BARRIER = 1 << 5,
    TYPE_BCAST = 1 << 6,
    TYPE_REDUCE = 1 << 11,
};

enum { OP_SUM, OP_PROD, OP_MAX, OP_MIN, OP_LAND, OP_LOR, OP_LXOR, OP_BAND, OP_BOR, OP_BXOR };

enum {
    DT_INT8 = 0 << 3,
    DT_INT16 = 1 << 3,
    DT_INT32 = 2 << 3,
    DT_INT64 = 3 << 3,
    DT_UINT8 = 5 << 3,
    DT_UINT16 = 6 << 3,
    DT_UINT32 = 7 << 3,
    DT_UINT64 = 8 << 3,
    DT_FLOAT32 = 11 << 3,
    DT_FLOAT64 = 12 << 3,
};

/* UCC copies these structs whole, and later releases lengthen them. So each ends with zeros. */
enum { SPARE_WORDS = 32 };

typedef struct lib_params {
    uint64_t mask;
    int thread_mode;
    uint64_t spare[SPARE_WORDS];
} lib_params;

typedef struct oob_coll {
    int (*allgather)(void *ours, void *all, size_t bytes, void *coll_info, void **request);
    int (*req_test)(void *request);
    int (*req_free)(void *request);
    void *coll_info;
    uint32_t n_oob_eps, oob_ep;
} oob_coll;

typedef struct context_params {
    uint64_t mask;
    int type, sync_type;
    oob_coll oob;
    uint64_t spare[SPARE_WORDS];
} context_params;

typedef struct team_params {
    uint64_t mask, flags;
    int ordering;
    uint64_t outstanding_colls, ep;
    uint64_t *ep_list;
    int ep_range;
    uint64_t team_size;
    int sync_type;
    oob_coll oob;
    void *p2p_conn[5], *mem_params[2];
    struct {
        int type;
        uint64_t ep_num;
        struct {
            uint64_t (*cb)(uint64_t ep, void *cb_ctx);
            void *cb_ctx;
        } cb;
    } ep_map;
    uint64_t spare[SPARE_WORDS];
} team_params;

/* A memory type of 0 is the host's. */
typedef union buffer_info {
    struct {
        void *buffer;
        uint64_t count, datatype;
        int mem_type;
    } info;
    uint64_t info_v[5];
} buffer_info;

typedef struct coll_args {
    uint64_t mask;
    int coll_type;
    buffer_info src, dst;
    int op;
    uint64_t flags, root;
    uint64_t spare[SPARE_WORDS];
} coll_args;

/* A negative status is an error, and a positive one means that the request is in progress. */
typedef struct coll_req {
    int status;
} coll_req;

#define UCC_FUNCTIONS(X)                                                                           \
    X(const char *, ucc_get_version_string, (void))                                                \
    X(const char *, ucc_status_string, (int status))                                               \
    X(int, ucc_lib_config_read, (const char *prefix, const char *file, void **config))             \
    X(void, ucc_lib_config_release, (void *config))                                                \
    X(int, ucc_init_version,                                                                       \
      (unsigned major, unsigned minor, const lib_params *params, void *config, void **library))    \
    X(int, ucc_finalize, (void *library))                                                          \
    X(int, ucc_context_config_read, (void *library, const char *file, void **config))              \
    X(void, ucc_context_config_release, (void *config))                                            \
    X(int, ucc_context_create,                                                                     \
      (void *library, const context_params *params, void *config, void **context))                 \
    X(int, ucc_context_progress, (void *context))                                                  \
    X(int, ucc_context_destroy, (void *context))                                                   \
    X(int, ucc_team_create_post,                                                                   \
      (void **contexts, uint32_t count, const team_params *params, void **team))                   \
    X(int, ucc_team_create_test, (void *team))                                                     \
    X(int, ucc_team_destroy, (void *team))                                                         \
    X(int, ucc_collective_init, (coll_args * args, coll_req * *request, void *team))               \
    X(int, ucc_collective_post, (coll_req * request))                                              \
    X(int, ucc_collective_finalize, (coll_req * request))

#endif
