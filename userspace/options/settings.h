/*
 * Options as somebody gave them, in order. Flags, bus messages and configuration sections all
 * become this, and this alone becomes a struct capture_options, so they cannot disagree.
 */
#pragma once

#include "options/table.h"

#define SETTINGS_MAX_COUNT 10000
#define SETTING_MAX_LENGTH 4096

struct setting {
	const struct option_spec *spec;
	char *value; /* NULL for a switch */
};

/* Owns its values. A zeroed one is empty. */
typedef VEC(struct setting) setting_list;

/*
 * Checks the value by itself and adds a copy. A switch takes NULL, or a yes or no. The error says
 * only what is wrong with the value: the caller knows how the user spelled the option.
 */
int settings_add(setting_list *settings, const struct option_spec *spec, const char *value,
		 struct error *error);

/* The last setting of that option, or NULL. */
const struct setting *settings_find(const setting_list *settings, const char *name);

bool settings_equal(const setting_list *a, const setting_list *b);
void settings_copy(setting_list *to, const setting_list *from);
void settings_clear(setting_list *settings);

/* Quoted if a shell would need that, for the caller to free. */
char *shell_word(const char *text);

/* As flags that a shell would read, for the caller to free. */
char *settings_text(const setting_list *settings);

/*
 * Fills in the defaults and refuses what contradicts itself. With `command`, the target is a
 * command that the caller runs. `options` is written only on success.
 */
int settings_resolve(const setting_list *settings, bool command, struct capture_options *options,
		     struct error *error);

/* Frees what it holds and leaves it zeroed. */
void capture_options_clear(struct capture_options *options);
