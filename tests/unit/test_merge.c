#include "tests/unit/unit.h"

#include "pipeline/merge.h"
#include "tests/unit/fake_ring.h"

#define CPUS 7

static void take_all(struct ring *rings, struct merge *merge)
{
	struct batch *batch;

	for (size_t cpu = 0; cpu < CPUS; cpu++)
		while ((batch = ring_take(&rings[cpu])))
			merge_add(merge, cpu, batch);
}

static void wrapping_rings_come_out_whole_and_in_order(UNUSED void **state)
{
	struct merge *merge = merge_new(CPUS);
	uint64_t written = 0, read = 0;
	struct ring rings[CPUS];
	unsigned int seed = 1;

	for (size_t cpu = 0; cpu < CPUS; cpu++)
		rings[cpu] = fake_ring_new(512);
	while (written < 50000) {
		uint64_t event[8] = { written + 1 };
		uint32_t words = 3 + rand_r(&seed) % 5;
		bool discarded = rand_r(&seed) % 10 == 0;
		const struct event_header *first;
		size_t size;

		event[words - 1] = ~event[0];
		if (fake_ring_put(&rings[rand_r(&seed) % CPUS], event, words * 8,
				  discarded ? BPF_RINGBUF_DISCARD_BIT : 0)) {
			written += !discarded;
			continue;
		}
		take_all(rings, merge);
		/* Some stay behind, so that new batches meet old ones. */
		for (; read + 5 < written && (first = merge_first(merge, &size));
		     merge_pop(merge)) {
			assert_int_equal(first->time_ns, ++read);
			assert_int_equal(((const uint64_t *)first)[size / 8 - 1], ~read);
		}
		assert_true(read + 5 >= written);
	}
	merge_free(merge);
	for (size_t cpu = 0; cpu < CPUS; cpu++)
		fake_ring_free(&rings[cpu]);
}

static void a_record_that_is_being_written_holds_back_the_rest(UNUSED void **state)
{
	struct event_header event = { 0 };
	struct ring ring = fake_ring_new(512);
	uint32_t *busy = fake_ring_put(&ring, &event, sizeof(event), BPF_RINGBUF_BUSY_BIT);
	struct batch *batch;

	fake_ring_put(&ring, &event, sizeof(event), 0);
	assert_null(ring_take(&ring));
	if (busy)
		*busy &= ~BPF_RINGBUF_BUSY_BIT;
	batch = ring_take(&ring);
	assert_int_equal(batch->size, 2 * ring_record_span(sizeof(event)));
	batches_free(batch);
	fake_ring_free(&ring);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(wrapping_rings_come_out_whole_and_in_order),
		cmocka_unit_test(a_record_that_is_being_written_holds_back_the_rest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
