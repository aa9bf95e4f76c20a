/* The subcommands of CLIENT that are about client-side caching. */
#include "commands/tracking.h"

enum {
    /* Each new prefix is compared with all the others of its client. */
    MAX_PREFIXES = 1024
};

struct tracking_request {
    unsigned options;
    struct client *redirect;
    bytes_vector prefixes;
};

static enum status parse_redirect(struct call *call, size_t index, struct tracking_request *request)
{
    if (request->redirect)
        return reply_error(call->reply, "ERR A client can only redirect to a single other client");
    int64_t id;
    TRY(call_integer(call, index, &id));
    FOR_EACH_CLIENT (client, call->instance) {
        if (client->id == (uint64_t)id && !(client->modes & (MODE_REPLICA | MODE_UPSTREAM)))
            request->redirect = client;
    }
    return request->redirect
               ? STATUS_OK
               : reply_error(call->reply, "ERR The client ID you want redirect to does not exist");
}

static enum status parse_options(struct call *call, struct tracking_request *request)
{
    for (size_t i = 3; i < call->count; i++) {
        bool has_value = i + 1 < call->count;
        if (has_value && call_is(call, i, "redirect"))
            TRY(parse_redirect(call, ++i, request));
        else if (has_value && call_is(call, i, "prefix"))
            VECTOR_PUSH(&request->prefixes, call->args[++i]);
        else if (call_is(call, i, "bcast"))
            request->options |= TRACKS_BCAST;
        else if (call_is(call, i, "optin"))
            request->options |= TRACKS_OPTIN;
        else if (call_is(call, i, "optout"))
            request->options |= TRACKS_OPTOUT;
        else if (call_is(call, i, "noloop"))
            request->options |= TRACKS_NOLOOP;
        else
            return STATUS_SYNTAX;
    }
    return STATUS_OK;
}

/* What is wrong with them, or NULL. */
static const char *options_fault(const struct client_tracker *tracker, const struct tracking_request *request)
{
    const unsigned both = TRACKS_OPTIN | TRACKS_OPTOUT;
    unsigned options = request->options, old = tracker ? tracker->options : options;
    if (request->prefixes.count > 0 && !(options & TRACKS_BCAST))
        return "PREFIX option requires BCAST mode to be enabled";
    if ((options ^ old) & TRACKS_BCAST)
        return "You can't switch BCAST mode on/off before disabling tracking for this client, and then "
               "re-enabling "
               "it with a different mode.";
    if (options & TRACKS_BCAST && options & both)
        return "OPTIN and OPTOUT are not compatible with BCAST";
    if ((options & both) == both)
        return "You can't specify both OPTIN mode and OPTOUT mode";
    if (((options | old) & both) == both)
        return "You can't switch OPTIN/OPTOUT mode before disabling tracking for this client, and then "
               "re-enabling "
               "it with a different mode.";
    if (request->prefixes.count + (tracker ? tracker->listeners.count : 0) > MAX_PREFIXES)
        return "A client has at most 1024 prefixes";
    return NULL;
}

static bool overlap(struct bytes a, struct bytes b)
{
    return bytes_equal(bytes_head(a, b.length), bytes_head(b, a.length));
}

static enum status refuse_overlap(struct call *call, struct bytes prefix, const char *which,
                                  struct bytes other)
{
    return reply_error(
        call->reply,
        "ERR Prefix '%.*s' overlaps with %s prefix '%.*s'. Prefixes for a single client must not overlap.",
        SHOWN(prefix), which, SHOWN(other));
}

static enum status check_prefixes(struct call *call, const bytes_vector *prefixes)
{
    const struct client_tracker *tracker = call->client->tracker;
    for (size_t i = 0; i < prefixes->count; i++) {
        struct bytes prefix = prefixes->items[i];
        for (size_t j = 0; tracker && j < tracker->listeners.count; j++) {
            if (overlap(prefix, tracker->listeners.items[j]->prefix->text))
                return refuse_overlap(call, prefix, "an existing", tracker->listeners.items[j]->prefix->text);
        }
        for (size_t j = i + 1; j < prefixes->count; j++) {
            if (overlap(prefix, prefixes->items[j]))
                return refuse_overlap(call, prefix, "another provided", prefixes->items[j]);
        }
    }
    return STATUS_OK;
}

static bool listens_to_all(const struct client_tracker *tracker)
{
    return tracker->listeners.count > 0 &&
           tracker->listeners.items[tracker->listeners.count - 1]->prefix->text.length == 0;
}

static enum status switch_tracking(struct call *call, struct tracking_request *request)
{
    TRY(parse_options(call, request));
    if (call_is(call, 2, "off")) {
        tracking_stop(call->instance, call->client);
        return reply_ok(call->reply);
    }
    if (!call_is(call, 2, "on"))
        return STATUS_SYNTAX;
    const char *fault = options_fault(call->client->tracker, request);
    if (fault)
        return reply_error(call->reply, "ERR %s", fault);
    TRY(check_prefixes(call, &request->prefixes));

    struct client_tracker *tracker = tracking_start(call->instance, call->client);
    tracker->options = request->options;
    tracker->redirect = request->redirect;
    tracker->redirect_id = request->redirect ? request->redirect->id : 0;
    tracker->told_of_break = false;
    if (request->redirect)
        request->redirect->is_redirected_to = true;
    if (request->options & TRACKS_BCAST && request->prefixes.count == 0 && !listens_to_all(tracker))
        tracking_listen(call->instance, tracker, BYTES(""));
    for (size_t i = 0; i < request->prefixes.count; i++)
        tracking_listen(call->instance, tracker, request->prefixes.items[i]);
    return reply_ok(call->reply);
}

enum status client_tracking(struct call *call)
{
    struct tracking_request request = {0};
    enum status status = switch_tracking(call, &request);
    VECTOR_FREE(&request.prefixes);
    return status;
}

enum status client_caching(struct call *call)
{
    struct client_tracker *tracker = call->client->tracker;
    if (!tracker)
        return reply_error(call->reply,
                           "ERR CLIENT CACHING can be called only when the client is in tracking mode "
                           "with OPTIN or OPTOUT mode enabled");
    bool wanted = call_is(call, 2, "yes");
    if (!wanted && !call_is(call, 2, "no"))
        return STATUS_SYNTAX;
    if (!(tracker->options & (wanted ? TRACKS_OPTIN : TRACKS_OPTOUT)))
        return reply_error(call->reply,
                           "ERR CLIENT CACHING %s is only valid when tracking is enabled in %s mode.",
                           wanted ? "YES" : "NO", wanted ? "OPTIN" : "OPTOUT");
    /* Inside a transaction it holds for the rest of that. */
    tracker->caching_requests = call->may_wait ? 2 : 1;
    return reply_ok(call->reply);
}

enum status client_getredir(struct call *call)
{
    return reply_integer(call->reply, client_redirect_id(call->client));
}

static void reply_flags(struct reply *reply, const struct client_tracker *tracker)
{
    unsigned options = tracker->options;
    const struct {
        const char *name;
        bool applies;
    } flags[] = {
        {tracker->client ? "on" : "off", true},
        {"bcast", options & TRACKS_BCAST},
        {"optin", options & TRACKS_OPTIN},
        {"caching-yes", options & TRACKS_OPTIN && tracker->caching_requests > 0},
        {"optout", options & TRACKS_OPTOUT},
        {"caching-no", options & TRACKS_OPTOUT && tracker->caching_requests > 0},
        {"noloop", options & TRACKS_NOLOOP},
        {"broken_redirect", tracker->told_of_break},
    };
    size_t start = reply_length(reply), count = 0;
    for (size_t i = 0; i < COUNT_OF(flags); i++) {
        if (flags[i].applies)
            reply_text(reply, flags[i].name);
        count += flags[i].applies;
    }
    reply_heading_at(reply, start, reply_set, count);
}

enum status client_trackinginfo(struct call *call)
{
    const struct client_tracker *tracker =
        call->client->tracker ? call->client->tracker : &(struct client_tracker){0};
    reply_map(call->reply, 3);
    reply_text(call->reply, "flags");
    reply_flags(call->reply, tracker);
    reply_named_integer(call->reply, "redirect", client_redirect_id(call->client));
    reply_text(call->reply, "prefixes");
    reply_array(call->reply, tracker->listeners.count);
    for (size_t i = 0; i < tracker->listeners.count; i++)
        reply_bulk(call->reply, tracker->listeners.items[i]->prefix->text);
    return STATUS_OK;
}
