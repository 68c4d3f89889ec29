#include "analysis/sites.h"

#include "base/text.h"

/* How many frames from a stack's inner end still say what it does, outside the kernel and libc. */
#define ROLE_DEPTH 10
#define SPIN_DEPTH 2

/* Beside a function's roles. */
enum trait {
	KNOWN = 1 << ROLE_COUNT,
	KERNEL = KNOWN << 1,
	C_LIBRARY = KNOWN << 2,
	LIBRARY = KNOWN << 3, /* that, or a language's own */
	SCRIPT = KNOWN << 4,
	UNNAMED = KNOWN << 5,
};

#define ROLES (KNOWN - 1)

struct site_of_stack {
	uint32_t site, task;
	uint32_t roles; /* and KNOWN */
};

/* clang-format off */
static const char *const library_objects[] = {
	"libc.so*", "libc-*.so", "libpthread*", "ld-*", "libc.musl*", "libstdc++*", "libc++*",
	"libgcc_s*", "\\[*", NULL
};

/* The same, linked statically or inlined, and the standard libraries of other languages. */
static const char *const library_names[] = {
	"__*", "_start", "pthread_*", "start_thread", "clone", "clone3", "std::*", "<std::*",
	"core::*", "<core::*", "<&dyn core::*", "alloc::*", "<alloc::*", "runtime.*", "sync.*", "syscall.*", "internal/*",
	"java.util.concurrent.*", "java.lang.Thread.*", "jdk.internal.*", NULL
};

/* C++'s, as they are mangled: a demangled template starts with its return type. */
static const char *const library_symbols[] = {
	"_ZSt*", "_ZNSt*", "_ZNKSt*", "_ZZSt*", "_ZZNSt*", "_ZN9__gnu_cxx*", NULL
};

static const char *const library_scripts[] = { "node:*", "*/lib/python3*", "<frozen *", NULL };
/* clang-format on */

static bool is_library_script(const struct trace_function *function)
{
	return (text_matches_any(library_scripts, function->file) &&
		!strstr(function->file, "-packages/")) ||
	       (*function->name != '_' && text_matches_any(library_names, function->name));
}

static uint32_t classify(const struct trace_reader *reader, uint32_t id)
{
	const struct trace_function *function = trace_function(reader, id);
	const struct trace_object *object = trace_function_object(reader, id);
	uint32_t traits = KNOWN | function_roles(function->name) | (*function->name ? 0 : UNNAMED);

	if (object->kind == TRACE_OBJECT_KERNEL)
		return traits | KERNEL;
	if (object->kind == TRACE_OBJECT_SCRIPT || object->kind == TRACE_OBJECT_ANONYMOUS)
		return traits | (object->kind == TRACE_OBJECT_SCRIPT ? SCRIPT : 0) |
		       (is_library_script(function) ? LIBRARY : 0);
	if (text_matches_any(library_objects, path_base(object->path)))
		return traits | C_LIBRARY | LIBRARY;
	if (text_matches_any(library_names, function->name) ||
	    text_matches_any(library_symbols, function->symbol) ||
	    is_standard_source(function->file))
		return traits | LIBRARY;
	return traits;
}

static uint32_t traits_of(struct sites *sites, uint32_t frame)
{
	uint32_t function = trace_frame(sites->source->reader, frame)->function;

	vec_extend(&sites->traits, (size_t)function + 1);
	if (!sites->traits.items[function])
		sites->traits.items[function] = classify(sites->source->reader, function);
	return sites->traits.items[function];
}

/*
 * From the stack as it was recorded. CPython waits on a condition only for the GIL. Its locks are
 * also what its queues and events are made of, so one counts only if the program takes it itself.
 */
static uint32_t find_roles(struct sites *sites, uint32_t stack)
{
	const struct trace_reader *reader = sites->source->reader;
	uint32_t roles = 0, named = 0, script = 0;
	size_t depth = 0, user_depth = 0;

	/* One native frame runs any number of a script's, and stands above them all. */
	for (const struct trace_stack *node = trace_stack(reader, stack);
	     node->depth && (depth < ROLE_DEPTH || (script && !named));
	     node = trace_stack(reader, node->parent)) {
		uint32_t traits = traits_of(sites, node->frame);
		bool may_spin = user_depth < SPIN_DEPTH && !(traits & KERNEL);

		if (depth < ROLE_DEPTH)
			roles |= traits & (may_spin ? ROLES : ROLES & ~ROLE_SPINS);
		if (!(traits & (KERNEL | C_LIBRARY | UNNAMED | SCRIPT)))
			named = named ?: traits;
		if (traits & SCRIPT)
			script = script ?: traits;
		user_depth += !(traits & KERNEL);
		depth += !(traits & (KERNEL | C_LIBRARY));
	}
	if (roles & ROLE_WAITS_ON_CONDITION && named & ROLE_NEEDS_GIL)
		return roles | ROLE_LOCKS;
	if (roles & ROLE_TAKES_PYTHON_LOCK && script && !(script & LIBRARY))
		roles |= ROLE_LOCKS;
	return roles & ~ROLE_NEEDS_GIL;
}

static uint32_t find_task(struct sites *sites, uint32_t stack)
{
	const struct trace_reader *reader = sites->source->reader;
	uint32_t own = 0, own_script = 0;

	for (const struct trace_stack *node = trace_stack(reader, stack); node->depth;
	     node = trace_stack(reader, node->parent)) {
		uint32_t traits = traits_of(sites, node->frame);

		if (traits & ROLE_DISPATCHES)
			return own_script ?: own ?: SITE_NO_TASK;
		if (!(traits & (KERNEL | LIBRARY | UNNAMED)))
			*(traits & SCRIPT ? &own_script : &own) =
				intern_string(&sites->names, trace_frame_name(reader, node->frame));
	}
	return 0;
}

static uint32_t add_site(struct sites *sites, uint32_t parent, uint32_t frame, bool is_library)
{
	struct site site = { parent,
			     intern_string(&sites->names,
					   trace_frame_name(sites->source->reader, frame)),
			     site_get(sites, parent)->depth + 1, is_library };

	return intern_add(&sites->nodes, &site, sizeof(site));
}

/* Of the frames that are not a library's: those of scripts, else the named ones, else any. */
static uint32_t find_site(struct sites *sites, const id_list *frames)
{
	bool has_script = false, has_name = false;
	uint32_t site = 0, called = 0;

	vec_foreach(frame, frames) {
		uint32_t traits = traits_of(sites, *frame);

		has_script |= (traits & (SCRIPT | LIBRARY)) == SCRIPT;
		has_name |= !(traits & (KERNEL | LIBRARY | UNNAMED));
	}
	vec_foreach(frame, frames) {
		uint32_t traits = traits_of(sites, *frame);

		if (traits & KERNEL)
			break;
		if (traits & LIBRARY) {
			called = called || traits & UNNAMED ? called : *frame;
			continue;
		}
		called = 0;
		if (has_script ? traits & SCRIPT : !has_name || !(traits & UNNAMED))
			site = add_site(sites, site, *frame, false);
	}
	return called ? add_site(sites, site, called, true) : site;
}

static const struct site_of_stack *examine(struct sites *sites, uint32_t stack)
{
	vec_extend(&sites->by_stack, (size_t)stack + 1);
	if (!sites->by_stack.items[stack].roles) {
		const id_list *frames = source_stack(sites->source, stack);

		sites->by_stack.items[stack] =
			(struct site_of_stack){ find_site(sites, frames), find_task(sites, stack),
						find_roles(sites, stack) | KNOWN };
	}
	return &sites->by_stack.items[stack];
}

uint32_t site_of(struct sites *sites, uint32_t stack)
{
	return examine(sites, stack)->site;
}

uint32_t site_roles(struct sites *sites, uint32_t stack)
{
	return examine(sites, stack)->roles & ~KNOWN;
}

uint32_t site_task(struct sites *sites, uint32_t stack)
{
	return examine(sites, stack)->task;
}

const struct site *site_get(const struct sites *sites, uint32_t id)
{
	static const struct site empty;

	return id ? intern_data(&sites->nodes, id) : &empty;
}

const char *site_name(const struct sites *sites, uint32_t name)
{
	return intern_data(&sites->names, name);
}

bool stack_has_function(const struct trace_reader *reader, uint32_t stack, const char *name)
{
	for (const struct trace_stack *node = trace_stack(reader, stack); node->depth;
	     node = trace_stack(reader, node->parent))
		if (streq(trace_frame_name(reader, node->frame), name))
			return true;
	return false;
}

void sites_clear(struct sites *sites)
{
	intern_clear(&sites->nodes);
	intern_clear(&sites->names);
	vec_free(&sites->by_stack);
	vec_free(&sites->traits);
}
