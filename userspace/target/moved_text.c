#include "target/moved_text.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/thread.h"
#include "objects/stall_guard.h"

#include <fcntl.h>
#include <gelf.h>
#include <stdatomic.h>

#define MAX_RUNS 256 /* of equal pages; the rest stay anonymous */
#define MAX_FAILURES 8

struct range {
	uint64_t start, end;
};

struct moved_text {
	_Atomic unsigned int references;
	struct file_cache *files;
	_Atomic(struct address_space *) result;
	_Atomic bool is_comparing;
	_Atomic uint64_t tried_ns; /* when the last comparison ended */
	_Atomic unsigned int failures;
	pthread_mutex_t lock;
	VEC(struct range) read;
};

/* Shared by a loader and its reading thread, either of which may outlive the capture. */
struct comparison {
	_Atomic unsigned int references;
	struct address_space *space;
	struct process *process;
	uint64_t address;

	/* The rest is the reading thread's. */
	pid_t tid;
	int memory;
	struct address_space *equal;
	struct map_report below;	/* the last mapping of an ordinary file, without its path */
	const struct map_report *above; /* the next one */
	struct mapped_file *file;	/* of that */
};

struct moved_text *moved_text_new(struct file_cache *files)
{
	struct moved_text moved = { .references = 1,
				    .files = files,
				    .lock = PTHREAD_MUTEX_INITIALIZER };

	return xmemdup(&moved, sizeof(moved));
}

struct moved_text *moved_text_ref(struct moved_text *moved)
{
	if (moved)
		moved->references++;
	return moved;
}

void moved_text_unref(struct moved_text *moved)
{
	if (!moved || --moved->references)
		return;
	address_space_unref(moved->result);
	vec_free(&moved->read);
	free(moved);
}

const struct address_space *moved_text_result(const struct moved_text *moved)
{
	return moved ? moved->result : NULL;
}

struct mapping moved_text_part(const struct moved_text *moved, const struct mapping *mapping,
			       uint64_t address)
{
	const struct address_space *result = mapping->may_be_copy ? moved_text_result(moved) : NULL;
	uint64_t start = mapping->start, end = mapping->end;
	struct mapping part = *mapping;

	for (size_t i = 0; result && i < result->count; i++) {
		const struct mapping *run = &result->mappings[i];

		if (run->start <= address && address < run->end) {
			part = *run;
			part.since = mapping->since;
			part.replaced_ns = mapping->replaced_ns;
		}
		start = MAX(start, run->end <= address	   ? run->end
				   : run->start <= address ? run->start
							   : 0);
		if (address < run->end)
			end = MIN(end, address < run->start ? run->start : run->end);
	}
	part.offset += start - part.start;
	part.start = start;
	part.end = end;
	return part;
}

bool moved_text_has_read(struct moved_text *moved, uint64_t start, uint64_t end)
{
	if (!moved)
		return false;
	LOCK_SCOPE(&moved->lock);
	vec_foreach(range, &moved->read)
		if (range->start < end && start < range->end)
			return true;
	return false;
}

static void add_run(struct comparison *job, uint64_t start, uint64_t end, uint64_t offset)
{
	struct mapping run = { .start = start, .end = end, .offset = offset, .file = job->file };
	struct address_space *longer;

	if (start == end || job->equal->count == MAX_RUNS ||
	    !(longer = address_space_with(job->equal, &run, 0, 0)))
		return;
	address_space_unref(job->equal);
	job->equal = longer;
}

/* The file has the byte for address `a` at offset `a + shift`. */
static void compare_range(struct comparison *job, struct binary *binary, struct range range,
			  uint64_t shift)
{
	struct moved_text *moved = job->space->moved;
	const size_t page = getpagesize();
	AUTO_FREE uint8_t *bytes = xmalloc(2 * page);
	uint64_t at, next, run = range.start;

	pthread_mutex_lock(&moved->lock);
	vec_push(&moved->read, range);
	pthread_mutex_unlock(&moved->lock);
	for (at = range.start; at < range.end; at = next) {
		next = MIN(at - at % page + page, range.end);
		if (binary_read(binary, at + shift, bytes, next - at) < 0)
			break;
		if (pread_all(job->memory, bytes + page, next - at, at) != (ssize_t)(next - at) ||
		    memcmp(bytes, bytes + page, next - at) != 0) {
			add_run(job, run, at, run + shift);
			run = next;
		}
	}
	add_run(job, run, at, run + shift);
}

/* Finds the first part of `range` that may be a copy. */
static bool find_copy(const struct address_space *space, struct range range, struct range *copy)
{
	for (const struct mapping *m = space->mappings; m < space->mappings + space->count; m++) {
		*copy = (struct range){ MAX(m->start, range.start), MIN(m->end, range.end) };
		if (m->may_be_copy && copy->start < copy->end)
			return true;
	}
	return false;
}

/* Segments can share a page of the file. The mapping above a copy is of the first that fits. */
static bool find_load_bias(Elf *elf, const struct map_report *above, uint64_t *bias)
{
	bool has_code = false;
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		bool is_code = segment.p_flags & PF_X;

		if (segment.p_type != PT_LOAD)
			continue;
		has_code |= is_code;
		*bias = above->start - above->offset + segment.p_offset - segment.p_vaddr;
		if (has_code && is_code != above->is_data &&
		    above->offset >= segment.p_offset - segment.p_offset % getpagesize() &&
		    above->offset < segment.p_offset + segment.p_filesz)
			return true;
	}
	return false;
}

static int open_file(void *file)
{
	return open(proc_fd_link(mapped_file_fd(file)).text, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

static void compare_with_file(struct comparison *job, struct range gap)
{
	AUTO_CLOSE int fd =
		credentials_run(file_cache_client(job->space->moved->files), open_file, job->file);
	CLEANUP(binary_freep) struct binary *binary = NULL;
	GElf_Phdr segment;
	uint64_t bias;

	if (fd < 0 || binary_open(fd, NULL, NULL, &binary, NULL) < 0 ||
	    !find_load_bias(binary_elf(binary), job->above, &bias))
		return;
	for (int i = 0; gelf_getphdr(binary_elf(binary), i, &segment); i++) {
		uint64_t start = bias + segment.p_vaddr,
			 end = MIN(start + segment.p_filesz, gap.end);
		struct range copy;

		while (segment.p_type == PT_LOAD && segment.p_flags & PF_X &&
		       find_copy(job->space, (struct range){ MAX(start, gap.start), end }, &copy)) {
			compare_range(job, binary, copy, segment.p_offset - start);
			gap.start = copy.end;
		}
	}
}

/* A file's data lies above its code. So a copy is of the next file, if that starts below it. */
static void visit_map(void *context, const struct map_report *map)
{
	struct comparison *job = context;
	const struct mapping *known = address_space_find(job->space, map->start);
	struct range gap = { job->below.end, map->start }, copy;

	if (map_is_anonymous(map) || (known && known->may_be_copy && !map->is_data))
		return;
	if ((map->offset || map->inode == job->below.inode) && find_copy(job->space, gap, &copy)) {
		struct root *root = root_of(job->tid, NULL);

		job->above = map;
		job->file = file_cache_get_mapped(job->space->moved->files, job->tid, root, map);
		compare_with_file(job, gap);
		mapped_file_unref(job->file);
		root_unref(root);
	}
	job->below = (struct map_report){ .end = map->end, .inode = map->inode };
}

static void comparison_unref(struct comparison *job)
{
	struct file_cache *files = job->space->moved->files;

	if (--job->references)
		return;
	address_space_unref(job->equal);
	address_space_unref(job->space);
	process_unref(job->process);
	free(job);
	file_cache_unref(files);
}

/* The first result stands. */
static void settle(struct moved_text *moved, struct address_space *result)
{
	if (!atomic_compare_exchange_strong(&moved->result, &(struct address_space *){ NULL },
					    result))
		address_space_unref(result);
}

static void *compare(void *context)
{
	struct comparison *job = context;
	struct proc_stat stat;
	uint8_t byte;

	job->tid = proc_live_thread(job->process->pid);
	job->memory = open(proc_path(job->tid, "mem").text, O_RDONLY | O_CLOEXEC);
	if (job->tid && proc_read_stat(job->process->pid, &stat) == 0 &&
	    !process_was_succeeded(job->process, &stat)) {
		/* The last read fails if the process has ended or has called exec meanwhile. */
		if (job->memory >= 0 && proc_visit_all_maps(job->tid, visit_map, job) == 0 &&
		    pread_all(job->memory, &byte, 1, job->address) == 1)
			settle(job->space->moved, TAKE(job->equal));
		else
			job->space->moved->failures++;
	}
	closep(&job->memory);
	comparison_unref(job);
	return NULL;
}

static void load(void *context)
{
	struct comparison *job = context;
	struct moved_text *moved = job->space->moved;
	int r;

	job->references++;
	r = run_unless_stalled(compare, job);
	if (r < 0 && r != -ETIMEDOUT)
		job->references--;
	if (r == -ETIMEDOUT || moved->failures >= MAX_FAILURES) {
		settle(moved, address_space_new(0));
		file_cache_tell_once(moved->files,
				     "cannot read a target's memory; any code that it has moved "
				     "out of its files will lack names and callers");
	}
	moved->tried_ns = clock_now();
	moved->is_comparing = false;
	file_cache_tell_loaded(moved->files);
	comparison_unref(job);
}

bool moved_text_compare(struct address_space *space, struct process *process, uint64_t address,
			uint64_t time_ns)
{
	struct moved_text *moved = space->moved;
	struct comparison *job;

	if (moved->result || time_ns < moved->tried_ns)
		return true;
	if (atomic_exchange(&moved->is_comparing, true))
		return false;
	job = xmalloc(sizeof(*job));
	*job = (struct comparison){ .references = 1,
				    .space = address_space_ref(space),
				    .process = process_ref(process),
				    .address = address,
				    .equal = address_space_new(0) };
	file_cache_ref(moved->files);
	if (object_store_run(file_cache_store(moved->files), LOAD_URGENT, load, job) == 0)
		return false;
	comparison_unref(job);
	moved->is_comparing = false;
	return true;
}
