#include "base/alloc.h"
#include "runtimes/php/interpreter.h"
#include "runtimes/runtime.h"

DEFINE_RUNTIME_PART(php_interpreter);

static bool php_describe(const void *part, const struct mapping *mapping,
			 const struct notifier *notifier, struct runtime_process *out)
{
	const struct php_interpreter *file = part;
	uint64_t within = file->evaluator_offset - mapping->offset;
	uint64_t bias = mapping->start + within - file->evaluator.start;

	if (!file->evaluator_offset || within >= mapping->end - mapping->start)
		return false;
	if (!file->is_known) {
		notify(notifier,
		       "%s is %s, so its stacks have only native frames; PHP frames need %s",
		       mapped_file_path(mapping->file),
		       file->process.globals ? "a thread-safe PHP whose globals were not found"
					     : "an unknown version of PHP",
		       file->process.globals ? "a build that is not thread-safe"
					     : "version " PHP_VERSIONS_KNOWN);
		return false;
	}
	out->evaluator = file->evaluator;
	out->evaluator.start += bias;
	out->php = file->process;
	out->php.globals += bias;
	out->php.resources.slot += bias;
	return true;
}

/* NULL if it is empty. An anonymous class has a NUL in its name, and then its file. */
static char *text_of(const struct description_part *part)
{
	if (!part->bytes.count)
		return NULL;
	return xasprintf("%.*s%s", (int)part->bytes.count, (const char *)part->bytes.items,
			 part->is_cut ? "..." : "");
}

static void php_name_place(const struct description *code, uint32_t line, script_frame_list *out)
{
	AUTO_FREE char *name = text_of(&code->parts[PHP_NAME]);
	AUTO_FREE char *class = text_of(&code->parts[PHP_CLASS]);
	char *whole;

	for (int part = 0; part < PHP_PART_COUNT; part++)
		if (!code->parts[part].has_come)
			return;
	whole = name && class ? xasprintf("%s::%s", class, name) : xstrdup(name ?: "{main}");
	vec_push(out, { .name = whole,
			.file = text_of(&code->parts[PHP_FILE]),
			.first_line = code->first_line,
			.line = line });
}

const struct runtime_ops php_ops = {
	.name = "php",
	.file_prefixes = (const char *const[]){ "php", "libphp", NULL },
	.file_part = &file_part,
	.describe = php_describe,
	.name_place = php_name_place,
};
