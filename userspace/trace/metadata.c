#include "trace/metadata.h"

#include "base/macros.h"

typedef VEC(uint8_t) byte_list;

static void put_number(byte_list *out, uint64_t value)
{
	vec_reserve(out, out->count + VARINT_MAX);
	out->count = varint_put(out->items + out->count, value) - out->items;
}

static void put_bytes(byte_list *out, const void *data, size_t size)
{
	put_number(out, size);
	vec_reserve(out, out->count + size);
	memcpy(out->items + out->count, data, size);
	out->count += size;
}

static void put_text(byte_list *out, const char *text)
{
	put_bytes(out, text ?: "", text ? strnlen(text, TRACE_MAX_TEXT) : 0);
}

static const char *get_text(struct record_cursor *body, struct intern *store)
{
	struct record_cursor text = cursor_bytes(body);

	return intern_data(store,
			   intern_add(store, text.at, MIN(cursor_left(&text), TRACE_MAX_TEXT)));
}

struct block *header_encode(const struct trace_header *header)
{
	size_t label_count = MIN(header->label_count, TRACE_MAX_LABELS);
	AUTO_VEC byte_list out = { 0 };

	put_number(&out, header->modes);
	put_number(&out, header->start_ns);
	put_number(&out, header->wall_ns);
	put_number(&out, header->sample_period_ns);
	put_number(&out, header->cpu_count);
	put_text(&out, header->name);
	put_text(&out, header->host);
	put_text(&out, header->kernel);
	put_text(&out, header->producer);
	put_text(&out, header->options);
	put_number(&out, label_count);
	for (size_t i = 0; i < label_count; i++) {
		put_text(&out, header->labels[i].key);
		put_text(&out, header->labels[i].value);
	}
	return block_new((struct chunk_head){ .kind = CHUNK_HEADER, .modes = header->modes },
			 out.items, out.count);
}

bool header_decode(struct record_cursor body, struct intern *store, struct trace_header *header)
{
	struct trace_header read = { 0 };
	struct trace_label labels[TRACE_MAX_LABELS];

	read.modes = cursor_varint(&body) & (MODE_BIT(MODE_COUNT) - 1);
	read.start_ns = cursor_varint(&body);
	read.wall_ns = cursor_varint(&body);
	read.sample_period_ns = cursor_varint(&body);
	read.cpu_count = cursor_varint(&body);
	read.name = get_text(&body, store);
	read.host = get_text(&body, store);
	read.kernel = get_text(&body, store);
	read.producer = get_text(&body, store);
	read.options = get_text(&body, store);
	read.label_count = cursor_varint(&body);
	if (read.label_count > TRACE_MAX_LABELS)
		return false;
	for (size_t i = 0; i < read.label_count; i++) {
		labels[i].key = get_text(&body, store);
		labels[i].value = get_text(&body, store);
	}
	if (body.malformed)
		return false;
	read.labels =
		intern_data(store, intern_add(store, labels, read.label_count * sizeof(*labels)));
	*header = read;
	return true;
}

struct block *totals_encode(const struct totals *totals, enum chunk_kind kind, uint64_t time_ns)
{
	AUTO_VEC byte_list out = { 0 };

	for (int mode = 0; mode < MODE_COUNT; mode++) {
		const struct mode_totals *counts = &totals->modes[mode];
		uint8_t record[5 * VARINT_MAX], *end = record;

		end = varint_put(end, counts->recorded);
		end = varint_put(end, counts->lost);
		end = varint_put(end, counts->filtered);
		end = varint_put(end, counts->overwritten);
		end = varint_put(end, counts->dropped);
		while (end > record && !end[-1])
			end--;
		put_bytes(&out, record, end - record);
	}
	return block_new((struct chunk_head){ .kind = kind, .time_ns = time_ns }, out.items,
			 out.count);
}

bool totals_decode(struct record_cursor body, struct totals *totals)
{
	struct totals read;

	for (int mode = 0; mode < MODE_COUNT; mode++) {
		struct record_cursor record = cursor_bytes(&body);
		struct mode_totals *counts = &read.modes[mode];

		counts->recorded = cursor_varint(&record);
		counts->lost = cursor_varint(&record);
		counts->filtered = cursor_varint(&record);
		counts->overwritten = cursor_varint(&record);
		counts->dropped = cursor_varint(&record);
		if (record.malformed || body.malformed)
			return false;
	}
	*totals = read;
	return true;
}
