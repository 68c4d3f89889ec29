#include "trace/catalog.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#include <inttypes.h>

#define DAMAGED_NAME "[damaged]"

/* Texts are compared by their address, so there is only one empty one. */
static const char no_text[] = "";

static const union definition empty[TRACE_DEF_COUNT] = {
	[TRACE_DEF_OBJECT].object = { .path = no_text, .build_id = no_text },
	[TRACE_DEF_FUNCTION].function = { .name = no_text, .symbol = no_text, .file = no_text },
	[TRACE_DEF_FRAME].frame = { .file = no_text },
	[TRACE_DEF_PROCESS].process = { .name = no_text,
					.container_id = no_text,
					.container_name = no_text,
					.pod_uid = no_text,
					.pod = no_text,
					.namespace = no_text,
					.image = no_text,
					.host = no_text,
					.labels = no_text,
					.replica_of = no_text,
					.command = no_text,
					.unit = no_text },
	[TRACE_DEF_THREAD].thread = { .name = no_text },
};

static const size_t sizes[TRACE_DEF_COUNT] = {
	[TRACE_DEF_OBJECT] = sizeof(struct trace_object),
	[TRACE_DEF_FUNCTION] = sizeof(struct trace_function),
	[TRACE_DEF_FRAME] = sizeof(struct trace_frame),
	[TRACE_DEF_PROCESS] = sizeof(struct trace_process),
	[TRACE_DEF_THREAD] = sizeof(struct trace_thread),
};

void catalog_clear(struct catalog *catalog)
{
	for (int kind = 0; kind < TRACE_DEF_COUNT; kind++)
		intern_clear(&catalog->tables[kind]);
	stack_table_clear(&catalog->stacks);
	vec_free(&catalog->function_names);
	vec_free(&catalog->partial_stacks);
}

size_t catalog_memory(const struct catalog *catalog)
{
	size_t sum = catalog->function_names.capacity * sizeof(char *) +
		     catalog->partial_stacks.capacity * sizeof(uint64_t) +
		     stack_table_memory(&catalog->stacks);

	for (int kind = 0; kind < TRACE_DEF_COUNT; kind++)
		sum += intern_memory(&catalog->tables[kind]);
	return sum;
}

const void *catalog_get(const struct catalog *catalog, enum trace_definition kind, uint32_t id)
{
	if (id && kind == TRACE_DEF_STACK)
		return stack_table_get(&catalog->stacks, id);
	if (id)
		return intern_data(&catalog->tables[kind], id);
	return kind == TRACE_DEF_TEXT ? (const void *)no_text : &empty[kind];
}

const char *catalog_function_name(const struct catalog *catalog, uint32_t id)
{
	return id ? catalog->function_names.items[id - 1] : "[unknown]";
}

uint32_t catalog_add_text(struct catalog *catalog, const char *text, size_t length)
{
	length = strnlen(text, MIN(length, TRACE_MAX_TEXT));
	return length ? intern_add(&catalog->tables[TRACE_DEF_TEXT], text, length) : 0;
}

const char *catalog_keep_text(struct catalog *catalog, const char *text)
{
	return catalog_get(catalog, TRACE_DEF_TEXT, catalog_add_text(catalog, text, SIZE_MAX));
}

static const char *name_function(struct catalog *catalog, const struct trace_function *function)
{
	const struct trace_object *object =
		catalog_get(catalog, TRACE_DEF_OBJECT, function->object);
	AUTO_FREE char *name = NULL;

	if (*function->name)
		return function->name;
	/* Generated code, whose functions' bounds are not known. */
	if (!function->offset && *object->path)
		return path_base(object->path);
	name = xasprintf("%s+0x%" PRIx64, *object->path ? path_base(object->path) : "[unknown]",
			 function->offset);
	return catalog_keep_text(catalog, name);
}

/* Whatever the file says, every stack leads to a root, and only a root has no frame. */
static bool settle_stack(struct catalog *catalog, struct trace_stack *stack)
{
	const struct trace_stack *parent;

	if (!stack->parent && !stack->frame) {
		if (stack->partial >= TRACE_PARTIAL_COUNT)
			stack->partial = TRACE_PARTIAL_DAMAGED;
		return true;
	}
	if (!stack->parent)
		stack->parent = catalog_damaged(catalog, TRACE_DEF_STACK);
	if (!stack->frame)
		stack->frame = catalog_damaged(catalog, TRACE_DEF_FRAME);
	parent = catalog_get(catalog, TRACE_DEF_STACK, stack->parent);
	stack->depth = parent->depth + 1;
	stack->partial = parent->partial;
	return stack->depth <= TRACE_MAX_DEPTH;
}

uint32_t catalog_add(struct catalog *catalog, enum trace_definition kind,
		     union definition *definition)
{
	uint32_t id;

	if (kind == TRACE_DEF_STACK && !settle_stack(catalog, &definition->stack))
		return 0;
	id = kind == TRACE_DEF_STACK ? stack_table_add(&catalog->stacks, &definition->stack)
				     : intern_add(&catalog->tables[kind], definition, sizes[kind]);
	if (kind == TRACE_DEF_FUNCTION && id > catalog->function_names.count)
		vec_push(&catalog->function_names, name_function(catalog, &definition->function));
	if (kind == TRACE_DEF_STACK) {
		vec_extend(&catalog->partial_stacks, id / 64 + 1);
		if (definition->stack.partial != TRACE_WHOLE)
			catalog->partial_stacks.items[id / 64] |= UINT64_C(1) << id % 64;
	}
	return id;
}

uint32_t catalog_damaged(struct catalog *catalog, enum trace_definition kind)
{
	uint32_t name_id = catalog_add_text(catalog, DAMAGED_NAME, sizeof(DAMAGED_NAME));
	const char *name = catalog_get(catalog, TRACE_DEF_TEXT, name_id);
	union definition stand_in;

	memcpy(&stand_in, &empty[kind], sizeof(stand_in));
	switch (kind) {
	case TRACE_DEF_OBJECT:
		stand_in.object.path = name;
		break;
	case TRACE_DEF_FUNCTION:
		stand_in.function.name = name;
		break;
	case TRACE_DEF_FRAME:
		stand_in.frame.function = catalog_damaged(catalog, TRACE_DEF_FUNCTION);
		break;
	case TRACE_DEF_STACK:
		stand_in.stack.partial = TRACE_PARTIAL_DAMAGED;
		break;
	case TRACE_DEF_PROCESS:
		stand_in.process.name = name;
		break;
	case TRACE_DEF_THREAD:
		stand_in.thread.process = catalog_damaged(catalog, TRACE_DEF_PROCESS);
		stand_in.thread.name = name;
		break;
	default:
		return name_id;
	}
	return catalog_add(catalog, kind, &stand_in);
}
