#include "tests/walkers/walkers.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/text.h"
#include "runtimes/runtime.h"

/* Stand-ins for what the kernel and libbpf give a walker. */
struct task_struct;

static struct saved_walk *memory;
static struct descriptions described;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define __noinline
#define __weak static
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
#define barrier_var(variable) ((void)0)
#define bpf_ktime_get_ns() 0

#define bpf_loop(limit, step, context, flags)                                     \
	({                                                                        \
		__u32 limit_ = (limit), index_ = 0;                               \
		while (index_ < limit_ && !(step)(index_++, (void *)(context))) { \
		}                                                                 \
		index_;                                                           \
	})

static long bpf_probe_read_user(void *to, __u32 size, const void *from)
{
	if (saved_walk_read(memory, to, size, (uintptr_t)from))
		return 0;
	memset(to, 0, size);
	return -EFAULT;
}

static void event_begin(struct event_header *event, int mode, __u8 kind, __u32 tid, __u64 time_ns)
{
	*event = (struct event_header){ time_ns, tid, 0, mode, kind };
}

static bool ring_try_emit(void *event, __u64 size)
{
	descriptions_add(&described, event, size);
	return true;
}

#include "bpf/runtimes/walkers.bpf.h"

#define ENTRY(kind, name)                                                 \
	static void name##_as_c(void *scratch, struct runtime_walk *walk) \
	{                                                                 \
		name##_walk(scratch, walk, NULL);                         \
	}
RUNTIMES(ENTRY)

#define WALKER(kind, name) [kind] = { name##_as_c, sizeof(struct name##_scratch), &name##_ops },
static const struct walker {
	void (*enter)(void *scratch, struct runtime_walk *walk);
	size_t scratch_size;
	const struct runtime_ops *ops;
} walkers[RUNTIME_COUNT] = { RUNTIMES(WALKER) };

static void print_frame(FILE *out, const struct runtime_ops *ops, struct runtime_frame frame)
{
	const struct description *code = descriptions_find(&described, frame.code);
	AUTO_VEC script_frame_list sources = { 0 };

	if (code)
		ops->name_place(code, frame.place, &sources);
	if (!sources.count)
		fputs(frame.code < RUNTIME_UNNAMED ? "-\n" : "?\n", out);
	vec_foreach(source, &sources) {
		if ((source->name && !source->is_provisional) || source->file)
			fprintf(out, "%s %s:%u\n", source->name ?: "?",
				path_base(source->file ?: ""), source->line);
		else
			fputs("?\n", out);
		free(source->name);
		free(source->file);
	}
}

static char *walk_once(const struct walker *walker, void *scratch, struct runtime_walk *walk)
{
	char *text;
	size_t size;
	FILE *out = xchecked(open_memstream(&text, &size));

	/* As runtime_prepare() does. */
	walk->process = memory->process;
	walk->thread_pointer = memory->thread.thread_pointer;
	walk->pid = 1;
	walk->registers.value[UNWIND_REG_PC] = memory->thread.pc;
	walk->registers.value[UNWIND_REG_SP] = memory->thread.stack_pointer;
	walk->registers.value[UNWIND_REG_FP] = memory->thread.frame_pointer;
	walk->registers.known = (1 << UNWIND_REG_COUNT) - 1;
	walk->bridges.count = 0;
	walk->out.stack = (struct runtime_stack){ .kind = walk->process.kind, .end = STACK_WHOLE };
	walker->enter(scratch, walk);

	if (walk->out.stack.end != STACK_WHOLE)
		fputs("[partial]\n", out);
	for (size_t i = walk->out.stack.frame_count; i-- > 0;)
		print_frame(out, walker->ops, walk->out.frames[i]);
	fclose(out);
	return text;
}

char *walkers_run(struct saved_walk *saved, char **again)
{
	const struct walker *walker = &walkers[saved->process.kind];
	AUTO_FREE struct runtime_walk *walk = xcalloc(1, sizeof(*walk));
	AUTO_FREE void *scratch = xcalloc(1, walker->scratch_size);
	char *text;

	memory = saved;
	text = walk_once(walker, scratch, walk);
	*again = walk_once(walker, scratch, walk);
	descriptions_clear(&described);
	return text;
}
