#include "modes/memory/go_buckets.h"

#include "base/alloc.h"
#include "base/io.h"
#include "bpf/arch/unwind_code.h"

#define STACK_MAX 1026
#define LEAST_DEPTH_LIMIT 32 /* that any version of Go has for its stacks */
#define GUESSES_MAX 65536
#define LOWEST_BUCKET (UINT64_C(1) << 32) /* they are mapped, and never in the program's image */
#define HEAP_PROFILE 1

struct bucket {
	uint64_t next, older, type, hash, size, depth;
	/* The stack, and then the counts that are published and those of three cycles of the GC. */
	uint64_t words[STACK_MAX + 16];
};

#define BUCKET_HEAD offsetof(struct bucket, words)
#define CYCLE_WORDS 4 /* allocations, frees, and the bytes of both */

static bool read_at(int memory, void *to, size_t size, uint64_t address)
{
	return (int64_t)address > 0 && pread_all(memory, to, size, (off_t)address) == (ssize_t)size;
}

static uint64_t mix(uint64_t hash, uint64_t word)
{
	hash += word;
	hash += hash << 10;
	return hash ^ hash >> 6;
}

/* By its hash, nothing else passes for one. */
static bool read_bucket(int memory, uint64_t address, struct bucket *bucket)
{
	uint64_t hash = 0;

	if (!read_at(memory, bucket, BUCKET_HEAD, address) || bucket->type != HEAP_PROFILE ||
	    bucket->depth > STACK_MAX ||
	    !read_at(memory, bucket->words, (bucket->depth + 4 * CYCLE_WORDS) * sizeof(uint64_t),
		     address + BUCKET_HEAD))
		return false;
	for (size_t i = 0; i < bucket->depth; i++)
		hash = mix(hash, bucket->words[i]);
	hash = mix(hash, bucket->size);
	hash += hash << 3;
	return (hash ^ hash >> 11) == bucket->hash;
}

/* The variables that point to a bucket. There are none while the list is empty. */
static void find_heads(int memory, const struct go_program *program, uint64_t bias,
		       struct go_heads *heads)
{
	size_t guesses = 0;
	struct bucket bucket;

	for (size_t i = 0; i < ARRAY_SIZE(program->lists); i++) {
		size_t count = program->lists[i].size / sizeof(uint64_t);
		AUTO_FREE uint64_t *words = xcalloc(count + 1, sizeof(*words));
		uint64_t start = program->lists[i].start + bias;

		if (!read_at(memory, words, count * sizeof(*words), start))
			continue;
		for (size_t k = 0; k < count && guesses < GUESSES_MAX; k++) {
			if (words[k] < LOWEST_BUCKET || words[k] % sizeof(*words))
				continue;
			guesses++;
			if (heads->count < ARRAY_SIZE(heads->addresses) &&
			    read_bucket(memory, words[k], &bucket))
				heads->addresses[heads->count++] = start + k * sizeof(*words);
		}
	}
}

/* Finds out, within a few rounds, that a list runs in a circle. A zeroed one is at its head. */
struct circle_check {
	uint64_t mark;
	size_t steps;
};

static bool has_come_round(struct circle_check *check, uint64_t address)
{
	if (address == check->mark)
		return true;
	check->steps++;
	if (!(check->steps & (check->steps - 1)))
		check->mark = address;
	return false;
}

static size_t count_buckets(int memory, uint64_t address)
{
	struct circle_check check = { 0 };
	struct bucket bucket;
	size_t count = 0;

	for (; count < GO_BUCKETS_MAX && !has_come_round(&check, address) &&
	       read_bucket(memory, address, &bucket);
	     count++)
		address = bucket.older;
	return count;
}

/*
 * A pointer to the end of some other memory can point to a bucket by chance, but then to one of the
 * same list. So the newest bucket is the one that leads to the most.
 */
static bool read_head(int memory, const struct go_heads *heads, uint64_t *head)
{
	size_t most = 0;

	for (size_t i = 0; i < heads->count; i++) {
		uint64_t address;
		size_t count;

		if (!read_at(memory, &address, sizeof(address), heads->addresses[i]))
			return false;
		count = heads->count > 1 ? count_buckets(memory, address) : 1;
		if (count > most)
			*head = address;
		most = MAX(most, count);
	}
	return true;
}

static bool follows_call(int memory, uint64_t pc)
{
	uint64_t code;

	return !read_at(memory, &code, sizeof(code), pc - sizeof(code)) ||
	       unwind_ends_with_call(code);
}

/* A goroutine's first frame returns into runtime.goexit, where no call has been made. */
static bool is_cut(int memory, const struct bucket *bucket)
{
	return bucket->depth >= LEAST_DEPTH_LIMIT &&
	       follows_call(memory, bucket->words[bucket->depth - 1]);
}

/*
 * Go also lists a made-up address for each caller into which a function was inlined. Those cost a
 * read too, so they count against `frames_left`. False if the stack lacks its outermost frames.
 */
static bool add_stack(int memory, const struct bucket *bucket, size_t *frames_left,
		      struct go_buckets *out)
{
	size_t depth = MIN(bucket->depth, *frames_left);

	*frames_left -= depth;
	for (size_t i = 0; i < depth; i++)
		if (i == 0 || i + 1 == bucket->depth || follows_call(memory, bucket->words[i]))
			vec_push(&out->pcs, bucket->words[i]);
	return depth == bucket->depth && !is_cut(memory, bucket);
}

void go_buckets_read(int memory, const struct go_program *program, uint64_t bias,
		     struct go_buckets *out)
{
	AUTO_VEC VEC(uint64_t) unpublished = { 0 };
	bool is_new = true, has_collected = false;
	size_t frames_left = GO_FRAMES_MAX;
	struct circle_check check = { 0 };
	uint64_t head = 0, address;
	struct bucket bucket;

	if (!out->heads.count)
		find_heads(memory, program, bias, &out->heads);
	if (!read_at(memory, &out->rate, sizeof(out->rate), program->rate + bias) ||
	    !read_head(memory, &out->heads, &head))
		return;
	for (address = head; address && out->buckets.count < GO_BUCKETS_MAX;
	     address = bucket.older) {
		size_t first_pc = out->pcs.count;
		const uint64_t *counts;
		bool lacks_frames;

		if (has_come_round(&check, address) || !read_bucket(memory, address, &bucket))
			return;
		is_new &= address != out->newest;
		lacks_frames = is_new && !add_stack(memory, &bucket, &frames_left, out);
		counts = bucket.words + bucket.depth;
		vec_push(&out->buckets, { address, bucket.size, counts[0], counts[1], first_pc,
					  out->pcs.count - first_pc, lacks_frames });
		vec_push(&unpublished, counts[(size_t)3 * CYCLE_WORDS]);
		has_collected |= counts[0] || counts[1];
	}
	/* Before the first collection nothing is published, and the runtime too shows what is to
	 * be. */
	for (size_t i = 0; !has_collected && i < unpublished.count; i++)
		out->buckets.items[i].allocations = unpublished.items[i];
	out->newest = head;
	out->is_whole = true;
}

void go_buckets_clear(struct go_buckets *buckets)
{
	vec_free(&buckets->buckets);
	vec_free(&buckets->pcs);
}
