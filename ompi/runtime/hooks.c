/* The hooks by which a folder calls a later one in the include order, and the packet handlers. */
#include "ompi/core/hooks.h"

#include "ompi/bindings/dropin/mixing.h"
#include "ompi/coll/coll.h"
#include "ompi/comm/stream.h"
#include "ompi/diagnose/diagnose.h"
#include "ompi/ft/ft.h"
#include "ompi/mpit/delivery.h"
#include "ompi/p2p/protocol.h"
#include "ompi/rma/window.h"
#include "opal/framework/accelerator.h"
#include "opal/framework/pm.h"
#include "opal/util/hooks.h"

const opal_hook_table opal_hooks = {
    .abort_job = opal_pm_abort,
    .abort_with_stack = ompi_diagnose_abort,
    .long_wait = ompi_diagnose_long_wait,
    .vendor_presence = opal_accelerator_presence,
    .process_died = opal_peer_note_death,
    .encode_state = ompi_diagnose_encode_state,
};

static void forget_comm(ompi_comm *comm)
{
    ompi_stream_forget(comm);
    ompi_coll_forget(comm);
    ompi_share_forget(comm);
    ompi_ft_forget(comm);
    ompi_p2p_forget(comm);
}

static void note_failure(opal_peer *peer)
{
    ompi_ft_note_failure(peer);
    ompi_rma_note_failure(peer);
}

const ompi_hook_table ompi_hooks = {
    .comm_created = ompi_ft_adopt,
    .comm_destroyed = forget_comm,
    .free_hierarchy = ompi_coll_free_hierarchy,
    .is_held_up = ompi_p2p_is_held_up,
    .explain_transfer = ompi_p2p_explain,
    .observe_match = ompi_observe_match,
    .peer_failed = note_failure,
    .queue_event = ompi_event_queue,
    .bad_handle = ompi_stop_if_abis_are_mixed,
    .describe_mixed_abis = ompi_describe_mixed_abis,
};

ompi_packet_handler *const ompi_packet_handlers[OMPI_PACKET_TYPES] = {
    [OMPI_PACKET_EAGER] = ompi_take_eager,
    [OMPI_PACKET_MORE] = ompi_take_more,
    [OMPI_PACKET_RTS] = ompi_take_rts,
    [OMPI_PACKET_CTS] = ompi_take_answer,
    [OMPI_PACKET_DATA] = ompi_take_data,
    [OMPI_PACKET_FIN] = ompi_take_answer,
    [OMPI_PACKET_WRITTEN] = ompi_take_written,
    [OMPI_PACKET_WITHDRAW] = ompi_take_withdrawal,
    [OMPI_PACKET_RETURNED] = ompi_take_answer,
    [OMPI_PACKET_CREDIT] = ompi_take_credit,
    [OMPI_PACKET_RMA] = ompi_rma_take_packet,
    [OMPI_PACKET_FT] = ompi_ft_take_packet,
    [OMPI_PACKET_SURVEY] = ompi_survey_take_packet,
    [OMPI_PACKET_CHECK] = ompi_check_take_packet,
};
