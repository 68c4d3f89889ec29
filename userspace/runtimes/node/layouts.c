#include "runtimes/node/layouts.h"

#include "base/macros.h"

/*
 * For 64-bit builds without pointer compression. V8's v8dbg_* symbols give about half of these. The
 * isolate's fields are those that the builtins JSEntry and MathSin use, whose base is 128 bytes
 * into it; the rest can be seen with %DebugPrint.
 */
/* clang-format off */
static const struct {
	uint32_t major, minor;
	struct node_layout layout;
} versions[] = {
	{ 11, 3, { .isolate_fast_call_pc = 240, .isolate_fast_call_fp = 232,
		   .isolate_exit_fp = 384, .isolate_entry_sp = 416,
		   .function_shared = 24,
		   .shared_scope = 16, .shared_script = 32, .shared_literal_id = 52,
		   .scope_variables = 32,
		   .bytecode_positions = 32, .bytecode_size = 54, .stream_size = 16,
		   .code_data = 16, .code_positions = 24, .code_flags = 48,
		   .code_instruction_size = 56, .baseline_kind = 11,
		   .deopt_literals = 32, .deopt_id = 56, .deopt_shared = 64,
		   .deopt_inlinings = 72, .deopt_exits = 80 } },
	{ 12, 4, { .isolate_fast_call_pc = 248, .isolate_fast_call_fp = 240,
		   .isolate_exit_fp = 272, .isolate_entry_sp = 424,
		   .function_shared = 32,
		   .shared_scope = 16, .shared_script = 32, .shared_literal_id = 52,
		   .scope_variables = 32,
		   .bytecode_positions = 24, .bytecode_size = 64, .stream_size = 32,
		   .code_data = 8, .code_positions = 16, .code_flags = 48,
		   .code_instruction_size = 52, .baseline_kind = 10,
		   .deopt_literals = 32, .deopt_id = 56, .deopt_shared = 64,
		   .deopt_inlinings = 72, .deopt_exits = 80 } },
	{ 13, 6, { .isolate_fast_call_pc = 288, .isolate_fast_call_fp = 296,
		   .isolate_exit_fp = 320, .isolate_entry_sp = 472, .entry_saves_fast_call = 1,
		   .function_shared = 32,
		   .shared_scope = 24, .shared_script = 40, .shared_literal_id = 60,
		   .scope_variables = 48, .scope_start = 32,
		   .bytecode_positions = 24, .bytecode_size = 64, .stream_size = 32,
		   .code_data = 8, .code_positions = 16, .code_flags = 52,
		   .code_instruction_size = 56, .baseline_kind = 10,
		   .deopt_literals = 40, .deopt_id = 64, .deopt_shared = 72,
		   .deopt_inlinings = 80, .deopt_exits = 88, .deopt_wraps_shared = 1,
		   .stream_relocations = 16 } },
};
/* clang-format on */

const struct node_layout *node_layout_of(uint32_t major, uint32_t minor)
{
	for (size_t i = 0; i < ARRAY_SIZE(versions); i++)
		if (versions[i].major == major && versions[i].minor == minor)
			return &versions[i].layout;
	return NULL;
}
