#include "runtimes/descriptions.h"

#include "base/alloc.h"

#define RESEND_NS (UINT64_C(1) << RUNTIME_RESEND_SHIFT)
#define MEMORY_MAX (64 << 20)

void description_add(struct description *description, const struct event_runtime_piece *piece,
		     size_t size)
{
	struct description_part *part;

	if (size < sizeof(*piece) || piece->size > size - sizeof(*piece) ||
	    piece->part >= RUNTIME_PARTS)
		return;
	part = &description->parts[piece->part];
	if (piece->offset != part->bytes.count)
		return;
	description->first_line = piece->first_line;
	part->width = piece->width;
	part->is_cut = piece->cut;
	part->has_come = true;
	if (!piece->size)
		return;
	vec_extend(&part->bytes, (size_t)piece->offset + piece->size);
	memcpy(part->bytes.items + piece->offset, piece + 1, piece->size);
}

void description_clear(struct description *description)
{
	for (int part = 0; part < RUNTIME_PARTS; part++)
		vec_free(&description->parts[part].bytes);
}

static size_t memory_of(const struct description *description)
{
	size_t bytes = sizeof(*description);

	for (int part = 0; part < RUNTIME_PARTS; part++)
		bytes += description->parts[part].bytes.capacity;
	return bytes;
}

static void forget_before(struct descriptions *all, uint64_t time_ns)
{
	AUTO_VEC VEC(uint64_t) codes = { 0 };

	idmap_foreach(entry, &all->by_code)
		if (((const struct description *)entry->pointer)->described_ns < time_ns)
			vec_push(&codes, entry->key);
	vec_foreach(code, &codes) {
		struct description *description = idmap_get_pointer(&all->by_code, *code);

		all->memory -= memory_of(description);
		description_clear(description);
		free(description);
		idmap_remove(&all->by_code, *code);
	}
}

void descriptions_add(struct descriptions *all, const struct event_runtime_piece *piece,
		      size_t size)
{
	struct description *description;

	if (size < sizeof(*piece))
		return;
	if (all->memory > MEMORY_MAX && !piece->part && !piece->offset)
		forget_before(all, UINT64_MAX);
	description = idmap_get_pointer(&all->by_code, piece->code);
	if (description) {
		all->memory -= memory_of(description);
	} else {
		description = xcalloc(1, sizeof(*description));
		description->number = ++all->last_number;
		idmap_set_pointer(&all->by_code, piece->code, description);
	}
	description->described_ns = all->time_ns;
	description_add(description, piece, size);
	all->memory += memory_of(description);
}

const struct description *descriptions_find(const struct descriptions *all, uint64_t code)
{
	return idmap_get_pointer(&all->by_code, code);
}

void descriptions_expire(struct descriptions *all, uint64_t time_ns)
{
	all->time_ns = time_ns;
	if (time_ns < all->swept_ns + 2 * RESEND_NS)
		return;
	/* What has not been described since the last sweep is not in use. */
	forget_before(all, all->swept_ns);
	all->swept_ns = time_ns;
}

void descriptions_clear(struct descriptions *all)
{
	forget_before(all, UINT64_MAX);
	idmap_clear(&all->by_code);
}
