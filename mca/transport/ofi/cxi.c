/* Keeps the provider cxi from mapping a buffer in the kernel for each operation.
 *
 * It ignores the descriptor of a message, and looks the buffer up in libfabric's own cache, which
 * works only with a memory monitor. So we give libfabric one that vouches for our frame buffers,
 * which are never unmapped while the domain is open, and refuses all else. The program's buffers
 * take our cache, and reach the provider as the descriptors of reads and writes. */
#include <stdlib.h>
#include <string.h>

#include "mca/transport/ofi/ofi.h"

bool ofi_cxi_pinning_frames;

static int start(struct fid_mem_monitor *monitor)
{
    return 0;
}

static void stop(struct fid_mem_monitor *monitor)
{
}

static int subscribe(struct fid_mem_monitor *monitor, const void *address, size_t bytes)
{
    return ofi_cxi_pinning_frames ? 0 : -FI_EFAULT;
}

static void unsubscribe(struct fid_mem_monitor *monitor, const void *address, size_t bytes)
{
}

static bool is_valid(struct fid_mem_monitor *monitor, const void *address, size_t bytes)
{
    return true;
}

static struct fi_ops_mem_monitor operations = {.size = sizeof operations,
                                               .start = start,
                                               .stop = stop,
                                               .subscribe = subscribe,
                                               .unsubscribe = unsubscribe,
                                               .valid = is_valid};

static struct fid_mem_monitor monitor;
static bool imported;

/* A monitor that the user has chosen serves as well. */
void ofi_cxi_cache_frames(void)
{
    const char *chosen = getenv("FI_MR_CACHE_MONITOR");
    struct fid *cache;
    if (!chosen || strcmp(chosen, "disabled") != 0 ||
        lib.fi_open(FI_VERSION(1, 13), "mr_cache", NULL, 0, 0, &cache, NULL) != 0)
        return;
    monitor =
        (struct fid_mem_monitor){.fid.fclass = FI_CLASS_MEM_MONITOR, .export_ops = &operations};
    imported = fi_import_fid(cache, &monitor.fid, 0) == 0;
    fi_close(cache);
}

void ofi_cxi_close(void)
{
    if (imported)
        fi_close(&monitor.fid);
    imported = false;
}

/* The start of struct fi_cxi_dom_ops, whose header comes only with the provider. */
typedef struct domain_extensions {
    void *read_counter, *topology;
    int (*enable_hybrid_mr_desc)(struct fid *domain, bool enable);
} domain_extensions;

void ofi_cxi_use_descriptors(struct fid_domain *domain)
{
    domain_extensions *extensions;
    if (fi_open_ops(&domain->fid, "dom_ops_v3", 0, (void **)&extensions, NULL) == 0)
        extensions->enable_hybrid_mr_desc(&domain->fid, true);
}
