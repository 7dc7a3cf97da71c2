/* Takes the line numbers out of gcc's preprocessed text. A worker's one Python process could not
 * do this for all its slots in time.
 *
 *     lines blind TEXT OUTPUT    the text with no blank line and no line number, to be hashed
 *     lines flat TEXT OUTPUT     the text with each of the project's lines as line 1, to be compiled
 *
 * `blind` keeps every column, file name and system flag. The line that an `assert` names is
 * replaced by a number that tells only which asserts name the same line. It prints:
 *
 *     # 0 "PATH" FLAGS    a line marker, each time that a file is entered or the path changes
 *     assert LINE         for each `assert`, in order
 *     own assert          the project names `__assert_fail` itself, so that may be any function
 *     positions           the text may ask for a line's number in another way
 *     spans               a token may span lines, so that a blank line or a marker may be text */

#include <ctype.h>
#include <fcntl.h>
#include <search.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct text {
    const char *start, *end;
};
struct marker {
    long line;
    struct text path; /* with its quotes */
    int change;       /* 1 on entering a file, 2 on returning to it, else 0 */
    struct text system_flags;
};

static FILE *output;
static bool has_own_assert, has_positions, has_spans;

static size_t size_of(struct text text) { return text.end - text.start; }

static bool equals(struct text one, struct text other) {
    return size_of(one) == size_of(other) && !memcmp(one.start, other.start, size_of(one));
}

static const char *find(struct text text, const char *word) {
    return memmem(text.start, size_of(text), word, strlen(word));
}

static bool starts(const char *at, const char *word) { return !strncmp(at, word, strlen(word)); }

static void put(struct text text) { fwrite_unlocked(text.start, 1, size_of(text), output); }

static struct text line_at(const char *start) { return (struct text){start, strchrnul(start, '\n')}; }

static bool read_marker(struct text line, struct marker *marker) {
    if (line.start[0] != '#' || line.start[1] != ' ' || !isdigit(line.start[2])) return false;
    char *after;
    long number = strtol(line.start + 2, &after, 10);
    const char *quote = memrchr(line.start, '"', size_of(line));
    if (!starts(after, " \"") || quote <= after + 1) return false;
    const char *flags = quote + 1;
    int change = starts(flags, " 1") ? 1 : starts(flags, " 2") ? 2 : 0;
    *marker = (struct marker){number, {after + 1, flags}, change, {flags + 2 * !!change, line.end}};
    return true;
}

static bool is_projects(const struct marker *marker) {
    return !starts(marker->path.start, "\"/opt/toolchain/") && !starts(marker->path.start, "\"/usr/");
}

static void put_marker(FILE *to, long line, const struct marker *marker) {
    const char *changes[] = {"", " 1", " 2"};
    fprintf(to, "# %ld %.*s%s%.*s\n", line, (int)size_of(marker->path), marker->path.start,
            changes[marker->change], (int)size_of(marker->system_flags), marker->system_flags.start);
}

/* Skips spaces and markers, and counts the lines. */
static const char *next_token(const char *at, long *number) {
    for (struct marker marker; *at == ' ' || *at == '\n'; at++) {
        if (*at != '\n') continue;
        ++*number;
        struct text line = line_at(at + 1);
        if (read_marker(line, &marker)) *number = marker.line - 1, at = line.end - 1;
    }
    return at;
}

/* These take NULL for a match that has failed, and return what follows the token. */
static const char *past(const char *at, const char *token, long *number) {
    return at && starts(at = next_token(at, number), token) ? at + strlen(token) : NULL;
}

static const char *past_string(const char *at, long *number) {
    for (at = past(at, "\"", number); at && *at != '"'; at += 1 + (*at == '\\'))
        if (!*at || *at == '\n' || !at[1]) return NULL;
    return at ? at + 1 : NULL;
}

/* The third argument of `__assert_fail ("text", FILE, LINE, ...)`. Older C libraries spell FILE and
 * LINE as literals, and newer ones as built-ins. */
struct assertion {
    struct text argument;
    long line;
};

static bool read_assertion(struct text line, long number, struct assertion *found) {
    const char *call = find(line, " __assert_fail (");
    /* After a quote, it might be inside a string. */
    if (!call || memchr(line.start, '"', call - line.start)) return false;
    const char *file = past(past_string(past(call + 1, "__assert_fail (", &number), &number), ",", &number);
    if (!file) return false;
    file = next_token(file, &number);
    const char *at = *file == '"' ? past_string(file, &number) : past(file, "__builtin_FILE ()", &number);
    if (!(at = past(at, ",", &number))) return false;
    char *end = (char *)(at = next_token(at, &number));
    if (*at >= '1' && *at <= '9') number = strtol(at, &end, 10);
    else if (starts(at, "__builtin_LINE ()")) end += strlen("__builtin_LINE ()");
    if (end == at || *end != ',') return false;
    *found = (struct assertion){{at, end}, number};
    return true;
}

struct place {
    struct text path;
    long line, first_use;
};

static int by_place(const void *first, const void *second) {
    const struct place *one = first, *other = second;
    if (one->line != other->line) return one->line < other->line ? -1 : 1;
    /* Both paths end in a quote, so one is never the start of the other. */
    return strncmp(one->path.start, other->path.start, size_of(one->path));
}

/* An optimiser may merge two calls that name the same place, so which are equal stays in the text. */
static long first_use_of(struct text path, long line) {
    static void *tree;
    static long count;
    struct place *place = malloc(sizeof *place), **found;
    if (!place) exit(1);
    *place = (struct place){path, line, count++};
    if (!(found = tsearch(place, &tree, by_place))) exit(1);
    return (*found)->first_use;
}

static void look_for_positions(struct text text) {
    const char *words[] = {"__builtin_LINE", "__builtin_COLUMN", "__builtin_source_location", "__LINE__"};
    if (!find(text, "__")) return;
    for (size_t n = 0; n < sizeof words / sizeof *words; n++) has_positions |= !!find(text, words[n]);
}

/* Whatever looks like the start of a raw string must end on its line. */
static void look_for_spans(struct text line) {
    has_spans |= line.end[-1] == '\\';
    for (const char *at; (at = find(line, "R\"")); line.start = at + 2) {
        size_t size = strcspn(at + 2, "() \\\n");
        if (size > 16 || at[2 + size] != '(') continue;
        char closing[20];
        snprintf(closing, sizeof closing, ")%.*s\"", (int)size, at + 2);
        has_spans |= !find((struct text){at + 3 + size, line.end}, closing);
    }
}

static void blind(const char *at) {
    struct text none = {at, at};
    struct marker current = {0, none, 0, none}, written = current, next;
    struct assertion assertion = {none, 0};
    for (struct text line; *at; at = line.end + !!*line.end) {
        if (read_marker(line = line_at(at), &next)) {
            if (next.change == 1 || !equals(next.path, current.path)) put_marker(stdout, 0, &next);
            if ((current = next).change) put_marker(output, 0, &current), written = current;
            continue;
        }
        long number = current.line++;
        if (at + strspn(at, " \t") == line.end) continue;
        /* gcc also writes a marker in place of many blank lines, so only a change counts. */
        if (!equals(current.path, written.path) || !equals(current.system_flags, written.system_flags))
            put_marker(output, 0, &current), written = current;
        look_for_spans(line);
        const char *mention = find(line, "__assert_fail");
        if (mention && assertion.argument.end <= at && read_assertion(line, number, &assertion))
            mention = find((struct text){mention + 1, line.end}, "__assert_fail");
        has_own_assert |= mention && is_projects(&current);
        if (assertion.argument.end > at && assertion.argument.start < line.end) {
            struct text before = {at, assertion.argument.start};
            look_for_positions(before);
            put(before);
            /* No text holds a NUL. */
            fprintf(output, "%c%c%ld", 0, isdigit(*before.end) ? 'n' : 'b',
                    first_use_of(current.path, assertion.line));
            printf("assert %ld\n", assertion.line);
            line.start = assertion.argument.end;
        }
        look_for_positions(line);
        put(line);
        fputc_unlocked('\n', output);
    }
    printf("%s", has_own_assert ? "own assert\n" : "");
    printf("%s%s", has_positions ? "positions\n" : "", has_spans ? "spans\n" : "");
}

/* An assert keeps its line, which may reach the kernel. */
static void flat(const char *at) {
    struct marker current = {0};
    bool is_flat = false;
    for (struct text line; *at; at = line.end + !!*line.end) {
        if (read_marker(line = line_at(at), &current)) {
            is_flat = is_projects(&current);
            put_marker(output, is_flat ? 1 : current.line, &current);
            continue;
        }
        long number = current.line++;
        if (is_flat && at + strspn(at, " \t") == line.end) continue;
        if (is_flat) {
            current.change = 0;
            put_marker(output, find(line, "__builtin_LINE") ? number : 1, &current);
        }
        put(line);
        fputc_unlocked('\n', output);
    }
}

int main(int argc, char **argv) {
    struct stat status;
    int input = argc == 4 ? open(argv[2], O_RDONLY) : -1;
    if (input < 0 || fstat(input, &status) < 0 || !(output = fopen(argv[3], "w"))) return 1;
    char *text = calloc(status.st_size + 1, 1);
    if (!text || read(input, text, status.st_size) != status.st_size) return 1;
    if (strlen(text) != (size_t)status.st_size) return 1;
    static char buffer[1 << 18];
    setvbuf(output, buffer, _IOFBF, sizeof buffer);
    (strcmp(argv[1], "flat") ? blind : flat)(text);
    return ferror(output) || fclose(output) || fflush(stdout);
}
