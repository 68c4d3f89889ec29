#include "runtimes/python/layouts.h"

#include "base/macros.h"

/* Structures may still change before the first release candidate. */
#define RELEASE_CANDIDATE 0xc

/*
 * By minor version. The numbers are offsetof() and sizeof() with that version's Include/internal.
 */
/* clang-format off */
static const struct python_layout standard[] = {
	[10] = { .runtime_interpreters = 32, .interpreter_next = 0, .interpreter_threads = 8,
		 .thread_next = 8, .thread_id = 176,
		 .thread_cframe = 48, .current_frame = 24, .cframe_previous = 8,
		 .frame_code = 32, .frame_previous = 24, .frame_instruction = 96, .frame_size = 104,
		 .frame_stack_top = 80, .frame_generator = 88,
		 .code_first_line = 40, .code_file = 104, .code_name = 112, .code_lines = 120,
		 .code_size = 176,
		 .ascii_size = 48, .unicode_size = 72, .string_kind_bit = 2 },
	[11] = { .runtime_interpreters = 40, .interpreter_next = 0, .interpreter_threads = 16,
		 .thread_next = 8, .thread_id = 152,
		 .thread_cframe = 56, .current_frame = 8, .cframe_previous = 16,
		 .frame_code = 32, .frame_previous = 48, .frame_instruction = 56,
		 .frame_owner = 69, .frame_is_entry = 68, .frame_size = 72, .frame_stack_top = 64,
		 .code_first_line = 72, .code_file = 112, .code_name = 128, .code_lines = 136,
		 .code_first_traceable = 168, .code_size = 184,
		 .ascii_size = 48, .unicode_size = 72, .string_kind_bit = 2 },
	[12] = { .runtime_interpreters = 40, .interpreter_next = 0, .interpreter_threads = 72,
		 .thread_next = 8, .thread_id = 136,
		 .thread_cframe = 56, .current_frame = 0,
		 .frame_code = 0, .frame_previous = 8, .frame_instruction = 56,
		 .frame_owner = 70, .frame_size = 72, .frame_stack_top = 64,
		 .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
		 .code_first_traceable = 176, .code_version = 92, .code_size = 192,
		 .ascii_size = 40, .unicode_size = 56, .string_kind_bit = 2 },
	[13] = { .runtime_interpreters = 632, .interpreter_next = 7264, .interpreter_threads = 7344,
		 .thread_next = 8, .thread_id = 152, .current_frame = 72,
		 .frame_code = 0, .frame_previous = 8, .frame_instruction = 56,
		 .frame_owner = 70, .frame_size = 72, .frame_stack_top = 64,
		 .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
		 .code_first_traceable = 184, .code_version = 92, .code_size = 200,
		 .ascii_size = 40, .unicode_size = 56, .string_kind_bit = 2 },
	[14] = { .runtime_interpreters = 808, .interpreter_next = 7272, .interpreter_threads = 7344,
		 .thread_next = 8, .thread_id = 152, .current_frame = 72,
		 .frame_code = 0, .frame_previous = 8, .frame_instruction = 56,
		 .frame_owner = 74, .frame_size = 80,
		 .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
		 .code_first_traceable = 192, .code_version = 92, .code_size = 208,
		 .ascii_size = 40, .unicode_size = 56, .string_kind_bit = 2 },
	[15] = { .runtime_interpreters = 936, .interpreter_next = 7264, .interpreter_threads = 7336,
		 .thread_next = 8, .thread_id = 176, .current_frame = 72, .thread_base_frame = 80,
		 .frame_code = 0, .frame_previous = 8, .frame_instruction = 56,
		 .frame_owner = 74, .frame_size = 80,
		 .code_first_line = 68, .code_file = 112, .code_name = 128, .code_lines = 136,
		 .code_first_traceable = 192, .code_version = 92, .code_size = 208,
		 .ascii_size = 40, .unicode_size = 56, .string_kind_bit = 2 },
};

static const struct python_layout free_threaded[ARRAY_SIZE(standard)] = {
	[13] = { .runtime_interpreters = 632, .interpreter_next = 7264, .interpreter_threads = 7344,
		 .thread_next = 8, .thread_id = 152, .current_frame = 72,
		 .frame_code = 0, .frame_previous = 8, .frame_instruction = 56,
		 .frame_owner = 70, .frame_size = 72, .frame_stack_top = 64,
		 .code_first_line = 84, .code_file = 128, .code_name = 144, .code_lines = 152,
		 .code_first_traceable = 200, .code_version = 108, .code_size = 216,
		 .ascii_size = 56, .unicode_size = 72, .string_kind_bit = 2, .object_extra = 16 },
	[14] = { .runtime_interpreters = 808, .interpreter_next = 7272, .interpreter_threads = 7344,
		 .thread_next = 8, .thread_id = 152, .current_frame = 72,
		 .frame_code = 0, .frame_previous = 8, .frame_instruction = 56,
		 .frame_copy = 72, .frame_owner = 78, .frame_size = 80,
		 .code_first_line = 84, .code_file = 128, .code_name = 144, .code_lines = 152,
		 .code_first_traceable = 208, .code_version = 108, .code_copies = 224,
		 .code_size = 232,
		 .ascii_size = 56, .unicode_size = 72, .string_kind_bit = 8, .object_extra = 16 },
};
/* clang-format on */

const struct python_layout *python_layout_of(uint32_t version, bool is_free_threaded)
{
	const struct python_layout *layouts = is_free_threaded ? free_threaded : standard;
	uint32_t minor = version >> 16 & 0xff;

	if (version >> 24 != 3 || (version >> 4 & 0xf) < RELEASE_CANDIDATE ||
	    minor >= ARRAY_SIZE(standard) || !layouts[minor].code_size)
		return NULL;
	return &layouts[minor];
}
