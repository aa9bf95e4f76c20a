#include "cluster/etcd.h"

#include "base/memory.h"

#include <inttypes.h>
#include <openssl/evp.h>
#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_RESPONSE_BYTES = 64 * 1024 * 1024,
    HTTP_OK = 200,
    HTTP_UNAUTHORIZED = 401,
};

static bool is_given(const char *text)
{
    return text && text[0];
}

static bool add_url(struct etcd *etcd, struct bytes given, struct failure *failure)
{
    while (given.length > 0 && given.data[given.length - 1] == '/')
        given.length--;
    char *text = bytes_duplicate(given), *user = NULL;
    CURLU *url = curl_url();
    bool valid = (strncmp(text, "http://", 7) == 0 || strncmp(text, "https://", 8) == 0) &&
                 curl_url_set(url, CURLUPART_URL, text, 0) == CURLUE_OK;
    /* URLs are shown in messages. */
    bool has_user = valid && curl_url_get(url, CURLUPART_USER, &user, 0) == CURLUE_OK;
    valid = valid && !has_user && json_array_append_new(etcd->urls, json_string(text)) == 0;
    curl_free(user);
    curl_url_cleanup(url);
    memory_free(text);
    return valid ||
           failure_set(failure,
                       has_user ? "a URL of etcd has a user in it, which is to be given by itself"
                                : "a URL of etcd is not of the form http://host:port or https://host:port");
}

bool etcd_open(struct etcd *etcd, const struct etcd_options *options, struct failure *failure)
{
    *etcd = (struct etcd){curl_easy_init(), json_array()};
    ASSERT(etcd->curl);
    curl_easy_setopt(etcd->curl, CURLOPT_PROXY, "");
    curl_easy_setopt(etcd->curl, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(etcd->curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
    curl_easy_setopt(etcd->curl, CURLOPT_TIMEOUT_MS, options->timeout_ms);
    curl_easy_setopt(etcd->curl, CURLOPT_MAXFILESIZE, (long)MAX_RESPONSE_BYTES);
    if (is_given(options->ca_file))
        curl_easy_setopt(etcd->curl, CURLOPT_CAINFO, options->ca_file);
    if (is_given(options->cert_file))
        curl_easy_setopt(etcd->curl, CURLOPT_SSLCERT, options->cert_file);
    if (is_given(options->key_file))
        curl_easy_setopt(etcd->curl, CURLOPT_SSLKEY, options->key_file);
    if (is_given(options->user) &&
        !(etcd->credentials = json_pack("{ssss}", "name", options->user, "password", options->password)))
        return failure_set(failure, "etcd's user needs a password, and both have to be UTF-8");

    for (const char *at = options->urls;; at += strcspn(at, ",") + 1) {
        if (!add_url(etcd, (struct bytes){at, strcspn(at, ",")}, failure))
            return false;
        if (!strchr(at, ','))
            return true;
    }
}

void etcd_close(struct etcd *etcd)
{
    curl_easy_cleanup(etcd->curl);
    curl_slist_free_all(etcd->headers);
    json_decref(etcd->urls);
    json_decref(etcd->credentials);
    *etcd = (struct etcd){0};
}

/* The response goes to a stream, so that libcurl is left with no pointer to this code. */
static json_t *post(struct etcd *etcd, const char *path, const json_t *request, long *code,
                    struct failure *failure)
{
    const char *member = json_string_value(json_array_get(etcd->urls, etcd->current));
    struct buffer url = {0};
    buffer_printf(&url, "%s/v3/%s", member, path);
    char *body = json_dumps(request, JSON_COMPACT), *text = NULL;
    size_t length = 0;
    FILE *stream = open_memstream(&text, &length);
    ASSERT(body && stream);
    curl_easy_setopt(etcd->curl, CURLOPT_URL, url.data);
    curl_easy_setopt(etcd->curl, CURLOPT_HTTPHEADER, etcd->headers);
    curl_easy_setopt(etcd->curl, CURLOPT_POSTFIELDS, body);
    curl_easy_setopt(etcd->curl, CURLOPT_WRITEDATA, stream);
    CURLcode result = curl_easy_perform(etcd->curl);
    curl_easy_getinfo(etcd->curl, CURLINFO_RESPONSE_CODE, code);
    fclose(stream);

    json_t *response = result == CURLE_OK ? json_loadb(text, length, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
    const json_t *error = json_object_get(response, "error");
    /* A stream's error, such as a keepalive's, is an object. */
    const char *message =
        json_string_value(json_is_object(error) ? json_object_get(error, "message") : error);
    if (result != CURLE_OK)
        failure_set(failure, "etcd at %s: %s", member, curl_easy_strerror(result));
    else if (message)
        failure_set(failure, "etcd at %s: %s", member, message);
    else if (!response || *code != HTTP_OK)
        failure_set(failure, "etcd at %s: HTTP %ld: %.*s", member, *code, (int)MIN(strcspn(text, "\n"), 200),
                    text);
    if (error || *code != HTTP_OK) {
        json_decref(response);
        response = NULL;
    }
    free(text);
    free(body);
    buffer_free(&url);
    return response;
}

static bool log_in(struct etcd *etcd, struct failure *failure)
{
    json_t *response = post(etcd, "auth/authenticate", etcd->credentials, &(long){0}, failure);
    const char *token = json_string_value(json_object_get(response, "token"));
    if (token) {
        struct buffer header = {0};
        buffer_printf(&header, "Authorization: %.*s", (int)strcspn(token, "\r\n"), token);
        etcd->headers = curl_slist_append(NULL, header.data);
        buffer_free(&header);
    } else if (response) {
        failure_set(failure, "etcd gave no token");
    }
    json_decref(response);
    return token;
}

static json_t *post_logged_in(struct etcd *etcd, const char *path, const json_t *request, long *code,
                              struct failure *failure)
{
    if (etcd->credentials && !etcd->headers && !log_in(etcd, failure))
        return NULL;
    json_t *response = post(etcd, path, request, code, failure);
    /* A token lapses, and so does one from before a change of rights. */
    if (!response && *code != 0) {
        curl_slist_free_all(etcd->headers);
        etcd->headers = NULL;
    }
    return response;
}

json_t *etcd_call(struct etcd *etcd, const char *path, json_t *request, struct failure *failure)
{
    long code = 0;
    json_t *response = post_logged_in(etcd, path, request, &code, failure);
    if (code == HTTP_UNAUTHORIZED && etcd->credentials)
        response = post_logged_in(etcd, path, request, &code, failure);
    if (!response)
        etcd->current = (etcd->current + 1) % json_array_size(etcd->urls);
    json_decref(request);
    return response;
}

const char *etcd_local_address(const struct etcd *etcd)
{
    char *address = NULL;
    curl_easy_getinfo(etcd->curl, CURLINFO_LOCAL_IP, &address);
    return address ? address : "";
}

json_t *etcd_bytes(struct bytes bytes)
{
    unsigned char *text = memory_allocate((bytes.length + 2) / 3 * 4 + 1);
    EVP_EncodeBlock(text, (const unsigned char *)bytes.data, (int)bytes.length);
    json_t *string = json_string((char *)text);
    memory_free(text);
    return string;
}

json_t *etcd_number(int64_t number)
{
    return json_sprintf("%" PRId64, number);
}

int64_t etcd_get_number(const json_t *object, const char *name)
{
    const char *text = json_string_value(json_object_get(object, name));
    return text ? strtoll(text, NULL, 10) : 0;
}

void etcd_get_bytes(const json_t *object, const char *name, struct buffer *bytes)
{
    const char *text = json_string_value(json_object_get(object, name));
    size_t length = text ? strlen(text) : 0;
    bytes->length = 0;
    unsigned char *to = (unsigned char *)buffer_reserve(bytes, length + 1);
    int size = length ? EVP_DecodeBlock(to, (const unsigned char *)text, (int)length) : 0;
    /* It decodes the padding too. */
    if (size > 0)
        bytes->length = (size_t)(size - (text[length - 1] == '=') - (text[length - 2] == '='));
    bytes->data[bytes->length] = '\0';
}

json_t *etcd_prefix_request(const char *prefix)
{
    char *end = bytes_duplicate(bytes_of(prefix));
    end[strlen(end) - 1]++;
    json_t *request =
        json_pack("{soso}", "key", etcd_bytes(bytes_of(prefix)), "range_end", etcd_bytes(bytes_of(end)));
    memory_free(end);
    return request;
}

json_t *etcd_is_unchanged(const char *key, int64_t revision)
{
    return json_pack("{sossssso}", "key", etcd_bytes(bytes_of(key)), "target", "MOD", "result", "EQUAL",
                     "mod_revision", etcd_number(revision));
}

json_t *etcd_put(const char *key, json_t *value, int64_t lease)
{
    char *text = json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY);
    ASSERT(text);
    json_t *put = json_pack("{s{sososo}}", "request_put", "key", etcd_bytes(bytes_of(key)), "value",
                            etcd_bytes(bytes_of(text)), "lease", etcd_number(lease));
    free(text);
    json_decref(value);
    return put;
}

json_t *etcd_delete(const char *key)
{
    return json_pack("{s{so}}", "request_delete_range", "key", etcd_bytes(bytes_of(key)));
}
