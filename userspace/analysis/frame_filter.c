#include "analysis/frame_filter.h"

#include "analysis/kernel_functions.h"
#include "base/text.h"

#include <fnmatch.h>

/* Code inlined from these files counts as the line that uses it. */
static const char *const folded_paths[] = {
	"*intrin.h",	   "arm_neon.h",   "bits/atomic_base.h",
	"atomic",	   "__atomic/*.h", "core/src/sync/atomic.rs",
	"core_arch/src/*",
};

/* The standard libraries of Rust, C++ and C, by their paths; those of Go and Java, by name. */
static const char *const standard_paths[] = {
	"library/alloc/src/*", "library/core/src/*", "library/std/src/*", "rust/deps/*",
	"hashbrown-*/src/*",   "include/c++/*",	     "bits/*.h",
};

static const char *const standard_names[] = {
	"runtime.*", "runtime/*",  "internal/*", "sync.*",    "sync/*", "math.*",   "math/*",
	"strings.*", "bytes.*",	   "strconv.*",	 "unicode/*", "sort.*", "slices.*", "maps.*",
	"time.*",    "encoding/*", "java.*",	 "jdk.*",     "sun.*",
};

/* Rust's name for a closure says nothing without the function that it is written in. */
static const char *const closure_names[] = { "*{closure#*}", "*{{closure}}" };

/* Node's binary also holds OpenSSL, zlib and more, so there the engine is known by its names. */
static const char *const bundling_interpreters[] = { "node", "nodejs", "libnode.so*" };
static const char *const engine_names[] = { "v8::*", "Builtins_*", "node::*", "* v8::*",
					    "* node::*" };

/* Instrumentation, hidden where it is inlined at the top of a stack. */
static const char *const helper_names[] = { "tracy::*" };

enum trait {
	KNOWN = 1 << 0,
	INLINED = 1 << 1,
	KERNEL = 1 << 2,
	FOLDED = 1 << 3,
	HELPER = 1 << 4,
	TRACER = 1 << 5,
	ENTRY = 1 << 6,
	HIDDEN = 1 << 7,
	SCRIPT = 1 << 8,
	STANDARD = 1 << 9,
	CLOSURE = 1 << 10,
	UNNAMED = 1 << 11,
	BUNDLED = 1 << 12, /* in an interpreter's binary, but no part of the interpreter */
	GENERIC = 1 << 13,
	START = 1
		<< 14, /* the root of a main thread's stacks, whether they reach a script or not */
};

#define LIST(array) array, ARRAY_SIZE(array)

static bool name_matches(const char *name, const char *const *globs, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (fnmatch(globs[i], name, 0) == 0 || streq(globs[i], name))
			return true;
	}
	return false;
}

/* A glob matches the whole path, or what follows any of its slashes. */
static bool path_matches(const char *path, const char *const *globs, size_t count)
{
	while (*path && !name_matches(path, globs, count)) {
		path += strcspn(path, "/");
		path += *path == '/';
	}
	return *path;
}

bool is_standard_source(const char *path)
{
	return path_matches(path, LIST(standard_paths));
}

static uint16_t built_in_traits(const char *name, const char *file, const char *object,
				uint16_t known)
{
	uint32_t roles = known & KERNEL ? kernel_function_roles(name) : 0;
	uint16_t traits = 0;

	if ((known & INLINED) && path_matches(file, LIST(folded_paths)))
		traits |= FOLDED;
	if ((known & INLINED) && name_matches(name, LIST(helper_names)))
		traits |= HELPER;
	if ((known & (INLINED | KERNEL)) == INLINED &&
	    (is_standard_source(file) || ((known & SCRIPT || text_ends_with(file, ".go")) &&
					  name_matches(name, LIST(standard_names)))))
		traits |= STANDARD;
	if (text_ends_with(file, ".rs") && !(known & KERNEL) && is_standard_source(file))
		traits |= GENERIC;
	if ((known & INLINED) && name_matches(name, LIST(closure_names)))
		traits |= CLOSURE;
	if (!(known & UNNAMED) && name_matches(path_base(object), LIST(bundling_interpreters)) &&
	    !name_matches(name, LIST(engine_names)))
		traits |= BUNDLED;
	if (streq(name, "_start"))
		traits |= START;
	if (roles & (KERNEL_PROBE_TRAP | KERNEL_PROBE_SYSTEM_CALL | KERNEL_SAMPLING_INTERRUPT))
		traits |= TRACER;
	if (roles & (KERNEL_INTERRUPT_ENTRY | KERNEL_SYSTEM_CALL_ENTRY))
		traits |= ENTRY;
	if (is_probe_trampoline(object))
		traits |= HIDDEN;
	return traits;
}

static uint16_t classify(const struct frame_filter *filter, uint32_t id)
{
	const struct frame_rules *rules = filter->rules;
	const struct trace_frame *frame = trace_frame(filter->reader, id);
	const struct trace_function *function = trace_function(filter->reader, frame->function);
	const struct trace_object *object = trace_object(filter->reader, function->object);
	const char *name = trace_function_name(filter->reader, frame->function);
	const char *file = *frame->file ? frame->file : function->file;
	uint16_t traits = KNOWN;

	if (frame->flags & TRACE_FRAME_INLINE)
		traits |= INLINED;
	if (!*function->name)
		traits |= UNNAMED;
	if (object->kind == TRACE_OBJECT_KERNEL)
		traits |= KERNEL;
	if (object->kind == TRACE_OBJECT_SCRIPT)
		traits |= SCRIPT;
	if ((traits & INLINED) && path_matches(file, rules->paths.items, rules->paths.count))
		traits |= FOLDED;
	if (name_matches(name, rules->names.items, rules->names.count))
		traits |= HIDDEN;
	return rules->raw ? traits : traits | built_in_traits(name, file, object->path, traits);
}

static uint16_t traits_at(struct frame_filter *filter, size_t position)
{
	uint32_t id = filter->frames.items[position];

	vec_extend(&filter->traits, (size_t)id + 1);
	if (!filter->traits.items[id])
		filter->traits.items[id] = classify(filter, id);
	return filter->traits.items[id];
}

/*
 * An interpreter's frames are stored after all the frames of the native call that runs them. What
 * is inlined in that call works for the innermost of them, and so is moved below it.
 */
static void lower_inlined(struct frame_filter *filter)
{
	uint32_t *frames = filter->frames.items;
	size_t inlined = 0;

	for (size_t i = 0; i < filter->frames.count; i++) {
		uint16_t traits = traits_at(filter, i);
		uint32_t frame = frames[i];

		if (!(traits & SCRIPT)) {
			inlined = traits & INLINED ? inlined + 1 : 0;
			continue;
		}
		memmove(frames + i - inlined + 1, frames + i - inlined, inlined * sizeof(*frames));
		frames[i - inlined] = frame;
	}
}

/* Drops the whole visit to the kernel that the tracer caused, from its entry point on. */
static void cut_tracer(struct frame_filter *filter)
{
	size_t entry = 0;

	for (size_t i = 0; i < filter->frames.count; i++) {
		uint16_t traits = traits_at(filter, i);

		if (!(traits & KERNEL))
			entry = i + 1;
		else if (traits & ENTRY)
			entry = i;
		if (traits & TRACER) {
			filter->frames.count = entry ?: MAX(i, 1);
			return;
		}
	}
}

/* A helper goes together with all that is inlined into it. */
static void cut_helpers(struct frame_filter *filter)
{
	for (size_t i = filter->frames.count; i-- > 1 && (traits_at(filter, i) & INLINED);) {
		if (traits_at(filter, i) & HELPER)
			filter->frames.count = i;
	}
}

static void drop_noise(struct frame_filter *filter)
{
	id_list *frames = &filter->frames;
	size_t first_kept = frames->count;
	bool innermost = true; /* of the frames that share one physical function */

	for (size_t i = frames->count; i-- > 0;) {
		uint16_t traits = traits_at(filter, i);
		bool dropped = (traits & HIDDEN) || (innermost && (traits & FOLDED));

		if (!dropped || (i == 0 && first_kept == frames->count))
			frames->items[--first_kept] = frames->items[i];
		innermost = !(traits & INLINED) || (innermost && dropped);
	}
	frames->count -= first_kept;
	memmove(frames->items, frames->items + first_kept, frames->count * sizeof(*frames->items));
}

static uint32_t object_at(const struct frame_filter *filter, size_t position)
{
	const struct trace_frame *frame =
		trace_frame(filter->reader, filter->frames.items[position]);

	return trace_function(filter->reader, frame->function)->object;
}

/* The object of the native code that runs the stack's first interpreted frame, or 0. */
static uint32_t find_interpreter(struct frame_filter *filter)
{
	for (size_t i = 1; i < filter->frames.count; i++)
		if (traits_at(filter, i) & SCRIPT && !(traits_at(filter, i - 1) & SCRIPT))
			return object_at(filter, i - 1);
	return 0;
}

static void fold(struct frame_filter *filter)
{
	uint32_t interpreter = filter->folds & FOLD_LIBRARIES ? find_interpreter(filter) : 0;
	uint32_t named_object = 0; /* of the last frame that is kept, if that has a name */
	size_t kept = 0;

	for (size_t i = 0; i < filter->frames.count; i++) {
		uint16_t traits = traits_at(filter, i);
		uint32_t object = object_at(filter, i);

		if ((interpreter && object == interpreter && !(traits & (BUNDLED | START))) ||
		    (filter->folds & FOLD_LIBRARIES && kept && traits & (STANDARD | CLOSURE)) ||
		    (filter->folds & FOLD_GENERICS && kept && traits & GENERIC))
			continue;
		if (filter->folds & FOLD_UNNAMED && traits & UNNAMED && object &&
		    object == named_object) {
			filter->has_folded_unnamed = true;
			continue;
		}
		named_object = traits & UNNAMED ? 0 : object;
		filter->frames.items[kept++] = filter->frames.items[i];
	}
	filter->frames.count = kept;
}

const id_list *frame_filter_apply(struct frame_filter *filter, uint32_t stack)
{
	const struct trace_stack *node = trace_stack(filter->reader, stack);

	vec_reserve(&filter->frames, node->depth);
	filter->frames.count = node->depth;
	for (size_t i = node->depth; i-- > 0; node = trace_stack(filter->reader, node->parent))
		filter->frames.items[i] = node->frame;
	lower_inlined(filter);
	cut_tracer(filter);
	cut_helpers(filter);
	drop_noise(filter);
	if (!filter->rules->raw && filter->folds)
		fold(filter);
	return &filter->frames;
}

void frame_filter_clear(struct frame_filter *filter)
{
	vec_free(&filter->traits);
	vec_free(&filter->frames);
}
