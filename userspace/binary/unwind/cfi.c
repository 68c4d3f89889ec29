#include "binary/unwind/cfi.h"

#include <dwarf.h>

/* Factors and offsets are untrusted, so they are multiplied unsigned and checked afterwards. */
static int32_t scaled(struct byte_cursor *code, uint64_t value, int64_t factor)
{
	int64_t product = value * (uint64_t)factor;

	code->failed |= product != (int32_t)product;
	return product;
}

static struct cfi_rule offset_rule(struct cfi_machine *machine, struct byte_cursor *code,
				   enum cfi_kind kind, uint64_t value)
{
	return (struct cfi_rule){ .kind = kind,
				  .offset = scaled(code, value, machine->fde.cie.data_factor) };
}

static struct cfi_rule expression_rule(struct byte_cursor *code, enum cfi_kind kind)
{
	struct byte_cursor expression = bytes_take(code, bytes_uleb(code));

	code->failed |= bytes_left(&expression) > UINT16_MAX;
	return (struct cfi_rule){ .kind = kind,
				  .expression = expression.at,
				  .expression_size = bytes_left(&expression) };
}

static uint8_t register_of(const struct cfi_machine *machine, uint64_t number)
{
	return unwind_register(number, machine->fde.cie.is_compat);
}

/* The instructions that give one register a rule. Vector registers are read past. */
static void set_register(struct cfi_machine *machine, struct byte_cursor *code, uint8_t opcode,
			 uint8_t number)
{
	struct cfi_rule rule = { .kind = CFI_UNCHANGED };

	switch (opcode) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		rule = offset_rule(machine, code, CFI_AT_OFFSET,
				   bytes_leb128(code, opcode == DW_CFA_offset_extended_sf));
		break;
	case DW_CFA_GNU_negative_offset_extended:
		rule = offset_rule(machine, code, CFI_AT_OFFSET, -bytes_uleb(code));
		break;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		rule = offset_rule(machine, code, CFI_IS_OFFSET,
				   bytes_leb128(code, opcode == DW_CFA_val_offset_sf));
		break;
	case DW_CFA_register:
		rule = (struct cfi_rule){ .kind = CFI_IS_REGISTER,
					  .source = register_of(machine, bytes_uleb(code)) };
		break;
	case DW_CFA_expression:
		rule = expression_rule(code, CFI_AT_EXPRESSION);
		break;
	case DW_CFA_val_expression:
		rule = expression_rule(code, CFI_IS_EXPRESSION);
		break;
	case DW_CFA_restore_extended:
		if (number < UNWIND_REG_COUNT)
			rule = machine->initial.registers[number];
		break;
	case DW_CFA_undefined:
		rule.kind = CFI_UNDEFINED;
		break;
	case DW_CFA_same_value:
		break;
	default:
		code->failed = true;
	}
	if (number < UNWIND_REG_COUNT)
		machine->state.registers[number] = rule;
}

static void set_cfa(struct cfi_machine *machine, struct byte_cursor *code, uint8_t opcode)
{
	struct cfi_rule *cfa = &machine->state.cfa;

	if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_sf ||
	    opcode == DW_CFA_def_cfa_register) {
		cfa->kind = CFI_IS_REGISTER;
		cfa->source = register_of(machine, bytes_uleb(code));
	}
	if (opcode == DW_CFA_def_cfa || opcode == DW_CFA_def_cfa_offset)
		cfa->offset = scaled(code, bytes_uleb(code), 1);
	if (opcode == DW_CFA_def_cfa_sf || opcode == DW_CFA_def_cfa_offset_sf)
		cfa->offset = scaled(code, bytes_sleb(code), machine->fde.cie.data_factor);
	if (opcode == DW_CFA_def_cfa_expression) {
		/* As in libgcc, the offset is kept for a later DW_CFA_def_cfa_register. */
		int32_t offset = cfa->offset;

		*cfa = expression_rule(code, CFI_IS_EXPRESSION);
		cfa->offset = offset;
	}
}

/* Runs one instruction, and returns how many bytes it advances. */
static uint64_t execute(struct cfi_machine *machine, struct byte_cursor *code)
{
	uint8_t opcode = bytes_unsigned(code, 1), operand = opcode & 0x3f;
	uint64_t factor = machine->fde.cie.code_factor;

	switch (opcode & 0xc0 ?: opcode) {
	case DW_CFA_advance_loc:
		return operand * factor;
	case DW_CFA_advance_loc1 ... DW_CFA_advance_loc4:
		return bytes_unsigned(code, 1 << (opcode - DW_CFA_advance_loc1)) * factor;
	case DW_CFA_set_loc:
		return fde_read_address(&machine->fde, code) - machine->fde.address - machine->end;
	case DW_CFA_offset:
		set_register(machine, code, DW_CFA_offset_extended, register_of(machine, operand));
		break;
	case DW_CFA_restore:
		set_register(machine, code, DW_CFA_restore_extended, register_of(machine, operand));
		break;
	case DW_CFA_def_cfa:
	case DW_CFA_def_cfa_sf:
	case DW_CFA_def_cfa_register:
	case DW_CFA_def_cfa_offset:
	case DW_CFA_def_cfa_offset_sf:
	case DW_CFA_def_cfa_expression:
		set_cfa(machine, code, opcode);
		break;
	case DW_CFA_remember_state:
		if (machine->saved_count < CFI_MAX_SAVED_STATES)
			machine->saved[machine->saved_count++] = machine->state;
		else
			code->failed = true;
		break;
	case DW_CFA_restore_state:
		if (machine->saved_count)
			machine->state = machine->saved[--machine->saved_count];
		else
			code->failed = true;
		break;
	case DW_CFA_GNU_args_size:
		bytes_uleb(code);
		break;
	case DW_CFA_nop:
		break;
	default:
		set_register(machine, code, opcode, register_of(machine, bytes_uleb(code)));
	}
	return 0;
}

void cfi_begin(struct cfi_machine *machine, const struct eh_frame *frame,
	       const struct fde_range *range)
{
	struct byte_cursor *code = &machine->fde.cie.instructions;

	machine->fde = eh_frame_fde(frame, range);
	machine->end = machine->saved_count = 0;
	machine->state = machine->initial = (struct cfi_state){ 0 };
	while (bytes_left(code) && !code->failed)
		execute(machine, code);
	machine->initial = machine->state;
	machine->fde.instructions.failed |= code->failed;
}

bool cfi_next_row(struct cfi_machine *machine)
{
	struct byte_cursor *code = &machine->fde.instructions;
	uint64_t left = machine->fde.size - machine->end, advance = 0;

	while (!advance && bytes_left(code) && !code->failed)
		advance = execute(machine, code);
	if (code->failed || !left)
		return false;
	machine->end += advance && advance < left ? advance : left;
	return true;
}
