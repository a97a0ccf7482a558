/* Compares our declarations with NCCL's header. It passes if it compiles. */
#include <nccl.h>

#include "gpu/declarations.h"
#include "mca/coll/nccl/interface.h"

#define CALL(result, name, parameters)                                                             \
    static_assert(match((result(*) parameters) nullptr, &nccl##name), #name);

NCCL_CALLS(CALL)
SAME(NCCL_IS_IN_PROGRESS, ncclInProgress)
SAME(NCCL_SUM, ncclSum)
SAME(NCCL_PROD, ncclProd)
SAME(NCCL_MAX, ncclMax)
SAME(NCCL_MIN, ncclMin)
SAME(NCCL_INT8, ncclInt8)
SAME(NCCL_UINT8, ncclUint8)
SAME(NCCL_INT32, ncclInt32)
SAME(NCCL_UINT32, ncclUint32)
SAME(NCCL_INT64, ncclInt64)
SAME(NCCL_UINT64, ncclUint64)
SAME(NCCL_FLOAT, ncclFloat)
SAME(NCCL_DOUBLE, ncclDouble)
