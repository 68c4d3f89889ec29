/*
 * Finds the code object of a kernel at its first launch, since the code may be unloaded, or the
 * process gone, before user space could look. A file will still be there, so its URI is enough. An
 * image in memory will not, so the kernel's symbol is looked up in it at once.
 */
#pragma once

#include "bpf/abi/events_gpu_rocm.h"
#include "bpf/lib/ring.bpf.h"
#include "bpf/lib/user_memory.bpf.h"

#include <linux/elf.h>

#define MAX_SECTIONS 64
#define MAX_SYMBOLS (1 << 20)
#define MEMORY_SCHEME "memory://"
#define MAX_PID_DIGITS 10
#define NUMBER_SIZE 24

/* The generation in which each kernel was last told of. */
struct {
	__uint(type, BPF_MAP_TYPE_LRU_HASH);
	__uint(max_entries, 16384);
	__type(key, struct rocm_key);
	__type(value, __u32);
} kernels SEC(".maps");

struct object_search {
	__u64 kernel_object, next;
	__u64 base, uri; /* of the nearest below it */
	__u64 image; /* that this was loaded from, unless a later one was loaded from there too */
};

struct symbol_search {
	__u64 table, wanted;
	__u32 name;
};

/* The address in "memory://PID#offset=ADDRESS&size=SIZE", or 0. */
__noinline __weak int parse_image_address(__u64 uri, __u64 *address)
{
	char text[NUMBER_SIZE] = "";
	const __u32 skipped = sizeof(MEMORY_SCHEME) - 1;
	unsigned long number = 0;
	long digits;

	if (!address)
		return 0;
	*address = 0;
	if (bpf_probe_read_user_str(text, sizeof(text), (const void *)uri) < 0 ||
	    bpf_strncmp(text, skipped, MEMORY_SCHEME) != 0)
		return 0;
	digits = bpf_strtoul(text + skipped, MAX_PID_DIGITS, 10, &number);
	uri += skipped + digits + sizeof("#offset=") - 1;
	if (digits > 0 && bpf_probe_read_user_str(text, sizeof(text), (const void *)uri) > 0 &&
	    bpf_strtoul(text, sizeof(text), 0, &number) > 0)
		*address = number;
	return 0;
}

static long try_code_object(__u32 index, struct object_search *search)
{
	struct hsa_code_object object;
	__u64 image = 0;

	if (!search->next || !read_user(&object, search->next))
		return 1;
	search->next = object.next;
	parse_image_address(object.uri, &image);
	if (object.base <= search->kernel_object && object.base > search->base) {
		search->base = object.base;
		search->uri = object.uri;
		search->image = image;
	} else if (image == search->image) {
		search->image = 0;
	}
	return 0;
}

static long try_symbol(__u32 index, struct symbol_search *search)
{
	Elf64_Sym symbol;

	if (!read_user(&symbol, search->table + index * sizeof(symbol)))
		return 1;
	if (symbol.st_value != search->wanted || ELF64_ST_TYPE(symbol.st_info) != STT_OBJECT)
		return 0;
	search->name = symbol.st_name;
	return 1;
}

/* Sets the address of the name of the dynamic symbol with that value, if there is one. */
__noinline __weak int find_name(__u64 image, __u64 value, __u64 *name)
{
	struct symbol_search search = { .wanted = value };
	const Elf64_Ehdr *header = (const Elf64_Ehdr *)image;
	Elf64_Shdr section = { 0 };
	__u16 machine, sections;
	__u64 table, count;

	if (!read_user(&machine, &header->e_machine) || machine != HSA_ELF_MACHINE ||
	    !read_user(&sections, &header->e_shnum) || !read_user(&table, &header->e_shoff))
		return 0;
	for (__u32 i = 0; i < MAX_SECTIONS && section.sh_type != SHT_DYNSYM; i++)
		if (i >= sections || !read_user(&section, image + table + i * sizeof(section)))
			return 0;
	if (section.sh_type != SHT_DYNSYM)
		return 0;
	search.table = image + section.sh_offset;
	count = section.sh_size / sizeof(Elf64_Sym);
	if (!read_user(&section, image + table + section.sh_link * sizeof(section)))
		return 0;
	bpf_loop(count < MAX_SYMBOLS ? count : MAX_SYMBOLS, try_symbol, &search, 0);
	if (name && search.name)
		*name = image + section.sh_offset + search.name;
	return 0;
}

/* Apart from its caller, as the others here are, since all on a chain share 512 bytes of stack. */
__noinline __weak int emit_kernel(const struct object_search *found, __u64 name, __u64 instance,
				  __u32 generation, __u32 tid)
{
	void *ring = ring_get();
	struct rocm_kernel_event *event;

	if (!found || !ring)
		return 0;
	event = bpf_ringbuf_reserve(ring, sizeof(*event), 0);
	if (!event)
		return 0;
	event_begin(&event->header, MODE_GPU, ROCM_EVENT_KERNEL, tid, bpf_ktime_get_ns());
	event->instance = instance;
	event->kernel_object = found->kernel_object;
	event->base = found->base;
	event->generation = generation;
	event->is_symbol = name != 0;
	bpf_probe_read_user_str(event->text, sizeof(event->text),
				(const void *)(name ?: found->uri));
	bpf_ringbuf_submit(event, ring_wakeup(ring, sizeof(*event)));
	bpf_map_update_elem(&kernels, &(struct rocm_key){ instance, found->kernel_object },
			    &generation, BPF_ANY);
	return 0;
}

__noinline __weak int tell_of_kernel(__u64 instance, __u64 kernel_object, __u32 generation,
				     __u64 loader, __u32 tid)
{
	struct object_search search = { .kernel_object = kernel_object };
	__u64 name = 0;

	if (read_user(&search.next, loader + offsetof(struct hsa_loader, first)))
		bpf_loop(ROCM_MAX_CODE_OBJECTS, try_code_object, &search, 0);
	find_name(search.image, kernel_object - search.base, &name);
	return emit_kernel(&search, name, instance, generation, tid);
}
