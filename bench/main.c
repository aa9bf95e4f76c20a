/* suanpan-load: loads data into a Redis-protocol server, or measures its throughput and latency. */
#include "base/number.h"
#include "chance.h"
#include "traffic.h"

#include <err.h>
#include <getopt.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static const char usage[] =
    "Usage: suanpan-load [OPTION]... COMMAND\n"
    "Sends COMMAND to a server on loopback again and again, and prints one line of JSON. For example:\n"
    "  suanpan-load --load 'SET post:{id} {count}'\n"
    "  suanpan-load -P 64 -s 5 'MGET {repeat:20} post:{id}'\n"
    "  suanpan-load -P 20 'MULTI ; INCR post:{id} ; EXEC'\n"
    "\nData:\n"
    "  --rows N          how many ids {id} covers (10000000)\n"
    "  --ids N           how many ids members are drawn from (as --rows)\n"
    "  --shape NAME      steady (the default), weibo, snowflake, dense or random\n"
    "  --csv FILE        repeat this file of integers at shifted ids; its first column is the id\n"
    "  --order NAME      issued, nearly, shuffled (the default; each row once a pass), random, or\n"
    "                    skewed (Zipf's law)\n"
    "  --seed N          for everything that is random (1)\n"
    "  --ahead N         render a cycle of N requests first (enough for every row, and for a million ids\n"
    "                    if 256 MB hold them); 0 renders while sending\n"
    "  --load            each row once: defaults become --order issued --ahead 0 -c 1, in long pipelines\n"
    "  --stdin           print 'ready', then make one run for each line of run options that is read\n"
    "\nRun:\n"
    "  -p, --port N         (6379)\n"
    "  -c, --connections N  (50)\n"
    "  -P, --pipeline N     requests in a batch (1)\n"
    "  -s, --seconds S      stop after this long (1, unless -n is given); 0 waits for SIGINT\n"
    "  -n, --requests N     stop after this many\n"
    "  -r, --rate N         send this many a second; '-c 1 -r 5000 PING' probes for stalls\n"
    "  --from N             begin at this request of the cycle (where the last run ended)\n"
    "  --tls                connect by TLS, and accept any certificate\n"
    "  --resp3              begin each connection with HELLO 3\n"
    "  --pid N              also measure the processor time of this process, the server\n"
    "  --allow-nil          do not fail at a nil or an empty array\n"
    "  --allow-shed         count OVERLOADED errors; any other error reply always fails\n"
    "\nPlaceholders:\n";

enum {
    MAX_LINE_WORDS = 32,
    LEAST_CYCLE_IDS = 1000000,
    AMPLE_CYCLE_SIZE = 256 << 20,
    LOAD_BATCH_IDS = 1000,
    /* Options from here on describe the data, and cannot change between runs. */
    OPTION_ROWS = 256,
    OPTION_IDS,
    OPTION_SHAPE,
    OPTION_CSV,
    OPTION_ORDER,
    OPTION_SEED,
    OPTION_AHEAD,
    OPTION_LOAD,
    OPTION_STDIN,
};

static const struct option long_options[] = {
    {"rows", required_argument, NULL, OPTION_ROWS},
    {"ids", required_argument, NULL, OPTION_IDS},
    {"shape", required_argument, NULL, OPTION_SHAPE},
    {"csv", required_argument, NULL, OPTION_CSV},
    {"order", required_argument, NULL, OPTION_ORDER},
    {"seed", required_argument, NULL, OPTION_SEED},
    {"ahead", required_argument, NULL, OPTION_AHEAD},
    {"load", no_argument, NULL, OPTION_LOAD},
    {"stdin", no_argument, NULL, OPTION_STDIN},
    {"port", required_argument, NULL, 'p'},
    {"connections", required_argument, NULL, 'c'},
    {"pipeline", required_argument, NULL, 'P'},
    {"seconds", required_argument, NULL, 's'},
    {"requests", required_argument, NULL, 'n'},
    {"rate", required_argument, NULL, 'r'},
    {"from", required_argument, NULL, 'f'},
    {"tls", no_argument, NULL, 't'},
    {"resp3", no_argument, NULL, '3'},
    {"pid", required_argument, NULL, 'i'},
    {"allow-nil", no_argument, NULL, 'a'},
    {"allow-shed", no_argument, NULL, 'o'},
    {"help", no_argument, NULL, 'h'},
    {0},
};

static const char *const shape_names[] = {"steady", "weibo", "snowflake", "dense", "random", NULL};
static const char *const order_names[] = {"issued", "nearly", "shuffled", "random", "skewed", NULL};

/* An option that was not given, where 0 has a meaning. */
static const uint64_t UNSET = UINT64_MAX;

struct options {
    uint64_t rows, ids, shape, order, seed, ahead, from;
    const char *csv;
    bool load, from_stdin, timed;
    struct traffic_plan plan;
};

static volatile sig_atomic_t interrupted;

static void interrupt(int signal_number)
{
    (void)signal_number;
    interrupted = true;
}

static uint64_t parse_number(const char *name, uint64_t least, uint64_t most)
{
    uint64_t value;
    if (!digits_to_u64(bytes_of(optarg), &value) || value < least || value > most)
        errx(EXIT_FAILURE, "--%s takes a number from %lu to %lu, not '%s'", name, least, most, optarg);
    return value;
}

static double parse_seconds(void)
{
    char *end;
    double seconds = strtod(optarg, &end);
    if (end == optarg || *end || !isfinite(seconds) || seconds < 0)
        errx(EXIT_FAILURE, "'%s' is not a number of seconds", optarg);
    return seconds;
}

static uint64_t parse_choice(const char *name, const char *const *choices)
{
    for (uint64_t index = 0; choices[index]; index++)
        if (strcmp(optarg, choices[index]) == 0)
            return index;
    errx(EXIT_FAILURE, "there is no --%s named '%s'; see --help", name, optarg);
}

static void set_data_option(struct options *options, int option)
{
    switch (option) {
    case OPTION_ROWS:
        options->rows = parse_number("rows", 1, UINT32_MAX);
        break;
    case OPTION_IDS:
        options->ids = parse_number("ids", 1, UINT32_MAX);
        break;
    case OPTION_SHAPE:
        options->shape = parse_choice("shape", shape_names);
        break;
    case OPTION_CSV:
        options->csv = optarg;
        break;
    case OPTION_ORDER:
        options->order = parse_choice("order", order_names);
        break;
    case OPTION_SEED:
        options->seed = parse_number("seed", 0, UINT64_MAX);
        break;
    case OPTION_AHEAD:
        options->ahead = parse_number("ahead", 0, UINT32_MAX);
        break;
    case OPTION_LOAD:
        options->load = true;
        break;
    default:
        options->from_stdin = true;
    }
}

static void set_run_option(struct options *options, int option)
{
    struct traffic_plan *plan = &options->plan;
    switch (option) {
    case 'p':
        plan->port = parse_number("port", 1, UINT16_MAX);
        break;
    case 'c':
        plan->connections = parse_number("connections", 1, UINT16_MAX);
        break;
    case 'P':
        plan->pipeline = parse_number("pipeline", 1, 1000000);
        break;
    case 's':
        plan->seconds = parse_seconds();
        options->timed = true;
        break;
    case 'n':
        plan->requests = parse_number("requests", 1, INT64_MAX);
        break;
    case 'r':
        plan->rate = parse_number("rate", 1, UINT32_MAX);
        break;
    case 'f':
        options->from = parse_number("from", 0, INT64_MAX);
        break;
    case 't':
        plan->tls = true;
        break;
    case '3':
        plan->resp3 = true;
        break;
    case 'i':
        plan->server_pid = parse_number("pid", 1, INT32_MAX);
        break;
    case 'o':
        plan->allow_shed = true;
        break;
    case 'a':
        plan->allow_nil = true;
        break;
    case 'h':
        printf("%s%s", usage, recipe_help);
        exit(EXIT_SUCCESS);
    default:
        exit(EXIT_FAILURE); /* getopt_long has said why */
    }
}

/* Returns how many words are not options; they are moved to the end. */
static int parse_options(struct options *options, int count, char **words, bool with_data)
{
    optind = 0;
    for (int option; (option = getopt_long(count, words, "p:c:P:s:n:r:h", long_options, NULL)) != -1;) {
        if (option < OPTION_ROWS)
            set_run_option(options, option);
        else if (with_data)
            set_data_option(options, option);
        else
            errx(EXIT_FAILURE, "the data cannot change between runs");
    }
    return count - optind;
}

static struct ids make_ids(const struct options *options)
{
    size_t count = options->ids ? options->ids : options->rows;
    if (count < options->rows)
        errx(EXIT_FAILURE, "--ids cannot be fewer than --rows");
    if (options->csv && options->shape != UNSET)
        errx(EXIT_FAILURE, "give --csv or --shape, not both");
    if (options->csv)
        return ids_from_csv(options->csv, count);
    return ids_generate(options->shape == UNSET ? SHAPE_STEADY : options->shape, count, options->seed);
}

/* How many requests use `rows` rows. */
static uint64_t requests_for(const struct recipe *recipe, uint64_t rows)
{
    uint64_t each = MAX(recipe_rows_per_request(recipe), 1);
    return (rows + each - 1) / each;
}

static struct requests render_ahead(const struct options *options, struct recipe *recipe)
{
    struct requests requests = {recipe};
    if (options->ahead != UNSET) {
        requests_render(&requests, options->ahead, SIZE_MAX);
    } else if (!options->load) {
        if (recipe_rows_per_request(recipe))
            requests_render(&requests, requests_for(recipe, options->rows), SIZE_MAX);
        requests_render(&requests, requests_for(recipe, LEAST_CYCLE_IDS), AMPLE_CYCLE_SIZE);
    }
    return requests;
}

static void print_result(const struct traffic_result *result)
{
    const struct latency *latency = &result->latency;
    double seconds = (double)result->elapsed_ns / 1e9;
    printf("{\"requests\": %lu, \"shed\": %lu, \"seconds\": %.6f, \"per_second\": %.0f, \"load_busy\": %.3f, "
           "\"server_cpu_seconds\": %.6f, \"p50_ms\": %.4f, \"p99_ms\": %.4f, \"p999_ms\": %.4f, "
           "\"worst_ms\": %.4f}\n",
           result->requests, result->shed, seconds, (double)result->requests / seconds,
           (double)result->cpu_ns / (double)result->elapsed_ns, (double)result->server_cpu_ns / 1e9,
           (double)latency_quantile_ns(latency, 0.5) / 1e6, (double)latency_quantile_ns(latency, 0.99) / 1e6,
           (double)latency_quantile_ns(latency, 0.999) / 1e6, (double)latency->worst_ns / 1e6);
}

static void run(const struct options *options, struct requests *requests)
{
    struct traffic_plan plan = options->plan;
    if (!plan.connections)
        plan.connections = options->load ? 1 : 50;
    if (!plan.pipeline)
        plan.pipeline = options->load ? requests_for(requests->recipe, LOAD_BATCH_IDS) : 1;
    if (!plan.requests && options->load)
        plan.requests = requests_for(requests->recipe, options->rows);
    if (!plan.requests && !options->timed)
        plan.seconds = 1;
    if (options->from != UNSET) {
        if (options->from >= requests->count)
            errx(EXIT_FAILURE, "--from is past the %zu requests that were rendered ahead", requests->count);
        requests->next = options->from;
    }

    struct traffic_result result;
    traffic_run(&plan, requests, &result);
    interrupted = false;
    print_result(&result);
}

/* Rendering takes about as long as a run, so one cycle serves many runs and many servers. */
static void run_from_stdin(const struct options *options, struct requests *requests)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    puts("ready");
    char line[1024];
    while (fgets(line, sizeof line, stdin)) {
        char *words[MAX_LINE_WORDS + 1] = {"suanpan-load"};
        int count = 1;
        for (char *word = strtok(line, " \n"); word; word = strtok(NULL, " \n")) {
            if (count == MAX_LINE_WORDS)
                errx(EXIT_FAILURE, "a line has too many words");
            words[count++] = word;
        }
        struct options run_options = *options;
        if (parse_options(&run_options, count, words, false) > 0)
            errx(EXIT_FAILURE, "'%s' is not an option", words[count - 1]);
        run(&run_options, requests);
    }
}

int main(int count, char **words)
{
    struct options options = {
        .rows = 10000000, .seed = 1, .plan = {.port = 6379, .interrupted = &interrupted}};
    options.shape = options.order = options.ahead = options.from = UNSET;
    if (parse_options(&options, count, words, true) != 1)
        errx(EXIT_FAILURE, "give one command, in quotes; see --help");
    if (options.order == UNSET)
        options.order = options.load ? ORDER_ISSUED : ORDER_SHUFFLED;

    /* Loading and measuring share their ids but not their other draws, or a run would retrace the load. */
    uint64_t chance = chance_mix(options.seed) + options.load;
    struct ids ids = make_ids(&options);
    struct deck deck = deck_create(&ids, options.rows, options.order, chance_next(&chance));
    struct recipe *recipe = recipe_parse(words[count - 1], &deck, chance_next(&chance));
    struct requests requests = render_ahead(&options, recipe);

    signal(SIGINT, interrupt);
    signal(SIGPIPE, SIG_IGN);
    if (options.from_stdin)
        run_from_stdin(&options, &requests);
    else
        run(&options, &requests);

    requests_free(&requests);
    recipe_free(recipe);
    deck_free(&deck);
    ids_free(&ids);
    return EXIT_SUCCESS;
}
