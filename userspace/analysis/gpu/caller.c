#include "analysis/gpu/caller.h"

#include "base/alloc.h"
#include "base/text.h"

#include <fnmatch.h>

/* How much a frame in an object says of who wanted the work. */
enum interest {
	INTEREST_SYSTEM,
	INTEREST_DRIVER,
	INTEREST_PROGRAM,
};

static const struct {
	const char *pattern;
	enum interest interest;
} plumbing[] = {
	{ "libc.so*", INTEREST_SYSTEM },       { "libc-*.so", INTEREST_SYSTEM },
	{ "ld-*.so*", INTEREST_SYSTEM },       { "libstdc++.so*", INTEREST_SYSTEM },
	{ "libdrm*.so*", INTEREST_SYSTEM },    { "*_dri.so", INTEREST_DRIVER },
	{ "*_drv_video.so", INTEREST_DRIVER }, { "libgallium*.so*", INTEREST_DRIVER },
	{ "libvulkan*.so*", INTEREST_DRIVER }, { "amdvlk*.so", INTEREST_DRIVER },
	{ "libGL*.so*", INTEREST_DRIVER },     { "libEGL*.so*", INTEREST_DRIVER },
	{ "libva*.so.2*", INTEREST_DRIVER },   { "libamdhip64.so*", INTEREST_DRIVER },
	{ "libhsa*.so*", INTEREST_DRIVER },
};

static enum interest interest_of(const struct trace_reader *reader, uint32_t function)
{
	const struct trace_object *object = trace_function_object(reader, function);
	const char *path = object->path, *name = trace_function_name(reader, function);

	if (object->kind == TRACE_OBJECT_KERNEL || object->kind == TRACE_OBJECT_VDSO)
		return INTEREST_SYSTEM;
	/* What hipcc and HIP's headers put into the program for each kernel. */
	if (strstr(name, "__device_stub__") || strstr(name, "hipExtLaunchKernelGGL<"))
		return INTEREST_DRIVER;
	for (size_t i = 0; i < ARRAY_SIZE(plumbing); i++)
		if (fnmatch(plumbing[i].pattern, path_base(path), 0) == 0)
			return plumbing[i].interest;
	return INTEREST_PROGRAM;
}

struct gpu_caller gpu_caller(struct source *source, uint32_t thread, uint32_t stack)
{
	const struct trace_reader *reader = source->reader;
	const id_list *frames = source_stack(source, stack);
	enum interest highest = INTEREST_SYSTEM;
	/* A kernel thread has no user stack, and goes by its own name. */
	struct gpu_caller caller = { thread ? trace_thread(reader, thread)->name : "[other]", "",
				     0 };

	vec_foreach(id, frames) {
		const struct trace_frame *frame = trace_frame(reader, *id);
		enum interest interest = interest_of(reader, frame->function);

		if (interest >= highest) {
			highest = interest;
			caller = (struct gpu_caller){ trace_function_name(reader, frame->function),
						      frame->file, frame->line };
		}
	}
	return caller;
}

char *gpu_caller_text(struct gpu_caller caller)
{
	if (!caller.line)
		return xstrdup(caller.name);
	return xasprintf("%s at %s:%u", caller.name, path_base(caller.file), caller.line);
}

uint32_t gpu_caller_id(struct source *source, uint32_t thread, uint32_t stack, bool lines,
		       struct intern *names, struct idmap *known)
{
	uint32_t id = idmap_get(known, idmap_pair(thread, stack));

	if (!id) {
		struct gpu_caller caller = gpu_caller(source, thread, stack);
		AUTO_FREE char *name = lines ? gpu_caller_text(caller) : xstrdup(caller.name);

		id = intern_string(names, name);
		idmap_set(known, idmap_pair(thread, stack), id);
	}
	return id;
}
