#include "base/alloc.h"
#include "base/clock.h"
#include "runtimes/hotspot/names.h"
#include "runtimes/hotspot/vm_structs.h"

DEFINE_RUNTIME_PART(hotspot_file);

static void tell_of_version(const struct notifier *notifier, const char *path, uint32_t version)
{
	AUTO_FREE char *what =
		version ? xasprintf("a build of Java %u", version) : xstrdup("a JVM");

	notify(notifier,
	       "%s is %s whose frames cannot be walked; use HotSpot " HOTSPOT_VERSIONS_KNOWN
	       ", or start it with -XX:+PreserveFramePointer and have it write a perf map, as with "
	       "`jcmd PID Compiler.perfmap`",
	       path, what);
}

static bool hotspot_describe(const void *part, const struct mapping *mapping,
			     const struct notifier *notifier, struct runtime_process *out)
{
	const struct hotspot_file *file = part;
	uint64_t within = file->code_offset - mapping->offset, base;

	if (!file->is_jvm || within >= mapping->end - mapping->start)
		return false;
	if (!file->is_known) {
		tell_of_version(notifier, mapped_file_path(mapping->file), file->version);
		return false;
	}
	base = mapping->start + within - file->code_address;
	out->generates_code = true;
	out->hotspot = file->process;
	out->hotspot.serial = clock_now();
	out->hotspot.table += base;
	for (int i = 0; i < HOTSPOT_VARIABLE_COUNT; i++)
		out->hotspot.variables[i] += base;
	return true;
}

const struct runtime_ops hotspot_ops = {
	.name = "java",
	.file_prefixes = (const char *const[]){ "libjvm", NULL },
	.file_part = &file_part,
	.describe = hotspot_describe,
	.name_place = hotspot_name_place,
};
