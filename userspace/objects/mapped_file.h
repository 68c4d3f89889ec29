/*
 * A file that a target has mapped, pinned from the moment it was seen so that it can be read after
 * it is deleted or its process is gone. One object stands for one (device, inode, size, ctime). Any
 * thread may hold a reference; the rest is for the capture's thread.
 */
#pragma once

#include "binary/symbols/lines.h"
#include "binary/symbols/symbols.h"
#include "binary/unwind/unwind_table.h"

struct mapped_file;

struct mapped_file *mapped_file_ref(struct mapped_file *file);
void mapped_file_unref(struct mapped_file *file);

/* Never reused within a capture. */
uint32_t mapped_file_id(const struct mapped_file *file);

/* As the target knows it. Only for showing: the path may lead elsewhere by now. */
const char *mapped_file_path(const struct mapped_file *file);

bool mapped_file_is_vdso(const struct mapped_file *file);

/* An O_PATH descriptor, borrowed, for /proc/self/fd/N. -1 if the file could not be pinned. */
int mapped_file_fd(const struct mapped_file *file);

/* Each is loaded at its first use. NULL, after one warning, if the file cannot be read. */
const struct symbols *mapped_file_symbols(struct mapped_file *file);
struct unwind_table *mapped_file_unwind_table(struct mapped_file *file);
struct lines *mapped_file_lines(struct mapped_file *file);
const char *mapped_file_build_id(struct mapped_file *file);

/*
 * Lends the file's lines to `use`, which may run on another thread, and waits for it to return.
 * They are NULL if the file has none. `use` may not ask for a part that is not loaded yet.
 */
void mapped_file_use_lines(struct mapped_file *file,
			   void (*use)(void *context, struct lines *lines), void *context);

/* Something else that is worked out from the file once. The address of this struct is its key. */
struct file_part {
	/*
	 * Runs on a thread of its own with the client's rights, and is abandoned if the file
	 * stalls.
	 */
	int (*load)(struct binary *binary, void **part, struct error *error);
	void (*free)(void *part);
	size_t (*memory)(const void *part);
	/* It changes as it is used, so each capture has its own. Other parts are shared. */
	bool per_capture;
};

/* Lives as long as the file. NULL with `error` set, if given, when it cannot be loaded. */
void *mapped_file_part(struct mapped_file *file, const struct file_part *part, struct error *error);

/* For any thread: a copy of the part that is the caller's to free, or NULL. */
void *mapped_file_load_apart(const struct mapped_file *file, const struct file_part *part);
