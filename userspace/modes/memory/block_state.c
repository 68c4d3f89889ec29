#include "modes/memory/block_state.h"

#include "base/hash.h"

#define CONTENT_BYTES 128
/* The allocator may be in the middle of changing a neighbour, so a verdict has to repeat. */
#define LOOKS 3

/* glibc puts two words before a block: the size of a free chunk before it, and its own. */
#define GLIBC_HEADER 16
#define GLIBC_PREVIOUS_IN_USE 1
#define GLIBC_MAPPED 2
#define GLIBC_FLAGS UINT64_C(7)
#define GLIBC_SLACK 48	    /* less than this is not split off a chunk */
#define GLIBC_LINK_SHIFT 12 /* a link of a free list is XORed with its own address, so shifted */
#define GLIBC_LINKS_FOR_PROOF 3

/* musl keeps three bits in the third byte before a block, which are at most this while it is live.
 */
#define MUSL_MOST_RESERVED 5

struct block_start {
	uint64_t previous_size, size;
	uint64_t content[CONTENT_BYTES / sizeof(uint64_t)];
};

bool allocator_shows_frees(enum allocator allocator)
{
	return allocator == ALLOCATOR_GLIBC || allocator == ALLOCATOR_MUSL;
}

/* 0 if it cannot be read. */
static uint64_t word_at(int memory, uint64_t address)
{
	uint64_t word;

	return pread(memory, &word, sizeof(word), (off_t)address) == sizeof(word) ? word : 0;
}

static bool has_size(int memory, uint64_t block, uint64_t size)
{
	return block && block % 16 == 0 &&
	       (word_at(memory, block - sizeof(uint64_t)) & ~GLIBC_FLAGS) == size;
}

/*
 * The small chunks of the tcache and the fast bins keep the marks of being in use, but start with a
 * link: to the next block in the tcache, and to its header in a fast bin. A live block keeps its
 * old link until it is written to, so a link alone is no proof unless it is new.
 */
static bool is_on_free_list(int memory, uint64_t address, const struct block_start *start,
			    bool has_changed)
{
	uint64_t size = start->size & ~GLIBC_FLAGS, link = start->content[0];
	uint64_t next = link ^ address >> GLIBC_LINK_SHIFT;

	/* Before 2.32, links are plain. */
	if (has_changed)
		return !next || has_size(memory, next, size) ||
		       has_size(memory, next + GLIBC_HEADER, size) ||
		       has_size(memory, link + GLIBC_HEADER, size);
	for (int i = 0; i < GLIBC_LINKS_FOR_PROOF; i++) {
		address = next + GLIBC_HEADER;
		if (!has_size(memory, address, size))
			return false;
		next = word_at(memory, address) ^ address >> GLIBC_LINK_SHIFT;
	}
	return true;
}

static bool is_free_in_glibc(int memory, const struct block_look *look,
			     const struct block_start *start, bool has_changed)
{
	uint64_t size = start->size & ~GLIBC_FLAGS, size_at = look->address - sizeof(uint64_t);
	uint64_t least = MAX(roundup(look->size + sizeof(uint64_t), 16), 32);

	if (start->size & GLIBC_MAPPED)
		return size < look->size;
	if (size - least >= GLIBC_SLACK ||
	    !(word_at(memory, size_at + size) & GLIBC_PREVIOUS_IN_USE))
		return true;
	/* Its header is left behind when it is merged into the free chunk before it. */
	if (!(start->size & GLIBC_PREVIOUS_IN_USE) &&
	    (word_at(memory, size_at - start->previous_size) & ~GLIBC_FLAGS) !=
		    start->previous_size)
		return true;
	return is_on_free_list(memory, look->address, start, has_changed);
}

static enum block_state look_once(int memory, const struct block_look *look, uint64_t *content)
{
	size_t head =
		allocator_shows_frees(look->allocator) ? offsetof(struct block_start, content) : 0;
	size_t size = MIN(MAX(look->size, sizeof(uint64_t)), CONTENT_BYTES);
	struct block_start start = { 0 }, blank = { 0 };
	ssize_t count = pread(memory, (char *)start.content - head, head + size,
			      (off_t)(look->address - head));
	bool has_changed, is_free;

	if (count == 0 || (count < 0 && errno != EIO))
		return BLOCK_UNREAD;
	if (count < (ssize_t)(head + MIN(size, look->size)))
		return BLOCK_FREE;
	*content = hash_bytes(0, start.content, size) | 1;
	has_changed = look->content && *content != look->content;
	if (look->allocator == ALLOCATOR_GLIBC)
		is_free = is_free_in_glibc(memory, look, &start, has_changed);
	else if (look->allocator == ALLOCATOR_MUSL)
		is_free = ((const uint8_t *)&start)[head - 3] >> 5 > MUSL_MOST_RESERVED;
	else /* Its page has gone back to the kernel. */
		is_free = has_changed && size == CONTENT_BYTES &&
			  !memcmp(&start, &blank, sizeof(start));
	return is_free ? BLOCK_FREE : BLOCK_IN_USE;
}

void block_look_at(int memory, struct block_look *look)
{
	uint64_t content = 0;

	look->state = BLOCK_FREE;
	for (int i = 0; i < LOOKS && look->state == BLOCK_FREE; i++)
		look->state = look_once(memory, look, &content);
	look->content = content;
}
