#include "runtimes/node/places.h"

#include "base/alloc.h"
#include "base/text.h"
#include "runtimes/node/maglev.h"

#define INLINED_MAX 64

/* False unless it is of that kind. */
static bool read_head(const struct description *description, enum node_kind kind,
		      struct node_head *head)
{
	if (!description || description->parts[NODE_HEAD].bytes.count < sizeof(*head))
		return false;
	memcpy(head, description->parts[NODE_HEAD].bytes.items, sizeof(*head));
	return head->kind == kind;
}

/* All of it, or as much of it as is ever sent. */
static bool has_name(const struct description *description)
{
	const struct description_part *part = &description->parts[NODE_NAME];

	return part->has_come && (!part->is_cut || part->bytes.count >= RUNTIME_PIECE);
}

/* NULL if it is empty, or has not come. */
static char *name_of(const struct description *description)
{
	const struct description_part *part = &description->parts[NODE_NAME];

	return has_name(description) && part->bytes.count ? description_text(part) : NULL;
}

/* Sets `is_provisional` if the rest of the scan will tell. */
static uint32_t line_of(const struct description *script, int32_t lines_before, uint32_t character,
			struct script_frame *frame)
{
	int64_t line = node_line_at(script, character);

	if (!line)
		frame->is_provisional |= script->parts[NODE_NEWLINES].is_cut;
	return line ? MAX(line + lines_before, 0) : 0;
}

/* An ES module is known by its URL. */
static void turn_url_into_path(char *out)
{
	for (const char *in = out + strlen("file://"); *in; in++) {
		char byte = 0;

		if (*in == '%' && strspn(in + 1, "0123456789ABCDEFabcdef") >= 2)
			byte = (char)strtoul((char[]){ in[1], in[2], '\0' }, NULL, 16);
		*out++ = (char)(byte ?: *in);
		in += byte ? 2 : 0;
	}
	*out = '\0';
}

/* The frame has no name if the function is not known. */
static struct script_frame frame_of(const struct descriptions *all, uint64_t id,
				    struct node_position position)
{
	const struct description *function = descriptions_find(all, id), *script;
	struct script_frame frame = { .is_provisional = true };
	struct node_head head, script_head;

	if (!read_head(function, NODE_FUNCTION, &head) || !has_name(function))
		return frame;
	script = descriptions_find(all, head.parent);
	if (read_head(script, NODE_SCRIPT, &script_head)) {
		frame.is_provisional = !has_name(script);
		frame.file = name_of(script);
		frame.first_line = line_of(script, script_head.start, head.start, &frame);
		if (position.character && position.or_character)
			frame.line =
				line_of(script, script_head.start, position.character - 1, &frame);
		if (frame.line && frame.line != line_of(script, script_head.start,
							position.or_character - 1, &frame))
			frame.line = 0;
	}
	if (frame.file && text_after(frame.file, "file:///"))
		turn_url_into_path(frame.file);
	frame.name = name_of(function);
	if (!frame.name)
		frame.name = frame.first_line ? xasprintf("(anonymous:%u)", frame.first_line)
					      : xstrdup("(anonymous)");
	return frame;
}

/* 0 for one of V8's builtins, which has no frame here. */
static uint64_t inlined_id(const struct description *code, uint32_t index)
{
	const struct description_part *head = &code->parts[NODE_HEAD];
	size_t at = sizeof(struct node_head) + (size_t)index * sizeof(uint64_t);
	uint64_t id = RUNTIME_UNNAMED;

	if (at + sizeof(id) <= head->bytes.count)
		memcpy(&id, head->bytes.items + at, sizeof(id));
	return id;
}

static bool has_all_of(const struct description_part *part)
{
	return part->has_come && !part->is_cut;
}

/* A frame with no name stands for the inlined ones, if the tables that would tell are missing. */
static void name_optimized(const struct description *code, uint64_t own,
			   struct node_position position, bool has_tables, script_frame_list *out)
{
	struct {
		uint64_t id;
		struct node_position position;
	} inlined[INLINED_MAX];
	bool is_whole =
		position.character || (has_tables && has_all_of(&code->parts[NODE_POSITIONS]));
	size_t count = 0;

	while (position.inlining) {
		struct node_position inner = position;
		int32_t index;

		if (count == INLINED_MAX || !node_leave_inlined(code, &position, &index)) {
			position.character = count = is_whole = 0;
			break;
		}
		inlined[count].id = index < 0 ? own : inlined_id(code, index);
		inlined[count++].position = inner;
	}
	vec_push(out, frame_of(code->all, own, position));
	if (!is_whole)
		vec_push(out, { .is_provisional = true });
	while (count--)
		if (inlined[count].id)
			vec_push(out,
				 frame_of(code->all, inlined[count].id, inlined[count].position));
}

void node_name_place(const struct description *code, uint32_t place, script_frame_list *out)
{
	const struct descriptions *all = code->all;
	struct node_head head;

	if (read_head(code, NODE_BASELINE, &head)) {
		place = node_bytecode_at(code, place);
		code = descriptions_find(all, head.parent);
	}
	if (read_head(code, NODE_BYTECODE, &head))
		vec_push(out, frame_of(all, head.parent, node_position_at(code, place)));
	else if (read_head(code, NODE_OPTIMIZED, &head))
		name_optimized(code, head.parent, node_position_at(code, place), true, out);
	else if (read_head(code, NODE_MAGLEV, &head))
		name_optimized(code, head.parent, node_maglev_position(code, head.start, place),
			       has_all_of(&code->parts[NODE_BODY]) &&
				       has_all_of(&code->parts[NODE_INLININGS]),
			       out);
	else if (read_head(code, NODE_FUNCTION, &head))
		vec_push(out, frame_of(all, code->id, (struct node_position){ 0 }));
}
