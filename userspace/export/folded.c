/* One line for each distinct stack: "process;outermost;...;innermost VALUE". */
#include "analysis/call_tree.h"
#include "base/text.h"
#include "export/export.h"

#include <inttypes.h>

typedef VEC(char) line_buffer;

/* The format has no quoting, so whatever would be read as structure is replaced. */
static void append_frame(line_buffer *line, const char *name)
{
	AUTO_FREE char *text = text_escape(name);
	char *space = strrchr(text, ' ');

	/* "worker 2 17" would be a differential line with two values. */
	if (space && !space[1 + strspn(space + 1, "0123456789.")])
		*space = '_';
	if (line->count)
		vec_push(line, ';');
	for (const char *c = text; *c; c++)
		vec_push(line, *c == ';' ? ':' : *c);
}

static void write_tree(const struct call_tree *tree, FILE *stream)
{
	AUTO_VEC line_buffer line = { 0 };
	AUTO_VEC VEC(size_t) lengths = { 0 }; /* of the line, up to each depth */

	for (uint32_t id = 0; (id = call_tree_next(tree, id, true)) && !ferror(stream);) {
		const struct call_node *node = &tree->nodes.items[id];

		vec_extend(&lengths, (size_t)node->depth + 1);
		line.count = lengths.items[node->depth - 1];
		append_frame(&line, node->name);
		lengths.items[node->depth] = line.count;
		if (weight_sum(node->self)) {
			fwrite(line.items, 1, line.count, stream);
			fprintf(stream, " %" PRIu64 "\n", weight_sum(node->self));
		}
	}
}

static int write_folded(struct source *source, const struct export_modes *modes, FILE *stream,
			struct error *error)
{
	CLEANUP(profile_freep) struct profile *profile = NULL;
	CLEANUP(call_tree_clear) struct call_tree tree = { 0 };
	int r = profile_build_or_warn(source, modes->profiles[0], &profile, error);

	if (r < 0)
		return r;
	call_tree_add(&tree, profile, CALL_TREE_PROCESSES);
	call_tree_sort(&tree, CALL_TREE_BY_NAME);
	write_tree(&tree, stream);
	return 0;
}

const struct exporter folded_exporter = {
	.name = "folded", .has_roots = true, .needs_stacks = true, .write = write_folded
};
