#include "cluster/round.h"

#include <stdio.h>
#include <time.h>

enum {
    /* The part of a lease that is not counted on, for clocks that run at different rates. */
    MARGIN_PERCENT = 10
};

int64_t round_clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_BOOTTIME, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

/* Returns the revision that the answer has, or 0. */
static int64_t hold_lease(struct round *round)
{
    int64_t asked_ms = round_clock_ms();
    bool renews = round->lease != 0;
    json_t *request = renews ? json_pack("{so}", "ID", etcd_number(round->lease))
                             : json_pack("{so}", "TTL", etcd_number(round->lease_seconds));
    json_t *response =
        etcd_call(&round->etcd, renews ? "lease/keepalive" : "lease/grant", request, &round->failure);
    if (!response)
        return 0;
    const json_t *result = renews ? json_object_get(response, "result") : response;
    int64_t seconds = etcd_get_number(result, "TTL"),
            revision = etcd_get_number(json_object_get(result, "header"), "revision");
    round->lease = seconds > 0 ? etcd_get_number(result, "ID") : 0;
    round->held_until_ms = asked_ms + seconds * 10 * (100 - MARGIN_PERCENT);
    json_decref(response);
    if (round->lease)
        return MAX(revision, 1);

    proposal_clear(&round->proposal);
    round->revision = 0;
    return renews ? hold_lease(round) : failure_set(&round->failure, "etcd granted no lease");
}

void round_run(struct round *round)
{
    int64_t revision = hold_lease(round);
    bool proposes = !proposal_is_empty(&round->proposal);
    bool submitted = revision && proposes &&
                     proposal_submit(&round->proposal, &round->etcd, &round->failure) != PROPOSAL_IN_DOUBT;
    proposal_clear(&round->proposal);
    round->succeeded = revision && submitted == proposes;
    if (round->succeeded && (proposes || round->rereads || revision != round->revision)) {
        snprintf(round->local_host, sizeof round->local_host, "%s", etcd_local_address(&round->etcd));
        round->view = view_read(&round->etcd, round->cluster, &round->failure);
        round->succeeded = round->view != NULL;
        round->revision = round->view ? round->view->revision : 0;
    }
}

void round_close(struct round *round)
{
    if (round->lease)
        json_decref(etcd_call(&round->etcd, "lease/revoke",
                              json_pack("{so}", "ID", etcd_number(round->lease)), &round->failure));
    proposal_clear(&round->proposal);
    view_free(round->view);
    etcd_close(&round->etcd);
}
