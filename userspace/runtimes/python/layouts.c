#include "runtimes/python/layouts.h"

#include "base/macros.h"

/* Structures may still change before the first release candidate. */
#define RELEASE_CANDIDATE 0xc

/*
 * By minor version. The numbers are offsetof() and sizeof() with that version's Include/internal.
 */
/* clang-format off */
static const struct python_layout layouts[] = {
	[11] = { .runtime_interpreters = 40, .interpreter_next = 0, .interpreter_threads = 16,
		 .thread_next = 8, .thread_id = 152,
		 .thread_cframe = 56, .current_frame = 8, .cframe_previous = 16,
		 .frame_code = 32, .frame_previous = 48, .frame_instruction = 56,
		 .frame_owner = 69, .frame_is_entry = 68,
		 .code_first_line = 72, .code_file = 112, .code_name = 128, .code_lines = 136,
		 .code_first_traceable = 168, .code_size = 184,
		 .ascii_size = 48, .unicode_size = 72 },
	[12] = { .runtime_interpreters = 40, .interpreter_next = 0, .interpreter_threads = 72,
		 .thread_next = 8, .thread_id = 136,
		 .thread_cframe = 56, .current_frame = 0,
		 .frame_code = 0, .frame_previous = 8, .frame_instruction = 56, .frame_owner = 70,
		 .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
		 .code_first_traceable = 176, .code_size = 192,
		 .ascii_size = 40, .unicode_size = 56 },
	[13] = { .runtime_interpreters = 632, .interpreter_next = 7264, .interpreter_threads = 7344,
		 .thread_next = 8, .thread_id = 152,
		 .current_frame = 72,
		 .frame_code = 0, .frame_previous = 8, .frame_instruction = 56, .frame_owner = 70,
		 .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
		 .code_first_traceable = 184, .code_size = 200,
		 .ascii_size = 40, .unicode_size = 56 },
};
/* clang-format on */

const struct python_layout *python_layout_of(uint32_t version)
{
	uint32_t minor = version >> 16 & 0xff;

	if (version >> 24 != 3 || (version >> 4 & 0xf) < RELEASE_CANDIDATE ||
	    minor >= ARRAY_SIZE(layouts) || !layouts[minor].code_size)
		return NULL;
	return &layouts[minor];
}
