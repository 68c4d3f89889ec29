#include "binary/symbols/naming.h"

#include "binary/symbols/demangle.h"

uint32_t naming_define_function(struct trace_writer *writer, struct trace_function function,
				const char *symbol)
{
	AUTO_FREE char *demangled = symbol ? demangle(symbol) : NULL;

	function.name = demangled ?: symbol;
	function.symbol = demangled ? symbol : NULL;
	return trace_define_function(writer, &function);
}

void naming_add_frames(struct trace_writer *writer, const struct source_frame *sources,
		       size_t count, uint32_t object, struct trace_frame frame, frame_list *frames)
{
	if (!count)
		vec_push(frames, trace_define_frame(writer, &frame));
	for (size_t i = count; i-- > 0;) {
		if (i != count - 1) {
			frame.function = naming_define_function(
				writer, (struct trace_function){ .object = object },
				sources[i].function ?: "[inlined]");
			frame.flags = TRACE_FRAME_INLINE;
		}
		frame.file = sources[i].file;
		frame.line = sources[i].line;
		vec_push(frames, trace_define_frame(writer, &frame));
	}
}
