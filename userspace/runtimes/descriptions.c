#include "runtimes/descriptions.h"

#include "base/alloc.h"

#define RESEND_NS (UINT64_C(1) << RUNTIME_RESEND_SHIFT)
#define MEMORY_MAX (64 << 20)
#define CUT_MARK "..."
#define UTF8_MAX 4
#define REPLACEMENT 0xfffd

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

static char *put_character(char *out, uint32_t c)
{
	int more;

	/* Python keeps the bytes of a file name that are not UTF-8 as these surrogates. */
	if (c >= 0xdc80 && c <= 0xdcff) {
		*out++ = (char)c;
		return out;
	}
	if (!c || c > 0x10ffff || (c >= 0xd800 && c <= 0xdfff))
		c = REPLACEMENT;
	more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
	*out++ = (char)(more ? 0xff80 >> more | c >> 6 * more : c);
	while (more--)
		*out++ = (char)(0x80 | (c >> 6 * more & 0x3f));
	return out;
}

char *utf8_put_pair(char *out, uint32_t high, uint32_t low)
{
	return put_character(out, 0x10000 + ((high & 0x3ff) << 10 | (low & 0x3ff)));
}

static uint32_t unit_at(const struct description_part *part, size_t at)
{
	uint32_t unit = 0;

	if (at + part->width <= part->bytes.count)
		memcpy(&unit, part->bytes.items + at, part->width);
	return unit;
}

char *description_text(const struct description_part *part)
{
	char *text, *out;

	if (part->width != 1 && part->width != 2 && part->width != 4)
		return NULL;
	out = text = xmalloc(part->bytes.count / part->width * UTF8_MAX + sizeof(CUT_MARK));
	for (size_t at = 0; at + part->width <= part->bytes.count; at += part->width) {
		uint32_t c = unit_at(part, at), next = unit_at(part, at + part->width);

		if (c >> 10 == 0xd800 >> 10 && next >> 10 == 0xdc00 >> 10) {
			out = utf8_put_pair(out, c, next);
			at += part->width;
		} else {
			out = put_character(out, c);
		}
	}
	stpcpy(out, part->is_cut ? CUT_MARK : "");
	return text;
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
		description->id = piece->code;
		description->all = all;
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
