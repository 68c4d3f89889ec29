#include "runtimes/python/python.h"

#include "base/alloc.h"
#include "base/cache.h"
#include "runtimes/python/code.h"
#include "runtimes/python/interpreter.h"
#include "runtimes/python/layouts.h"

/* The kernel describes a code object again if it meets it this long after it last did. */
#define RESEND_NS (UINT64_C(1) << PYTHON_RESEND_SHIFT)
#define MEMORY_MAX (64 << 20)
#define FRAMES_MAX 262144

static int load_file(struct binary *binary, void **part, UNUSED struct error *error)
{
	struct python_interpreter *file = xmalloc(sizeof(*file));

	python_interpreter_read(binary, file);
	*part = file;
	return 0;
}

static size_t file_memory(UNUSED const void *part)
{
	return sizeof(struct python_interpreter);
}

static const struct file_part file_part = {
	.load = load_file, .free = free, .memory = file_memory, .urgency = LOAD_URGENT
};

static void tell_of_version(const struct notifier *notifier, const char *path, uint32_t version)
{
	AUTO_FREE char *what =
		!version ? xstrdup("a Python before 3.11")
			 : xasprintf("%sPython %u.%u",
				     python_layout_of(version) ? "a special build of " : "",
				     version >> 24, version >> 16 & 0xff);

	notify(notifier,
	       "%s is %s, so its stacks have only native frames; Python frames need a standard "
	       "build of " PYTHON_VERSIONS_KNOWN,
	       path, what);
}

static bool python_describe(const void *part, const struct mapping *mapping,
			    const struct notifier *notifier, struct runtime_process *out)
{
	const struct python_interpreter *file = part;
	uint64_t within;

	if (!file->evaluator_offset)
		return false;
	if (!file->layout) {
		tell_of_version(notifier, mapped_file_path(mapping->file), file->version);
		return false;
	}
	within = file->evaluator_offset - mapping->offset;
	if (within >= mapping->end - mapping->start)
		return false;
	out->kind = RUNTIME_PYTHON;
	out->python.runtime = mapping->start + within + file->runtime_distance;
	out->python.layout = *file->layout;
	return true;
}

struct known_code {
	struct python_code code;
	uint64_t described_ns;
	uint32_t number; /* shorter than its id */
};

struct python {
	struct idmap codes; /* by the kernel's id */
	size_t memory;
	uint32_t last_number;
	uint64_t time_ns, swept_ns;

	struct cache frames; /* their ids in the trace, by code number and instruction */
};

static void *python_create(void)
{
	return xmemdup(&(struct python){ .frames.limit = FRAMES_MAX }, sizeof(struct python));
}

static void forget_before(struct python *python, uint64_t time_ns)
{
	AUTO_VEC VEC(uint64_t) ids = { 0 };

	idmap_foreach(entry, &python->codes)
		if (((const struct known_code *)entry->pointer)->described_ns < time_ns)
			vec_push(&ids, entry->key);
	vec_foreach(id, &ids) {
		struct known_code *known = idmap_get_pointer(&python->codes, *id);

		python->memory -= sizeof(*known) + python_code_memory(&known->code);
		python_code_clear(&known->code);
		free(known);
		idmap_remove(&python->codes, *id);
	}
}

static void python_destroy(void *state)
{
	struct python *python = state;

	forget_before(python, UINT64_MAX);
	idmap_clear(&python->codes);
	cache_clear(&python->frames);
	free(python);
}

static void python_decode(void *state, const struct event_runtime *event, size_t size)
{
	const struct event_python_code *piece = (const struct event_python_code *)event;
	struct python *python = state;
	struct known_code *known;

	if (size < sizeof(*piece))
		return;
	if (python->memory > MEMORY_MAX && piece->part == PYTHON_NAME)
		forget_before(python, UINT64_MAX);
	known = idmap_get_pointer(&python->codes, piece->code);
	if (!known) {
		known = xcalloc(1, sizeof(*known));
		known->number = ++python->last_number;
		idmap_set_pointer(&python->codes, piece->code, known);
		python->memory += sizeof(*known);
	}
	known->described_ns = python->time_ns;
	python->memory -= python_code_memory(&known->code);
	python_code_add(&known->code, piece, size);
	python->memory += python_code_memory(&known->code);
}

static uint32_t define(struct trace_writer *writer, const char *name, const char *file,
		       uint32_t first_line, uint32_t line)
{
	struct trace_object object = { .path = file ?: "[python]", .kind = TRACE_OBJECT_SCRIPT };
	struct trace_function function = { .name = name,
					   .file = file,
					   .line = first_line,
					   .object = trace_define_object(writer, &object) };
	struct trace_frame frame = { .function = trace_define_function(writer, &function),
				     .file = file,
				     .line = line };

	return trace_define_frame(writer, &frame);
}

static uint32_t python_define_frame(void *state, struct trace_writer *writer,
				    struct runtime_frame frame)
{
	struct python *python = state;
	const struct known_code *known = idmap_get_pointer(&python->codes, frame.code);
	uint64_t key;
	uint32_t id;

	if (!known || !known->code.name || !known->code.file)
		return define(writer, "[python]", NULL, 0, 0);
	cache_set_generation(&python->frames, trace_writer_generation(writer));
	key = idmap_pair(known->number, frame.place);
	id = cache_get(&python->frames, key);
	if (!id) {
		id = define(writer, known->code.name, known->code.file, known->code.first_line,
			    python_code_line(&known->code, frame.place));
		cache_add(&python->frames, key, id);
	}
	return id;
}

static void python_expire(void *state, uint64_t time_ns)
{
	struct python *python = state;

	python->time_ns = time_ns;
	if (time_ns < python->swept_ns + 2 * RESEND_NS)
		return;
	/* What has not been described since the last sweep is not in use. */
	forget_before(python, python->swept_ns);
	python->swept_ns = time_ns;
}

const struct runtime_ops python_ops = {
	.file_prefixes = (const char *const[]){ "python", "libpython", NULL },
	.file_part = &file_part,
	.describe = python_describe,
	.create = python_create,
	.destroy = python_destroy,
	.decode = python_decode,
	.define_frame = python_define_frame,
	.expire = python_expire,
};
