/* One run against a server on loopback. Each connection sends a batch of requests, and waits for all their
 * replies before it sends the next. Any failure ends the process with a message. */
#pragma once

#include "latency.h"
#include "requests.h"

#include <signal.h>

struct traffic_plan {
    uint64_t port;
    uint64_t connections;
    uint64_t pipeline;
    uint64_t rate;       /* requests a second; 0 for as fast as they are answered */
    uint64_t server_pid; /* whose processor time is measured, or 0 */
    bool tls, resp3, allow_nil, allow_shed;

    /* Sending ends at the first of these; 0 sets no limit. What was sent is always awaited. */
    uint64_t requests;
    double seconds;
    const volatile sig_atomic_t *interrupted;
};

/* Connecting, handshakes and HELLO are not counted. */
struct traffic_result {
    uint64_t requests, shed;
    uint64_t elapsed_ns;
    uint64_t cpu_ns; /* of this process */
    uint64_t server_cpu_ns;
    struct latency latency; /* of batches, each up to its last reply */
};

void traffic_run(const struct traffic_plan *plan, struct requests *requests, struct traffic_result *result);
