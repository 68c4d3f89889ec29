/*
 * A command's flags, declared once in tables that drive parsing, --help, the manual and the shell
 * completions. A table fills in one struct, so commands can share it.
 */
#pragma once

#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

#include <stdbool.h>

/* What the field at a flag's offset is. Texts point into argv. */
enum flag_type {
	FLAG_SWITCH,   /* bool */
	FLAG_TEXT,     /* const char * */
	FLAG_LIST,     /* flag_list, for a repeatable flag */
	FLAG_NUMBER,   /* uint64_t */
	FLAG_DURATION, /* uint64_t, nanoseconds */
	FLAG_CUSTOM,   /* the table's `set` takes the value */
};

typedef VEC(const char *) flag_list;

struct flag {
	const char *name; /* without the dashes */
	char letter;	  /* or 0 */
	enum flag_type type;
	size_t offset;
	const char *value; /* its name in the help, as in "FILE"; NULL if the flag takes none */
	const char *help;
	const char *fallback; /* the default, for the help; may be NULL */
	const char *choices;  /* "a b c", for completions; may be NULL */
};

struct flag_table {
	const char *title;	  /* NULL: "Options" */
	const struct flag *flags; /* ends in a zeroed one */
	/* In place of `flags`, for a table that is kept elsewhere. False past its end. */
	bool (*get)(const struct flag_table *table, size_t index, struct flag *flag);
	/* For FLAG_CUSTOM. `value` is NULL if the flag takes none. */
	int (*set)(void *settings, const struct flag *flag, const char *value, struct error *error);
	/* Frees what `set` has stored. May be NULL, and may be called twice. */
	void (*clear)(void *settings);
};

/* A table, and where its struct lies in a command's settings. */
struct flag_use {
	const struct flag_table *table;
	size_t offset;
};

/* The words that are not flags. Both lists are in argv, and `rest` ends in NULL. */
struct operands {
	const char *command;
	char **words; /* those before "--", and right behind them `rest` */
	size_t count;
	char **rest; /* those after "--"; NULL without one */
	size_t rest_count;
};

bool flag_table_get(const struct flag_table *table, size_t index, struct flag *flag);
int flag_store(const struct flag_table *table, char *settings, const struct flag *flag,
	       const char *value, struct error *error);
void flag_table_clear(const struct flag_table *table, char *settings);

/* --json, for a bool. */
extern const struct flag_table json_flag;
