/* Preloaded, makes UCX behave as on a host with EFA: it finds the device, and then cannot make a
 * worker. */
#include <stdio.h>
#include <ucp/api/ucp.h>

void ucp_context_print_info(ucp_context_h context, FILE *stream)
{
    fputs("#      resource 0  :  md 0  dev 0  flags -- ud_verbs/efa_0:1\n", stream);
}

ucs_status_t ucp_worker_create(ucp_context_h context, const ucp_worker_params_t *params,
                               ucp_worker_h *worker)
{
    for (int i = 0; i < 20; i++)
        puts("[1.0] [host:1:0] rc_iface.c:500  UCX  ERROR ibv_create_srq() failed: Operation not "
             "supported");
    return UCS_ERR_IO_ERROR;
}
