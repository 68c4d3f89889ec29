#include "options/setters.h"

#include "base/alloc.h"
#include "base/text.h"
#include "base/units.h"
#include "options/table.h"
#include "options/values.h"

#include <ctype.h>
#include <strings.h>

#define PID_LIMIT (1 << 22) /* the kernel's PID_MAX_LIMIT */
#define FILE_SIZE_LIMIT (UINT64_C(1) << 40)
#define ROTATE_MIN_SIZE 4096

/* The enums of capture_options.h are in the order of their choices. */
#define SET_CHOICE(field, text, choices, error)                  \
	({                                                       \
		int place_ = value_choice(text, choices, error); \
		if (place_ >= 0)                                 \
			(field) = place_;                        \
		MIN(place_, 0);                                  \
	})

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
	char *copy = xstrdup(text), *rest = NULL;
	int r = set_target(options, TARGET_PIDS, NULL, error);
	char *word = strtok_r(copy, ", \t\n", &rest);

	if (r == 0 && !word)
		r = add_pid(options, "", error);
	for (; word && r == 0; word = strtok_r(NULL, ", \t\n", &rest))
		r = add_pid(options, word, error);
	free(copy);
	return r;
}

int set_container(struct capture_options *options, const char *text, struct error *error)
{
	return set_target(options, TARGET_CONTAINER, text, error);
}

int set_cgroup(struct capture_options *options, const char *text, struct error *error)
{
	return set_target(options, TARGET_CGROUP, text, error);
}

int set_unit(struct capture_options *options, const char *text, struct error *error)
{
	return set_target(options, TARGET_UNIT, text, error);
}

int set_all(struct capture_options *options, UNUSED const char *text, struct error *error)
{
	return set_target(options, TARGET_ALL, NULL, error);
}

int set_no_children(struct capture_options *options, UNUSED const char *text,
		    UNUSED struct error *error)
{
	options->no_children = true;
	return 0;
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

int set_delay(struct capture_options *options, const char *text, struct error *error)
{
	return value_duration(text, 0, &options->delay_ns, error);
}

int set_duration(struct capture_options *options, const char *text, struct error *error)
{
	return value_duration(text, NS_PER_MS, &options->duration_ns, error);
}

int set_symbols(struct capture_options *options, const char *text, struct error *error)
{
	return SET_CHOICE(options->symbols, text, SYMBOLS_CHOICES, error);
}

int set_label(struct capture_options *options, const char *text, struct error *error)
{
	size_t length = 0;

	while (isalnum((uint8_t)text[length]) || (text[length] && strchr("_.-", text[length])))
		length++;
	if (!length || text[length] != '=')
		return error_set(error, EINVAL,
				 "expected KEY=VALUE, with only letters, digits and _.- in KEY");
	vec_foreach(label, &options->labels)
		if (strncmp(*label, text, length + 1) == 0)
			return error_set(error, EINVAL, "that key has a value already");
	if (options->labels.count == OPTION_MAX_LABELS)
		return error_set(error, EINVAL, "the most is %d labels", OPTION_MAX_LABELS);
	vec_push(&options->labels, xstrdup(text));
	return 0;
}

int set_frequency(struct capture_options *options, const char *text, struct error *error)
{
	return value_number(text, 1, OPTION_MAX_FREQUENCY, &options->frequency, error);
}

int set_clock(struct capture_options *options, const char *text, struct error *error)
{
	return SET_CHOICE(options->clock, text, CLOCK_CHOICES, error);
}

int set_function(struct capture_options *options, const char *text, UNUSED struct error *error)
{
	vec_push(&options->functions, xstrdup(text));
	return 0;
}

int set_exclude(struct capture_options *options, const char *text, UNUSED struct error *error)
{
	vec_push(&options->excludes, xstrdup(text));
	return 0;
}

int set_threshold(struct capture_options *options, const char *text, struct error *error)
{
	return value_duration(text, 0, &options->threshold_ns, error);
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

int set_probe_scope(struct capture_options *options, const char *text, struct error *error)
{
	return SET_CHOICE(options->probe_scope, text, PROBE_SCOPE_CHOICES, error);
}

int set_exits(struct capture_options *options, const char *text, struct error *error)
{
	return SET_CHOICE(options->exits, text, EXITS_CHOICES, error);
}

int set_args(struct capture_options *options, UNUSED const char *text, UNUSED struct error *error)
{
	options->args = true;
	return 0;
}

int set_stacks(struct capture_options *options, UNUSED const char *text, UNUSED struct error *error)
{
	options->stacks = true;
	return 0;
}

int set_granularity(struct capture_options *options, const char *text, struct error *error)
{
	return SET_CHOICE(options->granularity, text, GRANULARITY_CHOICES, error);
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

int set_buffer_size(struct capture_options *options, const char *text, struct error *error)
{
	return value_size(text, BUFFER_SIZE_MIN, BUFFER_SIZE_MAX, &options->flush.buffer_size,
			  error);
}

int set_buffer_max(struct capture_options *options, const char *text, struct error *error)
{
	return value_number(text, BUFFER_COUNT_MIN, BUFFER_QUEUE_MAX / BUFFER_SIZE_MIN,
			    &options->flush.buffer_max, error);
}

int set_grace_period(struct capture_options *options, const char *text, struct error *error)
{
	return value_duration(text, 0, &options->grace_period_ns, error);
}

int set_no_file_flush(struct capture_options *options, UNUSED const char *text,
		      UNUSED struct error *error)
{
	options->flush.no_file_flush = true;
	return 0;
}

static int add_trigger(struct capture_options *options, const char *text, struct error *error)
{
	const char *slow = value_after_key(text, "slow");

	if (slow)
		return value_duration(slow, 1, &options->trigger.slow_ns, error);
	if (strcasecmp(text, "crash") == 0)
		options->trigger.crash = true;
	else if (value_choice(text, "gpu-fault|gpu_fault", NULL) >= 0)
		options->trigger.gpu_fault = true;
	else
		return error_set(error, EINVAL, "expected slow=TIME, crash or gpu-fault");
	return 0;
}

int set_triggers(struct capture_options *options, const char *text, struct error *error)
{
	return value_list(text, add_trigger, options, error);
}

int set_sync(struct capture_options *options, const char *text, struct error *error)
{
	return SET_CHOICE(options->flush.sync, text, SYNC_CHOICES, error);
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

int set_workers(struct capture_options *options, const char *text, struct error *error)
{
	return value_number(text, 1, OPTION_MAX_WORKERS, &options->workers, error);
}
