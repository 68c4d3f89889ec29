/*
 * Single-steps a program from its first instruction to its last, threads and children too, and
 * walks its stack at every address that it reaches. A wrong rule leads to no first frame.
 */
#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "base/idmap.h"
#include "base/vec.h"
#include "binary/unwind/unwind_table.h"
#include "bpf/arch/unwind_step.h"
#include "tests/unit/fixture.h"

#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#define MAX_FRAMES 64

struct code {
	uint64_t start, end, offset;
	struct unwind_table *table;
	char path[256];
};

struct session {
	VEC(struct code) code;
	struct idmap seen; /* pairs of a thread and an address */
	pid_t tid;
	size_t kinds[UNWIND_COMPLEX + 1];
	size_t steps, failures;
};

UNWIND_INLINE int unwind_read(void *memory, __u64 address, __u64 *value)
{
	errno = 0;
	*value = ptrace(PTRACE_PEEKDATA, ((struct session *)memory)->tid, address, NULL);
	return !errno;
}

static bool read_stack(void *context, uint64_t address, uint64_t *value)
{
	__u64 word;
	bool readable = unwind_read(context, address, &word);

	*value = word;
	return readable;
}

static const struct code *add_code(struct session *s, uint64_t address)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/maps", s->tid);
	CLEANUP(fclosep) FILE *maps = fopen(path, "re");
	CLEANUP(binary_freep) struct binary *binary = NULL;
	struct code code;
	char line[512];

	while (fgets(line, sizeof(line), maps)) {
		if (sscanf(line, "%lx-%lx r-xp %lx %*s %*s %255s", &code.start, &code.end,
			   &code.offset, code.path) != 4 ||
		    address < code.start || address >= code.end)
			continue;
		if (code.path[0] == '/')
			binary = fixture_open(code.path);
		else
			assert_int_equal(binary_open_vdso(&binary, NULL), 0);
		assert_int_equal(unwind_table_load(binary, &code.table, NULL), 0);
		vec_push(&s->code, code);
		return &s->code.items[s->code.count - 1];
	}
	return NULL;
}

static const struct code *find_code(struct session *s, uint64_t address)
{
	vec_foreach(code, &s->code)
		if (address >= code->start && address < code->end)
			return code;
	return add_code(s, address);
}

static bool reaches_first_frame(struct session *s, struct unwind_registers registers)
{
	struct stack_memory memory = { read_stack, s };
	struct unwind_cursor cursor;

	unwind_cursor_load(&cursor, &registers);
	for (int depth = 0; depth < MAX_FRAMES; depth++) {
		const struct code *code = find_code(s, unwind_address(&cursor));
		struct unwind_rule rule;
		uint64_t offset;
		int r;

		if (!code)
			return false;
		offset = unwind_address(&cursor) - code->start + code->offset;
		rule = unwind_table_find(code->table, offset);
		s->kinds[rule.kind]++;
		if (rule.kind == UNWIND_NONE ||
		    (cursor.trust != UNWIND_TRUSTED && rule.kind != UNWIND_SIGNAL &&
		     !unwind_table_may_follow_call(code->table, offset + 1)))
			return false;
		if (rule.kind != UNWIND_COMPLEX) {
			r = unwind_step(&cursor, rule, s);
			if (r != UNWIND_STEPPED)
				return r == UNWIND_REACHED_END;
			continue;
		}
		unwind_cursor_store(&cursor, s, &registers);
		r = unwind_table_step(code->table, offset, &memory, &registers);
		if (r)
			return r == UNWIND_STEP_END;
		unwind_cursor_load(&cursor, &registers);
	}
	return false;
}

static void check_thread(struct session *s)
{
	struct user_regs_struct r;
	const struct code *code;

	if (ptrace(PTRACE_GETREGS, s->tid, NULL, &r) < 0 ||
	    idmap_get(&s->seen, r.rip ^ (uint64_t)s->tid << 48))
		return;
	idmap_set(&s->seen, r.rip ^ (uint64_t)s->tid << 48, 1);
	if (reaches_first_frame(s, (struct unwind_registers){
					   .value = { r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi,
						      r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12,
						      r.r13, r.r14, r.r15, r.rip },
					   .known = (1 << UNWIND_REG_COUNT) - 1,
					   .interrupted = 1 }))
		return;
	code = find_code(s, r.rip);
	print_error("no whole stack at %s+0x%llx\n", code->path,
		    r.rip - code->start + code->offset);
	s->failures++;
}

static void start_stopped(const char *path)
{
	pid_t pid = fork();

	if (pid == 0) {
		ptrace(PTRACE_TRACEME, 0, NULL, NULL);
		execle(path, path, NULL, (char *[]){ NULL });
		_exit(1);
	}
	assert_int_equal(waitid(P_PID, pid, &(siginfo_t){ 0 }, WSTOPPED | WNOWAIT), 0);
	assert_int_equal(ptrace(PTRACE_SETOPTIONS, pid, NULL,
				PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK |
					PTRACE_O_EXITKILL),
			 0);
}

static struct session run(const char *path)
{
	struct session s = { 0 };
	int status, ended = 0;

	start_stopped(path);
	while ((s.tid = waitpid(-1, &status, __WALL)) > 0) {
		if (WIFSTOPPED(status)) {
			check_thread(&s);
			ptrace(PTRACE_SINGLESTEP, s.tid, NULL,
			       WSTOPSIG(status) == SIGUSR1 ? SIGUSR1 : 0);
		} else {
			ended += status == 0;
		}
	}
	assert_int_equal(ended, 4);
	assert_true(s.kinds[UNWIND_SIGNAL] && s.kinds[UNWIND_BP_DEREF] && s.kinds[UNWIND_DEREF]);
	assert_true(s.kinds[UNWIND_REGISTER] && s.kinds[UNWIND_POPPED] && s.kinds[UNWIND_CLONE]);
	s.steps = s.seen.count;
	vec_foreach(code, &s.code)
		unwind_table_free(code->table);
	vec_free(&s.code);
	idmap_clear(&s.seen);
	return s;
}

static void step_through(void **state)
{
	struct session s = run(*state);

	assert_true(s.steps > 3000);
	assert_int_equal(s.failures, 0);
}

static void with_musl(UNUSED void **state)
{
	struct session s = run(FIXTURE("awkward-musl"));

	assert_true(s.steps > 3000);
	/* The loader's last instruction jumps to the program, on a stack that has no frames. */
	assert_int_equal(s.failures, 1);
}

static void with_musl_statically_and_stripped(UNUSED void **state)
{
	struct session s = run(FIXTURE("awkward-musl-bare"));

	assert_true(s.steps > 1000);
	assert_int_equal(s.failures, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		{ "linked_by_ld", step_through, .initial_state = FIXTURE("awkward-ld") },
		{ "linked_by_lld", step_through, .initial_state = FIXTURE("awkward-lld") },
		{ "linked_for_ibt", step_through, .initial_state = FIXTURE("awkward-ibt") },
		{ "linked_statically", step_through, .initial_state = FIXTURE("awkward-static") },
		cmocka_unit_test(with_musl),
		cmocka_unit_test(with_musl_statically_and_stripped),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
