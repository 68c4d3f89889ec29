#include "runtimes/ruby/code.h"

#include "base/alloc.h"

#include <ctype.h>

#define DIRECT_RANK_BITS 7
#define WORD_RANK_BITS 9
#define NESTED " in " /* as in "block (2 levels) in each" */

static bool read_at(const struct description_part *part, uint64_t at, void *out, size_t size)
{
	if (at > part->bytes.count || size > part->bytes.count - at)
		return false;
	memcpy(out, part->bytes.items + at, size);
	return true;
}

static uint64_t bit_field(uint64_t word, unsigned int index, unsigned int width)
{
	return word >> index * width & ((1u << width) - 1);
}

/* How many instructions start at or before that word; 0 if the index lacks it. */
static uint64_t rank_of(const struct description_part *lines, uint64_t index, uint32_t word)
{
	struct ruby_index_block block;
	uint64_t ranks;
	uint32_t bit;

	if (word < RUBY_INDEX_DIRECT)
		return read_at(lines, index + word / RUBY_INDEX_PER_WORD * sizeof(ranks), &ranks,
			       sizeof(ranks))
			       ? bit_field(ranks, word % RUBY_INDEX_PER_WORD, DIRECT_RANK_BITS)
			       : 0;
	word -= RUBY_INDEX_DIRECT;
	index += RUBY_INDEX_DIRECT / RUBY_INDEX_PER_WORD * sizeof(ranks);
	if (!read_at(lines, index + word / RUBY_BLOCK_BITS * sizeof(block), &block, sizeof(block)))
		return 0;
	bit = word % RUBY_BLOCK_BITS;
	ranks = bit < 64 ? 0 : bit_field(block.word_ranks, bit / 64 - 1, WORD_RANK_BITS);
	return block.rank + ranks + __builtin_popcountll(block.bits[bit / 64] << (63 - bit % 64));
}

/* The pc is past the instruction at hand. YJIT may not have written it yet. */
static uint32_t line_at(const struct description_part *lines, const struct ruby_head *head,
			uint32_t pc)
{
	uint32_t word = (pc - head->start) / sizeof(uint64_t);
	uint64_t rank = head->entry_count;
	int32_t line;

	if (word > head->word_count)
		return 0;
	if (rank > 1)
		rank = rank_of(lines, rank * RUBY_ENTRY_SIZE, word ? word - 1 : 0);
	if (!rank || rank > head->entry_count ||
	    !read_at(lines, (rank - 1) * RUBY_ENTRY_SIZE, &line, sizeof(line)))
		return 0;
	return MAX(line, 0);
}

/* NULL if it has nothing after the `skipped` bytes. */
static char *text_of(const struct description_part *part, size_t skipped)
{
	if (part->bytes.count <= skipped)
		return NULL;
	return xasprintf("%.*s%s", (int)(part->bytes.count - skipped),
			 (const char *)part->bytes.items + skipped, part->is_cut ? "..." : "");
}

/* As Ruby 3.4 writes it: "block in each" and "Array" give "block in Array#each". */
static char *qualify(const char *label, const char *owner, bool is_singleton)
{
	const char *method = label;

	for (const char *next; (next = strstr(method, NESTED));)
		method = next + strlen(NESTED);
	/* These are an anonymous class's "#<Class:0x7f...>", and an eval's "<main>". */
	if (!owner || *owner == '#' || (method[0] == '<' && isalpha((unsigned char)method[1])))
		return xstrdup(label);
	return xasprintf("%.*s%s%c%s", (int)(method - label), label, owner,
			 is_singleton ? '.' : '#', method);
}

void ruby_name_place(const struct description *code, uint32_t place, script_frame_list *out)
{
	AUTO_FREE char *label = text_of(&code->parts[RUBY_LABEL], 0);
	AUTO_FREE char *owner = text_of(&code->parts[RUBY_HEAD], sizeof(struct ruby_head));
	struct ruby_head head;

	if (label && read_at(&code->parts[RUBY_HEAD], 0, &head, sizeof(head)))
		vec_push(out, { qualify(label, owner, head.is_singleton),
				text_of(&code->parts[RUBY_FILE], 0), code->first_line,
				line_at(&code->parts[RUBY_LINES], &head, place), false });
}
