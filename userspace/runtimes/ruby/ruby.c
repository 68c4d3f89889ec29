#include "base/alloc.h"
#include "runtimes/ruby/code.h"
#include "runtimes/ruby/interpreter.h"
#include "runtimes/ruby/layouts.h"

DEFINE_RUNTIME_PART(ruby_interpreter);

static void tell_of_version(const struct notifier *notifier, const char *path,
			    const struct ruby_interpreter *file)
{
	const char *sort = file->process.layout.frame_size ? "a special build of " : "";

	notify(notifier,
	       "%s is %sRuby %u.%u, so its stacks have only native frames; Ruby frames need a "
	       "standard build of a release from " RUBY_VERSIONS_KNOWN,
	       path, file->is_release ? sort : "a preview of ", file->version[0], file->version[1]);
}

static bool ruby_describe(const void *part, const struct mapping *mapping,
			  const struct notifier *notifier, struct runtime_process *out)
{
	const struct ruby_interpreter *file = part;
	uint64_t within = file->landing_offset - mapping->offset, bias;

	if (!file->version[0])
		return false;
	if (!file->can_be_walked) {
		tell_of_version(notifier, mapped_file_path(mapping->file), file);
		return false;
	}
	if (within >= mapping->end - mapping->start)
		return false;
	bias = mapping->start + within - file->process.landing;
	out->ruby = file->process;
	out->ruby.context.slot += bias;
	out->ruby.landing += bias;
	out->ruby.symbols += bias;
	out->ruby.vm += bias;
	/* YJIT's code pushes three registers, and goes from method to method by jumps. */
	out->host_code = (struct code_range){ mapping->start, mapping->end - mapping->start };
	return true;
}

const struct runtime_ops ruby_ops = {
	.name = "ruby",
	.file_prefixes = (const char *const[]){ "ruby", "libruby", NULL },
	.file_part = &file_part,
	.describe = ruby_describe,
	.name_place = ruby_name_place,
	.replaces_generated_frames = true,
};
