/* The operands in USDT notes, which are in the assembler's AT&T syntax. */
#include "binary/values/usdt.h"

#include "arch/x86/decode.h"
#include "base/text.h"
#include "bpf/arch/unwind_rule.h"

#include <ctype.h>

#define SYMBOL_LETTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.$"

static bool take(const char **at, char wanted)
{
	return **at == wanted && ++*at;
}

static bool take_register(const char **at, struct value_path *out)
{
	size_t length = take(at, '%') ? strspn(*at, SYMBOL_LETTERS) : 0;

	for (ZydisRegister name = ZYDIS_REGISTER_AL; length && name <= ZYDIS_REGISTER_RIP; name++) {
		const char *text = ZydisRegisterGetString(name);
		uint8_t number = x86_register_number(name);

		if (strlen(text) != length || !text_after(*at, text) ||
		    (number == X86_NO_REGISTER && name != ZYDIS_REGISTER_RIP))
			continue;
		*at += length;
		*out = path_from(
			name == ZYDIS_REGISTER_RIP ? UNWIND_REG_PC : x86_dwarf_number(number), 0);
		*out = path_part(*out, x86_is_high_byte(name) ? 8 : 0,
				 ZydisRegisterGetWidth(ZYDIS_MACHINE_MODE_LONG_64, name), false);
		return true;
	}
	return false;
}

/* A sum of numbers and of one symbol at most, as in "16+table-4". It may be empty. */
static bool take_displacement(const char **at, struct usdt_operand *out)
{
	while (**at && **at != '(') {
		bool is_negative = take(at, '-');
		size_t length;
		char *end;

		take(at, '+');
		length = strspn(*at, SYMBOL_LETTERS);
		if (isdigit((uint8_t) * *at)) {
			uint64_t number = strtoull(*at, &end, 0);

			out->path.offset = out->path.offset + (is_negative ? -number : number);
			if (end != *at + length)
				return false;
		} else if (!length || is_negative || *out->symbol ||
			   length >= sizeof(out->symbol)) {
			return false;
		} else {
			memcpy(out->symbol, *at, length);
		}
		*at += length;
	}
	return true;
}

/* "(base)", "(base,index)", "(base,index,scale)" or "(,index,scale)". */
static bool take_address(const char **at, struct value_path *path)
{
	static const char scales[] = "1248";
	struct value_path base = path_from(VALUE_ZERO, 0), index = base;

	if (!take(at, '(') || (**at != ',' && !take_register(at, &base)) ||
	    (take(at, ',') && !take_register(at, &index)))
		return false;
	if (take(at, ',')) {
		if (!**at || !strchr(scales, **at))
			return false;
		path->scale = strchr(scales, *(*at)++) - scales;
	}
	path->base = base.base;
	path->index = index.base;
	return take(at, ')') && base.bits == 64 && index.bits == 64;
}

bool usdt_operand_parse(const char *text, struct usdt_operand *out)
{
	*out = (struct usdt_operand){ .path = path_from(VALUE_ZERO, 0) };
	if (*text == '%')
		return take_register(&text, &out->path) && !*text;
	out->in_memory = !take(&text, '$');
	if (!*text || !take_displacement(&text, out) ||
	    (*text && (!out->in_memory || !take_address(&text, &out->path))) || *text)
		return false;
	/* A symbol is found from the probe's own address, wherever the file is mapped. */
	if (!*out->symbol)
		return out->path.base != UNWIND_REG_PC;
	if (out->path.base != UNWIND_REG_PC && out->path.base != VALUE_ZERO) {
		if (out->path.index != VALUE_ZERO)
			return false;
		out->path.index = out->path.base;
	}
	out->path.base = UNWIND_REG_PC;
	return true;
}

bool usdt_is_nop(const uint8_t *code, size_t size)
{
	struct x86_operands decoded;
	struct x86_decoder decoder;

	x86_decoder_init(&decoder);
	return x86_decode_operands(&decoder, code, size, &decoded) &&
	       decoded.instruction.mnemonic == ZYDIS_MNEMONIC_NOP;
}
