#include "options/setters.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "base/units.h"
#include "options/probe_kind.h"
#include "options/values.h"

#include <ctype.h>
#include <strings.h>

#define PID_LIMIT (1 << 22) /* the kernel's PID_MAX_LIMIT */
#define FILE_SIZE_LIMIT (UINT64_C(1) << 40)
#define ROTATE_MIN_SIZE 4096

static int set_target(struct capture_options *options, enum target_kind kind, const char *name,
		      struct error *error)
{
	if (options->target != TARGET_NONE && (options->target != kind || name))
		return error_set(error, EINVAL, "a capture has one target, and another was given");
	options->target = kind;
	options->target_name = name ? xstrdup(name) : NULL;
	return 0;
}

static int add_pid(struct capture_options *options, const char *text, struct error *error)
{
	uint32_t pid = 0;

	if (value_number(text, 1, PID_LIMIT, &pid, NULL) < 0)
		return error_set(error, EINVAL, "expected process ids, such as 812 or 812,813");
	vec_foreach(known, &options->pids)
		if (*known == (pid_t)pid)
			return 0;
	if (options->pids.count == OPTION_MAX_PIDS)
		return error_set(error, EINVAL, "the most is %d processes; trace their cgroup",
				 OPTION_MAX_PIDS);
	vec_push(&options->pids, pid);
	return 0;
}

/* Spaces part them too, as in `--pid "$(pidof nginx)"`. */
int set_pids(struct capture_options *options, const char *text, struct error *error)
{
	AUTO_FREE char *copy = xstrdup(text);
	char *rest = NULL;
	int r = set_target(options, TARGET_PIDS, NULL, error);
	char *word = strtok_r(copy, ", \t\n", &rest);

	if (r == 0 && !word)
		r = add_pid(options, "", error);
	for (; word && r == 0; word = strtok_r(NULL, ", \t\n", &rest))
		r = add_pid(options, word, error);
	return r;
}

int set_output(struct capture_options *options, const char *text, struct error *error)
{
	const char *name = path_base(text);

	if (!*name || streq(name, ".") || streq(name, ".."))
		return error_set(error, EINVAL, "that is a folder; name a file in it");
	free(options->output);
	options->output = xstrdup(text);
	return 0;
}

static int add_mode(struct capture_options *options, const char *text, struct error *error)
{
	int mode = mode_from_name(text);

	if (mode < 0)
		return error_set(error, EINVAL, "expected any of " MODE_NAMES(","));
	options->modes |= MODE_BIT(mode);
	return 0;
}

int set_modes(struct capture_options *options, const char *text, struct error *error)
{
	return value_list(text, add_mode, options, error);
}

/* "KEY = VALUE" is "KEY=VALUE". But in "KEY= VALUE" the space belongs to the value. */
int set_label(struct capture_options *options, const char *text, struct error *error)
{
	const char *value;
	size_t length = 0;

	while (isalnum((uint8_t)text[length]) || (text[length] && strchr("_.-/", text[length])))
		length++;
	value = text + length + strspn(text + length, " \t");
	if (!length || *value++ != '=')
		return error_set(error, EINVAL,
				 "expected KEY=VALUE, with only letters, digits and _.-/ in KEY");
	if (text[length] != '=')
		value += strspn(value, " \t");
	vec_foreach(label, &options->labels)
		if (strncmp(*label, text, length) == 0 && (*label)[length] == '=')
			return error_set(error, EINVAL, "that key has a value already");
	if (options->labels.count == OPTION_MAX_LABELS)
		return error_set(error, EINVAL, "the most is %d labels", OPTION_MAX_LABELS);
	vec_push(&options->labels, xasprintf("%.*s=%s", (int)length, text, value));
	return 0;
}

static int check_probe(const char *pattern, struct error *error)
{
	const char *rest = text_after(pattern, USDT_PREFIX), *colon = strrchr(pattern, ':');

	if (probe_kind_of(pattern) == PROBE_USDT && !streq(rest, "*") &&
	    (colon < rest || !colon[1] || colon[-1] == ':'))
		return error_set(error, EINVAL,
				 "expected usdt:[OBJECT:]PROVIDER:NAME; `tracectl functions` lists "
				 "them");
	if (streq(pattern, SYSCALL_PREFIX))
		return error_set(error, EINVAL, "expected syscall:GLOB, such as 'syscall:*'");
	return 0;
}

int set_function(struct capture_options *options, const char *text, struct error *error)
{
	string_list *lists[] = { [PROBE_FUNCTION] = &options->functions,
				 [PROBE_USDT] = &options->usdt_probes,
				 [PROBE_SYSCALL] = &options->system_calls };
	string_list *list = lists[probe_kind_of(text)];

	vec_push(list, xstrdup(text));
	return check_probe(text, error);
}

int set_value(struct capture_options *options, const char *text, struct error *error)
{
	struct value_option value;
	int r;

	if (options->values.count == OPTION_MAX_VALUES)
		return error_set(error, EINVAL, "the most is %d values", OPTION_MAX_VALUES);
	r = value_option_parse(text, &value, error);
	if (r < 0)
		return r;
	vec_push(&options->values, value);
	return 0;
}

int set_span(struct capture_options *options, const char *text, struct error *error)
{
	struct span_option span;
	int r;

	if (options->spans.count == OPTION_MAX_SPANS)
		return error_set(error, EINVAL, "the most is %d spans", OPTION_MAX_SPANS);
	r = span_option_parse(text, &span, error);
	if (r < 0)
		return r;
	vec_foreach(other, &options->spans)
		if (streq(other->name, span.name))
			r = error_set(error, EINVAL, "another span has that name");
	vec_push(&options->spans, span);
	if (*span.start == '@' || *span.end == '@')
		return error_set(error, EINVAL, "an end cannot be a preset; name its function");
	return r ?: check_probe(span.start, error) ?: check_probe(span.end, error);
}

int set_max_overhead(struct capture_options *options, const char *text, struct error *error)
{
	char *end;
	double percent = strtod(text, &end);

	if (strcasecmp(text, "off") == 0) {
		options->max_overhead = 0;
		return 0;
	}
	end += strspn(end, " ");
	if ((*end && !streq(end, "%")) || !(percent > 0 && percent <= 100))
		return error_set(error, EINVAL,
				 "expected a percentage above 0 and up to 100, or off");
	options->max_overhead = percent;
	return 0;
}

static int add_flush_limit(struct capture_options *options, const char *text, struct error *error)
{
	const char *interval = value_after_key(text, "interval");
	const char *size = value_after_key(text, "size");

	if (interval && !options->flush.interval_ns)
		return value_duration(interval, NS_PER_MS, &options->flush.interval_ns, error);
	if (size && !options->flush.size)
		return value_size(size, 1, BUFFER_QUEUE_MAX, &options->flush.size, error);
	return error_set(error, EINVAL,
			 "expected interval=TIME, size=SIZE, both with a comma, stop or manual");
}

int set_flush(struct capture_options *options, const char *text, struct error *error)
{
	options->flush.interval_ns = options->flush.size = 0;
	if (strcasecmp(text, "stop") == 0) {
		options->flush.policy = FLUSH_STOP;
		return 0;
	}
	if (strcasecmp(text, "manual") == 0) {
		options->flush.policy = FLUSH_MANUAL;
		return 0;
	}
	options->flush.policy = FLUSH_STREAM;
	return value_list(text, add_flush_limit, options, error);
}

int set_flight(struct capture_options *options, UNUSED const char *text, struct error *error)
{
	return set_flush(options, "stop", error);
}

static int add_trigger(struct capture_options *options, const char *text, struct error *error)
{
	const char *slow = value_after_key(text, "slow");

	if (slow)
		return value_duration(slow, 1, &options->trigger.slow_ns, error);
	if (strcasecmp(text, "crash") == 0)
		options->trigger.crash = true;
	else if (strcasecmp(text, "gpu-fault") == 0 || strcasecmp(text, "gpu_fault") == 0)
		options->trigger.gpu_fault = true;
	else if (strcasecmp(text, "oom") == 0)
		options->trigger.oom = true;
	else
		return error_set(error, EINVAL, "expected slow=TIME, crash, gpu-fault or oom");
	return 0;
}

int set_triggers(struct capture_options *options, const char *text, struct error *error)
{
	return value_list(text, add_trigger, options, error);
}

/* Units are otherwise read in either case, but here 10m is minutes and 10M is megabytes. */
static int add_rotation(struct capture_options *options, const char *text, struct error *error)
{
	uint64_t ignored;

	if (*text && isalpha((uint8_t)text[strlen(text) - 1])) {
		if (!text_ends_with(text, "M") && duration_parse(text, &ignored) != -EINVAL)
			return value_duration(text, 100 * NS_PER_MS, &options->rotate_ns, error);
		if (size_parse(text, &ignored) != -EINVAL)
			return value_size(text, ROTATE_MIN_SIZE, FILE_SIZE_LIMIT,
					  &options->rotate_size, error);
	}
	return error_set(error, EINVAL, "expected a time such as 10m, or a size such as 64M");
}

int set_rotate(struct capture_options *options, const char *text, struct error *error)
{
	options->rotate_ns = options->rotate_size = 0;
	return value_list(text, add_rotation, options, error);
}

int set_ring_size(struct capture_options *options, const char *text, struct error *error)
{
	uint64_t size = 0;
	int r = value_size(text, OPTION_MIN_RING, OPTION_MAX_RING, &size, error);

	if (r < 0)
		return r;
	/* The kernel takes only a power of two. */
	options->ring_size = OPTION_MIN_RING;
	while (options->ring_size < size)
		options->ring_size *= 2;
	return 0;
}

int option_set(const struct option_spec *spec, struct capture_options *options, const char *text,
	       struct error *error)
{
	const struct option_field *field = &spec->field;
	void *place = (char *)options + field->offset;

	if (spec->set)
		return spec->set(options, text, error);
	if (spec->target)
		return set_target(options, spec->target, text, error);
	switch (field->kind) {
	case OPTION_SWITCH:
		*(bool *)place = true;
		break;
	case OPTION_STRINGS:
		vec_push((string_list *)place, xstrdup(text));
		break;
	case OPTION_CHOICE:
		return value_choice(text, spec->value, place, error);
	case OPTION_NUMBER:
		return value_number(text, field->min, field->max, place, error);
	case OPTION_SIZE:
		return value_size(text, field->min, field->max, place, error);
	case OPTION_DURATION:
		return value_duration(text, field->min, place, error);
	}
	return 0;
}
