/*
 * Code that a program has copied out of its file, to other memory at the same address, mostly to
 * get huge pages. The kernel reports such memory as anonymous, or as a memfd or a hugetlbfs file.
 *
 * When a stack first passes through it, a loader compares it with the file that is mapped around
 * it. Pages that are equal count as that file's from then on. The result is shared by all later
 * address spaces, a child's included, until one of those pages is mapped or protected anew.
 * Counted, and for any thread.
 */
#pragma once

#include "objects/file_cache.h"
#include "target/process.h"

struct moved_text;

/* `files` is borrowed. All but the first and moved_text_compare() accept NULL. */
struct moved_text *moved_text_new(struct file_cache *files);
struct moved_text *moved_text_ref(struct moved_text *moved);
void moved_text_unref(struct moved_text *moved);

/*
 * For a stack that had `address`, in a mapping of `space` that may be a copy. False while the
 * comparison is under way: the owner of the files hears when it has ended. If the process is gone
 * by then, there is no result yet, and a later stack tries again.
 */
bool moved_text_compare(struct address_space *space, struct process *process, uint64_t address,
			uint64_t time_ns);

/* The mappings of files that the equal pages stand for. NULL until there is a result. */
const struct address_space *moved_text_result(const struct moved_text *moved);

/* The part of `mapping` around `address` that is all a file's by the result, or all not. */
struct mapping moved_text_part(const struct moved_text *moved, const struct mapping *mapping,
			       uint64_t address);

/* Whether any of those addresses have been compared, so that a change there outdates the result. */
bool moved_text_has_read(struct moved_text *moved, uint64_t start, uint64_t end);
