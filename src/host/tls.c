#include "base/tls.h"

#include "base/bytes.h"
#include "base/memory.h"

#include <arpa/inet.h>
#include <errno.h>
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <poll.h>
#include <pthread.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum {
    /* What one call may read beyond what it is to return, so that a peer cannot keep it busy with records
     * that hold no data. */
    SPARE_BYTES = 64 * 1024
};

struct tls {
    SSL *ssl;
    int fd;
    int socket_error;
    bool drained; /* the last read emptied the socket */
    bool ended;
    size_t allowance; /* of bytes to read in this call */
    const char *fault;
};

/* Always false. The first error in OpenSSL's queue is the cause of the others. */
static bool refuse(struct failure *failure, const char *what, const char *value)
{
    unsigned long error = ERR_get_error();
    const char *reason =
        ERR_SYSTEM_ERROR(error) ? strerror(ERR_GET_REASON(error)) : ERR_reason_error_string(error);
    ERR_clear_error();
    return failure_set(failure, "%s %s cannot be used: %s", what, value, reason ? reason : "it is not valid");
}

static bool set_protocols(SSL_CTX *context, const char *list, struct failure *failure)
{
    static const struct {
        const char *name;
        int version;
        uint64_t off;
    } protocols[] = {{"TLSv1", TLS1_VERSION, SSL_OP_NO_TLSv1},
                     {"TLSv1.1", TLS1_1_VERSION, SSL_OP_NO_TLSv1_1},
                     {"TLSv1.2", TLS1_2_VERSION, SSL_OP_NO_TLSv1_2},
                     {"TLSv1.3", TLS1_3_VERSION, SSL_OP_NO_TLSv1_3}};

    uint64_t off = SSL_OP_NO_SSL_MASK;
    int oldest = TLS1_3_VERSION;
    for (const char *at = list[strspn(list, " ")] ? list : "TLSv1.2 TLSv1.3"; *(at += strspn(at, " "));) {
        struct bytes word = {at, strcspn(at, " ")};
        size_t i = 0;
        while (i < COUNT_OF(protocols) && !bytes_is(word, protocols[i].name))
            i++;
        if (i == COUNT_OF(protocols))
            return failure_set(failure, "the protocols are TLSv1, TLSv1.1, TLSv1.2 and TLSv1.3");
        off &= ~protocols[i].off;
        oldest = MIN(oldest, protocols[i].version);
        at += word.length;
    }
    SSL_CTX_set_options(context, off);
    SSL_CTX_set_min_proto_version(context, oldest);
    return true;
}

static bool set_identity(SSL_CTX *context, const struct tls_identity *identity, struct failure *failure)
{
    if (!identity->cert_file[0] || !identity->key_file[0])
        return failure_set(failure, "both a certificate file and a key file are needed");
    if (SSL_CTX_use_certificate_chain_file(context, identity->cert_file) != 1)
        return refuse(failure, "the certificate", identity->cert_file);
    /* Even an empty password keeps OpenSSL from asking at the terminal. */
    SSL_CTX_set_default_passwd_cb_userdata(context, identity->key_file_pass);
    bool valid = SSL_CTX_use_PrivateKey_file(context, identity->key_file, SSL_FILETYPE_PEM) == 1 &&
                 SSL_CTX_check_private_key(context) == 1;
    SSL_CTX_set_default_passwd_cb_userdata(context, NULL);
    return valid || refuse(failure, "the key", identity->key_file);
}

static bool set_trust(SSL_CTX *context, const struct tls_options *options, struct failure *failure)
{
    const char *file = options->ca_cert_file, *folder = options->ca_cert_dir;
    if (file[0] && SSL_CTX_load_verify_file(context, file) != 1)
        return refuse(failure, "the CA file", file);
    if (folder[0] && access(folder, X_OK) != 0)
        return failure_set_errno(failure, errno, "the CA folder %s cannot be used", folder);
    return !folder[0] || SSL_CTX_load_verify_dir(context, folder) == 1 ||
           refuse(failure, "the CA folder", folder);
}

static bool set_ciphers(SSL_CTX *context, const struct tls_options *options, struct failure *failure)
{
    if (options->ciphers[0] && SSL_CTX_set_cipher_list(context, options->ciphers) != 1)
        return refuse(failure, "the ciphers", options->ciphers);
    return !options->ciphersuites[0] || SSL_CTX_set_ciphersuites(context, options->ciphersuites) == 1 ||
           refuse(failure, "the ciphersuites", options->ciphersuites);
}

static bool set_dh_parameters(SSL_CTX *context, const char *path, struct failure *failure)
{
    if (!path[0])
        return SSL_CTX_set_dh_auto(context, 1);
    BIO *file = BIO_new_file(path, "r");
    EVP_PKEY *parameters = file ? PEM_read_bio_Parameters(file, NULL) : NULL;
    BIO_free(file);
    if (parameters && SSL_CTX_set0_tmp_dh_pkey(context, parameters) == 1)
        return true;
    EVP_PKEY_free(parameters);
    return refuse(failure, "the DH parameters", path);
}

static bool has_authority(const struct tls_options *options)
{
    return options->ca_cert_file[0] || options->ca_cert_dir[0];
}

static bool prepare_to_accept(SSL_CTX *context, const struct tls_options *options, struct failure *failure)
{
    static const int modes[] = {[TLS_CLIENTS_MUST] = SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
                                [TLS_CLIENTS_MAY] = SSL_VERIFY_PEER,
                                [TLS_CLIENTS_UNASKED] = SSL_VERIFY_NONE};

    SSL_CTX_set_verify(context, modes[options->auth_clients], NULL);
    SSL_CTX_set_session_id_context(context, (const unsigned char *)"suanpan", 7);
    SSL_CTX_sess_set_cache_size(context, options->session_cache_size);
    SSL_CTX_set_timeout(context, options->session_cache_timeout);
    if (!options->session_caching) {
        SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
        SSL_CTX_set_options(context, SSL_OP_NO_TICKET);
        SSL_CTX_set_num_tickets(context, 0);
    }
    if (options->prefer_server_ciphers)
        SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE);
    return set_identity(context, &options->own, failure) &&
           set_dh_parameters(context, options->dh_params_file, failure) &&
           (options->auth_clients == TLS_CLIENTS_UNASKED || has_authority(options) ||
            failure_set(failure, "tls-auth-clients needs tls-ca-cert-file or tls-ca-cert-dir"));
}

static bool prepare_to_connect(SSL_CTX *context, const struct tls_options *options, struct failure *failure)
{
    bool has_second = options->client.cert_file[0] || options->client.key_file[0];
    const struct tls_identity *identity = has_second ? &options->client : &options->own;
    if (!has_authority(options))
        SSL_CTX_set_default_verify_paths(context);
    return (!identity->cert_file[0] && !identity->key_file[0]) || set_identity(context, identity, failure);
}

struct tls_context *tls_context_create(const struct tls_options *options, bool accepts,
                                       struct failure *failure)
{
    ERR_clear_error();
    SSL_CTX *context = SSL_CTX_new(accepts ? TLS_server_method() : TLS_client_method());
    if (!context) {
        refuse(failure, "OpenSSL", OpenSSL_version(OPENSSL_VERSION_STRING));
        return NULL;
    }
    /* Requests and replies say where they end, so a cut shows without TLS's own goodbye. */
    SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
    SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_ACCEPT_MOVING_WRITE_BUFFER |
                                  SSL_MODE_RELEASE_BUFFERS);
    SSL_CTX_set_read_ahead(context, 1);
    if (set_protocols(context, options->protocols, failure) && set_ciphers(context, options, failure) &&
        set_trust(context, options, failure) &&
        (accepts ? prepare_to_accept : prepare_to_connect)(context, options, failure))
        return (struct tls_context *)context;
    SSL_CTX_free(context);
    return NULL;
}

void tls_context_free(struct tls_context *context)
{
    SSL_CTX_free((SSL_CTX *)context);
}

int64_t tls_context_expiry(const struct tls_context *context)
{
    const X509 *certificate = SSL_CTX_get0_certificate((const SSL_CTX *)context);
    struct tm end;
    return certificate && ASN1_TIME_to_tm(X509_get0_notAfter(certificate), &end) == 1 ? timegm(&end) : 0;
}

/* The socket, as OpenSSL sees it. Its own kind would raise SIGPIPE, and hides when the socket is empty. */

static int read_socket(BIO *bio, char *to, int size)
{
    struct tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    if (tls->drained || tls->allowance == 0) {
        BIO_set_retry_read(bio);
        return -1;
    }
    ssize_t count = recv(tls->fd, to, (size_t)size, MSG_DONTWAIT);
    tls->drained = count < size;
    tls->ended |= count == 0;
    tls->allowance -= MIN(tls->allowance, (size_t)MAX(count, 0));
    if (count < 0 && errno == EAGAIN)
        BIO_set_retry_read(bio);
    else if (count < 0)
        tls->socket_error = errno;
    return (int)count;
}

static int write_socket(BIO *bio, const char *from, int size)
{
    struct tls *tls = BIO_get_data(bio);
    BIO_clear_retry_flags(bio);
    ssize_t count = send(tls->fd, from, (size_t)size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count < 0 && errno == EAGAIN)
        BIO_set_retry_write(bio);
    else if (count < 0)
        tls->socket_error = errno;
    return (int)count;
}

static long control_socket(BIO *bio, int command, long number, void *pointer)
{
    (void)number, (void)pointer;
    const struct tls *tls = BIO_get_data(bio);
    return command == BIO_CTRL_FLUSH || (command == BIO_CTRL_EOF && tls->ended);
}

static BIO_METHOD *socket_method;

static void make_socket_method(void)
{
    socket_method = BIO_meth_new(BIO_get_new_index() | BIO_TYPE_SOURCE_SINK, "socket");
    ASSERT(socket_method && BIO_meth_set_read(socket_method, read_socket) &&
           BIO_meth_set_write(socket_method, write_socket) &&
           BIO_meth_set_ctrl(socket_method, control_socket));
}

static struct tls *open_session(struct tls_context *context, int fd)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_socket_method);
    struct tls *tls = memory_allocate(sizeof *tls);
    *tls = (struct tls){SSL_new((SSL_CTX *)context), fd};
    BIO *bio = BIO_new(socket_method);
    ASSERT(tls->ssl && bio);
    BIO_set_data(bio, tls);
    BIO_set_init(bio, 1);
    SSL_set_bio(tls->ssl, bio, bio);
    return tls;
}

struct tls *tls_accept(struct tls_context *context, int fd)
{
    struct tls *tls = open_session(context, fd);
    SSL_set_accept_state(tls->ssl);
    return tls;
}

struct tls *tls_connect(struct tls_context *context, int fd, const char *name, enum tls_check check)
{
    struct tls *tls = open_session(context, fd);
    SSL_set_connect_state(tls->ssl);
    SSL_set_verify(tls->ssl, check == TLS_ANY ? SSL_VERIFY_NONE : SSL_VERIFY_PEER, NULL);
    struct in6_addr address;
    if (inet_pton(AF_INET, name, &address) != 1 && inet_pton(AF_INET6, name, &address) != 1)
        SSL_set_tlsext_host_name(tls->ssl, name);
    if (check == TLS_TRUSTED_FOR_NAME && (!name[0] || SSL_set1_host(tls->ssl, name) != 1))
        tls->fault = "the server's name is not valid";
    return tls;
}

static void begin_call(struct tls *tls, size_t size)
{
    ERR_clear_error();
    tls->drained = false;
    tls->allowance = size + SPARE_BYTES;
}

void tls_close(struct tls *tls)
{
    if (!tls)
        return;
    if (!tls->fault && SSL_is_init_finished(tls->ssl))
        SSL_shutdown(tls->ssl);
    SSL_free(tls->ssl);
    memory_free(tls);
}

/* For a call that has not succeeded: the events that it waits for, 0 at the peer's end, or -1. */
static int hindrance(struct tls *tls, int result)
{
    int error = SSL_get_error(tls->ssl, result);
    if (error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE)
        return error == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT;
    if (error == SSL_ERROR_ZERO_RETURN && SSL_is_init_finished(tls->ssl) && !tls->socket_error)
        return 0;
    long verdict = SSL_get_verify_result(tls->ssl);
    const char *reason = ERR_reason_error_string(ERR_peek_error());
    tls->fault = tls->socket_error      ? strerrordesc_np(tls->socket_error)
                 : !reason              ? "the peer closed the connection"
                 : verdict != X509_V_OK ? X509_verify_cert_error_string(verdict)
                                        : reason;
    return -1;
}

int tls_shake_hands(struct tls *tls)
{
    if (tls->fault)
        return -1;
    begin_call(tls, 0);
    int result = SSL_do_handshake(tls->ssl);
    int awaited = result == 1 ? 0 : hindrance(tls, result);
    return tls->fault ? -1 : awaited;
}

ssize_t tls_receive(struct tls *tls, void *to, size_t size, bool *more)
{
    size_t done = 0, count;
    int awaited = tls->fault ? -1 : POLLIN;
    begin_call(tls, size);
    while (!tls->fault && done < size) {
        int result = SSL_read_ex(tls->ssl, (char *)to + done, size - done, &count);
        if (result != 1) {
            awaited = hindrance(tls, result);
            break;
        }
        done += count;
    }
    /* An end or a fault that comes after data is for the next call. */
    *more = awaited <= 0 ? done > 0 : done == size || tls->allowance == 0;
    if (done > 0 || awaited == 0)
        return (ssize_t)done;
    errno = awaited > 0 ? EAGAIN : EPROTO;
    return -1;
}

ssize_t tls_send(struct tls *tls, const void *from, size_t size)
{
    size_t done = 0, count;
    int awaited = tls->fault ? -1 : POLLOUT;
    begin_call(tls, 0);
    while (!tls->fault && done < size) {
        int result = SSL_write_ex(tls->ssl, (const char *)from + done, size - done, &count);
        if (result != 1) {
            awaited = hindrance(tls, result);
            break;
        }
        done += count;
    }
    if (done > 0 && awaited > 0)
        return (ssize_t)done;
    errno = awaited > 0 ? EAGAIN : EPROTO;
    return -1;
}

const char *tls_fault(const struct tls *tls)
{
    return tls ? tls->fault : NULL;
}
