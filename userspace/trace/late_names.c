#include "trace/late_names.h"

#include "trace/reader.h"

void late_names_init(struct late_names *names, struct catalog *catalog,
		     const struct trace_source *source)
{
	*names = (struct late_names){ 0 };
	for (int kind = 0; kind < NAME_LANE_COUNT; kind++)
		decoder_init(&names->decoders[kind], catalog, source, EVENT_LANE_COUNT + kind);
}

void late_names_release(struct late_names *names)
{
	for (int kind = 0; kind < NAME_LANE_COUNT; kind++)
		decoder_release(&names->decoders[kind]);
	idmap_clear(&names->answers);
}

/* Past the limit of memory, the decoder that has asked goes on to refuse the file. */
static void read_one(struct late_names *names, enum trace_late kind)
{
	struct trace_event event;
	const struct trace_late_name *late = &event.late_name;

	if (late_names_memory(names) > TRACE_READER_MEMORY_MAX ||
	    decoder_next(&names->decoders[kind], &event) <= 0)
		names->exhausted[kind] = true;
	else if (event.kind == TRACE_LATE_NAME)
		idmap_set(&names->answers, idmap_pair(kind, late->ticket),
			  idmap_pair(!late->interim,
				     kind == TRACE_LATE_FRAME ? late->stack : late->function));
}

uint32_t late_names_find(struct late_names *names, enum trace_late kind, uint32_t ticket)
{
	uint64_t answer;

	if (!names || !ticket)
		return 0;
	while (!((answer = idmap_get(&names->answers, idmap_pair(kind, ticket))) >> 32) &&
	       !names->exhausted[kind])
		read_one(names, kind);
	names->lacks_answers |= !(answer >> 32);
	return answer;
}

size_t late_names_memory(const struct late_names *names)
{
	return names ? names->answers.capacity * sizeof(struct idmap_entry) : 0;
}
