#include "runtimes/hotspot/vm_structs.h"

#include "arch/abi.h"
#include "base/idmap.h"
#include "base/text.h"
#include "binary/elf/dynamic.h"
#include "binary/elf/file_symbols.h"

#define ENTRIES_MAX 4096
#define NAME_MAX_SIZE 64

/* An entry of gHotSpotVMTypes. */
struct type_entry {
	uint64_t name, parent;
	uint32_t is_oop, is_integer, is_unsigned;
	uint64_t size;
};

/* Each is TYPE::FIELD. A second name is for versions that lack the first. */
static const char *const field_names[HOTSPOT_FIELD_COUNT][2] = {
	[HOTSPOT_ARRAY_LENGTH] = { "GrowableArrayBase::_len" },
	[HOTSPOT_ARRAY_DATA] = { "GrowableArray<int>::_data" },
	[HOTSPOT_HEAP_MEMORY] = { "CodeHeap::_memory" },
	[HOTSPOT_HEAP_SEGMENT_MAP] = { "CodeHeap::_segmap" },
	[HOTSPOT_HEAP_SEGMENT_SHIFT] = { "CodeHeap::_log2_segment_size" },
	[HOTSPOT_SPACE_START] = { "VirtualSpace::_low_boundary" },
	[HOTSPOT_SPACE_END] = { "VirtualSpace::_high_boundary" },
	[HOTSPOT_QUEUE_BUFFER] = { "StubQueue::_stub_buffer" },
	[HOTSPOT_QUEUE_SIZE] = { "StubQueue::_buffer_limit" },
	[HOTSPOT_BLOCK_USED] = { "HeapBlock::Header::_used" },
	[HOTSPOT_BLOB_NAME] = { "CodeBlob::_name" },
	[HOTSPOT_BLOB_SIZE] = { "CodeBlob::_size" },
	[HOTSPOT_BLOB_HEADER_SIZE] = { "CodeBlob::_header_size" },
	[HOTSPOT_BLOB_FRAME_COMPLETE] = { "CodeBlob::_frame_complete_offset" },
	[HOTSPOT_BLOB_FRAME_SIZE] = { "CodeBlob::_frame_size" },
	[HOTSPOT_BLOB_CODE] = { "CodeBlob::_code_begin", "CodeBlob::_code_offset" },
	[HOTSPOT_BLOB_MUTABLE_DATA] = { "CodeBlob::_mutable_data" },
	[HOTSPOT_NMETHOD_IMMUTABLE_DATA] = { "nmethod::_immutable_data" },
	[HOTSPOT_NMETHOD_METHOD] = { "CompiledMethod::_method", "nmethod::_method" },
	[HOTSPOT_NMETHOD_COMPILE_ID] = { "nmethod::_compile_id" },
	[HOTSPOT_NMETHOD_STUBS] = { "nmethod::_stub_offset" },
	[HOTSPOT_NMETHOD_ORIGINAL_PC] = { "nmethod::_orig_pc_offset" },
	/* In these two, the second is what lies next to the table. */
	[HOTSPOT_NMETHOD_METADATA] = { "nmethod::_metadata_offset", "CodeBlob::_relocation_size" },
	[HOTSPOT_NMETHOD_PCS_END] = { "nmethod::_dependencies_offset",
				      "nmethod::_scopes_data_offset" },
	[HOTSPOT_NMETHOD_PCS] = { "nmethod::_scopes_pcs_offset" },
	[HOTSPOT_NMETHOD_SCOPES] = { "CompiledMethod::_scopes_data_begin",
				     "nmethod::_scopes_data_offset" },
	[HOTSPOT_METHOD_CONST] = { "Method::_constMethod" },
	[HOTSPOT_CONST_POOL] = { "ConstMethod::_constants" },
	[HOTSPOT_CONST_SIZE] = { "ConstMethod::_constMethod_size" },
	[HOTSPOT_CONST_FLAGS] = { "ConstMethod::_flags", "ConstMethod::_flags._flags" },
	[HOTSPOT_CONST_CODE_SIZE] = { "ConstMethod::_code_size" },
	[HOTSPOT_CONST_NAME] = { "ConstMethod::_name_index" },
	[HOTSPOT_POOL_CLASS] = { "ConstantPool::_pool_holder" },
	[HOTSPOT_POOL_FILE] = { "ConstantPool::_source_file_name_index" },
	[HOTSPOT_CLASS_NAME] = { "Klass::_name" },
	[HOTSPOT_WRAPPER_ANCHOR] = { "JavaCallWrapper::_anchor" },
	[HOTSPOT_THREAD_ANCHOR] = { "JavaThread::_anchor" },
	[HOTSPOT_THREAD_STACK_BASE] = { "JavaThread::_stack_base", "Thread::_stack_base" },
	[HOTSPOT_THREAD_STACK_SIZE] = { "JavaThread::_stack_size", "Thread::_stack_size" },
	[HOTSPOT_THREADS_LENGTH] = { "ThreadsList::_length" },
	[HOTSPOT_THREADS_ITEMS] = { "ThreadsList::_threads" },
};

static const char *const variable_names[HOTSPOT_VARIABLE_COUNT] = {
	[HOTSPOT_HEAPS] = "CodeCache::_heaps",
	[HOTSPOT_CODE_START] = "CodeCache::_low_bound",
	[HOTSPOT_CODE_END] = "CodeCache::_high_bound",
	[HOTSPOT_INTERPRETER] = "AbstractInterpreter::_code",
	[HOTSPOT_CALL_STUB_RETURN] = "StubRoutines::_call_stub_return_address",
	[HOTSPOT_THREADS] = "ThreadsSMRSupport::_java_thread_list",
};

/* What the tables do not say. The versions in between have other mixtures. */
static const struct version {
	uint32_t number;
	bool has_data_apart;
	uint8_t excluded_bytes;
} versions[] = { { 17, false, 0 }, { 21, false, 1 }, { 25, true, 1 } };

struct image {
	struct binary *binary;
	struct idmap pointers; /* what the loader puts at each address */
};

struct name {
	char text[NAME_MAX_SIZE];
};

static void note_pointer(void *context, const struct dynamic_relocation *relocation)
{
	struct image *image = context;

	if (relocation->type == ARCH_RELOC_RELATIVE && relocation->slot && relocation->addend)
		idmap_set(&image->pointers, relocation->slot, relocation->addend);
}

/* A packed relocation leaves the address in the file. */
static uint64_t pointer_at(const struct image *image, uint64_t address)
{
	return idmap_get(&image->pointers, address) ?: file_word_at(image->binary, address);
}

/* The text that the pointer at `address` leads to; empty if there is none. */
static struct name name_at(const struct image *image, uint64_t address)
{
	uint64_t text = pointer_at(image, address), offset;
	struct name name = { 0 };

	if (!text || !binary_address_to_offset(image->binary, text, &offset) ||
	    binary_read(image->binary, offset, name.text, sizeof(name.text) - 1) < 0)
		name.text[0] = '\0';
	return name;
}

static bool is_named(const char *wanted, const struct name *type, const struct name *field)
{
	const char *rest = wanted ? text_after(wanted, type->text) : NULL;

	rest = rest ? text_after(rest, "::") : NULL;
	return rest && streq(rest, field->text);
}

static void read_fields(const struct image *image, struct hotspot_file *out)
{
	struct hotspot_process *process = &out->process;
	uint16_t *entries = process->layout.entries;

	memset(entries, 0xff, sizeof(process->layout.entries));
	for (uint16_t index = 0; index < ENTRIES_MAX; index++) {
		uint64_t at = process->table + index * sizeof(struct hotspot_entry);
		struct name type = name_at(image, at + offsetof(struct hotspot_entry, type_name));
		struct name field = name_at(image, at + offsetof(struct hotspot_entry, field_name));
		uint64_t address = pointer_at(image, at + offsetof(struct hotspot_entry, address));

		if (!type.text[0])
			break;
		for (int i = 0; i < HOTSPOT_FIELD_COUNT; i++)
			if (is_named(field_names[i][0], &type, &field) ||
			    (entries[i] == HOTSPOT_NO_ENTRY &&
			     is_named(field_names[i][1], &type, &field)))
				entries[i] = index;
		for (int i = 0; i < HOTSPOT_VARIABLE_COUNT; i++)
			if (is_named(variable_names[i], &type, &field))
				process->variables[i] = address;
		if (is_named("Abstract_VM_Version::_vm_major_version", &type, &field))
			out->version = file_word_at(image->binary, address);
	}
}

static void read_sizes(const struct image *image, uint64_t table, struct hotspot_layout *layout)
{
	const struct {
		const char *name;
		uint16_t *size;
	} types[] = { { "HeapBlock", &layout->block_size },
		      { "nmethod", &layout->nmethod_size },
		      { "ConstMethod", &layout->const_size },
		      { "ConstantPool", &layout->pool_size } };

	for (size_t index = 0; index < ENTRIES_MAX; index++) {
		uint64_t at = table + index * sizeof(struct type_entry);
		struct name type = name_at(image, at);

		if (!type.text[0])
			break;
		for (size_t i = 0; i < ARRAY_SIZE(types); i++)
			if (streq(type.text, types[i].name))
				*types[i].size = file_word_at(
					image->binary, at + offsetof(struct type_entry, size));
	}
}

static bool is_complete(const struct hotspot_process *process)
{
	const struct hotspot_layout *layout = &process->layout;

	for (int i = 0; i < HOTSPOT_FIELD_COUNT; i++) {
		bool is_of_apart =
			i == HOTSPOT_BLOB_MUTABLE_DATA || i == HOTSPOT_NMETHOD_IMMUTABLE_DATA;

		if ((layout->entries[i] == HOTSPOT_NO_ENTRY) !=
		    (is_of_apart && !layout->has_data_apart))
			return false;
	}
	for (int i = 0; i < HOTSPOT_VARIABLE_COUNT; i++)
		if (!process->variables[i])
			return false;
	return layout->block_size && layout->nmethod_size && layout->const_size &&
	       layout->pool_size && layout->block_size + layout->nmethod_size < HOTSPOT_BLOB_ROOM &&
	       MAX(layout->const_size, layout->pool_size) < HOTSPOT_STRUCT_ROOM;
}

void hotspot_file_read(struct binary *binary, struct hotspot_file *out)
{
	static const char *const names[] = { "JNI_CreateJavaVM", "gHotSpotVMStructs",
					     "gHotSpotVMTypes" };
	struct hotspot_layout *layout = &out->process.layout;
	struct file_symbol symbols[ARRAY_SIZE(names)];
	struct image image = { .binary = binary };

	*out = (struct hotspot_file){ 0 };
	file_symbols_find(binary, names, ARRAY_SIZE(names), symbols);
	out->code_address = symbols[0].address;
	out->is_jvm = out->code_address &&
		      binary_address_to_offset(binary, out->code_address, &out->code_offset);
	if (!out->is_jvm || !symbols[1].address || !symbols[2].address || binary_is_compat(binary))
		return;

	dynamic_visit_relocations(binary, note_pointer, &image);
	out->process.table = pointer_at(&image, symbols[1].address);
	read_fields(&image, out);
	read_sizes(&image, pointer_at(&image, symbols[2].address), layout);
	idmap_clear(&image.pointers);

	for (size_t i = 0; i < ARRAY_SIZE(versions); i++) {
		if (versions[i].number != out->version)
			continue;
		layout->has_data_apart = versions[i].has_data_apart;
		layout->excluded_bytes = versions[i].excluded_bytes;
		out->is_known = is_complete(&out->process);
	}
}
