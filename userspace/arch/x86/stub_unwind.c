/* Rules for the code that linkers and glibc leave without CFI, which is known by its shape. */
#include "binary/elf/plt.h"
#include "binary/unwind/cfi.h"
#include "binary/unwind/inferred_unwind.h"

struct plt_visitor {
	const struct eh_frame *frame;
	struct inferred_unwind *code;
};

static void add_range(struct inferred_unwind *code, uint64_t offset, uint64_t size,
		      enum unwind_kind kind, int32_t rule_offset)
{
	vec_push(&code->ranges,
		 (struct inferred_range){ offset, size, { .kind = kind, .offset = rule_offset } });
}

static void add_plt_stub(void *context, const struct plt_stub *stub)
{
	const struct plt_visitor *visitor = context;
	struct inferred_unwind *code = visitor->code;

	if (stub->kind == PLT_UNKNOWN || eh_frame_find(visitor->frame, stub->offset) ||
	    stub->pushed_at >= stub->size)
		return;
	if (stub->kind == PLT_HEADER) {
		add_range(code, stub->offset, stub->pushed_at, UNWIND_SP, 16);
		add_range(code, stub->offset + stub->pushed_at, stub->size - stub->pushed_at,
			  UNWIND_SP, 24);
	} else if (stub->kind == PLT_JUMP) {
		add_range(code, stub->offset, stub->size, UNWIND_SP, 8);
	} else if (stub->offset % 16 == 0) {
		add_range(code, stub->offset, stub->size, UNWIND_PLT, stub->pushed_at);
	}
}

static bool starts_thread(const struct eh_frame *frame, const struct fde_range *range)
{
	struct cfi_machine machine;

	cfi_begin(&machine, frame, range);
	return cfi_next_row(&machine) && cfi_compile(&machine).kind == UNWIND_END;
}

/* glibc ends clone's FDE before: syscall; test %rax,%rax; jl error; jz thread_start; ret. */
static void add_clone_gaps(const struct elf_file *file, const struct eh_frame *frame,
			   struct inferred_unwind *code)
{
	static const uint8_t head[] = { 0x0f, 0x05, 0x48, 0x85, 0xc0, 0x7c };
	static const uint8_t tail[] = { 0x74, 0x01, 0xc3 };
	const size_t size = sizeof(head) + 1 + sizeof(tail);

	for (size_t i = 1; i < frame->ranges.count; i++) {
		const struct fde_range *next = &frame->ranges.items[i];
		uint32_t gap = next[-1].offset + next[-1].size;
		AUTO_BLOB struct blob bytes = { 0 };

		if (next->offset - gap != size || !starts_thread(frame, next) ||
		    elf_file_read(file, gap, size, &bytes) < 0 ||
		    memcmp(bytes.data, head, sizeof(head)) != 0 ||
		    memcmp(bytes.data + sizeof(head) + 1, tail, sizeof(tail)) != 0)
			continue;
		add_range(code, gap, 2, UNWIND_SP, 8);
		add_range(code, gap + 2, size - 2, UNWIND_CLONE, 8);
	}
}

void stub_unwind_add(const struct elf_file *file, const struct eh_frame *frame,
		     struct inferred_unwind *code)
{
	plt_visit(file, add_plt_stub, &(struct plt_visitor){ frame, code });
	add_clone_gaps(file, frame, code);
}
