/* Preloaded, prints a line each time that any library registers about 4 MiB with an RDMA driver. */
#include <dlfcn.h>
#include <infiniband/verbs.h>
#include <stdio.h>

enum { BYTES = 4 << 20, SLACK = 8192 };

/* Every driver calls it. It is private to rdma-core, whose versions agree on its arguments. */
int ibv_cmd_reg_mr(struct ibv_pd *domain, void *start, size_t bytes, uint64_t address, int access,
                   void *region, void *command, size_t command_bytes, void *reply,
                   size_t reply_bytes)
{
    void *library = dlopen("libibverbs.so.1", RTLD_LAZY | RTLD_NOLOAD);
    __typeof__(ibv_cmd_reg_mr) *real = dlsym(library, "ibv_cmd_reg_mr");
    if (bytes >= BYTES && bytes <= BYTES + SLACK)
        puts("registered");
    return real(domain, start, bytes, address, access, region, command, command_bytes, reply,
                reply_bytes);
}
