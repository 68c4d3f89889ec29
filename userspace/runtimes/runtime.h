/* What a language's runtime is to runtimes.c. docs/adding-a-runtime.md says how to add one. */
#pragma once

#include "base/alloc.h"
#include "runtimes/descriptions.h"
#include "target/address_space.h"

/* A function of the language, and the line that it is at. Its texts are UTF-8, and its own. */
struct script_frame {
	char *name;
	char *file; /* or NULL */
	uint32_t first_line, line;
	bool is_provisional; /* more of a description may change it */
};

typedef VEC(struct script_frame) script_frame_list;

struct runtime_ops {
	const char *name; /* of the language, in lower case */
	/* How the names of its interpreter's files usually start. NULL ends the list. */
	const char *const *file_prefixes;

	/* What it needs to know of a file that may be its interpreter. */
	const struct file_part *file_part;
	/* False unless the mapping is of an interpreter that can be read. For any thread. */
	bool (*describe)(const void *part, const struct mapping *mapping,
			 const struct notifier *notifier, struct runtime_process *out);

	/* Adds the frames at that place, outermost first; none if they are not known. */
	void (*name_place)(const struct description *code, uint32_t place, script_frame_list *out);
	/* Its frames stand for the native ones in code that has no file, so those are left out. */
	bool replaces_generated_frames;
};

/* Defines `file_part` as a struct NAME, which NAME_read() fills in from any file. */
#define DEFINE_RUNTIME_PART(name)                                                              \
	static int load_file(struct binary *binary, void **part, UNUSED struct error *error)   \
	{                                                                                      \
		name##_read(binary, *part = xmalloc(sizeof(struct name)));                     \
		return 0;                                                                      \
	}                                                                                      \
	static size_t file_memory(UNUSED const void *part)                                     \
	{                                                                                      \
		return sizeof(struct name);                                                    \
	}                                                                                      \
	static const struct file_part file_part = {                                            \
		.load = load_file, .free = free, .memory = file_memory, .urgency = LOAD_URGENT \
	}

#define RUNTIME_DECLARE(kind, name) extern const struct runtime_ops name##_ops;
RUNTIMES(RUNTIME_DECLARE)
