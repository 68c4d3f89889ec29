#include "runtimes/hotspot/names.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"

#define LONG_DELTAS 0xff
#define HIDDEN_SUFFIX "+0x"

struct line_reader {
	const struct description_part *table;
	size_t at;
};

static int32_t read_delta(struct line_reader *reader)
{
	const struct description_part *table = reader->table;
	__u64 word = 0, length;
	uint32_t number;

	if (reader->at < table->bytes.count)
		memcpy(&word, table->bytes.items + reader->at,
		       MIN(sizeof(word), table->bytes.count - reader->at));
	number = hotspot_number(word, table->width, &length);
	reader->at += length;
	return (int32_t)(number >> 1 ^ -(number & 1));
}

/*
 * The table is of changes to the bytecode index and the line, in one byte or two numbers, and ends
 * with 0. A line lasts from its index to the next higher one. The first line is the lowest.
 */
static void find_lines(const struct description_part *table, uint32_t wanted,
		       struct script_frame *frame)
{
	struct line_reader reader = { table, 0 };
	uint32_t index = 0, line = 0, best = 0;
	bool is_passed = false;

	while (reader.at < table->bytes.count && table->bytes.items[reader.at]) {
		uint8_t byte = table->bytes.items[reader.at++];

		index += byte == LONG_DELTAS ? (uint32_t)read_delta(&reader) : byte >> 3u;
		line += byte == LONG_DELTAS ? (uint32_t)read_delta(&reader) : byte & 7u;
		if (reader.at > table->bytes.count)
			break;
		if (!frame->first_line || line < frame->first_line)
			frame->first_line = line;
		is_passed |= index > wanted;
		if (index <= wanted && index >= best) {
			best = index;
			frame->line = line;
		}
	}
	if (wanted == HOTSPOT_NO_BYTECODE || (reader.at >= table->bytes.count && !is_passed))
		frame->line = 0;
}

/* `kind` is 0xa0 for a high one and 0xb0 for a low one. */
static bool is_surrogate(const uint8_t *bytes, uint8_t kind)
{
	return bytes[0] == 0xed && (bytes[1] & 0xf0) == kind && (bytes[2] & 0xc0) == 0x80;
}

static void join_surrogates(char *text)
{
	const uint8_t *in = (const uint8_t *)text;

	while (*in) {
		if (is_surrogate(in, 0xa0) && is_surrogate(in + 3, 0xb0)) {
			text = utf8_put_pair(text, in[1] << 6 | (in[2] & 0x3f),
					     in[4] << 6 | (in[5] & 0x3f));
			in += 6;
		} else {
			*text++ = (char)*in++;
		}
	}
	*text = '\0';
}

/* A JVM's names are in a form of UTF-8 that has no NUL, and encodes UTF-16's surrogates apart. */
static char *text_of(const struct description_part *part)
{
	AUTO_FREE char *bytes = xcalloc(1, part->bytes.count + 1);

	if (part->bytes.count)
		memcpy(bytes, part->bytes.items, part->bytes.count);
	join_surrogates(bytes);
	return text_make_valid(bytes);
}

/* False unless all of its description has come. */
static bool name_method(const struct description *code, uint32_t index, struct script_frame *frame)
{
	AUTO_FREE char *class = NULL;
	AUTO_FREE char *name = NULL;
	AUTO_FREE char *file = NULL;
	char *suffix;

	for (int part = 0; part < HOTSPOT_PART_COUNT; part++)
		if (!code || code->first_line != HOTSPOT_OF_METHOD || !code->parts[part].has_come)
			return false;
	class = text_of(&code->parts[HOTSPOT_CLASS]);
	name = text_of(&code->parts[HOTSPOT_NAME]);
	file = text_of(&code->parts[HOTSPOT_FILE]);
	if (*file)
		frame->file = xasprintf("%.*s%s", (int)(path_base(class) - class), class, file);
	/* A lambda's class ends with its address, which differs from run to run. */
	suffix = strstr(class, HIDDEN_SUFFIX);
	if (suffix)
		*suffix = '\0';
	for (char *slash = class; (slash = strchr(slash, '/'));)
		*slash = '.';
	frame->name = xasprintf("%s.%s", class, name);
	find_lines(&code->parts[HOTSPOT_LINES], index, frame);
	return true;
}

static void name_site(const struct description *site, script_frame_list *out)
{
	const struct description_part *part = &site->parts[0];

	for (size_t i = part->bytes.count / sizeof(struct runtime_frame); i-- > 0;) {
		struct script_frame frame = { 0 };
		struct runtime_frame scope;

		memcpy(&scope, part->bytes.items + i * sizeof(scope), sizeof(scope));
		if (!name_method(descriptions_find(site->all, scope.code), scope.place, &frame))
			frame.is_provisional = scope.code != RUNTIME_UNNAMED;
		vec_push(out, frame);
	}
}

void hotspot_name_place(const struct description *code, uint32_t place, script_frame_list *out)
{
	struct script_frame frame = { 0 };

	if (code->first_line == HOTSPOT_OF_SITE) {
		name_site(code, out);
	} else if (code->first_line == HOTSPOT_OF_STUB) {
		AUTO_FREE char *name = text_of(&code->parts[0]);

		vec_push(out, { .name = xasprintf("[%s]", name) });
	} else if (name_method(code, place, &frame)) {
		vec_push(out, frame);
	}
}
