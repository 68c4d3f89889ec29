/* Reading the values of a call, as user space has planned, and keeping them until it ends. */
#pragma once

#include "bpf/abi/events_calls.h"
#include "bpf/arch/registers.bpf.h"
#include "bpf/lib/ring.bpf.h"
#include "bpf/modes/calls/hit.bpf.h"
#include "vmlinux/calls.h"

#define VALUE_MIX 0xff51afd7ed558ccdULL

const volatile bool with_plans;
const volatile __u64 value_seed; /* so that a target cannot choose texts whose hashes collide */

__u32 list_lengths[CALL_LISTS];

/* User space sets the sizes of all four, if it has any plans. */

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct call_plan);
} plans SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct value_spec);
} specs SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__uint(max_entries, 1);
	__type(key, __u64);
	__type(value, struct value_cell);
} listed SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_ARRAY);
	__uint(map_flags, BPF_F_MMAPABLE);
	__uint(max_entries, 1);
	__type(key, __u32);
	__type(value, struct call_values);
} blocks SEC(".maps");

static __always_inline __u64 value_mix(__u64 hash, __u64 word)
{
	hash = (hash ^ word) * VALUE_MIX;
	hash = (hash ^ hash >> 32) * VALUE_MIX;
	return hash ^ hash >> 32;
}

/* Blocks are numbered from 1. */
static __always_inline struct call_values *values_at(__u32 block)
{
	__u32 index = block - 1;

	return with_plans && block ? bpf_map_lookup_elem(&blocks, &index) : NULL;
}

static __always_inline __u32 values_try_way(__u32 slot, __u32 way, __u64 start_ns)
{
	__u32 block = (slot + way) % CALL_BLOCKS + 1;
	struct call_values *values = values_at(block);

	return values && !values->start_ns &&
			       __sync_val_compare_and_swap(&values->start_ns, 0, start_ns) == 0
		       ? block
		       : 0;
}

__noinline __weak int values_try_other_ways(__u32 slot, __u64 start_ns)
{
	__u32 block = 0;

	for (__u32 way = 1; with_plans && !block && way < CALL_BLOCK_WAYS; way++)
		block = values_try_way(slot, way, start_ns);
	return block;
}

/*
 * A block for the call in that slot of `frames`, or 0 if none is free. Here and below the common
 * case is inline: where the kernel guards returns against speculation, each call costs about 20 ns.
 */
static __always_inline __u32 values_claim(__u32 slot, __u64 start_ns)
{
	return values_try_way(slot, 0, start_ns) ?: values_try_other_ways(slot, start_ns);
}

static __always_inline struct value_cell *values_cell(struct call_values *values, __u64 offset)
{
	barrier_var(offset);
	return offset <= CALL_CELLS_SIZE ? (void *)(values->event.cells + offset) : NULL;
}

/* From the address in `*value`. False if it cannot be read. */
__noinline __weak int value_load(const struct value_path *path, __u64 *value)
{
	if (!with_plans || !path || !value)
		return false;
	for (__u32 i = 0; i < VALUE_MAX_LOADS && i < path->load_count; i++) {
		__u32 size = i + 1 == path->load_count ? ((path->last_size - 1) & 7) + 1 : 8;
		__u64 address = *value + path->loads[i];

		*value = 0;
		if (bpf_probe_read_user(value, size, (const void *)address) != 0)
			return false;
	}
	return true;
}

/* False if the value cannot be read. */
static __always_inline bool value_follow(const struct call_values *values,
					 const struct value_path *path, __u64 *out)
{
	__u64 value;

	*out = values->registers[path->base % VALUE_REGISTERS] +
	       (values->registers[path->index % VALUE_REGISTERS] << (path->scale & 3));
	if (!path->bits || (path->load_count && !value_load(path, out)))
		return false;
	value = (*out + path->offset) >> (path->shift & 63) << (-path->bits & 63);
	*out = path->is_signed ? (__s64)value >> (-path->bits & 63) : value >> (-path->bits & 63);
	return true;
}

/* `number` has the text's address. For a counted one, `length` is its length, up to a byte too
 * many.
 */
__noinline __weak int value_read_text(struct value_cell *cell, const struct value_spec *spec,
				      __u64 kernel_copy)
{
	__u64 length, hash = value_seed;

	if (!with_plans || !cell || !spec)
		return 0;
	length = spec->form == VALUE_COUNTED ? cell->length : spec->max_length + 2;
	barrier_var(length);
	if (length > CALL_VALUE_TEXT_MAX + 2)
		return 0;
	cell->state = VALUE_PAGED_OUT;
	if (spec->form != VALUE_COUNTED && kernel_copy)
		length = bpf_probe_read_kernel_str(cell->text, length, (const void *)kernel_copy) -
			 1;
	else if (spec->form != VALUE_COUNTED)
		length =
			bpf_probe_read_user_str(cell->text, length, (const void *)cell->number) - 1;
	else if (length && bpf_probe_read_user(cell->text, length, (const void *)cell->number) != 0)
		return 0;
	if ((__s64)length < 0)
		return 0;
	cell->state = length > spec->max_length && spec->form != VALUE_FIXED_STRING ? VALUE_CUT
										    : VALUE_READ;
	length = length > spec->max_length ? spec->max_length : length;
	barrier_var(length);
	if (length > CALL_VALUE_TEXT_MAX)
		return 0;
	cell->length = length;
	*(__u64 *)(cell->text + length) = 0;
	for (__u32 at = 0; at < CALL_VALUE_TEXT_MAX && at < cell->length; at += sizeof(__u64))
		hash = value_mix(hash, *(__u64 *)(cell->text + at));
	cell->number = value_mix(hash, length);
	return 0;
}

/* Its id, which is VALUE_ID_OTHER if it is on no list and there is no room for it. */
static __always_inline __u64 value_list(struct value_cell *cell, __u32 list)
{
	bool has_room;
	__u64 id;

	cell->is_listed = true;
	if (cell->state < VALUE_READ)
		return cell->state == VALUE_ABSENT ? VALUE_ID_ABSENT : VALUE_ID_UNREADABLE;
	list %= CALL_LISTS;
	id = value_mix(value_seed + (list << 8 | cell->state), cell->number);
	/* Before the look-up, since another CPU may be filling the list with this very value. */
	has_room = list && list_lengths[list] < CALL_LISTED_MAX;
	if (list && bpf_map_lookup_elem(&listed, &id))
		return id;
	if (has_room) {
		if (bpf_map_update_elem(&listed, &id, cell, BPF_NOEXIST) == 0)
			__sync_fetch_and_add(&list_lengths[list], 1);
		if (bpf_map_lookup_elem(&listed, &id))
			return id;
	}
	cell->is_listed = false;
	return VALUE_ID_OTHER;
}

static long note_read_only(struct task_struct *task, struct vm_area_struct *area, bool *read_only)
{
	*read_only = !(area->vm_flags & VM_WRITE);
	return 0;
}

/*
 * A probe cannot wait for a page, and a literal's is often not mapped until the callee has used it.
 * If it cannot have changed, it is as good after the call.
 */
static __always_inline bool value_is_constant(__u64 address)
{
	bool read_only = false;

	bpf_find_vma(bpf_get_current_task_btf(), address, note_read_only, &read_only, 0);
	return read_only;
}

/* After an exec, only its own path can still be had. */
static __always_inline bool value_may_be_retried(const struct call_values *values,
						 const struct value_spec *spec,
						 const struct value_cell *cell)
{
	if (!values->exec_path)
		return value_is_constant(cell->number);
	return spec->form == VALUE_STRING && cell->number && cell->number == values->registers[0];
}

static __always_inline void value_read(struct call_values *values, const struct value_spec *spec,
				       struct value_cell *cell)
{
	__u64 length = 0;

	cell->state = VALUE_UNREADABLE;
	if (values->exec_path && (spec->form != VALUE_NUMBER || spec->path.load_count))
		return;
	if (!value_follow(values, &spec->path, &cell->number) ||
	    (spec->form == VALUE_COUNTED && !value_follow(values, &spec->length, &length)) ||
	    (__s64)length < 0)
		return;
	cell->length = length > spec->max_length ? spec->max_length + 1 : length;
	if (spec->form == VALUE_NUMBER)
		cell->state = VALUE_READ;
	else
		value_read_text(cell, spec, 0);
	values->has_paged_out |= cell->state == VALUE_PAGED_OUT;
}

/* By the block's number, since Linux 6.1 lets no argument be the source of a map's value. */
__noinline __weak int value_take(__u32 block, __u32 index, int at_exit)
{
	struct call_values *values = values_at(block);
	const struct value_spec *spec;
	struct value_cell *cell;
	__u32 key;

	if (!values)
		return 0;
	key = CALL_SPEC_KEY(values->event.function, index);
	spec = bpf_map_lookup_elem(&specs, &key);
	cell = spec ? values_cell(values, spec->cell) : NULL;
	if (!cell)
		return 0;
	if (spec->at_exit == at_exit)
		value_read(values, spec, cell);
	else if (!at_exit)
		cell->state = VALUE_ABSENT;
	else if (cell->state == VALUE_PAGED_OUT && value_may_be_retried(values, spec, cell))
		value_read_text(cell, spec, values->exec_path);
	else
		return 0;
	values->ids.items[index % CALL_VALUES_MAX] = value_list(cell, spec->list);
	return 0;
}

/* Its plan and registers have been filled in. */
static __always_inline void values_take(struct call_values *values, __u32 block, bool at_exit)
{
	values->hash = values->ids.function;
	for (__u32 i = 0; i < CALL_VALUES_MAX && i < values->plan.count; i++) {
		value_take(block, i, at_exit);
		values->hash = value_mix(values->hash, values->ids.items[i]);
	}
	values->is_ready = true;
}

static __always_inline bool values_await_return(const struct call_values *values)
{
	return values && values->plan.reads_at_exit | values->has_paged_out;
}

static __always_inline void note_results(struct hit *hit, const struct pt_regs *regs)
{
	hit->results[0] = PT_REGS_RC(regs);
	if (with_plans)
		regs_results(regs, hit->results);
}

__noinline __weak int values_return(__u32 block, const struct hit *hit)
{
	struct call_values *values = values_at(block);

	if (!values || !hit)
		return 0;
	__builtin_memcpy(values->registers + VALUE_RESULT, hit->results, sizeof(hit->results));
	values_take(values, block, true);
	return 0;
}

/* Goes on from `hash`, which stays as it is if there are no values. */
static __always_inline __u64 values_hash(const struct call_values *values, __u64 hash)
{
	return with_plans && values && values->plan.count ? value_mix(hash, values->hash) : hash;
}

/* Sends them ahead of their call. False, and counted as its loss, if the ring is full. */
__noinline __weak int values_emit(struct call_values *values, const struct event_call *call)
{
	__u64 size;

	if (!with_plans || !values || !call || !values->plan.count)
		return true;
	values->event.header = call->header;
	values->event.header.kind = CALL_EVENT_VALUES;
	values->event.start_ns = call->header.time_ns - call->duration_ns;
	values->event.subject = call->function;
	size = values->plan.size;
	barrier_var(size);
	return size <= CALL_CELLS_SIZE &&
	       ring_emit(&values->event,
			 __builtin_offsetof(struct event_call_values, cells) + size);
}
