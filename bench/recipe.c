#include "recipe.h"

#include "base/memory.h"
#include "base/number.h"
#include "chance.h"

#include <ctype.h>
#include <err.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

const char recipe_help[] =
    "  {id}        the id of the next row, in the --order\n"
    "  {same}      that id again\n"
    "  {column:N}  that row's cell in the --csv file, counting from 0\n"
    "  {member}    the row's own first, second, ... id out of all --ids, one for each repetition\n"
    "  {member:N}  any one of the row's first N members\n"
    "  {next}      the row's first member in the first pass over the rows, its second in the second, ...\n"
    "  {pass}      the number of that pass, from 1\n"
    "  {popular}   as {member}, but the same for every row\n"
    "  {any}       any of the --ids\n"
    "  {count}     60% zero, the rest Pareto with exponent 0.7\n"
    "  {time}      a Unix time within one year, for scores\n"
    "  {number:N}  0 to N - 1\n"
    "  {text:N}    N random letters\n"
    "  {repeat:N}  a word of its own: the command's words after it are sent N times\n"
    "  {file:PATH} the bytes of this file\n"
    "  ;           a word of its own: another command follows, as part of the same request\n"
    "A number followed by |word, as in {id|word}, is spelled as 16 letters that stand for it alone.\n";

enum piece_kind {
    PIECE_ID,
    PIECE_SAME,
    PIECE_COLUMN,
    PIECE_MEMBER,
    PIECE_ANY_MEMBER,
    PIECE_NEXT,
    PIECE_PASS,
    PIECE_POPULAR,
    PIECE_ANY,
    PIECE_COUNT,
    PIECE_TIME,
    PIECE_NUMBER,
    PIECE_TEXT,
    PIECE_REPEAT,
    PIECE_FILE,
    PIECE_LITERAL,
};

/* A name that ends with a colon takes an argument. */
static const char *const piece_names[PIECE_LITERAL] = {
    "id",  "same",  "column:", "member",  "member:", "next",    "pass",  "popular",
    "any", "count", "time",    "number:", "text:",   "repeat:", "file:",
};

enum {
    MAX_PIECES = 256,
    MAX_COMMANDS = 32,
    MAX_SIZE = 1 << 24, /* of a text, in letters, and of a repetition */
    WORD_LETTERS = 16,
    FIRST_TIME = 1700000000,
    YEAR_SECONDS = 365 * 24 * 3600,
};

struct piece {
    enum piece_kind kind;
    struct bytes literal; /* owned, for a file */
    uint64_t argument;
    bool as_word;
    bool ends_word;
};

/* A run of the recipe's pieces. */
struct command {
    size_t first, end;
    size_t first_repeated; /* pieces from here on are rendered `repetitions` times */
    size_t repetitions;
    size_t word_count;
};

struct recipe {
    struct piece pieces[MAX_PIECES];
    struct command commands[MAX_COMMANDS];
    size_t command_count;
    size_t rows_per_request;

    struct deck *deck;
    size_t row; /* the last that was dealt */
    uint64_t chance;
    struct buffer word;
};

/* The result is owned. */
static struct bytes read_file(struct bytes name)
{
    char *path = bytes_duplicate(name);
    FILE *file = fopen(path, "r");
    struct stat status;
    if (!file || fstat(fileno(file), &status) < 0)
        err(EXIT_FAILURE, "%s", path);
    char *data = memory_allocate((size_t)status.st_size + 1);
    size_t length = fread(data, 1, (size_t)status.st_size, file);
    if (ferror(file))
        err(EXIT_FAILURE, "%s", path);
    fclose(file);
    memory_free(path);
    return (struct bytes){data, length};
}

/* `text` is what stands between the braces. */
static struct piece parse_placeholder(struct bytes text)
{
    struct piece piece = {0};
    struct bytes name = text, suffix = BYTES("|word");
    if (name.length > suffix.length &&
        bytes_equal(bytes_slice(name, name.length - suffix.length, name.length), suffix)) {
        piece.as_word = true;
        name.length -= suffix.length;
    }
    const char *colon = memchr(name.data, ':', name.length);
    size_t name_length = colon ? (size_t)(colon - name.data) + 1 : name.length;

    while (piece.kind < PIECE_LITERAL && !bytes_is(bytes_head(name, name_length), piece_names[piece.kind]))
        piece.kind++;
    if (piece.kind == PIECE_LITERAL || (piece.as_word && piece.kind >= PIECE_TEXT))
        errx(EXIT_FAILURE, "there is no placeholder {%.*s}; see --help", BYTES_ARGS(text));

    if (piece.kind == PIECE_FILE) {
        piece.literal = read_file(bytes_slice(name, name_length, name.length));
        return piece;
    }
    uint64_t least = piece.kind != PIECE_COLUMN, most = piece.kind >= PIECE_TEXT ? MAX_SIZE : INT64_MAX;
    if (colon && (!digits_to_u64(bytes_slice(name, name_length, name.length), &piece.argument) ||
                  piece.argument < least || piece.argument > most))
        errx(EXIT_FAILURE, "{%.*s} needs a number from %lu to %lu", BYTES_ARGS(text), least, most);
    return piece;
}

/* Any other brace is text, so that `user:{{id}}` makes a hash tag. */
static bool opens_placeholder(const char *text)
{
    return text[0] == '{' && islower((unsigned char)text[1]);
}

static struct piece parse_piece(const char **cursor)
{
    const char *start = *cursor, *end = start;
    struct piece piece;
    if (opens_placeholder(start)) {
        end = strchr(start, '}');
        if (!end)
            errx(EXIT_FAILURE, "'%s' lacks its closing brace", start);
        piece = parse_placeholder((struct bytes){start + 1, (size_t)(end - start) - 1});
        end++;
    } else {
        while (*end && *end != ' ' && !opens_placeholder(end))
            end++;
        piece = (struct piece){PIECE_LITERAL, {start, (size_t)(end - start)}};
    }
    piece.ends_word = *end == ' ' || *end == '\0';
    *cursor = end;
    return piece;
}

static void begin_command(struct recipe *recipe, size_t first)
{
    if (recipe->command_count == MAX_COMMANDS)
        errx(EXIT_FAILURE, "a request has at most %d commands", MAX_COMMANDS);
    recipe->commands[recipe->command_count++] = (struct command){first, first, first, .repetitions = 1};
}

static void add_piece(struct recipe *recipe, struct piece piece)
{
    struct command *command = &recipe->commands[recipe->command_count - 1];
    bool is_later_word =
        command->end > command->first && recipe->pieces[command->end - 1].ends_word && piece.ends_word;
    if (is_later_word && bytes_is(piece.literal, ";")) {
        begin_command(recipe, command->end);
        return;
    }
    if (piece.kind == PIECE_REPEAT) {
        if (!is_later_word || command->first_repeated > command->first)
            errx(EXIT_FAILURE, "{repeat:N} comes once, as a word of its own after the command");
        command->first_repeated = command->end;
        command->repetitions = piece.argument;
        return;
    }
    if (piece.kind == PIECE_COLUMN && piece.argument >= recipe->deck->ids->column_count)
        errx(EXIT_FAILURE, "{column:%lu} needs a --csv file with such a column", piece.argument);
    if (command->end == MAX_PIECES)
        errx(EXIT_FAILURE, "the command has more than %d parts; use {repeat:N}", MAX_PIECES);

    recipe->pieces[command->end++] = piece;
    command->word_count += piece.ends_word ? command->repetitions : 0;
    recipe->rows_per_request += piece.kind == PIECE_ID ? command->repetitions : 0;
}

struct recipe *recipe_parse(const char *text, struct deck *deck, uint64_t seed)
{
    struct recipe *recipe = memory_allocate_zeroed(sizeof *recipe);
    recipe->deck = deck;
    recipe->chance = seed;
    begin_command(recipe, 0);
    while (*(text += strspn(text, " ")))
        add_piece(recipe, parse_piece(&text));
    if (recipe->commands[recipe->command_count - 1].word_count == 0)
        errx(EXIT_FAILURE, "the command is empty");
    return recipe;
}

void recipe_free(struct recipe *recipe)
{
    for (size_t index = 0; index < MAX_PIECES; index++)
        if (recipe->pieces[index].kind == PIECE_FILE)
            memory_free((char *)recipe->pieces[index].literal.data);
    buffer_free(&recipe->word);
    memory_free(recipe);
}

size_t recipe_rows_per_request(const struct recipe *recipe)
{
    return recipe->rows_per_request;
}

size_t recipe_commands_per_request(const struct recipe *recipe)
{
    return recipe->command_count;
}

/* Depends on nothing else, so a later run finds the members that an earlier one loaded. */
static uint64_t member_id(const struct ids *ids, uint64_t owner, uint64_t position)
{
    uint64_t chance = chance_mix(owner) + position;
    return ids_at(ids, chance_below(&chance, ids->count));
}

static uint64_t draw_count(uint64_t *chance)
{
    if (chance_below(chance, 10) < 6)
        return 0;
    /* The tail has no bound, and a count must leave room for increments. */
    return (uint64_t)fmin(pow(chance_fraction(chance), -1 / 0.7), 1e18);
}

static uint64_t draw_number(struct recipe *recipe, const struct piece *piece, size_t repetition)
{
    const struct ids *ids = recipe->deck->ids;
    uint64_t *chance = &recipe->chance;
    switch (piece->kind) {
    case PIECE_ID:
        recipe->row = deck_deal(recipe->deck);
        return ids_at(ids, recipe->row);
    case PIECE_SAME:
        return ids_at(ids, recipe->row);
    case PIECE_COLUMN:
        return (uint64_t)ids_cell(ids, recipe->row, piece->argument);
    case PIECE_MEMBER:
        return member_id(ids, recipe->row, repetition);
    case PIECE_ANY_MEMBER:
        return member_id(ids, recipe->row, chance_below(chance, piece->argument));
    case PIECE_NEXT:
        return member_id(ids, recipe->row, recipe->deck->passes - 1);
    case PIECE_PASS:
        return recipe->deck->passes;
    case PIECE_POPULAR:
        return member_id(ids, UINT64_MAX, repetition);
    case PIECE_ANY:
        return ids_at(ids, chance_below(chance, ids->count));
    case PIECE_COUNT:
        return draw_count(chance);
    case PIECE_TIME:
        return FIRST_TIME + chance_below(chance, YEAR_SECONDS);
    default:
        return chance_below(chance, piece->argument);
    }
}

/* One letter for each four bits; `length` is at most WORD_LETTERS. */
static void append_letters(struct buffer *word, uint64_t bits, size_t length)
{
    const uint64_t low_halves = 0x0f0f0f0f0f0f0f0fU, all_a = 0x6161616161616161U;
    char *to = buffer_reserve(word, WORD_LETTERS);
    save_u64(to, (bits & low_halves) + all_a);
    save_u64(to + 8, (bits >> 4 & low_halves) + all_a);
    buffer_commit(word, to + length);
}

static void render_piece(struct recipe *recipe, const struct piece *piece, size_t repetition)
{
    struct buffer *word = &recipe->word;
    if (piece->kind == PIECE_LITERAL || piece->kind == PIECE_FILE) {
        buffer_append(word, piece->literal);
    } else if (piece->kind == PIECE_TEXT) {
        for (size_t done = 0; done < piece->argument; done += WORD_LETTERS)
            append_letters(word, chance_next(&recipe->chance), MIN(WORD_LETTERS, piece->argument - done));
    } else {
        uint64_t number = draw_number(recipe, piece, repetition);
        char *to = buffer_reserve(word, INTEGER_TEXT_SIZE);
        if (piece->as_word)
            append_letters(word, chance_mix(number), WORD_LETTERS);
        else
            buffer_commit(word, piece->kind == PIECE_COLUMN ? format_i64(to, (int64_t)number)
                                                            : format_u64(to, number));
    }
}

static void append_header(struct buffer *requests, char type, size_t length)
{
    char *to = buffer_reserve(requests, 1 + INTEGER_TEXT_SIZE);
    *to = type;
    buffer_commit(requests, bytes_copy(format_u64(to + 1, length), BYTES("\r\n")));
}

static void render_words(struct recipe *recipe, size_t first, size_t end, size_t repetition,
                         struct buffer *requests)
{
    for (const struct piece *piece = recipe->pieces + first; piece < recipe->pieces + end; piece++) {
        render_piece(recipe, piece, repetition);
        if (piece->ends_word) {
            append_header(requests, '$', recipe->word.length);
            buffer_append(requests, buffer_bytes(&recipe->word));
            buffer_append(requests, BYTES("\r\n"));
            recipe->word.length = 0;
        }
    }
}

void recipe_render(struct recipe *recipe, struct buffer *requests)
{
    for (size_t index = 0; index < recipe->command_count; index++) {
        const struct command *command = &recipe->commands[index];
        append_header(requests, '*', command->word_count);
        render_words(recipe, command->first, command->first_repeated, 0, requests);
        for (size_t repetition = 0; repetition < command->repetitions; repetition++)
            render_words(recipe, command->first_repeated, command->end, repetition, requests);
    }
}
