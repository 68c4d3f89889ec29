/* What the walker of any runtime uses. docs/adding-a-runtime.md says how the parts fit. */
#pragma once

#include "bpf/arch/unwind_code.h"
#include "bpf/runtimes/walk.h"

#ifdef __bpf__ /* tests/walkers has stand-ins */
#include "bpf/lib/ring.bpf.h"
#endif

/* Zero on success. `task` is only needed, and only set, where it is not the current one. */
static __always_inline long runtime_read(struct task_struct *task, void *to, __u32 size, __u64 from)
{
#ifdef STACK_OF_ANOTHER_TASK
	return bpf_copy_from_user_task(to, size, (const void *)from, task, 0);
#else
	return bpf_probe_read_user(to, size, (const void *)from);
#endif
}

/* The last place is kept for a boundary. */
static __always_inline bool runtime_is_full(const struct runtime_frames *out)
{
	return out->stack.frame_count >= RUNTIME_MAX_FRAMES - 1;
}

static __always_inline void runtime_push(struct runtime_frames *out, __u64 code, __u32 place)
{
	__u64 index = out->stack.frame_count;

	barrier_var(index);
	if (index < RUNTIME_MAX_FRAMES) {
		out->frames[index] = (struct runtime_frame){ code, place };
		out->stack.frame_count++;
	}
}

/*
 * Follows the frames of a run of generated code, and says where its native caller is. False if the
 * stack has had to end here instead.
 */
static __always_inline bool runtime_bridge(struct runtime_walk *walk, struct stack_bridge bridge)
{
	__u64 index = walk->bridges.count;

	barrier_var(index);
	if (index >= STACK_MAX_BRIDGES)
		return false;
	if (bridge.pc && (index == STACK_MAX_BRIDGES - 1 || runtime_is_full(&walk->out))) {
		walk->out.stack.end = STACK_TOO_DEEP;
		bridge.pc = 0;
	}
	runtime_push(&walk->out, RUNTIME_BOUNDARY, bridge.pc ? bridge.sp : bridge.near_sp + 1);
	if (!bridge.pc)
		bridge.sp = ~0ULL;
	walk->bridges.items[index] = bridge;
	walk->bridges.count++;
	return bridge.pc != 0;
}

/* Ends the stack within the run that began at `near_sp`, and keeps the frames found so far. */
static __always_inline void runtime_give_up(struct runtime_walk *walk, __u64 near_sp,
					    enum stack_end reason)
{
	walk->out.stack.end = reason;
	runtime_bridge(walk, (struct stack_bridge){ .near_sp = near_sp });
}

/* Whether a call can end where these 8 bytes do. It has many paths, to be verified only once. */
__noinline __weak int runtime_ends_with_call(__u64 code)
{
	return unwind_ends_with_call(code);
}

static __always_inline __u64 runtime_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * 0x9e3779b97f4a7c15ULL;
	return hash ^ hash >> 32;
}

/* Four words to a turn of a loop leave the verifier few turns to follow. */
static __always_inline __u64 runtime_mix_block(__u64 hash, const __u8 *bytes)
{
	const __u64 *words = (const __u64 *)bytes;

	hash = runtime_mix(runtime_mix(hash, words[0]), words[1]);
	return runtime_mix(runtime_mix(hash, words[2]), words[3]);
}

/*
 * Gives NAME_walk() its struct NAME_scratch, which belongs to whoever has the stack's slot. User
 * space gives the map as many entries as there are slots.
 */
#define RUNTIME_SCRATCH(name)                                                               \
	struct {                                                                            \
		__uint(type, BPF_MAP_TYPE_PERCPU_ARRAY);                                    \
		__uint(max_entries, 1);                                                     \
		__type(key, __u32);                                                         \
		__type(value, struct name##_scratch);                                       \
	} name##_scratches SEC(".maps");                                                    \
                                                                                            \
	static __always_inline void name##_run(struct runtime_walk *walk,                   \
					       struct task_struct *task)                    \
	{                                                                                   \
		__u32 slot = walk->slot;                                                    \
		struct name##_scratch *own = bpf_map_lookup_elem(&name##_scratches, &slot); \
                                                                                            \
		if (own)                                                                    \
			name##_walk(own, walk, task);                                       \
	}

/* All of a NAME.bpf.c. As a global function it is verified once, however many paths lead to it. */
#define RUNTIME_WALKER(name)                                          \
	RUNTIME_SCRATCH(name)                                         \
                                                                      \
	__noinline int name##_walk_current(struct runtime_walk *walk) \
	{                                                             \
		if (walk)                                             \
			name##_run(walk, NULL);                       \
		return 0;                                             \
	}
