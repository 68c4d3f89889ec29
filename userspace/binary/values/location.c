#include "binary/values/location.h"

#include "arch/abi.h"
#include "binary/values/types.h"
#include "bpf/arch/unwind_rule.h"

#include <dwarf.h>

#define ANY_SIZE (UINT64_C(1) << 31)

static const struct value_path nowhere;

struct location location_at(struct value_path address)
{
	return (struct location){ { { 0, ANY_SIZE, address, true } }, 1 };
}

struct location location_in(struct value_path value)
{
	return (struct location){ { { 0, sizeof(uint64_t), value, false } }, 1 };
}

static const struct piece *find_piece(const struct location *location, uint64_t offset,
				      uint64_t size)
{
	for (const struct piece *piece = location->pieces;
	     piece < location->pieces + location->count; piece++)
		if (offset - piece->start < piece->size &&
		    size <= piece->size - (offset - piece->start))
			return piece;
	return NULL;
}

struct value_path location_read(const struct location *location, uint64_t offset, uint64_t size)
{
	const struct piece *piece = find_piece(location, offset, size);

	if (!piece)
		return nowhere;
	if (piece->in_memory)
		return path_load(piece->path, offset - piece->start, size);
	/* LLVM has a bool as its one bit. */
	if (piece->path.bits == 1 && size == 1 && offset == piece->start)
		return piece->path;
	return path_part(piece->path, 8 * (offset - piece->start), 8 * size, false);
}

struct value_path location_address(const struct location *location, uint64_t offset)
{
	const struct piece *piece = find_piece(location, offset, 1);
	struct value_path path = piece && piece->in_memory ? piece->path : nowhere;

	path.offset = (uint64_t)path.offset + (piece ? offset - piece->start : 0);
	return path;
}

static void add_piece(struct location *location, struct piece piece)
{
	if (piece.path.bits && piece.size && location->count < LOCATION_MAX_PIECES)
		location->pieces[location->count++] = piece;
}

static bool is_on_stack(const struct value_path *path)
{
	return path->bits && path->base == UNWIND_REG_SP && !path->load_count;
}

/*
 * A slot of the function's own frame holds what the prologue is about to put there. In Go that goes
 * for some of the caller's frame too, where it leaves room for the arguments in registers.
 */
static void add_memory(const struct function_entry *function, struct location *location,
		       struct piece whole)
{
	int64_t place = whole.path.offset;
	bool is_callers = place >= ARCH_ENTRY_FRAME, is_stored = false;

	if (!is_on_stack(&whole.path) || (is_callers && !function->is_go)) {
		add_piece(location, whole);
		return;
	}
	vec_foreach(store, &function->prologue.stores) {
		uint64_t offset = (uint64_t)store->place - place;

		if (offset >= whole.size)
			continue;
		is_stored = true;
		add_piece(location, (struct piece){ whole.start + offset,
						    MIN(store->size, whole.size - offset),
						    store->source, false });
	}
	if (is_callers && !is_stored)
		add_piece(location, whole);
}

/* As it is at the entry. The stack and frame pointers are meant as the body has them. */
static struct value_path register_plus(const struct function_entry *function, uint64_t number,
				       uint64_t offset)
{
	const struct prologue *prologue = &function->prologue;

	if (number == UNWIND_REG_SP)
		return prologue->knows_stack_pointer
			       ? path_from(UNWIND_REG_SP, prologue->stack_pointer + offset)
			       : nowhere;
	if (number == UNWIND_REG_FP)
		return prologue->knows_frame_pointer
			       ? path_from(UNWIND_REG_SP, prologue->frame_pointer + offset)
			       : nowhere;
	/* No argument comes in a register that the function must preserve. */
	if (number >= UNWIND_REG_PC || (!function->is_go && UNWIND_CALLEE_SAVED & 1u << number))
		return nowhere;
	return path_from(number, offset);
}

static size_t operations_at_entry(const struct function_entry *function, Dwarf_Attribute *attribute,
				  Dwarf_Op **operations)
{
	Dwarf_Block block;
	size_t count;

	/* Go uses DWARF 2's form, which libdw refuses in DWARF 4. A short one has the same bytes.
	 */
	if (attribute && attribute->form == DW_FORM_block1 &&
	    dwarf_formblock(attribute, &block) == 0 && block.length < 0x80)
		attribute->form = DW_FORM_exprloc;
	return attribute && dwarf_getlocation_addr(attribute, function->address, operations, &count,
						   1) == 1
		       ? count
		       : 0;
}

static struct value_path frame_base_plus(struct function_entry *function, uint64_t offset)
{
	Dwarf_Attribute attribute;
	Dwarf_Op *base;

	if (operations_at_entry(function, dwarf_attr(&function->die, DW_AT_frame_base, &attribute),
				&base) != 1)
		return nowhere;
	if (base->atom == DW_OP_call_frame_cfa)
		return path_from(UNWIND_REG_SP, ARCH_ENTRY_FRAME + offset);
	if (base->atom == DW_OP_reg0 + UNWIND_REG_SP || base->atom == DW_OP_reg0 + UNWIND_REG_FP)
		return register_plus(function, base->atom - DW_OP_reg0, offset);
	return nowhere;
}

/* Only what compilers say of a parameter at the entry. Anything else leaves it unknown. */
static void operate(struct function_entry *function, const Dwarf_Op *operation, bool is_first,
		    bool is_bool, struct piece *piece)
{
	uint8_t atom = operation->atom;
	struct location pointer = { 0 };

	if (is_first && atom >= DW_OP_reg0 && atom <= DW_OP_reg31) {
		piece->path = register_plus(function, atom - DW_OP_reg0, 0);
		piece->path = is_on_stack(&piece->path) ? nowhere : piece->path;
		piece->in_memory = false;
	} else if (is_first && atom >= DW_OP_breg0 && atom <= DW_OP_breg31) {
		piece->path = register_plus(function, atom - DW_OP_breg0, operation->number);
	} else if (is_first && atom == DW_OP_fbreg) {
		piece->path = frame_base_plus(function, operation->number);
	} else if (is_first && atom == DW_OP_call_frame_cfa) {
		piece->path = path_from(UNWIND_REG_SP, ARCH_ENTRY_FRAME);
	} else if (is_first && atom >= DW_OP_lit0 && atom <= DW_OP_lit31) {
		piece->path = path_from(VALUE_ZERO, atom - DW_OP_lit0);
	} else if (is_first && atom >= DW_OP_const1u && atom <= DW_OP_consts) {
		piece->path = path_from(VALUE_ZERO, operation->number);
	} else if (atom == DW_OP_convert && is_bool) {
		piece->path = path_part(piece->path, 0, 1, false);
	} else if (atom == DW_OP_plus_uconst && piece->path.bits == 64) {
		piece->path.offset = (uint64_t)piece->path.offset + operation->number;
	} else if (atom == DW_OP_deref) {
		add_memory(function, &pointer,
			   (struct piece){ 0, sizeof(uint64_t), piece->path, true });
		piece->path = location_read(&pointer, 0, sizeof(uint64_t));
	} else if (atom == DW_OP_stack_value && !is_on_stack(&piece->path)) {
		piece->in_memory = false;
	} else {
		piece->path = nowhere;
	}
}

/* A constant and DW_OP_and, if that only keeps the low bits. */
static bool apply_mask(const Dwarf_Op operations[2], struct piece *piece)
{
	uint64_t mask = operations[0].atom == DW_OP_lit1 ? 1 : operations[0].number;

	if ((operations[0].atom != DW_OP_constu && operations[0].atom != DW_OP_lit1) ||
	    operations[1].atom != DW_OP_and || !mask || mask & (mask + 1))
		return false;
	piece->path =
		path_part(piece->path, 0, MIN(__builtin_popcountll(mask), piece->path.bits), false);
	return true;
}

static void end_piece(const struct function_entry *function, struct location *location,
		      struct piece piece)
{
	if (piece.in_memory)
		add_memory(function, location, piece);
	else
		add_piece(location, piece);
}

static struct location evaluate(struct function_entry *function, const Dwarf_Op *operations,
				size_t count, Dwarf_Die *type)
{
	struct piece piece = { .in_memory = true };
	struct location location = { 0 };
	size_t first = 0;

	for (size_t i = 0; i < count; i++) {
		if (operations[i].atom != DW_OP_piece) {
			if (i > first && i + 1 < count && apply_mask(&operations[i], &piece))
				i++;
			else
				operate(function, &operations[i], i == first,
					type_encoding(type) == DW_ATE_boolean, &piece);
			continue;
		}
		piece.size = MIN(operations[i].number, ANY_SIZE);
		/* Go 1.19 leaves out the padding between a struct's fields. */
		if (function->is_go && i > first && piece.size - 1 < sizeof(uint64_t))
			piece.start += -piece.start % piece.size;
		end_piece(function, &location, piece);
		piece = (struct piece){ .start = piece.start + piece.size, .in_memory = true };
		first = i + 1;
	}
	piece.size = MIN(type_size(type), ANY_SIZE);
	if (!first)
		end_piece(function, &location, piece);
	return location;
}

/* gcc often tells of a struct in registers only from some instructions into the function. */
static struct location trace_back(struct function_entry *function, Dwarf_Attribute *attribute,
				  uint64_t size)
{
	struct location location = { 0 };
	Dwarf_Addr base, start, end;
	struct prologue later;
	Dwarf_Op *operations;
	size_t count;

	if (dwarf_getlocations(attribute, 0, &base, &start, &end, &operations, &count) <= 0)
		return location;
	code_follow_prologue(function->code, function->offset, start, &later);
	vec_free(&later.stores);
	for (size_t i = 0, at = 0; i < count; i += 2) {
		unsigned int number = operations[i].atom - DW_OP_reg0;
		bool has_size = i + 1 < count && operations[i + 1].atom == DW_OP_piece;
		uint64_t length = MIN(has_size ? operations[i + 1].number : size, ANY_SIZE);

		if (number >= UNWIND_REG_PC || (!has_size && count > 1))
			break;
		add_piece(&location, (struct piece){ at, length, later.registers[number], false });
		at += length;
	}
	return location;
}

struct location location_of_parameter(struct function_entry *function, Dwarf_Die *parameter,
				      Dwarf_Die *type)
{
	Dwarf_Attribute storage, *attribute;
	Dwarf_Op *operations = NULL;
	Dwarf_Word constant;
	size_t count;

	/* In a copy of the function that the compiler has specialised. */
	if (dwarf_formudata(dwarf_attr(parameter, DW_AT_const_value, &storage), &constant) == 0)
		return location_in(path_from(VALUE_ZERO, constant));
	attribute = dwarf_attr(parameter, DW_AT_location, &storage);
	count = operations_at_entry(function, attribute, &operations);
	if (!count && attribute && type_is_struct(type) && !function->is_go)
		return trace_back(function, attribute, type_size(type));
	return evaluate(function, operations, count, type);
}
