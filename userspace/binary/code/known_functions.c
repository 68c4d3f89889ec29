#include "binary/code/known_functions.h"

#include "arch/abi.h"
#include "base/text.h"
#include "binary/code/hazards.h"

/* `list` is words between spaces. One that ends in a star stands for all that start so. */
static bool listed(const char *list, const char *name)
{
	size_t length = strlen(name);

	for (const char *word = list; *word;) {
		const char *end = strchrnul(word, ' ');
		size_t size = end - word;

		if (*word == *name &&
		    (end[-1] == '*' ? strncmp(word, name, size - 1) == 0
				    : size == length && memcmp(word, name, size) == 0))
			return true;
		word = *end ? end + 1 : end;
	}
	return false;
}

static const char clean_c[] =
	"memcpy memmove memset memcmp __memcmpeq bcmp bzero memchr memrchr rawmemchr mempcpy "
	"memmem memccpy explicit_bzero strlen strnlen strcmp strncmp strcasecmp strncasecmp strchr "
	"strrchr strchrnul strstr strcpy strncpy stpcpy stpncpy strcat strncat strspn strcspn "
	"strpbrk strdup strndup strtol strtoul strtoll strtoull strtod strtof strtold atoi atol "
	"wmemcpy wmemmove wmemset wmemcmp wmemchr wcslen wcscmp tolower toupper "
	"__memcpy_chk __memmove_chk __memset_chk __strcpy_chk __strncpy_chk __strcat_chk "
	"__ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc __errno_location __tls_get_addr "
	"malloc calloc realloc reallocarray free aligned_alloc posix_memalign memalign "
	"malloc_usable_size getenv getpid gettid time gettimeofday clock_gettime sched_yield "
	"pthread_self pthread_getspecific pthread_setspecific pthread_mutex_lock "
	"pthread_mutex_trylock pthread_mutex_unlock pthread_mutex_init pthread_mutex_destroy "
	"pthread_rwlock_unlock pthread_cond_signal pthread_cond_broadcast "
	"pthread_cond_destroy pthread_key_create pthread_key_delete pthread_sigmask sigemptyset "
	"sigfillset sigaddset fegetround fesetround fileno __cxa_atexit "
	/* Characters and locales. Conversions are not here: they may load a module. */
	"isalnum isalpha isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper "
	"isxdigit __iswctype_l __wctype_l __towlower_l __towupper_l __ctype_get_mb_cur_max "
	"__strcoll_l __strxfrm_l __wcscoll_l __wcsxfrm_l __strtod_l __strtof_l strtold_l "
	"__nl_langinfo_l __uselocale uselocale __duplocale duplocale __freelocale freelocale "
	/* These end the process. */
	"abort _exit __stack_chk_fail __assert_fail __chk_fail";

/* Each also with the suffixes f and l. */
static const char clean_math[] =
	"sin cos tan sincos asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 expm1 "
	"log log2 log10 log1p pow sqrt cbrt hypot fmod remainder floor ceil trunc round lround "
	"llround rint lrint llrint nearbyint frexp ldexp scalbn modf fmin fmax fma erf erfc "
	"nextafter";

static const char clean_cxx[] =
	/* operator delete, dynamic_cast, terminate, and arithmetic helpers */
	"_ZdlPv* _ZdaPv* __dynamic_cast _ZSt9terminatev __cxa_guard_release __popcountdi2 "
	"__divti3 __udivti3 __modti3 __umodti3 __muldc3 __divdc3 "
	/* the out-of-line parts of std::map, std::list, the hash tables and the clocks */
	"_ZSt18_Rb_tree_increment* _ZSt18_Rb_tree_decrement* _ZSt29_Rb_tree_insert_and_rebalance* "
	"_ZSt28_Rb_tree_rebalance_for_erase* _ZNSt8__detail15_List_node_base* _ZSt11_Hash_bytes* "
	"_ZNKSt8__detail20_Prime_rehash_policy* _ZNSt6chrono3_V212steady_clock3nowEv "
	"_ZNSt6chrono3_V212system_clock3nowEv "
	"_ZNSt3_V215system_categoryEv _ZNSt3_V216generic_categoryEv __cxa_get_globals "
	"__cxa_get_globals_fast";

/* Members of std::string that neither allocate nor check a position. */
static const char clean_string_members[] =
	"4findE* 5rfindE* 13find_first_ofE* 12find_last_ofE* 17find_first_not_ofE* "
	"16find_last_not_ofE* 7compareEPKc 7compareERKS4_ 4sizeEv 6lengthEv 5c_strEv 4dataEv "
	"5emptyEv 4swapERS4_ 10_M_disposeEv 8_M_eraseEmm D1Ev D2Ev C1Ev C2Ev C1EOS4_ C2EOS4_";

static bool is_clean_math(const char *name)
{
	size_t length = strlen(name);
	char plain[16];

	if (length < 2 || length >= sizeof(plain))
		return false;
	memcpy(plain, name, length - 1);
	plain[length - 1] = '\0';
	return listed(clean_math, name) ||
	       (strchr("fl", name[length - 1]) && listed(clean_math, plain));
}

static bool is_clean_string_member(const char *name)
{
	const char *rest = text_after(name, "_ZNK") ?: text_after(name, "_ZN");

	rest = rest ? text_after(rest, "St7__cxx1112basic_stringIcSt11char_traitsIcESaIcEE") : NULL;
	return rest && listed(clean_string_members, rest);
}

bool known_clean(const char *name)
{
	return listed(clean_cxx, name) || is_clean_string_member(name) ||
	       (!text_after(name, "_Z") && (listed(clean_c, name) || is_clean_math(name)));
}

bool known_to_need_return_address(const char *name)
{
	return listed("setjmp _setjmp sigsetjmp __sigsetjmp getcontext swapcontext vfork __vfork "
		      "dlopen dlmopen dlsym dlvsym dl_iterate_phdr backtrace mcount _mcount "
		      "__fentry__ _Unwind_RaiseException _Unwind_Resume* _Unwind_ForcedUnwind "
		      "_Unwind_Backtrace",
		      name);
}

bool known_never_to_return(const char *name)
{
	return listed("__stack_chk_fail __assert_fail abort exit _exit __cxa_throw __cxa_rethrow "
		      "_Unwind_Resume _ZSt9terminatev",
		      name) ||
	       (text_after(name, "_ZSt") &&
		text_after(name + 4 + strspn(name + 4, "0123456789"), "__throw_"));
}

bool known_not_called(const char *name)
{
	return listed(
		"_start _dl_start_user __restore_rt __restore __start_context clone __clone "
		"clone3 __clone3 _dl_runtime_resolve* _dl_runtime_profile* _dl_tlsdesc_* "
		"__morestack* "
		"_rt0_* runtime.rt0_go* runtime.goexit runtime.goexit.abi0 runtime.morestack* "
		"runtime.sigtramp* runtime.cgoSigtramp* runtime.sigreturn* runtime.clone* "
		"runtime.asyncPreempt* runtime.duff* runtime.mstart* " ARCH_THUNKS,
		name);
}

uint32_t known_hazards(const char *name)
{
	static const struct {
		enum hazard hazard;
		const char *names;
	} lists[] = {
		{ HAZARD_UNWINDS,
		  "_Unwind_* __cxa_throw __cxa_rethrow __cxa_begin_catch __gxx_personality_v0 "
		  "__gcc_personality_v0 _ZSt17rethrow_exception* pthread_exit pthread_cancel "
		  "thrd_exit backtrace unw_* " ARCH_LIBUNWIND },
		/* These can jump back into a call, as coroutines do. __longjmp_chk refuses to. */
		{ HAZARD_UNWINDS, "longjmp _longjmp siglongjmp" },
		/* On a higher alternate stack the kernel takes the calls below for dead. */
		{ HAZARD_SWITCHES, "swapcontext setcontext makecontext sigaltstack jump_fcontext" },
		{ HAZARD_SECCOMP, "seccomp_load seccomp" },
		{ HAZARD_LOADS, "dlopen dlmopen" },
		{ HAZARD_FORKS, "fork _Fork __fork daemon forkpty clone" },
		{ HAZARD_SPAWNS, "vfork system popen posix_spawn posix_spawnp" },
		{ HAZARD_SYSCALLS, "syscall" },
		{ HAZARD_EXECS,
		  "execl execle execlp execv execve execveat execvp execvpe fexecve" },
	};
	uint32_t found = 0;

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++)
		if (listed(lists[i].names, name))
			found |= lists[i].hazard;
	return found;
}
