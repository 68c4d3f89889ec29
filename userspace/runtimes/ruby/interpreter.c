/*
 * Distributions strip their Ruby, and from 3.3 on little of the VM is exported. So all that the
 * walker needs is found from the code of functions that extensions may call.
 */
#include "runtimes/ruby/interpreter.h"

#include "base/text.h"
#include "binary/code/references.h"
#include "binary/elf/dynamic.h"
#include "binary/elf/file_symbols.h"
#include "runtimes/ruby/layouts.h"
#include "runtimes/thread_local.h"

#define PROLOGUE_SIZE 320 /* of a function with no symbol: as much as is looked at */
#define LANDING_REACH 8192
#define STUB_SIZE 16 /* in the PLT */
#define SYMBOLS_IDS 16

enum wanted {
	ID_TO_STRING,
	VERSION,
	PATCH_LEVEL,
	CURRENT_THREAD,
	EXECUTE,
	EVALUATE,
	VM,
	SHAPE_BY_ID,
	WANTED_COUNT,
};

static const char *const names[WANTED_COUNT] = {
	"rb_id2str",  "ruby_api_version", "ruby_patchlevel",	 "rb_thread_current",
	"rb_vm_exec", "rb_iseq_eval",	  "ruby_current_vm_ptr", "rb_shape_get_shape_by_id",
};

typedef uint64_t finder(struct binary *binary, uint64_t function);

/* The first result for a function that this one calls or jumps to. */
static uint64_t find_in_callees(struct binary *binary, struct file_symbol caller, finder *find)
{
	AUTO_VEC reference_list references = { 0 };
	uint64_t found;

	references_find(binary, caller.address, caller.size, &references);
	vec_foreach(each, &references)
		if ((each->kind == REFERENCE_CALL || each->kind == REFERENCE_JUMP) &&
		    each->value - caller.address >= caller.size &&
		    (found = find(binary, each->value)))
			return found;
	return 0;
}

/* __builtin_setjmp() takes the address of a label in its own function. */
static uint64_t find_builtin_landing(struct binary *binary, uint64_t function)
{
	AUTO_VEC reference_list references = { 0 };

	references_find(binary, function, PROLOGUE_SIZE, &references);
	vec_foreach(each, &references) {
		if (each->kind == REFERENCE_ADDRESS && each->value - function < LANDING_REACH)
			return each->value;
		if (each->kind == REFERENCE_CALL)
			break;
	}
	return 0;
}

struct import {
	uint64_t slot;
	bool is_setjmp;
};

static void note_import(void *context, const struct dynamic_relocation *relocation)
{
	struct import *import = context;

	if (relocation->slot == import->slot && relocation->name)
		import->is_setjmp = streq(relocation->name, "_setjmp") ||
				    streq(relocation->name, "__sigsetjmp");
}

static bool is_setjmp_stub(struct binary *binary, uint64_t address)
{
	AUTO_VEC reference_list references = { 0 };
	struct import import = { 0 };

	references_find(binary, address, STUB_SIZE, &references);
	if (!references.count || references.items[0].kind != REFERENCE_GLOBAL)
		return false;
	import.slot = references.items[0].value;
	dynamic_visit_relocations(binary, note_import, &import);
	return import.is_setjmp;
}

/* The C library's setjmp() returns a second time to where it was called from. */
static uint64_t find_glibc_landing(struct binary *binary, uint64_t function)
{
	AUTO_VEC reference_list references = { 0 };

	references_find(binary, function, PROLOGUE_SIZE, &references);
	vec_foreach(each, &references)
		if (each->kind == REFERENCE_CALL)
			return is_setjmp_stub(binary, each->value) ? each->next : 0;
	return 0;
}

/* In rb_vm_exec(), which rb_iseq_eval() ends with. */
static uint64_t find_in_executor(struct binary *binary, const struct file_symbol *found,
				 finder *find)
{
	return find(binary, found[EXECUTE].address)
		       ?: find_in_callees(binary, found[EVALUATE], find);
}

/* To look up an ID is to compare it with the table's first field, and then to load `ids`. */
static uint64_t find_symbols(struct binary *binary, uint64_t function)
{
	AUTO_VEC reference_list references = { 0 };
	uint64_t table = 0;

	references_find(binary, function, PROLOGUE_SIZE, &references);
	vec_foreach(each, &references) {
		if (each->kind != REFERENCE_GLOBAL)
			continue;
		if (each->size == sizeof(uint32_t))
			table = each->value;
		else if (table && each->value == table + SYMBOLS_IDS)
			return each->value;
	}
	return 0;
}

/* The function is `return &ruby_current_vm_ptr->shape_list[id]`. */
static uint16_t find_shapes(struct binary *binary, struct file_symbol function)
{
	AUTO_VEC reference_list references = { 0 };

	references_find(binary, function.address, function.size, &references);
	vec_foreach(each, &references)
		if (each->kind == REFERENCE_FIELD && each->value && each->value <= UINT16_MAX)
			return each->value;
	return 0;
}

void ruby_interpreter_read(struct binary *binary, struct ruby_interpreter *out)
{
	struct ruby_process *process = &out->process;
	struct file_symbol found[WANTED_COUNT];
	const struct ruby_layout *layout;
	uint64_t version;

	*out = (struct ruby_interpreter){ 0 };
	file_symbols_find(binary, names, WANTED_COUNT, found);
	if (!found[ID_TO_STRING].address)
		return;
	version = file_word_at(binary, found[VERSION].address);
	memcpy(out->version, &version, sizeof(version));
	out->is_release = (int32_t)file_word_at(binary, found[PATCH_LEVEL].address) >= 0;
	layout = ruby_layout_of(out->version[0], out->version[1]);
	if (!layout || !out->is_release)
		return;
	process->layout = *layout;
	process->landing = find_in_executor(binary, found, find_glibc_landing);
	process->uses_glibc_jumps = process->landing != 0;
	if (!process->landing)
		process->landing = find_in_executor(binary, found, find_builtin_landing);
	process->symbols = find_in_callees(binary, found[ID_TO_STRING], find_symbols)
				   ?: find_symbols(binary, found[ID_TO_STRING].address);
	process->vm = found[VM].address;
	process->vm_shapes = find_shapes(binary, found[SHAPE_BY_ID]);
	out->can_be_walked =
		process->landing && process->symbols &&
		(layout->class_form != RUBY_CLASS_SHAPE || (process->vm && process->vm_shapes)) &&
		binary_address_to_offset(binary, process->landing, &out->landing_offset) &&
		thread_local_find(binary, found[CURRENT_THREAD].address, found[CURRENT_THREAD].size,
				  &process->context);
}
