#include "base/alloc.h"
#include "runtimes/python/code.h"
#include "runtimes/python/interpreter.h"
#include "runtimes/python/layouts.h"
#include "runtimes/runtime.h"

DEFINE_RUNTIME_PART(python_interpreter);

static void tell_of_version(const struct notifier *notifier, const char *path, uint32_t version)
{
	AUTO_FREE char *what =
		!version ? xstrdup("a Python before 3.10")
			 : xasprintf("%sPython %u.%u",
				     python_layout_of(version, false) ? "a special build of " : "",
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
	out->python.runtime = mapping->start + within + file->runtime_distance;
	out->python.layout = *file->layout;
	return true;
}

static void python_name_place(const struct description *code, uint32_t place,
			      script_frame_list *out)
{
	AUTO_FREE char *name = description_text(&code->parts[PYTHON_NAME]);
	AUTO_FREE char *file = description_text(&code->parts[PYTHON_FILE]);

	if (name && file)
		vec_push(out, { TAKE(name), TAKE(file), code->first_line,
				python_code_line(code, place), false });
}

const struct runtime_ops python_ops = {
	.name = "python",
	.file_prefixes = (const char *const[]){ "python", "libpython", NULL },
	.file_part = &file_part,
	.describe = python_describe,
	.name_place = python_name_place,
};
