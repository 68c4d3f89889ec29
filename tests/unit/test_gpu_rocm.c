#include "analysis/gpu/dispatches.h"
#include "base/alloc.h"
#include "base/io.h"
#include "modes/gpu/rocm/code_object.h"
#include "modes/gpu/rocm/kfd.h"
#include "modes/gpu/rocm/kfd_messages.h"
#include "tests/unit/seed.h"
#include "tests/unit/synthetic_trace.h"
#include "tests/unit/unit.h"

#include <elf.h>
#include <inttypes.h>

#define ADDRESS 0x1000 /* of the object's one segment */
#define STRINGS "\0_Z5saxpyfPf.kd\0table\0cut.kd"
#define PLACE(member) (ADDRESS + offsetof(struct image, member))

struct image {
	Elf64_Ehdr header;
	Elf64_Phdr segments[2];
	Elf64_Dyn dynamic[5];
	uint32_t hash[2];
	Elf64_Sym symbols[5];
	char strings[sizeof(STRINGS)];
};

static const struct image sound = {
	.header = { .e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64 },
		    .e_machine = EM_AMDGPU,
		    .e_phoff = offsetof(struct image, segments),
		    .e_phnum = 2 },
	.segments = { { PT_LOAD, .p_vaddr = ADDRESS, .p_filesz = sizeof(struct image) },
		      { PT_DYNAMIC, .p_vaddr = PLACE(dynamic),
			.p_filesz = sizeof(sound.dynamic) } },
	.dynamic = { { DT_HASH, { PLACE(hash) } },
		     { DT_SYMTAB, { PLACE(symbols) } },
		     { DT_STRTAB, { PLACE(strings) } },
		     { DT_STRSZ, { sizeof(STRINGS) - 1 } } },
	.hash = { 1, 5 },
	.symbols = { [1] = { 1, STT_OBJECT, .st_shndx = 1, .st_value = 0x40 },
		     [2] = { 16, STT_OBJECT, .st_shndx = 1, .st_value = 0x80 },
		     [3] = { 22, STT_OBJECT, .st_shndx = 1, .st_value = 0xc0 },
		     [4] = { 1, STT_FUNC, .st_shndx = 1, .st_value = 0x100 } },
	.strings = STRINGS,
};

/* As in a fat binary, it is not at the file's start. */
static char *kernel_in(const struct image *image, uint64_t size, uint64_t address)
{
	AUTO_CLOSE int fd = memory_file_new().fd;
	CLEANUP(code_object_clear) struct code_object object = { fd, 100, .size = size };

	assert_int_equal(pwrite(fd, image, sizeof(*image), 100), sizeof(*image));
	return code_object_read(&object) ? code_object_kernel(&object, address) : NULL;
}

static void only_a_descriptor_at_the_very_address_names_a_kernel(void **state UNUSED)
{
	AUTO_FREE char *name = kernel_in(&sound, sizeof(sound), 0x40);
	struct image changed = sound;

	unit_seed("code_object", &sound, sizeof(sound));
	assert_string_equal(name, "_Z5saxpyfPf");
	assert_null(kernel_in(&sound, sizeof(sound), 0x41));
	assert_null(kernel_in(&sound, sizeof(sound), 0x80));
	assert_null(kernel_in(&sound, sizeof(sound), 0xc0));
	assert_null(kernel_in(&sound, sizeof(sound), 0x100));
	assert_null(kernel_in(&sound, offsetof(struct image, strings), 0x40));
	changed.header.e_machine = EM_386;
	assert_null(kernel_in(&changed, sizeof(sound), 0x40));
	changed = sound;
	changed.hash[1] = CODE_OBJECT_MAX_SYMBOLS + 1;
	assert_null(kernel_in(&changed, sizeof(sound), 0x40));
}

/* The length of the kernel's name, in an object whose tables follow the sound one's; or 0. */
static size_t name_length_among(uint32_t symbol_count, size_t name_size)
{
	size_t symbols_size = symbol_count * sizeof(Elf64_Sym), strings = sizeof(sound);
	size_t symbols = strings + name_size, size = symbols + symbols_size;
	AUTO_FREE struct image *image = memcpy(xcalloc(1, size), &sound, sizeof(sound));
	AUTO_CLOSE int fd = memory_file_new().fd;
	CLEANUP(code_object_clear) struct code_object object = { fd, .size = size };
	Elf64_Sym last = { 0, STT_OBJECT, .st_shndx = 1, .st_value = 0x40 };
	AUTO_FREE char *name = NULL;
	char *bytes = (char *)image;

	image->segments[0].p_filesz = size;
	image->dynamic[1].d_un.d_ptr = ADDRESS + symbols;
	image->dynamic[2].d_un.d_ptr = ADDRESS + strings;
	image->dynamic[3].d_un.d_val = name_size;
	image->hash[1] = symbol_count;
	memset(bytes + strings, 'k', name_size);
	memcpy(bytes + symbols - sizeof(".kd"), ".kd", sizeof(".kd"));
	memcpy(bytes + size - sizeof(last), &last, sizeof(last));
	assert_int_equal(write_all(fd, image, size), 0);
	name = code_object_read(&object) ? code_object_kernel(&object, 0x40) : NULL;
	return name ? strlen(name) : 0;
}

static void the_most_symbols_and_the_longest_name(void **state UNUSED)
{
	assert_int_equal(name_length_among(CODE_OBJECT_MAX_SYMBOLS, CODE_OBJECT_MAX_NAME),
			 CODE_OBJECT_MAX_NAME - sizeof(".kd"));
	assert_int_equal(name_length_among(CODE_OBJECT_MAX_SYMBOLS + 1, CODE_OBJECT_MAX_NAME), 0);
	assert_int_equal(name_length_among(1, CODE_OBJECT_MAX_NAME + 1), 0);
}

static void uris(void **state UNUSED)
{
	struct code_object_uri uri;

	assert_true(code_object_parse_uri("file:///my%20app/a%2#offset=0x2000&size=77", &uri));
	assert_string_equal(uri.path, "/my app/a%2");
	assert_true(uri.offset == 0x2000 && uri.size == 77);
	free(uri.path);
	assert_true(code_object_parse_uri("file:///size=1.co", &uri));
	assert_true(uri.offset == 0 && uri.size == UINT64_MAX);
	free(uri.path);
	assert_false(code_object_parse_uri("memory://12#offset=0x2000&size=77", &uri));
}

static void ticks_become_time_once_the_rate_is_known(void **state UNUSED)
{
	struct kfd_gpu gpu = { .first = { 1000, 50000 }, .latest = { 1000, 50000 } };
	uint64_t ns = 0;

	assert_false(kfd_time_of(&gpu, 1000, &ns));
	gpu.latest = (struct kfd_clock_reading){ 2000, 90000 };
	assert_true(kfd_time_of(&gpu, 1900, &ns));
	assert_int_equal(ns, 86000);
	assert_false(kfd_time_of(&gpu, UINT64_MAX / 2, &ns));
}

static void lines_of_kfd(void **state UNUSED)
{
	CLEANUP(kfd_messages_clear) struct kfd_messages messages = { .boot_to_ours_ns = -100 };
	struct kfd_happening got;

	assert_false(kfd_messages_add(&messages, 0, "7 1000 -42 @7f(c822) W", 0, &got));
	assert_true(kfd_messages_add(&messages, 1, "8 1200 -42 @7f(309) U", 0, &got));
	assert_int_equal(got.gpu.duration_ns, 0);
	assert_true(kfd_messages_add(&messages, 0, "8 1600 -42 @7f(c822) M", 0, &got));
	assert_true(got.time_ns == 1500 && got.tid == 42 && got.gpu.duration_ns == 600);
	assert_true(got.gpu.value == 0x7f000 && got.gpu.flags == TRACE_GPU_FAULT_WRITE);
	assert_true(kfd_messages_add(&messages, 0, "6 1700 -42 @7f(2) c822->0 2 -12", 0, &got));
	assert_true(got.gpu.from_domain == TRACE_GPU_VRAM && got.gpu.error == ENOMEM);
	assert_true(kfd_messages_add(&messages, 0, "1 2a:python3", 77, &got));
	assert_true(got.gpu.what == TRACE_GPU_FAULT && got.tid == 42 && got.time_ns == 77);
	assert_false(kfd_messages_add(&messages, 0, "8 1600 -42 @", 0, &got));
	assert_false(kfd_messages_add(&messages, 0, "c 2a python3", 0, &got));
}

static void note_dispatch(void *notes, const struct gpu_dispatch *dispatch)
{
	fprintf(notes, "%" PRIu64 "/%u", dispatch->launch.packet, dispatch->thread);
	if (dispatch->start_ns)
		fprintf(notes, "=%" PRIu64 "-%" PRIu64, dispatch->start_ns - SYNTHETIC_START_NS,
			dispatch->end_ns - SYNTHETIC_START_NS);
	fputs(dispatch->start_ns || dispatch->is_in_batch ? " " : "? ", notes);
}

static void note_batch(void *notes, const struct gpu_batch *batch)
{
	fprintf(notes, "[%zu: %" PRIu64 "-%" PRIu64 "] ", batch->count,
		batch->start_ns - SYNTHETIC_START_NS, batch->end_ns - SYNTHETIC_START_NS);
}

#define LAUNCH(time, by, index, more)                                                  \
	{                                                                              \
		TRACE_GPU_DISPATCH, by, SYNTHETIC_START_NS + (time), .gpu_dispatch = { \
			.packet = (index),                                             \
			.flags = TRACE_GPU_ORDERED | (more)                            \
		}                                                                      \
	}
#define STAMP(start, end, index, kind)                                                   \
	{                                                                                \
		TRACE_GPU_COMPLETION, 1, SYNTHETIC_START_NS + (end), .gpu_completion = { \
			.packet = (index),                                               \
			.duration_ns = (end) - (start),                                  \
			.flags = (kind)                                                  \
		}                                                                        \
	}

static void stamps_make_exact_times_and_batches(void **state UNUSED)
{
	static const struct trace_event events[] = {
		LAUNCH(10, 1, 1, 0),
		LAUNCH(11, 1, 0, 0),
		LAUNCH(12, 2, 0, TRACE_GPU_AGAIN),
		LAUNCH(13, 1, 2, 0),
		LAUNCH(14, 1, 3, 0),
		STAMP(20, 30, 2, TRACE_GPU_ORDERED),
		STAMP(38, 40, 4, TRACE_GPU_ORDERED | TRACE_GPU_BARRIER),
		LAUNCH(41, 2, 3, TRACE_GPU_AGAIN),
		LAUNCH(42, 1, 5, 0),
		LAUNCH(43, 1, 6, 0),
		STAMP(50, 60, 6, 0), /* which tells nothing of the one before it */
	};
	struct synthetic_trace trace = synthetic_begin(MODE_BIT(MODE_GPU));
	char text[256] = "";
	FILE *notes = fmemopen(text, sizeof(text), "w");
	struct gpu_dispatcher dispatcher = { .sink = { note_dispatch, note_batch, notes } };
	struct trace_event event;

	assert_int_equal(synthetic_thread(&trace, "train", 7, 7), 1);
	assert_int_equal(synthetic_thread(&trace, "train", 7, 8), 2);
	for (size_t i = 0; i < ARRAY_SIZE(events); i++)
		trace_write(trace.writer, &events[i], TRACE_QUEUED);
	dispatcher.reader = synthetic_finish(&trace, SYNTHETIC_START_NS + 100);
	synthetic_seed(&trace);
	while (trace_reader_next(trace.reader, &event, NULL) > 0)
		gpu_dispatcher_add(&dispatcher, &event);
	gpu_dispatcher_finish(&dispatcher, SYNTHETIC_START_NS + 100);
	fclose(notes);
	assert_string_equal(text, "0/2 1/1 [2: 10-20] 2/1=20-30 3/1 [1: 30-40] 6/1=50-60 5/1? ");
	synthetic_free(&trace);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_a_descriptor_at_the_very_address_names_a_kernel),
		cmocka_unit_test(the_most_symbols_and_the_longest_name),
		cmocka_unit_test(uris),
		cmocka_unit_test(ticks_become_time_once_the_rate_is_known),
		cmocka_unit_test(lines_of_kfd),
		cmocka_unit_test(stamps_make_exact_times_and_batches),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
