#include "tests/unit/unit.h"

#include "arch/x86/rule_packing.h"
#include "base/text.h"
#include "base/vec.h"
#include "binary/unwind/unwind_table.h"
#include "tests/unit/fixture.h"

#define MAX_COLUMNS 40

typedef VEC(struct unwind_row) row_list;

/* One row as readelf prints it: "rsp+16", "c-16", "exp", "u" and so on. */
struct printed_row {
	uint64_t address;
	char cfa[24], bx[24], bp[24], sp[24], ra[24];
};

struct comparison {
	struct binary *binary;
	struct unwind_table *table;
	size_t kinds[UNWIND_COMPLEX + 1];
};

static struct unwind_table *load_table(const char *path)
{
	CLEANUP(binary_freep) struct binary *binary = fixture_open(path);
	struct unwind_table *table = NULL;

	assert_int_equal(unwind_table_load(binary, &table, NULL), 0);
	return table;
}

/* readelf prints "u" both for a register that is undefined and for one with no rule yet. */
static bool slot_agrees(const char *printed, struct unwind_rule rule, unsigned int number)
{
	int slot = rule_slot(rule, number);

	if (streq(printed, "u") || streq(printed, "s"))
		return slot == 0 || (printed[0] == 'u' && slot == SLOT_LOST);
	if (!text_after(printed, "c-"))
		return slot == SLOT_LOST;
	return (rule.from_sp ? rule.offset - 8 * (slot - 1) : 8 * slot) == atoi(printed + 2);
}

static bool cfa_agrees(const char *printed, struct unwind_rule rule)
{
	static const char *const names[] = {
		"rax", "rdx", "rcx", "rbx", "rsi", "rdi", "rbp", "rsp",
		"r8",  "r9",  "r10", "r11", "r12", "r13", "r14", "r15"
	};
	bool is_packed = rule.kind == UNWIND_REGISTER || rule.kind == UNWIND_POPPED;
	unsigned int base = rule.kind == UNWIND_REGISTER ? rule.base
			    : rule.kind == UNWIND_BP	 ? UNWIND_REG_BP
							 : UNWIND_REG_SP;
	char text[24];

	snprintf(text, sizeof(text), "%s%+d", names[base], is_packed ? rule.distance : rule.offset);
	return rule.kind >= UNWIND_SP && rule.kind <= UNWIND_POPPED && streq(text, printed);
}

static bool rule_agrees(const struct printed_row *row, struct unwind_rule rule)
{
	bool is_popped = row->ra[0] == 'r';
	bool is_plain = (streq(row->ra, "c-8") || is_popped) && streq(row->sp, "u") &&
			(streq(row->bp, "u") || text_after(row->bp, "c-"));

	if (streq(row->ra, "u"))
		return rule.kind == UNWIND_END;
	if (streq(row->cfa, "exp"))
		return rule.kind >= UNWIND_BP_DEREF;
	if (!is_plain || (is_popped && !text_after(row->cfa, "rsp")))
		return rule.kind == UNWIND_COMPLEX;
	if (is_popped != (rule.kind == UNWIND_POPPED) ||
	    (is_popped && rule.base != atoi(row->ra + 1)))
		return false;
	return cfa_agrees(row->cfa, rule) && slot_agrees(row->bp, rule, UNWIND_REG_BP) &&
	       slot_agrees(row->bx, rule, UNWIND_REG_BX);
}

/* At both ends of the row. */
static void check_row(struct comparison *c, const struct printed_row *row, uint64_t end)
{
	for (int last = 0; row->address && row->address < end && last <= 1; last++) {
		uint64_t address = last ? end - 1 : row->address, offset;
		struct unwind_rule rule;

		assert_true(binary_address_to_offset(c->binary, address, &offset));
		rule = unwind_table_find(c->table, offset);
		if (!rule_agrees(row, rule))
			fail_msg("%lx: readelf has %s bx %s bp %s ra %s, we kind %d%+d bx %d bp %d",
				 address, row->cfa, row->bx, row->bp, row->ra, rule.kind,
				 rule.offset, rule.bx_slot, rule.bp_slot);
		c->kinds[rule.kind] += last;
	}
}

/* A register rule is printed as "r5 (rdi)". */
static size_t split(char *line, char words[MAX_COLUMNS][24])
{
	size_t count = 0;

	for (char *word; count < MAX_COLUMNS && (word = strtok_r(line, " \n", &line));)
		if (word[0] != '(')
			snprintf(words[count++], sizeof(words[0]), "%s", word);
	return count;
}

static struct printed_row parse_row(char *line, char titles[MAX_COLUMNS][24])
{
	struct printed_row row = { .bx = "u", .bp = "u", .sp = "u", .ra = "u" };
	char words[MAX_COLUMNS][24];
	size_t count = split(line, words);

	row.address = strtoull(line, NULL, 16);
	for (size_t i = 1; i < count; i++) {
		char *field = streq(titles[i], "CFA")	? row.cfa
			      : streq(titles[i], "rbx") ? row.bx
			      : streq(titles[i], "rbp") ? row.bp
			      : streq(titles[i], "rsp") ? row.sp
			      : streq(titles[i], "ra")	? row.ra
							: NULL;

		if (field)
			memcpy(field, words[i], sizeof(words[i]));
	}
	return row;
}

static struct comparison compare_with_readelf(const char *path)
{
	CLEANUP(fclosep)
	FILE *text = shell_output("readelf --debug-dump=frames-interp,no-follow-links %s", path);
	struct comparison c = { fixture_open(path), load_table(path), { 0 } };
	char line[1024], titles[MAX_COLUMNS][24];
	struct printed_row row = { 0 };
	uint64_t end = 0;

	while (fgets(line, sizeof(line), text)) {
		if (strstr(line, " FDE ") || strstr(line, " CIE") || strstr(line, " ZERO ")) {
			check_row(&c, &row, end);
			row.address = 0;
			end = strstr(line, "..") ? strtoull(strstr(line, "..") + 2, NULL, 16) : 0;
		} else if (strstr(line, " LOC ")) {
			split(line, titles);
		} else if (end && line[0] == '0') {
			struct printed_row next = parse_row(line, titles);

			check_row(&c, &row, next.address);
			row = next;
		}
	}
	binary_free(c.binary);
	unwind_table_free(c.table);
	return c;
}

static void libc_agrees_with_readelf(UNUSED void **state)
{
	struct comparison c = compare_with_readelf(SYSTEM_LIBRARY("libc.so.6"));

	assert_true(c.kinds[UNWIND_SP] > 10000 && c.kinds[UNWIND_BP] > 50);
	assert_true(c.kinds[UNWIND_END] && c.kinds[UNWIND_PLT] && c.kinds[UNWIND_COMPLEX]);
	assert_true(c.kinds[UNWIND_POPPED]);
	assert_int_equal(c.kinds[UNWIND_SIGNAL], 1);
}

static void other_files_agree_with_readelf(UNUSED void **state)
{
	assert_true(compare_with_readelf(SYSTEM_LIBRARY("ld-linux-x86-64.so.2"))
			    .kinds[UNWIND_REGISTER]);
	assert_true(compare_with_readelf(SYSTEM_LIBRARY("libstdc++.so.6")).kinds[UNWIND_SP] >
		    10000);
	assert_true(compare_with_readelf(FIXTURE("awkward-lld")).kinds[UNWIND_BP_DEREF]);
	fixture_seed("unwind_table", FIXTURE("awkward-lld"));
	fixture_seed("unwind_table", FIXTURE("awkward-ld"));
}

static void rows_may_begin_at_given_addresses(UNUSED void **state)
{
	CLEANUP(unwind_table_freep) struct unwind_table *table = load_table(FIXTURE("set_loc.so"));
	CLEANUP(symbols_freep) struct symbols *symbols = fixture_symbols(FIXTURE("set_loc.so"));
	uint64_t start = symbol_named(symbols, "function")->offset;

	for (uint64_t at = 0; at <= 8; at++) {
		struct unwind_rule rule = unwind_table_find(table, start + at);

		assert_true(rule.kind == UNWIND_SP && !rule.inferred);
		assert_int_equal(rule.offset, at >= 4 && at < 8 ? 0x30 : 8);
	}
}

static void keep_row(void *context, const struct unwind_row *row)
{
	vec_push((row_list *)context, *row);
}

static void visiting_agrees_with_finding(UNUSED void **state)
{
	CLEANUP(unwind_table_freep) struct unwind_table *table = load_table(FIXTURE("awkward-lld"));

	for (uint32_t start = 0, end; start < 0x3000; start = end) {
		AUTO_VEC row_list rows = { 0 };
		size_t i = 0;

		end = start + 333;
		unwind_table_visit(table, start, end, keep_row, &rows);
		assert_int_equal(rows.items[0].offset, start);
		for (uint32_t offset = start; offset < end; offset++) {
			struct unwind_rule rule = unwind_table_find(table, offset);

			i += i + 1 < rows.count && rows.items[i + 1].offset == offset;
			assert_memory_equal(&rule, &rows.items[i].rule, sizeof(rule));
		}
		assert_int_equal(i + 1, rows.count);
	}
}

static void section_headers_are_not_needed(UNUSED void **state)
{
	CLEANUP(unwind_table_freep) struct unwind_table *whole = NULL;
	CLEANUP(unwind_table_freep) struct unwind_table *bare = NULL;
	AUTO_VEC row_list expected = { 0 };
	AUTO_VEC row_list found = { 0 };

	shell("llvm-objcopy --strip-sections " FIXTURE("awkward-ld") " bare");
	whole = load_table(FIXTURE("awkward-ld"));
	bare = load_table("bare");
	unwind_table_visit(whole, 0, UINT32_MAX, keep_row, &expected);
	unwind_table_visit(bare, 0, UINT32_MAX, keep_row, &found);
	assert_true(expected.count > 30);
	assert_int_equal(found.count, expected.count);
	assert_memory_equal(found.items, expected.items, found.count * sizeof(*found.items));
	fixture_seed("unwind_table", "bare");
}

/* Older linkers point a library's entry at whatever comes first in its text. */
static void a_library_has_no_first_frame(UNUSED void **state)
{
	CLEANUP(unwind_table_freep) struct unwind_table *table = NULL;
	AUTO_VEC row_list rows = { 0 };

	shell("echo '.globl f; f: nop; ret' | gcc -shared -Wl,-e,f,-z,noexecstack -xassembler - -o "
	      "lib");
	table = load_table("lib");
	unwind_table_visit(table, 0, UINT32_MAX, keep_row, &rows);
	assert_true(rows.count > 5);
	vec_foreach(row, &rows)
		assert_int_not_equal(row->rule.kind, UNWIND_END);
}

static bool read_nothing(UNUSED void *context, UNUSED uint64_t address, UNUSED uint64_t *value)
{
	return false;
}

static void a_step_says_what_it_lacks(UNUSED void **state)
{
	CLEANUP(unwind_table_freep) struct unwind_table *table = load_table(FIXTURE("awkward-ld"));
	CLEANUP(symbols_freep) struct symbols *symbols = fixture_symbols(FIXTURE("awkward-ld"));
	struct unwind_registers registers = { .known = 1 << UNWIND_REG_SP };
	uint64_t by_rax = symbol_named(symbols, "like_openssl")->offset + 3;
	struct stack_memory memory = { read_nothing, NULL };

	assert_int_equal(unwind_table_step(table, by_rax, &memory, &registers), -EINVAL);
	registers.known |= 1;
	assert_int_equal(unwind_table_step(table, by_rax, &memory, &registers), -EFAULT);
	assert_int_equal(unwind_table_step(table, 0, &memory, &registers), -EINVAL);
	assert_int_equal(unwind_table_step(table, symbol_named(symbols, "no_bounds")->offset,
					   &memory, &registers),
			 -EINVAL);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(libc_agrees_with_readelf),
		cmocka_unit_test(other_files_agree_with_readelf),
		cmocka_unit_test(rows_may_begin_at_given_addresses),
		cmocka_unit_test(visiting_agrees_with_finding),
		SCRATCH_TEST(section_headers_are_not_needed),
		SCRATCH_TEST(a_library_has_no_first_frame),
		cmocka_unit_test(a_step_says_what_it_lacks),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
