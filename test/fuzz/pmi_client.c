/* Gives pm/pmi a server whose every reply has the right command, followed by the next piece of the
 * input. Pieces end at a null byte, and may hold further lines. */
/* fuzz: opal/util/hex.c opal/pmi/wire.c opal/pmi/client.c opal/framework/pm_locate.c
 * mca/pm/pmi/pmi.c */
#include "check.h"
#include "opal/framework/pm.h"
#include "opal/peer/peer.h"
#include "opal/pmi/client.h"
#include "opal/progress/thread.h"
#include "opal/util/hooks.h"

enum { PIECE_MAX = 2000, SIZE = 7 };

extern const opal_component opal_plugin;

static const char *input, *input_end;
static int ends[2];
static opal_watch_fn *on_readable;

opal_watch *opal_watch_new(int fd, opal_watch_fn *callback, void *context)
{
    on_readable = callback;
    return NULL;
}

void opal_watch_set(opal_watch *watch, int events, int64_t timeout)
{
}

void opal_wait(opal_waiter *waiter)
{
    on_readable(&opal_pmi_launcher, OPAL_READABLE);
}

bool opal_in_progress_thread(void)
{
    return false;
}

static const char *reply_to(const char *request)
{
    static const char *const replies[][2] = {
        {"cmd=init", "response_to_init"},    {"cmd=get_my_kvsname", "my_kvsname"},
        {"cmd=get_appnum", "appnum"},        {"cmd=get_universe_size", "universe_size"},
        {"cmd=get", "get_result"},           {"cmd=barrier_in", "barrier_out"},
        {"cmd=sonde_init", "sonde_welcome"}, {"cmd=sonde_await", "sonde_answer ticket=1"},
    };
    for (int i = 0; i < LENGTH(replies); i++)
        if (strncmp(request, replies[i][0], strlen(replies[i][0])) == 0)
            return replies[i][1];
    return "nothing";
}

/* Takes the place of the C library's, so that each request is answered at once. */
ssize_t send(int fd, const void *buf, size_t n, int flags)
{
    int length = (int)strnlen(input, OPAL_MIN(input_end - input, PIECE_MAX));
    dprintf(ends[1], "cmd=%s %.*s\n", reply_to(buf), length, input);
    input += length + (input + length < input_end);
    return (ssize_t)n;
}

static char *no_state(void)
{
    return opal_strdup("");
}

const opal_hook_table opal_hooks = {.encode_state = no_state};

static void use(const opal_pm_ops *ops)
{
    opal_process_info process = {0};
    if (ops->connect(&process).ok) {
        CHECK(process.local_size >= 1 && process.local_size <= SIZE);
        CHECK(process.universe_size >= SIZE);
        char value[300];
        opal_pmi_set_open(&opal_pmi_launcher, true);
        ops->commit();
        CHECK(ops->await(1, "key", value, sizeof value) <= (ssize_t)sizeof value);
        CHECK(ops->get(1, "key", value, sizeof value) <= (ssize_t)sizeof value);
        ops->fence();
    }
    free((char *)process.parent);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    if (size == 0 || memmem(data, size, "sonde_end", strlen("sonde_end"))) /* an order to exit */
        return -1;
    setenv("PMI_RANK", "4", 1);
    setenv("PMI_SIZE", "7", 1);
    CHECK_EQ(socketpair(AF_UNIX, SOCK_STREAM, 0, ends), 0);
    input = (const char *)data + 1;
    input_end = (const char *)data + size;
    opal_pmi_launcher = (opal_pmi_client){.fd = ends[0], .extended = data[0] % 2};
    use(opal_plugin.ops);
    evbuffer_free(opal_pmi_launcher.input);
    opal_pmi_launcher = (opal_pmi_client){.fd = -1};
    close(ends[0]);
    close(ends[1]);
    return 0;
}
