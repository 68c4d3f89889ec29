/*
 * Tells from a few samples whether a gap is worth decoding. Ordinary files have large gaps that are
 * not: OpenSSL keeps 150 KiB of tables among its code, and V8 has megabytes of built-in functions.
 */
#include "arch/x86/frame_state.h"
#include "base/macros.h"
#include "binary/unwind/uncovered_code.h"

#define WINDOWS 16
#define MIN_WINDOW 256
#define MAX_WINDOW 2048
/* Random bytes have one odd instruction in about 25, and code only where a window starts. */
#define ODD_IN_DATA 3
/* A smaller gap may be one function, which can well keep a register from start to end. */
#define MIN_RUNTIME_SIZE (256 << 10)

struct sample {
	size_t windows_of_data;
	size_t uses[UNWIND_REG_PC], changes[UNWIND_REG_PC];
};

static bool is_padding(const uint8_t *bytes, size_t size)
{
	/* int3, and what nops of every length are made of. */
	static const uint8_t padding[] = { 0xcc, 0x90, 0x00, 0x66, 0x2e, 0x0f,
					   0x1f, 0x40, 0x44, 0x80, 0x84 };

	for (size_t i = 0; i < size; i++)
		if (!memchr(padding, bytes[i], sizeof(padding)))
			return false;
	return true;
}

static void count_registers(struct sample *sample, struct frame_effect effect)
{
	bool sets = effect.kind == EFFECT_POP || effect.kind == EFFECT_COPY ||
		    effect.kind == EFFECT_LOAD;

	if (effect.base != X86_NO_REGISTER)
		sample->uses[effect.base]++;
	for (unsigned int number = UNWIND_REG_R12; number < UNWIND_REG_PC; number++)
		sample->changes[number] +=
			effect.written & 1u << number || (sets && effect.to == number);
}

static void read_window(const struct x86_decoder *decoder, const uint8_t *bytes, size_t size,
			struct sample *sample)
{
	size_t odd = 0;

	for (size_t at = 0; at + ZYDIS_MAX_INSTRUCTION_LENGTH <= size;) {
		struct x86_operands decoded;

		if (!x86_decode_operands(decoder, bytes + at, size - at, &decoded) ||
		    x86_is_unfit_for_programs(&decoded.instruction)) {
			odd++;
			at++;
			continue;
		}
		count_registers(sample, frame_effect_of(&decoded));
		at += decoded.instruction.length;
	}
	sample->windows_of_data += odd >= ODD_IN_DATA * size / MIN_WINDOW;
}

/*
 * A runtime that keeps a pointer of its own in a register for good has its own way of calling too.
 * V8's functions pop their arguments and jump into each other's frames, so they are better walked
 * by frame pointer.
 */
static bool reserves_register(const struct sample *sample)
{
	for (unsigned int number = UNWIND_REG_R12; number < UNWIND_REG_PC; number++)
		if (sample->uses[number] >= 100 &&
		    sample->changes[number] * 20 < sample->uses[number])
			return true;
	return false;
}

enum gap_content gap_content_of(const uint8_t *bytes, size_t size, bool is_compat)
{
	size_t stride = size / WINDOWS, window = MIN(MAX(stride / 16, MIN_WINDOW), MAX_WINDOW);
	struct sample sample = { 0 };
	struct x86_decoder decoder;

	if (is_padding(bytes, size))
		return GAP_NO_CODE;
	if (stride < 4 * MIN_WINDOW)
		return GAP_FUNCTIONS;
	x86_decoder_init_for(&decoder, is_compat);
	for (size_t i = 0; i < WINDOWS; i++)
		read_window(&decoder, bytes + i * stride, window, &sample);
	if (sample.windows_of_data >= WINDOWS - 1)
		return GAP_NO_CODE;
	return !is_compat && size >= MIN_RUNTIME_SIZE && reserves_register(&sample) ? GAP_RUNTIME
										    : GAP_FUNCTIONS;
}
