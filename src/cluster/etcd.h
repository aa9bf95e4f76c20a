/* A client of etcd's JSON gateway. Its calls block, so on a worker or in the tool; one thread at a time. */
#pragma once

#include "base/buffer.h"
#include "base/status.h"

#include <curl/curl.h>
#include <jansson.h>

/* Empty or NULL for none. */
struct etcd_options {
    const char *urls; /* with commas between */
    const char *user, *password;
    const char *ca_file, *cert_file, *key_file;
    long timeout_ms; /* for each request */
};

struct etcd {
    CURL *curl;
    json_t *urls, *credentials;
    size_t current; /* the member that last answered */
    struct curl_slist *headers;
};

/* To be closed even if this fails, as it does for a URL that is not valid. */
MUST_USE bool etcd_open(struct etcd *etcd, const struct etcd_options *options, struct failure *failure);
void etcd_close(struct etcd *etcd);

/* Takes the request, and returns the response or NULL. After a failure the request may yet take effect, and
 * the next goes to another member. `path` is as in "kv/range". */
json_t *etcd_call(struct etcd *etcd, const char *path, json_t *request, struct failure *failure);

/* This machine's address on the last connection. */
const char *etcd_local_address(const struct etcd *etcd);

/* The gateway has bytes as base64, and 64-bit numbers as strings, which it leaves out if they are zero. */
json_t *etcd_bytes(struct bytes bytes);
json_t *etcd_number(int64_t number);
int64_t etcd_get_number(const json_t *object, const char *name);

/* Replaces what the buffer holds, and leaves a NUL after it. */
void etcd_get_bytes(const json_t *object, const char *name, struct buffer *bytes);

/* A request for all keys that start so. */
json_t *etcd_prefix_request(const char *prefix);

/* Parts of a transaction. A revision of 0 is that of a missing key. */
json_t *etcd_is_unchanged(const char *key, int64_t revision);
json_t *etcd_put(const char *key, json_t *value, int64_t lease); /* takes the value */
json_t *etcd_delete(const char *key);
