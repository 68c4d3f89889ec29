#include "analysis/function_roles.h"

#include "base/text.h"

/* clang-format off */
static const char *const lock_names[] = {
	"*pthread_mutex_*lock*", "*pthread_rwlock_*lock*", "__lll_lock_wait*", "__lock", "__lockfile",
	"mtx_lock", "g_mutex_lock*", "malloc_mutex_lock_slow", "absl::*Mutex::*Lock*",
	"*::Mutex*::lock_contended", "*::RwLock*::*_contended", "parking_lot::raw_*::lock_*slow",
	"runtime.lock2", "take_gil", "_PyMutex_Lock*", "LWLockAcquire*", "ObjectMonitor::enter*",
	"ObjectMonitor::Enter*", "*.ReentrantLock*.lock*", "*.ReentrantReadWriteLock*.lock*",
	"ProcSleep", "flock", "lockf", "fcntl_setlk", "locks_lock_inode_wait", "rwsem_down_*_slowpath",
	"__mutex_lock*", NULL
};

static const char *const spin_names[] = {
	"*pthread_spin_lock", "*sched_yield", "s_lock", "perform_spin_delay", "runtime.procyield*",
	"runtime.osyield*", "SpinPause", "ObjectMonitor::TrySpin*", "*spin_loop", "*[sS]pin*[lL]ock*",
	NULL
};

static const char *const scheduler_names[] = {
	"runtime.findRunnable", "runtime.findrunnable", "runtime.schedule", "tokio::runtime::*park*",
	"*.ForkJoinPool.awaitWork", NULL
};

static const char *const sync_names[] = {
	"fsync", "fdatasync", "ksys_sync", "syncfs", "msync", "sync_file_range", "vfs_fsync*", "jbd2_*",
	"balance_dirty_pages*", NULL
};

static const char *const sleep_names[] = {
	"*nanosleep*", "usleep", "__sleep", "pause", "pg_sleep", "java.lang.Thread.sleep*", NULL
};

static const char *const poll_names[] = {
	"*epoll_wait", "*epoll_pwait*", "poll", "__poll", "ppoll", "select", "__select", "pselect*",
	"do_sys_poll", "do_select", "io_cqring_wait", "runtime.netpoll", NULL
};

static const char *const socket_names[] = {
	"recv", "recvfrom", "recvmsg", "send", "sendto", "sendmsg", "accept", "accept4", "connect",
	"__libc_recv*", "__libc_send*", "__libc_accept*", "__libc_connect", "sock_*_iter",
	"sock_recvmsg", "__sys_recv*", "__sys_send*", "__sys_accept*", "__sys_connect", NULL
};

static const char *const pipe_names[] = {
	"*pipe_read", "*pipe_write", "n_tty_read", "n_tty_write", NULL
};

static const char *const child_names[] = {
	"wait3", "wait4", "waitid", "waitpid", "vfork", "do_wait", "*sigsuspend", NULL
};

static const char *const thread_names[] = {
	"*futex*", "*pthread_cond_*wait*", "*pthread_*join*", "pthread_barrier_wait", "*sem_*wait*", NULL
};

static const char *const condition_names[] = { "*pthread_cond_*wait*", NULL };

static const char *const park_names[] = {
	"*Parker::park", "*Parker::park(*", "*PlatformEvent::park*", "*.Unsafe.park", "PGSemaphoreLock",
	"runtime.futexsleep", "parking_lot*", "_PySemaphore_Wait", NULL
};

static const char *const dispatcher_names[] = { "Handle._run", "uv_run", NULL };

/* Where CPython is stripped, these are all that is named above a wait for the GIL. */
static const char *const gil_names[] = {
	"take_gil", "drop_gil", "_PyEval_EvalFrame*", "PyEval_*Thread", "_Py_HandlePending",
	"_PyThreadState_*tach", "PyGILState_Ensure", NULL
};

static const char *const python_lock_names[] = { "PyThread_acquire_lock*", NULL };
/* clang-format on */

uint32_t function_roles(const char *name)
{
	static const char *const *const names[ROLE_COUNT] = {
		lock_names,	 spin_names,   scheduler_names,	 sync_names,  sleep_names,
		poll_names,	 socket_names, pipe_names,	 child_names, thread_names,
		condition_names, park_names,   dispatcher_names, gil_names,   python_lock_names,
	};
	uint32_t roles = 0;

	for (int role = 0; role < ROLE_COUNT; role++)
		roles |= (uint32_t)text_matches_any(names[role], name) << role;
	return roles;
}
