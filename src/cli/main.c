/* The operator's tool: reads the command line and runs one subcommand. */
#include "base/settings.h"
#include "cli/report.h"
#include "cli/subcommand.h"

#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

static const struct subcommand *const subcommands[] = {
    &import_subcommand,  &export_subcommand,  &query_subcommand,  &analyze_subcommand, &backup_subcommand,
    &restore_subcommand, &check_subcommand,   &verify_subcommand, &upgrade_subcommand, &status_subcommand,
    &log_subcommand,     &cluster_subcommand, &split_subcommand,  &plan_subcommand,
};

enum {
    ETCD_TIMEOUT_MS = 2000
};

enum {
    OPTION_HELP = 256,
    OPTION_VERSION,
    OPTION_USER,
    OPTION_TLS,
    OPTION_ETCD,
    OPTION_CLUSTER_NAME,
    OPTION_ETCD_USER,
    OPTION_ETCD_CACERT,
    OPTION_ETCD_CERT,
    OPTION_ETCD_KEY,
    OPTION_FIRST_FLAG,
};

static const struct option common_options[] = {
    {"help", no_argument, NULL, OPTION_HELP},
    {"version", no_argument, NULL, OPTION_VERSION},
    {"user", required_argument, NULL, OPTION_USER},
    {"pass", required_argument, NULL, 'a'},
    {"etcd", required_argument, NULL, OPTION_ETCD},
    {"cluster-name", required_argument, NULL, OPTION_CLUSTER_NAME},
    {"etcd-user", required_argument, NULL, OPTION_ETCD_USER},
    {"etcd-cacert", required_argument, NULL, OPTION_ETCD_CACERT},
    {"etcd-cert", required_argument, NULL, OPTION_ETCD_CERT},
    {"etcd-key", required_argument, NULL, OPTION_ETCD_KEY},
    {"tls", no_argument, NULL, OPTION_TLS},
    {"insecure", no_argument, NULL, OPTION_TLS},
    {"sni", required_argument, NULL, OPTION_TLS},
    {"cacert", required_argument, NULL, OPTION_TLS},
    {"cacertdir", required_argument, NULL, OPTION_TLS},
    {"cert", required_argument, NULL, OPTION_TLS},
    {"key", required_argument, NULL, OPTION_TLS},
    {"tls-ciphers", required_argument, NULL, OPTION_TLS},
    {"tls-ciphersuites", required_argument, NULL, OPTION_TLS},
};

static const char connection_help[] =
    "\nConnection, before or after the subcommand:\n"
    "  -h HOST        default 127.0.0.1\n"
    "  -p PORT        default 6379\n"
    "  -s SOCKET      a Unix socket, in place of host and port\n"
    "  -n DATABASE    default 0\n"
    "  -a PASSWORD    or set REDISCLI_AUTH, which other users cannot see\n"
    "  --user NAME    the user that the password belongs to\n"
    "  -u URI         redis[s]://[[USER:]PASSWORD@]HOST[:PORT][/DATABASE]\n"
    "  --tls          with --cacert FILE, --cacertdir FOLDER, --cert FILE,\n"
    "                 --key FILE, --sni NAME, --insecure, --tls-ciphers LIST\n"
    "                 and --tls-ciphersuites LIST\n";

static const char cluster_help[] = "\nA cluster:\n"
                                   "  --etcd URL[,URL...]  its etcd\n"
                                   "  --cluster-name NAME  default suanpan\n"
                                   "  --etcd-user NAME     with the password in ETCDCTL_PASSWORD\n"
                                   "  --etcd-cacert FILE, --etcd-cert FILE, --etcd-key FILE   for https\n";

static void print_overview(void)
{
    puts("Usage: suanpan SUBCOMMAND [OPTION...]\n       suanpan [SUBCOMMAND] --help\n       suanpan "
         "--version\n"
         "\nSubcommands:");
    for (size_t i = 0; i < COUNT_OF(subcommands); i++)
        printf("  %-14s %s\n", subcommands[i]->name, subcommands[i]->summary);
    fputs(connection_help, stdout);
}

static size_t count_flags(const struct subcommand *subcommand)
{
    size_t count = 0;
    while (subcommand && count < FLAGS_MAX && subcommand->flags[count].name)
        count++;
    return count;
}

static void print_help(const struct subcommand *subcommand)
{
    printf("Usage: suanpan %s %s\n%s\n\n", subcommand->name, subcommand->synopsis, subcommand->summary);
    for (size_t i = 0; i < count_flags(subcommand); i++) {
        const struct flag *flag = &subcommand->flags[i];
        int width = printf("  --%s %s", flag->name, flag->value ? flag->value : "");
        printf("%*s%s\n", MAX(34 - width, 1), "", flag->help);
    }
    if (subcommand->uses_server)
        fputs(connection_help, stdout);
    if (subcommand->uses_cluster)
        fputs(cluster_help, stdout);
}

static void set_connection_option(struct address *server, int option, char *value)
{
    server->given = true;
    switch (option) {
    case 'h':
        server->host = value;
        break;
    case 'p':
        address_set_port(server, value);
        break;
    case 's':
        server->socket_path = value;
        break;
    case 'n':
        address_set_database(server, value);
        break;
    case 'a':
        server->password = value;
        break;
    case 'u':
        address_set_uri(server, value);
        break;
    default:
        ASSERT(option == OPTION_USER);
        server->user = value;
    }
}

static void set_cluster_option(struct cluster_address *cluster, int option, const char *value)
{
    struct etcd_options *etcd = &cluster->etcd;
    const char **places[] = {&etcd->urls,    &cluster->name,   &etcd->user,
                             &etcd->ca_file, &etcd->cert_file, &etcd->key_file};
    *places[option - OPTION_ETCD] = value;
    cluster->given = true;
}

static void take_option(struct invocation *invocation, int option, const char *long_name)
{
    if (option == '?') {
        fail_usage("the command line was not understood");
    } else if (option == OPTION_VERSION) {
        puts("suanpan " SUANPAN_VERSION);
        exit(0);
    } else if (option == OPTION_HELP) {
        if (invocation->subcommand)
            print_help(invocation->subcommand);
        else
            print_overview();
        exit(0);
    } else if (option >= OPTION_ETCD && option <= OPTION_ETCD_KEY) {
        set_cluster_option(&invocation->cluster, option, optarg);
    } else if (option >= OPTION_FIRST_FLAG) {
        int flag = option - OPTION_FIRST_FLAG;
        ASSERT(invocation->subcommand);
        if (invocation->values[flag])
            fail_usage("--%s is given twice", invocation->subcommand->flags[flag].name);
        invocation->values[flag] = optarg ? optarg : "";
    } else if (option == OPTION_TLS) {
        invocation->server.given = true;
        address_set_tls_option(&invocation->server, long_name, optarg);
    } else {
        set_connection_option(&invocation->server, option, optarg);
    }
}

/* Until the subcommand is known, stops at the first word that is no option. */
static void read_options(struct invocation *invocation, int count, char **words)
{
    const struct subcommand *subcommand = invocation->subcommand;
    struct option options[COUNT_OF(common_options) + FLAGS_MAX + 1] = {0};
    /* Of two with one name, such as --key, the first counts. */
    memcpy(options + count_flags(subcommand), common_options, sizeof common_options);
    for (size_t i = 0; i < count_flags(subcommand); i++) {
        const struct flag *flag = &subcommand->flags[i];
        options[i] = (struct option){flag->name, flag->value ? required_argument : no_argument, NULL,
                                     OPTION_FIRST_FLAG + (int)i};
    }

    const char *letters = subcommand && !subcommand->options_first ? "h:p:s:n:a:u:" : "+h:p:s:n:a:u:";
    optind = 0;
    for (int option, index = 0; (option = getopt_long(count, words, letters, options, &index)) != -1;)
        take_option(invocation, option, options[index].name);
    invocation->operands = words + optind;
    invocation->operand_count = (size_t)(count - optind);
}

static const struct subcommand *find_subcommand(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(subcommands); i++) {
        if (strcmp(subcommands[i]->name, name) == 0)
            return subcommands[i];
    }
    fail_usage("there is no subcommand %s", show(bytes_of(name)).text);
}

int invocation_choice(const struct invocation *invocation, int flag, int if_absent)
{
    const struct flag *declared = &invocation->subcommand->flags[flag];
    const char *given = invocation->values[flag];
    if (!given)
        return if_absent;

    const char *word = declared->value;
    for (int position = 0; *word; position++) {
        size_t length = strcspn(word, "|");
        if (bytes_is((struct bytes){word, length}, given))
            return position;
        word += length + (word[length] == '|');
    }
    fail_usage("--%s takes %s, not %s", declared->name, declared->value, show(bytes_of(given)).text);
}

/* By the rules of the server's settings, one of whose members lends its room. */
static int64_t read_number(const struct invocation *invocation, int flag, enum setting_type type,
                           int64_t most)
{
    const struct setting setting = {.type = type, .offset = offsetof(struct settings, port), .most = most};
    struct settings room;
    struct failure failure;
    struct bytes given = bytes_of(invocation->values[flag]);
    if (!setting_set(&setting, &room, given, &failure))
        fail_usage("--%s %s: %s", invocation->subcommand->flags[flag].name, show(given).text,
                   failure.message);
    return room.port;
}

uint64_t invocation_count(const struct invocation *invocation, int flag, uint64_t if_absent)
{
    return invocation->values[flag] ? (uint64_t)read_number(invocation, flag, SETTING_INTEGER, INT64_MAX)
                                    : if_absent;
}

uint64_t invocation_bytes(const struct invocation *invocation, int flag, uint64_t if_absent)
{
    return invocation->values[flag] ? (uint64_t)read_number(invocation, flag, SETTING_SIZE, INT64_MAX)
                                    : if_absent;
}

int64_t invocation_seconds(const struct invocation *invocation, int flag, int64_t if_absent)
{
    return invocation->values[flag] ? read_number(invocation, flag, SETTING_DURATION, INT64_MAX / 1000)
                                    : if_absent;
}

int main(int argc, char **argv)
{
    struct invocation invocation = {
        .server = address_default(),
        .cluster = {{.password = getenv("ETCDCTL_PASSWORD"), .timeout_ms = ETCD_TIMEOUT_MS}, "suanpan"}};
    read_options(&invocation, argc, argv);
    if (invocation.operand_count == 0)
        fail_usage("name a subcommand");

    invocation.subcommand = find_subcommand(invocation.operands[0]);
    read_options(&invocation, (int)invocation.operand_count, invocation.operands);
    if (invocation.server.given && !invocation.subcommand->uses_server)
        fail_usage("%s does not connect to a server", invocation.subcommand->name);
    if (invocation.cluster.given && !invocation.subcommand->uses_cluster)
        fail_usage("%s does not work on a cluster", invocation.subcommand->name);
    if (invocation.cluster.given && !invocation.cluster.etcd.urls)
        fail_usage("a cluster is named by --etcd URL");

    invocation.subcommand->run(&invocation);
    return 0;
}
