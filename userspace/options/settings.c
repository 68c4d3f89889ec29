#include "options/settings.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "options/setters.h"
#include "options/values.h"

static int check_value(const struct option_spec *spec, const char *value, struct error *error)
{
	CLEANUP(capture_options_clear) struct capture_options scratch = { 0 };

	if (!value || !*value)
		return error_set(error, EINVAL, "expected %s", spec->value);
	if (strlen(value) > SETTING_MAX_LENGTH)
		return error_set(error, EINVAL, "the most is %d bytes", SETTING_MAX_LENGTH);
	return option_set(spec, &scratch, value, error);
}

int settings_add(setting_list *settings, const struct option_spec *spec, const char *value,
		 struct error *error)
{
	bool on = true;
	int r = 0;

	if (settings->count == SETTINGS_MAX_COUNT)
		return error_set(error, EINVAL, "the most is %d options", SETTINGS_MAX_COUNT);
	if (spec->value)
		r = check_value(spec, value, error);
	else if (value)
		r = value_boolean(value, &on, error);
	if (r == 0 && on)
		vec_push(settings,
			 (struct setting){ spec, spec->value && value ? xstrdup(value) : NULL });
	return r;
}

const struct setting *settings_find(const setting_list *settings, const char *name)
{
	for (size_t i = settings->count; i--;)
		if (streq(settings->items[i].spec->name, name))
			return &settings->items[i];
	return NULL;
}

/* The first setting of `spec` from *at on, which moves past it. */
static const struct setting *next_of(const setting_list *settings, const struct option_spec *spec,
				     size_t *at)
{
	while (*at < settings->count)
		if (settings->items[(*at)++].spec == spec)
			return &settings->items[*at - 1];
	return NULL;
}

/* Only the order of one option's own values matters. */
bool settings_equal(const setting_list *a, const setting_list *b)
{
	if (a->count != b->count)
		return false;
	option_foreach(spec) {
		size_t in_a = 0, in_b = 0;

		for (const struct setting *one; (one = next_of(a, spec, &in_a));) {
			const struct setting *other = next_of(b, spec, &in_b);

			if (!other || (one->value && !streq(one->value, other->value)))
				return false;
		}
	}
	return true;
}

void settings_copy(setting_list *to, const setting_list *from)
{
	vec_foreach(setting, from)
		vec_push(to, (struct setting){ setting->spec,
					       setting->value ? xstrdup(setting->value) : NULL });
}

void settings_clear(setting_list *settings)
{
	vec_foreach(setting, settings)
		free(setting->value);
	vec_free(settings);
}

typedef VEC(char) text_buffer;

static void append(text_buffer *buffer, const char *text)
{
	for (; *text; text++)
		vec_push(buffer, *text);
}

static void append_quoted(text_buffer *buffer, const char *text)
{
	static const char plain[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
				    "0123456789_-+=.,:/@%";
	const char *quote = text[strspn(text, plain)] ? "'" : "";

	append(buffer, quote);
	for (; *text; text++)
		append(buffer, *text == '\'' ? "'\\''" : (char[]){ *text, '\0' });
	append(buffer, quote);
}

char *shell_word(const char *text)
{
	text_buffer buffer = { 0 };

	append_quoted(&buffer, text);
	vec_push(&buffer, '\0');
	return buffer.items;
}

char *settings_text(const setting_list *settings)
{
	text_buffer buffer = { 0 };

	vec_foreach(setting, settings) {
		append(&buffer, buffer.count ? " --" : "--");
		append(&buffer, setting->spec->name);
		if (setting->value) {
			append(&buffer, " ");
			append_quoted(&buffer, setting->value);
		}
	}
	vec_push(&buffer, '\0');
	return buffer.items;
}

static void clear_strings(string_list *strings)
{
	vec_foreach(string, strings)
		free(*string);
	vec_free(strings);
}

void capture_options_clear(struct capture_options *options)
{
	vec_free(&options->pids);
	free(options->target_name);
	free(options->output);
	clear_strings(&options->labels);
	clear_strings(&options->functions);
	clear_strings(&options->usdt_probes);
	clear_strings(&options->system_calls);
	clear_strings(&options->excludes);
	vec_foreach(value, &options->values)
		value_option_clear(value);
	vec_free(&options->values);
	vec_foreach(span, &options->spans)
		span_option_clear(span);
	vec_free(&options->spans);
	memset(options, 0, sizeof(*options));
}
