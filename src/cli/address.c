#include "cli/address.h"

#include "base/number.h"
#include "cli/report.h"

#include <ctype.h>
#include <limits.h>
#include <stdlib.h>
#include <strings.h>

struct address address_default(void)
{
    const char *password = getenv("REDISCLI_AUTH");
    return (struct address){.host = "127.0.0.1",
                            .port = 6379,
                            .password = password && *password ? password : NULL,
                            .tls = {{"", "", ""}, {"", "", ""}, "", "", "", "", "", ""}};
}

void address_set_tls_option(struct address *address, const char *name, char *value)
{
    const struct {
        const char *name;
        char **place;
    } texts[] = {{"cacert", &address->tls.ca_cert_file}, {"cacertdir", &address->tls.ca_cert_dir},
                 {"cert", &address->tls.own.cert_file},  {"key", &address->tls.own.key_file},
                 {"tls-ciphers", &address->tls.ciphers}, {"tls-ciphersuites", &address->tls.ciphersuites}};

    for (size_t i = 0; i < COUNT_OF(texts); i++) {
        if (strcmp(name, texts[i].name) == 0)
            *texts[i].place = value;
    }
    if (strcmp(name, "sni") == 0)
        address->server_name = value;
    address->is_insecure |= strcmp(name, "insecure") == 0;
    address->uses_tls |= strcmp(name, "tls") == 0;
    address->has_tls_options = true;
}

static int read_number(const char *what, const char *text, int lowest, int highest)
{
    int64_t number;
    if (!bytes_to_i64(bytes_of(text), &number) || number < lowest || number > highest)
        fail_usage("the %s must be a number from %d to %d", what, lowest, highest);
    return (int)number;
}

void address_set_port(struct address *address, const char *text)
{
    address->port = read_number("port", text, 1, UINT16_MAX);
}

void address_set_database(struct address *address, const char *text)
{
    address->database = read_number("database", text, 0, INT_MAX);
}

/* Ends a string at `separator` and returns what followed it, or NULL if there is no separator. */
static char *cut(char *separator)
{
    if (!separator)
        return NULL;
    *separator = '\0';
    return separator + 1;
}

static const char *percent_decode(char *text)
{
    char *to = text;
    for (const char *from = text; *from; from++) {
        if (*from != '%') {
            *to++ = *from;
            continue;
        }
        if (!isxdigit((unsigned char)from[1]) || !isxdigit((unsigned char)from[2]))
            fail_usage("a %% in a URI must be written %%25");
        *to++ = (char)strtol((char[]){from[1], from[2], '\0'}, NULL, 16);
        from += 2;
    }
    *to = '\0';
    return text;
}

static void set_login(struct address *address, char *login)
{
    char *password = cut(strchr(login, ':'));
    if (password && *login)
        address->user = percent_decode(login);
    address->password = percent_decode(password ? password : login);
}

void address_set_uri(struct address *address, char *uri)
{
    char *login = cut(strstr(uri, "://"));
    if (!login || (strcasecmp(uri, "redis") != 0 && strcasecmp(uri, "rediss") != 0))
        fail_usage("a URI starts with redis://, or for TLS with rediss://");
    address->uses_tls |= strcasecmp(uri, "rediss") == 0;
    address->has_scheme = true;
    login += strlen("//");

    char *host = cut(strrchr(login, '@'));
    if (host)
        set_login(address, login);
    else
        host = login;

    const char *database = cut(strchr(host, '/'));
    if (database && *database)
        address_set_database(address, database);

    /* An IPv6 address is in brackets because it holds colons. */
    char *after_brackets = *host == '[' ? cut(strchr(++host, ']')) : NULL;
    const char *port = cut(strchr(after_brackets ? after_brackets : host, ':'));
    if (port)
        address_set_port(address, port);
    if (*host)
        address->host = host;
}
