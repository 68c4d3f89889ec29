#include "modes/memory/pages.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/io.h"

#include <math.h>

/* All pages are looked at again this often, and more rarely if they are many. */
#define RECHECK_NS (30 * NS_PER_SEC)
#define RECHECK_NS_PER_CHUNK (10 * NS_PER_MS)

#define PAGEMAP_PRESENT (UINT64_C(1) << 63)
#define PAGEMAP_FILE (UINT64_C(1) << 61)
#define PAGEMAP_EXCLUSIVE (UINT64_C(1) << 56)

/* What one fault may have brought in: a page, the pages of a file around it, or a huge page. */
struct extent {
	uint32_t site;
	uint32_t round;	      /* of checks, when it last changed */
	uint16_t first, span; /* pages, within its chunk */
	uint16_t resident;    /* of those */
	uint8_t shift;
	uint8_t type : 2;
	bool is_zero : 1;  /* it has only been read, which maps the kernel's one page of zeros */
	bool is_folio : 1; /* a large piece of a file, somewhere within the span */
	bool is_checked : 1;
};

/* The extents within the addresses of one huge page. */
typedef VEC(struct extent) chunk;

struct pages {
	struct idmap chunks; /* by number */
	_Atomic size_t *total;
	uint64_t heap_end;
	uint64_t recheck_ns;
	uint32_t round;
	size_t unchecked, unchecked_files;
	bool is_checking;
};

static uint64_t chunk_pages(void)
{
	return getpagesize() / sizeof(uint64_t);
}

/* Adds the extent to its site's figures, or with a `sign` of -1 takes it out of them. */
static void book(struct account *account, const struct extent *extent, int64_t sign)
{
	struct site *site = &account->sites.items[extent->site];
	struct pages *pages = account->pages;
	double bytes = (double)extent->resident * getpagesize(), weight = exp2(extent->shift);

	site->live_count += sign * ((uint64_t)extent->resident << extent->shift);
	site->live_bytes = site->live_count * getpagesize();
	site->variance += (double)sign * bytes * bytes * weight * (weight - 1);
	site->is_estimate |= extent->shift > 0;
	*pages->total += sign;
	pages->unchecked += sign * !extent->is_checked;
	pages->unchecked_files += sign * (!extent->is_checked && extent->type == PAGE_FILE);
	account->flags &= ~TRACE_ACCOUNT_UNCHECKED;
	account->flags |= pages->unchecked_files ? TRACE_ACCOUNT_UNCHECKED : 0;
}

static void add(struct account *account, uint64_t page, struct extent extent)
{
	struct pages *pages = account->pages;
	chunk *extents = idmap_get_pointer(&pages->chunks, page / chunk_pages());

	if (!extents) {
		extents = xcalloc(1, sizeof(*extents));
		idmap_set_pointer(&pages->chunks, page / chunk_pages(), extents);
	}
	extent.first = page % chunk_pages();
	extent.round = pages->round;
	vec_push(extents, extent);
	book(account, &extent, 1);
}

static void drop_if_empty(struct pages *pages, uint64_t number, chunk *extents)
{
	if (extents->count)
		return;
	vec_free(extents);
	free(extents);
	idmap_remove(&pages->chunks, number);
}

/* The extent of that type which holds the page, or a huge one that does; or NULL. */
static struct extent *find(const struct pages *pages, uint64_t page, enum page_type type)
{
	const chunk *extents = idmap_get_pointer(&pages->chunks, page / chunk_pages());

	for (size_t i = 0; extents && i < extents->count; i++) {
		struct extent *extent = &extents->items[i];

		if (page % chunk_pages() - extent->first < extent->span && !extent->is_folio &&
		    (extent->type == type || extent->type == PAGE_HUGE))
			return extent;
	}
	return NULL;
}

/* A page that faults again still belongs to whoever came first. */
static void touch_again(struct account *account, struct extent *extent, bool is_read)
{
	book(account, extent, -1);
	if (extent->is_zero && !is_read) {
		extent->is_zero = false;
		extent->resident = extent->span;
	}
	extent->is_checked = false;
	extent->round = account->pages->round;
	book(account, extent, 1);
}

struct taken {
	uint64_t page;
	struct extent extent;
};

typedef VEC(struct taken) taken_list;

/* An extent that lies only partly in the range stays, for the next check to count. */
static void take_from_chunk(struct account *account, uint64_t number, uint64_t first, uint64_t end,
			    taken_list *taken)
{
	chunk *extents = idmap_get_pointer(&account->pages->chunks, number);

	for (size_t i = extents ? extents->count : 0; i-- > 0;) {
		struct extent *extent = &extents->items[i];
		uint64_t page = number * chunk_pages() + extent->first;

		if (page >= end || page + extent->span <= first)
			continue;
		if (page < first || page + extent->span > end) {
			touch_again(account, extent, true);
			continue;
		}
		book(account, extent, -1);
		if (taken)
			vec_push(taken, { page, *extent });
		*extent = extents->items[--extents->count];
	}
	if (extents)
		drop_if_empty(account->pages, number, extents);
}

/* Takes out the extents of the pages from `first` to before `end`. `taken` may be NULL. */
static void take(struct account *account, uint64_t first, uint64_t end, taken_list *taken)
{
	uint64_t low = first / chunk_pages(), high = howmany(end, chunk_pages());
	AUTO_VEC VEC(uint64_t) numbers = { 0 };

	if (first >= end)
		return;
	if (high - low <= account->pages->chunks.count) {
		for (uint64_t number = low; number < high; number++)
			take_from_chunk(account, number, first, end, taken);
		return;
	}
	idmap_foreach(entry, &account->pages->chunks)
		if (entry->key >= low && entry->key < high)
			vec_push(&numbers, entry->key);
	vec_foreach(number, &numbers)
		take_from_chunk(account, *number, first, end, taken);
}

/* Returns the first page of its span. */
static uint64_t describe_folio(const struct event_fault *event, struct extent *extent)
{
	uint64_t page = event->address / getpagesize(), start = page - page % chunk_pages();
	uint64_t first = MIN(MAX(start, event->area_start / getpagesize()), page);
	uint64_t end = MAX(MIN(start + chunk_pages(), event->area_end / getpagesize()), page + 1);

	extent->is_folio = true;
	extent->span = end - first;
	extent->resident = MIN(event->pages, extent->span);
	return first;
}

void pages_touch(struct account *account, const struct event_fault *event, size_t size,
		 _Atomic size_t *total)
{
	const struct event_header *header = &event->memory.header;
	enum page_type type = MIN(event->memory.type, PAGE_HUGE);
	struct extent extent = { .span = 1, .shift = event->memory.shift, .type = type }, *known;
	uint64_t page = event->address / getpagesize();
	struct site *site;

	if (!account->pages) {
		account->pages = xcalloc(1, sizeof(*account->pages));
		account->pages->total = total;
		if (!pages_follow_system_calls(account->host->options))
			account->flags |= TRACE_ACCOUNT_POLLED;
		if (pages_skip_small_processes(account->host->options))
			account->flags |= TRACE_ACCOUNT_LARGE;
		account->pages->recheck_ns = header->time_ns + RECHECK_NS;
	}
	account->pages->heap_end = event->heap_end;
	known = event->pages ? NULL : find(account->pages, page, type);
	if (known) {
		touch_again(account, known, event->memory.is_read);
		return;
	}
	if (*total >= EXTENTS_MAX) {
		account->flags |= TRACE_ACCOUNT_FULL;
		return;
	}
	if (type == PAGE_FILE)
		extent.span = howmany(FAULT_AROUND_SIZE, getpagesize());
	else if (type == PAGE_HUGE)
		extent.span = chunk_pages();
	page -= page % extent.span;
	if (type == PAGE_HUGE)
		take(account, page, page + extent.span, NULL);
	extent.is_zero = type == PAGE_ANONYMOUS && event->memory.is_read;
	extent.resident = type == PAGE_HUGE ? extent.span : !extent.is_zero;
	if (event->pages)
		page = describe_folio(event, &extent);
	extent.site = account_site(account,
				   pipeline_resolved_stack(account->host->pipeline, header, size),
				   TRACE_MEMORY_ANONYMOUS + type, header->time_ns);
	add(account, page, extent);
	site = &account->sites.items[extent.site];
	site->allocations += UINT64_C(1) << extent.shift;
	site->allocated_bytes += (uint64_t)extent.resident * getpagesize() << extent.shift;
}

/* Any other such page was resident before, as one is that a fork has made read-only. */
void pages_rewrite(struct account *account, const struct event_fault *event)
{
	struct extent *known = account->pages ? find(account->pages, event->address / getpagesize(),
						     PAGE_ANONYMOUS)
					      : NULL;

	if (known && known->is_zero)
		touch_again(account, known, false);
}

static void move(struct account *account, const struct event_range *event)
{
	uint64_t page_size = getpagesize(), from = event->address / page_size;
	uint64_t to = event->new_address / page_size, count = howmany(event->new_size, page_size);
	uint64_t old_count = howmany(event->size, page_size);
	AUTO_VEC taken_list taken = { 0 };

	take(account, from + count, from + old_count, NULL);
	if (from == to)
		return;
	take(account, from, from + old_count, &taken);
	take(account, to, to + count, NULL);
	vec_foreach(each, &taken) {
		uint64_t page = each->page - from + to;
		struct extent head = each->extent, tail = each->extent;

		/* It may now lie across two chunks. */
		head.span = MIN(head.span, chunk_pages() - page % chunk_pages());
		head.resident = MIN(head.resident, head.span);
		tail.span -= head.span;
		tail.resident -= head.resident;
		add(account, page, head);
		if (tail.span)
			add(account, page + head.span, tail);
	}
}

void pages_change(struct account *account, const struct event_range *event)
{
	struct pages *pages = account->pages;
	uint64_t page_size = getpagesize(), first = howmany(event->address, page_size);

	if (!pages)
		return;
	if (event->memory.header.kind == MEMORY_MOVED) {
		move(account, event);
	} else if (event->memory.header.kind == MEMORY_BREAK) {
		take(account, first, howmany(pages->heap_end, page_size), NULL);
		pages->heap_end = event->address;
	} else {
		take(account, first, first + howmany(event->size, page_size), NULL);
	}
}

/* Checks */

enum page_state {
	PAGE_ABSENT,
	PAGE_OF_FILE,
	PAGE_OWN,
	PAGE_SHARED, /* with a forked process; or it is the page of zeros */
};

struct page_check {
	struct read_job job;
	struct account *account;
	struct process *process;
	uint32_t round;
	VEC(uint64_t) chunks;
	uint8_t *states; /* of each page of those */
	size_t read;	 /* chunks */
	uint64_t resident_bytes;
};

static void read_pagemap(struct read_job *job)
{
	struct page_check *check = (struct page_check *)job;
	AUTO_CLOSE int pagemap = read_job_open(job, check->process, "pagemap");
	AUTO_CLOSE int statm = read_job_open(job, check->process, "statm");
	size_t count = chunk_pages(), size = count * sizeof(uint64_t);
	AUTO_FREE uint64_t *entries = xmalloc(size);
	char text[128] = "";

	/* Once the process has gone, there is nothing to read. */
	for (; pagemap >= 0 && check->read < check->chunks.count; check->read++) {
		if (pread_all(pagemap, entries, size, check->chunks.items[check->read] * size) !=
		    (ssize_t)size)
			return;
		for (size_t i = 0; i < count; i++)
			check->states[check->read * count + i] =
				!(entries[i] & PAGEMAP_PRESENT)	 ? PAGE_ABSENT
				: entries[i] & PAGEMAP_FILE	 ? PAGE_OF_FILE
				: entries[i] & PAGEMAP_EXCLUSIVE ? PAGE_OWN
								 : PAGE_SHARED;
	}
	if (statm >= 0 && read(statm, text, sizeof(text) - 1) > 0)
		check->resident_bytes =
			strtoull(text + strcspn(text, " "), NULL, 10) * getpagesize();
}

static bool counts_for(const struct extent *extent, enum page_state state)
{
	if (extent->type == PAGE_FILE)
		return state == PAGE_OF_FILE;
	return state != PAGE_ABSENT && (state != PAGE_SHARED || !extent->is_zero);
}

static void count_chunk(struct account *account, const struct page_check *check, size_t index)
{
	chunk *extents = idmap_get_pointer(&account->pages->chunks, check->chunks.items[index]);
	const uint8_t *states = check->states + index * chunk_pages();

	for (size_t i = extents ? extents->count : 0; i-- > 0;) {
		struct extent *extent = &extents->items[i];
		uint16_t most = extent->is_folio ? extent->resident : extent->span;

		if (extent->round >= check->round)
			continue;
		book(account, extent, -1);
		extent->is_checked = true;
		extent->resident = 0;
		for (size_t page = extent->first; page < extent->first + extent->span; page++)
			extent->resident += counts_for(extent, states[page]);
		extent->resident = MIN(extent->resident, most);
		extent->is_zero &= states[extent->first] == PAGE_SHARED;
		if (extent->resident || extent->is_zero)
			book(account, extent, 1);
		else
			*extent = extents->items[--extents->count];
	}
	if (extents)
		drop_if_empty(account->pages, check->chunks.items[index], extents);
}

static void finish_check(struct read_job *job, bool has_stalled)
{
	struct page_check *check = (struct page_check *)job;
	struct account *account = check->account;

	account->checks--;
	/* The kernel strips a process that it has killed, and what it had before is what counts. */
	if (has_stalled || !account->pages || account->flags & TRACE_ACCOUNT_KILLED)
		return;
	account->pages->is_checking = false;
	for (size_t i = 0; i < check->read; i++)
		count_chunk(account, check, i);
	account->resident_bytes = check->resident_bytes ?: account->resident_bytes;
}

static void free_check(struct read_job *job)
{
	struct page_check *check = (struct page_check *)job;

	process_unref(check->process);
	vec_free(&check->chunks);
	free(check->states);
	free(check);
}

static bool has_unchecked(const chunk *extents)
{
	vec_foreach(extent, extents)
		if (!extent->is_checked)
			return true;
	return false;
}

void pages_check(struct account *account, struct reader *reader, uint64_t now_ns, bool all)
{
	struct pages *pages = account->pages;
	struct page_check *check;

	if (!pages || (pages->is_checking && !all))
		return;
	all |= now_ns >= pages->recheck_ns;
	/* A process that gets new pages is the likeliest to have given up others. */
	all |= pages->unchecked && !pages_follow_system_calls(account->host->options);
	if (!pages->chunks.count || (!all && !pages->unchecked))
		return;
	if (all)
		pages->recheck_ns =
			now_ns + RECHECK_NS + pages->chunks.count * RECHECK_NS_PER_CHUNK;
	check = xcalloc(1, sizeof(*check));
	check->job = (struct read_job){ read_pagemap, .finish = finish_check, .free = free_check };
	check->account = account;
	check->process = process_ref(account->process);
	check->round = ++pages->round;
	idmap_foreach(entry, &pages->chunks)
		if (all || has_unchecked(entry->pointer))
			vec_push(&check->chunks, entry->key);
	check->states = xcalloc(check->chunks.count, chunk_pages());
	pages->is_checking = true;
	account->checks++;
	reader_start(reader, &check->job, -1);
}

void pages_free(struct account *account)
{
	struct pages *pages = TAKE(account->pages);

	if (!pages)
		return;
	idmap_foreach(entry, &pages->chunks) {
		chunk *extents = entry->pointer;

		*pages->total -= extents->count;
		vec_free(extents);
		free(extents);
	}
	idmap_clear(&pages->chunks);
	free(pages);
}
