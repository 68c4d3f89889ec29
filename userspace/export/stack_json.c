#include "export/stack_json.h"

void stack_json_add(struct json_object *list, struct source *source, uint32_t stack)
{
	const id_list *frames = source_stack(source, stack);

	vec_foreach(frame, frames)
		json_add_text(list, NULL, trace_frame_name(source->reader, *frame));
}
