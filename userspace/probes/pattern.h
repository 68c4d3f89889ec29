/* One [OBJECT:]GLOB or usdt:[OBJECT:]PROVIDER:NAME of --function or --exclude. */
#pragma once

#include <stdbool.h>

struct pattern {
	char *text;   /* as it was typed */
	char *object; /* NULL if it names none */
	char *glob;   /* for a USDT probe, on the whole of usdt:PROVIDER:NAME */
	bool is_usdt;
};

struct pattern pattern_parse(const char *text);
void pattern_clear(struct pattern *pattern);

/* Whether the glob can only be meant as one name. */
bool pattern_is_name(const struct pattern *pattern);

/*
 * An object with a slash is compared with the whole path. Any other is compared with the base name,
 * and with that less its version: libz matches libz.so.1.2 and libz-1.2.so.
 */
bool pattern_matches_object(const struct pattern *pattern, const char *path);

/* A symbol's spellings, which are worked out only if they are needed. Start with `symbol` set. */
struct spellings {
	const char *symbol;
	bool is_worked_out;
	char *full;  /* demangled: "void ns::f<int>(int) const"; NULL for a C name */
	char *plain; /* without result, parameters and suffixes: "ns::f<int>" */
};

void spellings_work_out(struct spellings *spellings);
void spellings_clear(struct spellings *spellings);

enum match {
	MATCH_NONE,
	MATCH_WILDCARD,
	MATCH_EXACT,
};

enum match pattern_match(const struct pattern *pattern, struct spellings *name);
