/* Packs and unpacks the fields of messages, and keeps those that may have to be sent again. */
#include "ompi/tools/mpirun/tree/message.h"

#include <stdlib.h>
#include <string.h>

#include "opal/util/message.h"

/* An acknowledgement is due after this many bytes, counting each message as some more. */
enum { ACKNOWLEDGE_AFTER = 32 * OPAL_KIB, MESSAGE_WEIGHT = OPAL_KIB, SPARE_BYTES = 64 };

message *message_new(message_type type)
{
    message *made = opal_alloc(1, sizeof *made);
    made->references = 1;
    made->type = type;
    return made;
}

message *message_of(message_type type, const int64_t *numbers, size_t count)
{
    message *made = message_new(type);
    for (size_t i = 0; i < count; i++)
        pack_number(made, numbers[i]);
    return made;
}

message *message_hold(message *shared)
{
    shared->references++;
    return shared;
}

void message_release(message *shared)
{
    OPAL_ASSERT(shared->references > 0);
    if (--shared->references > 0)
        return;
    free(shared->path);
    free(shared->bytes);
    free(shared);
}

static void append(message *out, const void *bytes, size_t count)
{
    if (count == 0)
        return;
    if (out->length + count > out->capacity) {
        out->capacity = OPAL_MAX(2 * out->capacity, out->length + count + SPARE_BYTES);
        out->bytes = opal_resize(out->bytes, out->capacity, 1);
    }
    memcpy(out->bytes + out->length, bytes, count);
    out->length += count;
}

void pack_number(message *out, int64_t number)
{
    append(out, &number, sizeof number);
}

void pack_bytes(message *out, const void *bytes, size_t count)
{
    pack_number(out, (int64_t)count);
    append(out, bytes, count);
}

void pack_text(message *out, const char *text)
{
    pack_bytes(out, text, text ? strlen(text) + 1 : 0);
}

void pack_texts(message *out, const texts *list)
{
    pack_number(out, (int64_t)list->count);
    for (size_t i = 0; i < list->count; i++)
        pack_text(out, list->items[i]);
}

void message_refuse(const message *in)
{
    opal_fatal("mpirun or one of its daemons has received a malformed message, of type %d.",
               in->type);
}

static const char *take(message *in, size_t count)
{
    if (count > in->length - in->position)
        message_refuse(in);
    in->position += count;
    return in->bytes + in->position - count;
}

int64_t unpack_number(message *in)
{
    int64_t number;
    memcpy(&number, take(in, sizeof number), sizeof number);
    return number;
}

int unpack_int(message *in, int least, int most)
{
    int64_t number = unpack_number(in);
    if (number < least || number > most)
        message_refuse(in);
    return (int)number;
}

const void *unpack_bytes(message *in, size_t *count)
{
    *count = (size_t)unpack_number(in);
    return take(in, *count);
}

void unpack_exactly(message *in, void *bytes, size_t count)
{
    if (unpack_number(in) != (int64_t)count)
        message_refuse(in);
    memcpy(bytes, take(in, count), count);
}

static const char *unpack_optional(message *in)
{
    size_t count;
    const char *text = unpack_bytes(in, &count);
    if (count > 0 && text[count - 1] != '\0')
        message_refuse(in);
    return count > 0 ? text : NULL;
}

const char *unpack_text(message *in)
{
    const char *text = unpack_optional(in);
    if (!text)
        message_refuse(in);
    return text;
}

char *unpack_copy(message *in)
{
    const char *text = unpack_optional(in);
    return text ? opal_strdup(text) : NULL;
}

void unpack_texts(message *in, texts *list)
{
    for (int64_t left = unpack_number(in); left > 0; left--)
        texts_add(list, opal_strdup(unpack_text(in)));
}

void message_log_keep(message_log *log, message *sent)
{
    if (log->count == log->capacity) {
        log->capacity = 2 * log->capacity + 8;
        log->sent = opal_resize(log->sent, log->capacity, sizeof *log->sent);
    }
    log->sent[log->count++] = message_hold(sent);
}

void message_log_trim(message_log *log, uint64_t acknowledged)
{
    size_t done = 0;
    while (done < log->count && log->sent[done]->sequence <= acknowledged)
        message_release(log->sent[done++]);
    log->count -= done;
    if (done > 0)
        memmove(log->sent, log->sent + done, log->count * sizeof *log->sent);
}

message *message_log_receive(message_log *log, const message *received)
{
    log->received = received->sequence;
    log->owed_weight += received->length + MESSAGE_WEIGHT;
    if (log->owed_weight < ACKNOWLEDGE_AFTER)
        return NULL;
    log->owed_weight = 0;
    return MESSAGE(MESSAGE_ACKNOWLEDGE, log->received);
}
