/* What a subcommand declares, and what it is given. To add one, define it and list it in main.c. */
#pragma once

#include "cli/address.h"
#include "cli/cluster_address.h"

enum {
    FLAGS_MAX = 16
};

struct flag {
    const char *name;  /* without its dashes */
    const char *value; /* how --help names the value; NULL if the flag takes none */
    const char *help;
};

struct invocation {
    const struct subcommand *subcommand;
    struct address server;
    struct cluster_address cluster;
    const char *values[FLAGS_MAX]; /* by the flag's index; NULL if absent, "" for a flag without a value */
    char **operands;
    size_t operand_count;
};

struct subcommand {
    const char *name;
    const char *synopsis;
    const char *summary;
    bool uses_server;             /* if not, the connection options are refused */
    bool options_first;           /* so that operands may start with a dash */
    bool uses_cluster;            /* the same for those that name a cluster */
    struct flag flags[FLAGS_MAX]; /* up to the first without a name */

    /* Returns only on success: see fail(). */
    void (*run)(const struct invocation *invocation);
};

/* For a flag whose value is declared as "this|that|other": the position of the word given. */
int invocation_choice(const struct invocation *invocation, int flag, int if_absent);

/* Flags whose value is a number: plain, a size such as 50mb, or a duration such as 30d. */
uint64_t invocation_count(const struct invocation *invocation, int flag, uint64_t if_absent);
uint64_t invocation_bytes(const struct invocation *invocation, int flag, uint64_t if_absent);
int64_t invocation_seconds(const struct invocation *invocation, int flag, int64_t if_absent);

extern const struct subcommand cluster_subcommand, split_subcommand, plan_subcommand;
extern const struct subcommand import_subcommand, export_subcommand, query_subcommand, analyze_subcommand,
    backup_subcommand, restore_subcommand, check_subcommand, verify_subcommand, upgrade_subcommand,
    status_subcommand, log_subcommand;
