#include "trace/waiting_file.h"

#include "base/alloc.h"

struct waiting_file *waiting_file_new(struct output *output, const struct trace_lane *lanes,
				      const struct output_batch *last_batch)
{
	struct waiting_file *file = xcalloc(1, sizeof(*file));

	file->output = output;
	file->last_batch = *last_batch;
	for (int i = 0; i < NAME_LANE_COUNT; i++) {
		lane_init(&file->lanes[i], lanes[i].dictionary.lane, lanes[i].buffer_size);
		file->lanes[i].dictionary.generation = lanes[i].dictionary.generation + 1;
	}
	return file;
}

void waiting_file_flush(struct waiting_file *file)
{
	struct output_batch batch = { .file = file->last_batch.file };

	for (int i = 0; i < NAME_LANE_COUNT; i++) {
		lane_seal(&file->lanes[i]);
		lane_collect_unflushed(&file->lanes[i], &batch.blocks);
	}
	if (batch.blocks.count)
		output_submit(file->output, &batch);
}

void waiting_file_close(struct waiting_file *file)
{
	waiting_file_flush(file);
	if (file->output)
		output_submit(file->output, &file->last_batch);
	for (int i = 0; i < NAME_LANE_COUNT; i++)
		lane_clear(&file->lanes[i]);
	free(file);
}
