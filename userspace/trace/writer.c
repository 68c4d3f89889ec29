#include "trace/writer.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "trace/metadata.h"
#include "trace/output.h"
#include "trace/policy.h"
#include "trace/waiting_file.h"

/* Pinned and summary events are not in the circular queue, so its buffer size is not theirs. */
#define SIDE_BUFFER_SIZE 16384

/* A smaller change of the wall clock against ours is only the jitter of reading both. */
#define CLOCK_STEP_NS (100 * NS_PER_MS)

/* What goes into a file ahead of the queue's buffers. */
static const int side_lanes[] = { TRACE_PINNED, EVENT_LANE_COUNT + TRACE_LATE_FRAME,
				  EVENT_LANE_COUNT + TRACE_LATE_FUNCTION };

/* What starts anew with each rotation. */
struct current_file {
	bool starts_later;
	struct totals totals;
	struct totals flushed; /* as they were last written */
	bool has_batch;
	struct tally evicted; /* what has left the queue, flushed or not */
	uint64_t evicted_until_ns;
};

struct trace_writer {
	struct flush_options flush;
	struct trace_header header;
	struct intern header_store;
	uint64_t wall_offset_ns;

	struct trace_lane lanes[LANE_COUNT];
	struct output *output, *snapshots; /* the second is started when it is first needed */
	struct current_file file;
	uint64_t file_count;
	uint64_t flush_due_ns;

	struct dictionary *defining; /* the queued lane's, except while a ticket is answered */
	uint32_t last_ticket;
	size_t open_tickets;
	STAILQ_HEAD(, waiting_file) waiting; /* oldest first */

	/* Over all files. */
	uint64_t lost, filtered, overwritten;
	struct trace_untimed untimed;
	struct tally gone;	/* events that left the queue without reaching a file */
	struct tally summaries; /* summary events that did reach one, other than a snapshot */
};

static struct trace_lane *queued(struct trace_writer *writer)
{
	return &writer->lanes[TRACE_QUEUED];
}

static struct trace_lane *names(struct trace_writer *writer, enum trace_late kind)
{
	return &writer->lanes[EVENT_LANE_COUNT + kind];
}

static uint64_t wall_offset(void)
{
	return clock_read(CLOCK_REALTIME) - clock_now();
}

static void move_start(struct trace_header *header, uint64_t start_ns)
{
	header->wall_ns += start_ns - header->start_ns;
	header->start_ns = start_ns;
}

/* For a file that begins with what the queue holds now. */
static struct block *encode_header(const struct trace_writer *writer)
{
	struct trace_header header = writer->header;

	move_start(&header, MAX(header.start_ns, writer->file.evicted_until_ns));
	return header_encode(&header);
}

static void begin_file(struct trace_writer *writer, int fd)
{
	struct output_batch batch = { .opens = true,
				      .fd = fd,
				      .syncs = writer->flush.sync == SYNC_FLUSH };
	uint64_t start_ns = writer->header.start_ns;

	writer->file = (struct current_file){ 0 };
	writer->flush_due_ns = policy_next_due(&writer->flush, start_ns, start_ns);
	if (writer->flush.no_file_flush) {
		closep(&fd);
		return;
	}
	writer->file_count++;
	vec_push(&batch.blocks, encode_header(writer));
	output_submit(writer->output, &batch);
}

static void copy_header(struct trace_writer *writer, const struct trace_header *header)
{
	struct block *block = header_encode(header);
	struct record_cursor body = { .at = block->data,
				      .end = block->data + block->head.inflated_size };

	header_decode(body, &writer->header_store, &writer->header);
	block_unref(block);
}

int trace_writer_new(int fd, const struct trace_header *header, const struct flush_options *flush,
		     struct trace_writer **out, struct error *error)
{
	AUTO_CLOSE int file = fd;
	struct trace_writer *writer;
	struct output *output;
	int r;

	if (flush->buffer_size < BUFFER_SIZE_MIN || flush->buffer_size > BUFFER_SIZE_MAX ||
	    flush->buffer_max < BUFFER_COUNT_MIN)
		return error_set(
			error, EINVAL,
			"the buffer queue needs at least %d buffers, of %d to %d bytes each",
			BUFFER_COUNT_MIN, BUFFER_SIZE_MIN, BUFFER_SIZE_MAX);
	r = output_new(&output, error);
	if (r < 0)
		return r;

	writer = xcalloc(1, sizeof(*writer));
	writer->flush = *flush;
	writer->output = output;
	writer->wall_offset_ns = wall_offset();
	copy_header(writer, header);
	for (int keep = 0; keep < LANE_COUNT; keep++)
		lane_init(&writer->lanes[keep], keep,
			  keep == TRACE_QUEUED ? flush->buffer_size : SIDE_BUFFER_SIZE);
	writer->defining = &queued(writer)->dictionary;
	STAILQ_INIT(&writer->waiting);
	begin_file(writer, take_fd(&file));
	*out = writer;
	return 0;
}

static void release_oldest_waiting(struct trace_writer *writer);

void trace_writer_free(struct trace_writer *writer)
{
	if (!writer)
		return;
	while (!STAILQ_EMPTY(&writer->waiting)) {
		STAILQ_FIRST(&writer->waiting)->last_batch.refusal = -ECANCELED;
		release_oldest_waiting(writer);
	}
	output_free(writer->output);
	output_free(writer->snapshots);
	for (int keep = 0; keep < LANE_COUNT; keep++)
		lane_clear(&writer->lanes[keep]);
	intern_clear(&writer->header_store);
	free(writer);
}

uint64_t trace_writer_generation(const struct trace_writer *writer)
{
	return writer->lanes[TRACE_QUEUED].dictionary.generation;
}

uint32_t trace_define_object(struct trace_writer *writer, const struct trace_object *object)
{
	return dictionary_define(writer->defining, TRACE_DEF_OBJECT, object);
}

uint32_t trace_define_function(struct trace_writer *writer, const struct trace_function *function)
{
	return dictionary_define(writer->defining, TRACE_DEF_FUNCTION, function);
}

uint32_t trace_define_frame(struct trace_writer *writer, const struct trace_frame *frame)
{
	return dictionary_define(writer->defining, TRACE_DEF_FRAME, frame);
}

struct kept_definition *trace_keep_definition(const struct trace_writer *writer,
					      enum trace_definition kind, uint32_t id)
{
	return dictionary_copy_out(writer->defining, kind, id);
}

uint32_t trace_define_kept(struct trace_writer *writer, const struct kept_definition *kept)
{
	return dictionary_copy_in(writer->defining, kept);
}

uint32_t trace_define_process(struct trace_writer *writer, const struct trace_process *process)
{
	return dictionary_define(writer->defining, TRACE_DEF_PROCESS, process);
}

uint32_t trace_define_thread(struct trace_writer *writer, const struct trace_thread *thread)
{
	return dictionary_define(writer->defining, TRACE_DEF_THREAD, thread);
}

uint32_t trace_define_stack(struct trace_writer *writer, const uint32_t *frames, size_t count,
			    enum trace_partial partial)
{
	return dictionary_stack(writer->defining, frames, count, partial);
}

/*
 * Adds the events of a batch to the totals, and writes those into the slot that was left ahead of
 * the events: then a file that is torn among them still tells how many there were.
 */
static void fill_in_totals(struct totals *totals, block_list *blocks, size_t slot)
{
	for (size_t i = slot + 1; i < blocks->count; i++)
		for (int mode = 0; mode < MODE_COUNT; mode++)
			totals->modes[mode].recorded += blocks->items[i]->tally.events[mode];
	blocks->items[slot] = totals_encode(totals, CHUNK_TOTALS, 0);
}

static size_t leave_slot(block_list *blocks)
{
	vec_push(blocks, NULL);
	return blocks->count - 1;
}

static void collect_summary(struct trace_writer *writer, block_list *blocks)
{
	lane_collect_all(&writer->lanes[TRACE_SUMMARY], blocks);
	lane_clear(&writer->lanes[TRACE_SUMMARY]);
}

/* Takes the sealed buffers that the file does not have yet. */
static struct output_batch make_batch(struct trace_writer *writer, bool with_summary)
{
	struct output_batch batch = { .syncs = writer->flush.sync == SYNC_FLUSH };
	struct current_file *file = &writer->file;
	size_t slot;

	/* The file's time begins later than its first header said. */
	if (!file->has_batch && (file->evicted_until_ns || file->starts_later))
		vec_push(&batch.blocks, encode_header(writer));
	slot = leave_slot(&batch.blocks);
	for (size_t i = 0; i < ARRAY_SIZE(side_lanes); i++) {
		lane_seal(&writer->lanes[side_lanes[i]]);
		lane_collect_unflushed(&writer->lanes[side_lanes[i]], &batch.blocks);
	}
	lane_collect_unflushed(queued(writer), &batch.blocks);
	if (with_summary)
		collect_summary(writer, &batch.blocks);
	fill_in_totals(&file->totals, &batch.blocks, slot);
	file->flushed = file->totals;
	file->has_batch = true;
	return batch;
}

static size_t backlog(const struct trace_writer *writer)
{
	return output_status(writer->output).backlog;
}

static bool can_stream(const struct trace_writer *writer)
{
	return policy_streams(&writer->flush) && backlog(writer) < POLICY_BACKLOG_MAX;
}

static void stream(struct trace_writer *writer)
{
	struct output_batch batch = make_batch(writer, false);

	output_submit(writer->output, &batch);
}

static void count_gone(struct trace_writer *writer, const struct tally *tally, bool lost)
{
	tally_add(&writer->gone, tally);
	*(lost ? &writer->lost : &writer->overwritten) += tally_events(tally);
	for (int mode = 0; mode < MODE_COUNT; mode++) {
		struct mode_totals *totals = &writer->file.totals.modes[mode];

		*(lost ? &totals->dropped : &totals->overwritten) += tally->events[mode];
	}
}

static void evict_oldest(struct trace_writer *writer, bool lost)
{
	struct trace_lane *lane = queued(writer);
	bool flushed = queue_oldest_is_flushed(&lane->queue);
	struct block *buffer = queue_pop(&lane->queue);

	if (!flushed)
		count_gone(writer, &buffer->tally, lost);
	tally_add(&writer->file.evicted, &buffer->tally);
	writer->file.evicted_until_ns = MAX(writer->file.evicted_until_ns, buffer->head.time_ns);
	block_unref(buffer);
	queue_drop_definitions(&lane->queue, lane->dictionary.generation);
}

/* Buffers stay after they are flushed, until their place is needed: a snapshot wants them. */
static void make_room(struct trace_writer *writer)
{
	struct trace_lane *lane = queued(writer);

	while (policy_queue_is_full(&writer->flush, lane)) {
		if (!queue_oldest_is_flushed(&lane->queue) && can_stream(writer))
			stream(writer);
		evict_oldest(writer, policy_streams(&writer->flush));
	}
}

void trace_write(struct trace_writer *writer, const struct trace_event *event, enum trace_keep keep)
{
	const struct trace_schema *schema = trace_event_schema(event->kind);
	struct trace_lane *lane = queued(writer);

	if (event->kind == TRACE_LOST && event->lost.mode < MODE_COUNT) {
		writer->file.totals.modes[event->lost.mode].lost += event->lost.count;
		writer->lost += event->lost.count;
	}
	if (schema && schema->add_untimed)
		schema->add_untimed(event, &writer->untimed);
	if (keep != TRACE_QUEUED) {
		lane_write_foreign(&writer->lanes[keep], &lane->dictionary, event);
		return;
	}
	if (!lane_write(lane, event))
		return;
	if (policy_size_is_reached(&writer->flush, lane->queue.unflushed_bytes) &&
	    can_stream(writer))
		stream(writer);
	make_room(writer);
}

void trace_count_filtered(struct trace_writer *writer, enum mode mode, uint64_t count)
{
	writer->file.totals.modes[mode].filtered += count;
	writer->filtered += count;
}

void trace_count_missing(struct trace_writer *writer, enum mode mode, uint64_t lost,
			 uint64_t overwritten)
{
	writer->file.totals.modes[mode].dropped += lost;
	writer->file.totals.modes[mode].overwritten += overwritten;
	writer->lost += lost;
	writer->overwritten += overwritten;
}

static void apply_flush_policy(struct trace_writer *writer, uint64_t now_ns)
{
	const struct current_file *file = &writer->file;
	size_t unflushed = lane_unflushed_bytes(queued(writer));
	bool due = now_ns >= writer->flush_due_ns;

	for (size_t i = 0; i < ARRAY_SIZE(side_lanes); i++)
		unflushed += lane_unflushed_bytes(&writer->lanes[side_lanes[i]]);
	if ((!due && !policy_size_is_reached(&writer->flush, unflushed)) || !can_stream(writer))
		return;
	if (due)
		writer->flush_due_ns =
			policy_next_due(&writer->flush, writer->flush_due_ns, now_ns);
	/* An idle capture leaves the disk alone. */
	if (!unflushed && memcmp(&file->totals, &file->flushed, sizeof(file->totals)) == 0)
		return;
	lane_seal(queued(writer));
	stream(writer);
}

/* A frame's late name serves the generation in which it came, and those before. */
static void drop_unused_names(struct trace_writer *writer)
{
	const struct block *oldest = queued(writer)->queue.buffers.first;
	uint32_t generation = oldest ? oldest->head.generation : trace_writer_generation(writer);
	struct trace_lane *lane = names(writer, TRACE_LATE_FRAME);
	struct queue *queue = &lane->queue;

	while (queue->buffers.first &&
	       serial_is_before(queue->buffers.first->head.generation, generation) &&
	       (queue_oldest_is_flushed(queue) || !policy_streams(&writer->flush)))
		block_unref(queue_pop(queue));
	queue_drop_definitions(queue, lane->dictionary.generation);
}

uint64_t trace_writer_flush_due(const struct trace_writer *writer)
{
	return can_stream(writer) ? writer->flush_due_ns : UINT64_MAX;
}

int trace_writer_tick(struct trace_writer *writer, uint64_t now_ns, struct error *error)
{
	int failure = output_status(writer->output).failure;
	struct waiting_file *file;

	STAILQ_FOREACH(file, &writer->waiting, link)
		waiting_file_flush(file);
	apply_flush_policy(writer, now_ns);
	if (policy_wants_generation(&writer->flush, queued(writer))) {
		lane_renew(queued(writer));
		lane_renew(names(writer, TRACE_LATE_FRAME));
	}
	make_room(writer);
	drop_unused_names(writer);
	return failure ? output_explain(failure, error) : 0;
}

bool trace_writer_congested(const struct trace_writer *writer)
{
	return policy_is_congested(&writer->flush, &writer->lanes[TRACE_QUEUED], backlog(writer));
}

void trace_writer_counts(const struct trace_writer *writer, struct trace_counts *counts)
{
	struct output_status status = output_status(writer->output);
	struct tally kept = writer->summaries;
	uint64_t lost = writer->lost;

	for (int keep = TRACE_QUEUED; keep <= TRACE_PINNED; keep++) {
		tally_add(&kept, &writer->lanes[keep].written);
		tally_add(&kept, &writer->lanes[keep].tally);
	}
	tally_subtract(&kept, &writer->gone);

	/* After a failure, what is not in the file will never be. */
	if (status.failure && tally_events(&status.written) < tally_events(&kept)) {
		lost += tally_events(&kept) - tally_events(&status.written);
		kept = status.written;
	}
	*counts = (struct trace_counts){
		.recorded = tally_events(&kept),
		.lost = lost,
		.untimed = writer->untimed.in_parts,
		.filtered = writer->filtered,
		.overwritten = writer->overwritten,
		.whole_stacks = kept.whole_stacks,
		.partial_stacks = kept.partial_stacks,
	};
}

uint64_t trace_writer_size(const struct trace_writer *writer)
{
	struct output_status status = output_status(writer->output);

	return status.files == writer->file_count ? status.file_bytes : 0;
}

uint64_t trace_writer_total_size(const struct trace_writer *writer)
{
	return output_status(writer->output).total_bytes +
	       (writer->snapshots ? output_status(writer->snapshots).total_bytes : 0);
}

static void wait_for_names(struct trace_writer *writer, struct output *output,
			   const struct output_batch *last_batch)
{
	struct waiting_file *file =
		waiting_file_new(output, names(writer, TRACE_LATE_FRAME), last_batch);

	file->last_ticket = writer->last_ticket;
	file->unanswered = writer->open_tickets;
	STAILQ_INSERT_TAIL(&writer->waiting, file, link);
}

/* Leaves `batch` to tell that the events are written, and returns what tells of the rest. */
static struct trace_done split_done(struct output_batch *batch)
{
	struct trace_done rest = { .call = batch->done.call, .context = batch->done.context };

	batch->done.call = NULL;
	return rest;
}

static struct output_batch make_flush(struct trace_writer *writer, struct trace_done done)
{
	struct output_batch batch = { 0 };

	if (writer->flush.no_file_flush) {
		batch.refusal = -EBADF;
	} else if (policy_is_stalled(&writer->flush, backlog(writer))) {
		batch.refusal = -EBUSY;
	} else {
		lane_seal(queued(writer));
		batch = make_batch(writer, false);
	}
	batch.done = done;
	return batch;
}

void trace_writer_flush(struct trace_writer *writer, uint64_t now_ns, struct trace_done done)
{
	struct output_batch batch = make_flush(writer, done);

	if (!batch.refusal)
		writer->flush_due_ns = policy_next_due(&writer->flush, now_ns, now_ns);
	/* Once is enough, and that comes with the names. */
	batch.syncs &= !writer->open_tickets;
	if (!batch.refusal && writer->open_tickets && done.call)
		wait_for_names(writer, NULL, &(struct output_batch){ .done = split_done(&batch) });
	output_submit(writer->output, &batch);
	make_room(writer);
}

/* Submits a batch that may close its file. While tickets are open, the end is held back. */
static void submit_last(struct trace_writer *writer, struct output *output,
			struct output_batch *batch, const struct totals *totals, uint64_t now_ns)
{
	struct output_batch last = { .syncs = batch->syncs, .closes = true };
	bool ends = batch->closes && !batch->refusal;

	if (ends && writer->open_tickets) {
		vec_push(&batch->blocks, totals_encode(totals, CHUNK_TOTALS, now_ns));
		vec_push(&last.blocks, totals_encode(totals, CHUNK_END, now_ns));
		batch->syncs = batch->closes = false;
		last.done = split_done(batch);
		last.file = output_submit(output, batch);
		wait_for_names(writer, output, &last);
		return;
	}
	if (ends)
		vec_push(&batch->blocks, totals_encode(totals, CHUNK_END, now_ns));
	output_submit(output, batch);
}

static void release_oldest_waiting(struct trace_writer *writer)
{
	struct waiting_file *file = STAILQ_FIRST(&writer->waiting);

	STAILQ_REMOVE_HEAD(&writer->waiting, link);
	if (!file->output) {
		struct output_batch batch = file->last_batch;

		/* The file may have been rotated since. */
		for (struct waiting_file *later = file; (later = STAILQ_NEXT(later, link));)
			waiting_file_flush(later);
		if (!batch.refusal)
			batch = make_flush(writer, batch.done);
		output_submit(writer->output, &batch);
	}
	waiting_file_close(file);
}

uint32_t trace_new_ticket(struct trace_writer *writer)
{
	writer->open_tickets++;
	return ++writer->last_ticket ?: ++writer->last_ticket;
}

size_t trace_writer_open_tickets(const struct trace_writer *writer)
{
	return writer->open_tickets;
}

static void write_answer(struct trace_writer *writer, struct trace_lane *lane,
			 const struct trace_answer *answer)
{
	struct trace_event event = { .kind = TRACE_LATE_NAME,
				     .late_name = { .ticket = answer->ticket,
						    .interim = answer->interim } };

	writer->defining = &lane->dictionary;
	*(answer->kind == TRACE_LATE_FRAME ? &event.late_name.stack : &event.late_name.function) =
		answer->define ? answer->define(answer->context) : 0;
	writer->defining = &queued(writer)->dictionary;
	lane_write(lane, &event);
}

void trace_answer_ticket(struct trace_writer *writer, const struct trace_answer *answer)
{
	struct waiting_file *file;

	write_answer(writer, names(writer, answer->kind), answer);
	writer->open_tickets -= !answer->interim;
	STAILQ_FOREACH(file, &writer->waiting, link) {
		if (serial_is_before(file->last_ticket, answer->ticket))
			continue;
		if (file->output)
			write_answer(writer, &file->lanes[answer->kind], answer);
		file->unanswered -= !answer->interim;
	}
	while ((file = STAILQ_FIRST(&writer->waiting)) && !file->unanswered)
		release_oldest_waiting(writer);
}

static struct totals collect_snapshot(struct trace_writer *writer, block_list *blocks)
{
	struct totals totals = writer->file.totals;
	size_t slot;

	/* To a snapshot, all that has left the queue is overwritten, wherever else it may be. */
	for (int mode = 0; mode < MODE_COUNT; mode++) {
		totals.modes[mode].recorded = totals.modes[mode].dropped = 0;
		totals.modes[mode].overwritten = writer->file.evicted.events[mode];
	}
	vec_push(blocks, encode_header(writer));
	slot = leave_slot(blocks);
	for (size_t i = 0; i < ARRAY_SIZE(side_lanes); i++)
		lane_collect_all(&writer->lanes[side_lanes[i]], blocks);
	lane_collect_all(queued(writer), blocks);
	collect_summary(writer, blocks);
	fill_in_totals(&totals, blocks, slot);
	return totals;
}

void trace_writer_snapshot(struct trace_writer *writer, int fd, uint64_t now_ns,
			   struct trace_done done)
{
	struct output_batch batch = {
		.opens = true,
		.fd = fd,
		.syncs = writer->flush.sync != SYNC_NEVER,
		.closes = true,
		.done = done,
	};
	struct totals totals = { 0 };

	if (!writer->snapshots)
		batch.refusal = output_new(&writer->snapshots, NULL);
	else if (output_status(writer->snapshots).batches >= POLICY_REQUESTS_MAX)
		batch.refusal = -EBUSY;

	if (batch.refusal)
		lane_clear(&writer->lanes[TRACE_SUMMARY]);
	else
		totals = collect_snapshot(writer, &batch.blocks);
	submit_last(writer, writer->snapshots ?: writer->output, &batch, &totals, now_ns);
}

void trace_writer_finish(struct trace_writer *writer, uint64_t now_ns, struct trace_done done)
{
	struct output_batch batch = { 0 };

	lane_seal(queued(writer));
	if (!writer->flush.no_file_flush) {
		batch = make_batch(writer, true);
		vec_foreach(block, &batch.blocks)
			if ((*block)->head.lane == TRACE_SUMMARY)
				tally_add(&writer->summaries, &(*block)->tally);
		batch.syncs = writer->flush.sync != SYNC_NEVER;
		batch.closes = true;
	}
	batch.done = done;
	submit_last(writer, writer->output, &batch, &writer->file.totals, now_ns);
}

static void follow_wall_clock(struct trace_writer *writer)
{
	int64_t step = wall_offset() - writer->wall_offset_ns;

	if ((uint64_t)llabs(step) < CLOCK_STEP_NS)
		return;
	writer->wall_offset_ns += step;
	writer->header.wall_ns += step;
}

void trace_writer_start_later(struct trace_writer *writer, uint64_t start_ns)
{
	move_start(&writer->header, start_ns);
	writer->file.starts_later = true;
}

void trace_writer_rotate(struct trace_writer *writer, int fd, uint64_t now_ns,
			 struct trace_done done)
{
	struct trace_lane *lane = queued(writer);
	bool stalled = policy_is_stalled(&writer->flush, backlog(writer));

	lane_seal(lane);
	while ((stalled || writer->flush.no_file_flush) && lane->queue.buffers.first)
		evict_oldest(writer, stalled);
	trace_writer_finish(writer, now_ns, done);

	lane_clear(lane);
	lane_clear(&writer->lanes[TRACE_SUMMARY]);
	lane_clear(names(writer, TRACE_LATE_FRAME));
	queue_mark_unflushed(&writer->lanes[TRACE_PINNED].queue);
	queue_mark_unflushed(&names(writer, TRACE_LATE_FUNCTION)->queue);
	move_start(&writer->header, now_ns);
	follow_wall_clock(writer);
	begin_file(writer, fd);
}
