#include "base/alloc.h"
#include "runtimes/node/engine.h"
#include "runtimes/node/layouts.h"
#include "runtimes/node/places.h"

DEFINE_RUNTIME_PART(node_engine);

static bool node_describe(const void *part, const struct mapping *mapping,
			  const struct notifier *notifier, struct runtime_process *out)
{
	const struct node_engine *engine = part;
	uint64_t within = engine->function_offset - mapping->offset, bias;

	if (engine->major && !engine->can_be_walked)
		notify(notifier,
		       "%s has %sV8 %u.%u, so its JavaScript frames have no names unless it is "
		       "started with --perf-basic-prof; a standard build of " NODE_VERSIONS_KNOWN
		       " needs no option",
		       mapped_file_path(mapping->file),
		       node_layout_of(engine->major, engine->minor) ? "a special build of " : "",
		       engine->major, engine->minor);
	if (!engine->can_be_walked || within >= mapping->end - mapping->start)
		return false;
	bias = mapping->start + within - engine->function_address;
	out->node = engine->process;
	out->node.text_start = mapping->start;
	out->node.text_size = mapping->end - mapping->start;
	out->node.isolate.slot += bias;
	out->node.bytecode_sizes += bias;
	return true;
}

const struct runtime_ops node_ops = {
	.name = "node",
	.file_prefixes = (const char *const[]){ "node", "libnode", NULL },
	.file_part = &file_part,
	.describe = node_describe,
	.name_place = node_name_place,
};
