/* Building JSON with json-c from untrusted text. A parent owns what is added to it. */
#pragma once

#include "base/cleanup.h"

#include <json-c/json_object.h>
#include <stdbool.h>
#include <stdint.h>

DEFINE_CLEANUP(struct json_object *, json_object_put)
#define AUTO_JSON CLEANUP(json_object_putp)

/*
 * These add to an object under `key`, or with a NULL key to an array. In a text, ill-formed UTF-8
 * becomes \xNN, and NULL gives null.
 */
void json_add(struct json_object *parent, const char *key, struct json_object *value);
void json_add_text(struct json_object *parent, const char *key, const char *text);
void json_add_number(struct json_object *parent, const char *key, uint64_t number);
void json_add_signed(struct json_object *parent, const char *key, int64_t number);
void json_add_bool(struct json_object *parent, const char *key, bool value);

/* To four decimal places. */
void json_add_real(struct json_object *parent, const char *key, double number);

/* These return the new, empty child. */
struct json_object *json_add_object(struct json_object *parent, const char *key);
struct json_object *json_add_array(struct json_object *parent, const char *key);

/*
 * These end in a newline, and write as \uXXXX all that a terminal or an HTML page would act on. The
 * first indents; the others make one line, which the last returns for the caller to free.
 */
void json_print(struct json_object *value, FILE *stream);
void json_print_line(struct json_object *value, FILE *stream);
char *json_line(struct json_object *value);
