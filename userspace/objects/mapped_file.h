/*
 * A file that a target has mapped, pinned from the moment it was seen so that it can be read after
 * it is deleted or its process is gone. One object stands for one (device, inode, size, ctime). It
 * is one capture's view of the file, with that client's rights. All of this is for any thread.
 */
#pragma once

#include "binary/symbols/lines.h"
#include "binary/symbols/symbols.h"
#include "binary/unwind/unwind_table.h"
#include "objects/file_part.h"

struct mapped_file;

struct mapped_file *mapped_file_ref(struct mapped_file *file);
void mapped_file_unref(struct mapped_file *file);

/* Never reused within a capture. */
uint32_t mapped_file_id(const struct mapped_file *file);

/* As the target knows it. Only for showing: the path may lead elsewhere by now. */
const char *mapped_file_path(const struct mapped_file *file);

bool mapped_file_is_vdso(const struct mapped_file *file);

/* Whether it is a memfd, or on a file system of huge pages. */
bool mapped_file_is_memory(const struct mapped_file *file);

/* An O_PATH descriptor, borrowed, for /proc/self/fd/N. -1 if the file could not be pinned. */
int mapped_file_fd(const struct mapped_file *file);

/* "" until some part has been loaded. */
const char *mapped_file_build_id(const struct mapped_file *file);

/*
 * A part is loaded when it is first asked for, and then stays for as long as the caller holds the
 * file. These two are a struct symbols and a struct unwind_table.
 */
extern const struct file_part symbols_part, unwind_table_part;

/* Answers at once: 0, a failure, or -EINPROGRESS until the cache's owner hears of a load. */
int mapped_file_try_part(struct mapped_file *file, const struct file_part *part, void **out);

enum part_state {
	PART_ABSENT,
	PART_LOADING,
	PART_READY,
	PART_FAILED,
};

/* Starts no load. */
enum part_state mapped_file_part_state(const struct mapped_file *file,
				       const struct file_part *part);

/* These wait for the load. NULL, with `error` set if it is given, when it cannot be loaded. */
void *mapped_file_part(struct mapped_file *file, const struct file_part *part, struct error *error);
const struct symbols *mapped_file_symbols(struct mapped_file *file);

/*
 * Lines are large, and are indexed as they are used, so they are only lent, to one user at a time.
 * The user is called exactly once, on a loader, and with NULL if the file has none. It may not wait
 * for a part.
 */
typedef void (*lines_user)(void *context, struct lines *lines);

/* The first returns at once, and the second once `use` has. */
void mapped_file_request_lines(struct mapped_file *file, lines_user use, void *context);
void mapped_file_use_lines(struct mapped_file *file, lines_user use, void *context);

/* As the second, with those of lines_load_with_parameters(). */
void mapped_file_use_parameters(struct mapped_file *file, lines_user use, void *context);

/* False once some load has found that there are none. */
bool mapped_file_may_have_lines(const struct mapped_file *file);
