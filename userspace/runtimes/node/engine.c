#include "runtimes/node/engine.h"

#include "binary/code/references.h"
#include "binary/elf/file_symbols.h"
#include "runtimes/node/layouts.h"
#include "runtimes/thread_local.h"

#define GETTER_SIZE 48

/* The instance types come first. */
enum wanted {
	MAJOR = NODE_TYPE_COUNT,
	MINOR,
	FUNCTION_SHARED,
	CURRENT_ISOLATE,
	BUILTINS,
	BYTECODE_SIZES,
	CALL_OF_HEAP,
	FULL_COLLECTION,
	WANTED_COUNT,
};

static const char *const names[WANTED_COUNT] = {
	[NODE_TYPE_SHARED] = "v8dbg_type_SharedFunctionInfo__SHARED_FUNCTION_INFO_TYPE",
	[NODE_TYPE_SCOPE] = "v8dbg_type_ScopeInfo__SCOPE_INFO_TYPE",
	[NODE_TYPE_SCRIPT] = "v8dbg_type_Script__SCRIPT_TYPE",
	[NODE_TYPE_DEBUG_INFO] = "v8dbg_type_DebugInfo__DEBUG_INFO_TYPE",
	[NODE_TYPE_BYTECODE] = "v8dbg_type_BytecodeArray__BYTECODE_ARRAY_TYPE",
	[NODE_TYPE_CODE] = "v8dbg_type_Code__CODE_TYPE",
	[MAJOR] = "_ZN2v88internal7Version6major_E",
	[MINOR] = "_ZN2v88internal7Version6minor_E",
	[FUNCTION_SHARED] = "v8dbg_class_JSFunction__shared__SharedFunctionInfo",
	[CURRENT_ISOLATE] = "_ZN2v87Isolate13TryGetCurrentEv",
	[BUILTINS] = "_ZNK2v88internal7Isolate18embedded_blob_codeEv",
	[BYTECODE_SIZES] = "_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE",
	[CALL_OF_HEAP] = "_ZN2v87Isolate24AddNearHeapLimitCallbackEPFmPvmmES1_",
	[FULL_COLLECTION] = "_ZN2v88internal4Heap11MarkCompactEv",
};

/* 0 if the file lacks it. */
static uint32_t number_at(const struct binary *binary, uint64_t address)
{
	return (uint32_t)file_word_at(binary, address);
}

/* The first of that kind in a function; 0 if it has none. */
static uint64_t first_reference(const struct binary *binary, struct file_symbol function,
				enum reference_kind kind)
{
	AUTO_VEC reference_list references = { 0 };

	references_find(binary, function.address, function.size, &references);
	vec_foreach(reference, &references)
		if (reference->kind == kind)
			return reference->value;
	return 0;
}

static bool find_isolate(struct binary *binary, struct file_symbol getter,
			 struct thread_local_place *out)
{
	return thread_local_find(binary, getter.address, getter.size, out) ||
	       thread_local_find(binary, first_reference(binary, getter, REFERENCE_JUMP),
				 GETTER_SIZE, out);
}

/*
 * The offset of their count in an isolate, or 0. One function only passes its call on to the
 * isolate's heap, and the heap's own for a full collection counts in just one 32-bit field.
 */
static uint32_t find_full_collections(const struct binary *binary,
				      const struct file_symbol *symbols)
{
	uint64_t heap = first_reference(binary, symbols[CALL_OF_HEAP], REFERENCE_MEMBER), field = 0;
	AUTO_VEC reference_list references = { 0 };

	references_find(binary, symbols[FULL_COLLECTION].address, symbols[FULL_COLLECTION].size,
			&references);
	vec_foreach(each, &references) {
		if (each->kind != REFERENCE_FIELD || !each->is_increment ||
		    each->size != sizeof(uint32_t))
			continue;
		if (field && field != each->value)
			return 0;
		field = each->value;
	}
	return heap && field ? heap + field : 0;
}

void node_engine_read(struct binary *binary, struct node_engine *out)
{
	struct node_process *process = &out->process;
	struct file_symbol symbols[WANTED_COUNT];
	const struct node_layout *layout;

	file_symbols_find(binary, names, WANTED_COUNT, symbols);
	*out = (struct node_engine){ .major = number_at(binary, symbols[MAJOR].address),
				     .minor = number_at(binary, symbols[MINOR].address),
				     .function_address = symbols[CURRENT_ISOLATE].address };
	layout = node_layout_of(out->major, out->minor);
	/* With compressed pointers, every object is smaller. */
	if (!layout ||
	    number_at(binary, symbols[FUNCTION_SHARED].address) != layout->function_shared)
		return;
	process->layout = *layout;
	for (int type = 0; type < NODE_TYPE_COUNT; type++)
		if (!(process->types[type] = number_at(binary, symbols[type].address)))
			return;
	process->bytecode_sizes = symbols[BYTECODE_SIZES].address;
	process->bytecode_sizes_size = symbols[BYTECODE_SIZES].size;
	process->isolate_builtins = first_reference(binary, symbols[BUILTINS], REFERENCE_FIELD);
	process->isolate_full_collections = find_full_collections(binary, symbols);
	out->can_be_walked =
		process->isolate_builtins &&
		binary_address_to_offset(binary, out->function_address, &out->function_offset) &&
		find_isolate(binary, symbols[CURRENT_ISOLATE], &process->isolate);
}
