#include "ctl/foreground.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/text.h"
#include "capture/handles.h"
#include "capture/program.h"
#include "ctl/child.h"
#include "ctl/command.h"
#include "ctl/exporting.h"
#include "ctl/output.h"
#include "ctl/terminal/terminal.h"
#include "target/resolve.h"

#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>

#define DEFAULT_OUTPUT "tracectl.trace"
/* One key press can reach us twice, as under sudo. */
#define INSIST_AFTER_NS NS_PER_SEC

struct foreground {
	struct capture_options options;
	char *options_text;
	struct capture_handles handles;
	struct capture_request request;
	struct snapshot_series snapshots;
	struct capture *capture;
	struct child child;
	const struct notifier *notifier;
	struct foreground_slices slices;
	int signals;
	char *temporary_folder, *trace_path;
	uint64_t interrupted_ns;
	bool ended;
	bool leave_child; /* we alone were told to go */
	bool failed;
	struct error reason;
};

static void remove_folder(const char *path)
{
	CLEANUP(closedirp) DIR *dir = opendir(path);

	for (struct dirent *entry; dir && (entry = readdir(dir));)
		unlinkat(dirfd(dir), entry->d_name, 0);
	rmdir(path);
}

static void foreground_free(struct foreground *foreground)
{
	if (foreground->capture)
		capture_free(foreground->capture);
	if (foreground->temporary_folder)
		remove_folder(foreground->temporary_folder);
	child_clear(&foreground->child);
	handles_close(&foreground->handles);
	capture_options_clear(&foreground->options);
	closep(&foreground->signals);
	free(foreground->options_text);
	free(foreground->temporary_folder);
	free(foreground->trace_path);
	free(foreground);
}

static bool names_target(const setting_list *settings)
{
	vec_foreach(setting, settings)
		if (setting->spec->group == OPTIONS_TARGET)
			return true;
	return false;
}

static int resolve_options(struct foreground *foreground, const struct foreground_plan *plan)
{
	static const char *const need_a_file[] = { "rotate", "trigger", "no-file-flush" };
	const struct operands *operands = plan->operands;
	struct error error;

	if (operands->count)
		return usage_error(plan->name, "to run '%s', put -- before it", operands->words[0]);
	if (operands->rest && !operands->rest_count)
		return usage_error(plan->name, "no command follows --");
	if (!operands->rest && !names_target(plan->settings))
		return usage_error(plan->name, "no target: give -- COMMAND, --pid, --container, "
					       "--pod, --cgroup, --unit or --all");
	for (size_t i = 0; plan->temporary && i < ARRAY_SIZE(need_a_file); i++)
		if (settings_find(plan->settings, need_a_file[i]))
			return usage_error(plan->name, "--%s is of no use where no trace is kept",
					   need_a_file[i]);
	if (settings_resolve(plan->settings, operands->rest, &foreground->options, &error) < 0)
		return usage_error(plan->name, "%s", error.text);
	if (plan->slices.interval_ns) {
		foreground->slices = plan->slices;
		foreground->options.rotate_ns = plan->slices.interval_ns;
		foreground->options.flush.sync = SYNC_NEVER;
	}
	foreground->options_text = settings_text(plan->settings);
	if (plan->format)
		return export_check_format(plan->format, foreground->options.modes,
					   foreground->options.output);
	return output_check_trace(plan->name, foreground->options.output);
}

static int open_output(struct foreground *foreground, bool temporary, struct error *error)
{
	const char *parent = getenv("TMPDIR") ?: "/tmp";
	AUTO_FREE char *folder = xasprintf("%s/tracectl-XXXXXX", parent);

	if (!temporary) {
		foreground->trace_path = xstrdup(foreground->options.output ?: DEFAULT_OUTPUT);
	} else if (mkdtemp(folder)) {
		foreground->trace_path = xasprintf("%s/" DEFAULT_OUTPUT, folder);
		foreground->temporary_folder = TAKE(folder);
	} else {
		return error_set(error, errno, "cannot make a folder in %s: %m; set TMPDIR",
				 parent);
	}
	return handles_open_output(&foreground->handles, foreground->trace_path, error);
}

static int open_command(struct foreground *foreground, char **argv, struct error *error)
{
	int r = child_fork(&foreground->child, argv, error);

	if (r == 0)
		r = target_open_pid(foreground->child.pid, error);
	if (r < 0)
		return r;
	vec_push(&foreground->handles.pids, (struct target_pid){ foreground->child.pid, r });
	return 0;
}

static int take_signals(struct foreground *foreground, struct error *error)
{
	struct sigaction hangup;
	sigset_t set;

	sigemptyset(&set);
	sigaddset(&set, SIGINT);
	sigaddset(&set, SIGTERM);
	sigaddset(&set, SIGUSR2);
	sigaddset(&set, SIGCHLD);
	/* A blocked signal arrives even if it is ignored, which would undo nohup. */
	if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN)
		sigaddset(&set, SIGHUP);
	sigprocmask(SIG_BLOCK, &set, NULL);
	foreground->signals = signalfd(-1, &set, SFD_CLOEXEC | SFD_NONBLOCK);
	return foreground->signals < 0 ? error_set(error, errno, "cannot take signals: %m") : 0;
}

static int launch(struct foreground *foreground, const struct foreground_plan *plan,
		  struct error *error)
{
	struct capture_request *request = &foreground->request;
	int r = plan->operands->rest ? open_command(foreground, plan->operands->rest, error) : 0;

	if (r < 0)
		return r;
	program_prepare_for_captures();
	r = take_signals(foreground, error);
	if (r == 0)
		r = handles_open_target(&foreground->handles, &foreground->options, NULL, error);
	if (r == 0)
		r = open_output(foreground, plan->temporary, error);
	if (r < 0)
		return r;
	request->name = plan->name;
	request->snapshots = &foreground->snapshots;
	request->options_text = foreground->options_text;
	handles_fill_request(&foreground->handles, &foreground->options, request);
	if (!foreground->options.delay_ns)
		request->target.command_path = foreground->child.path;
	return capture_start(request, &foreground->capture, error);
}

int foreground_start(const struct foreground_plan *plan, struct foreground **out)
{
	struct foreground *foreground = xcalloc(1, sizeof(*foreground));
	struct error error;
	int status;

	foreground->handles = HANDLES_EMPTY;
	foreground->signals = -1;
	foreground->notifier = plan->notifier ?: &warning_printer;
	status = resolve_options(foreground, plan);
	if (status == EXIT_SUCCESS && launch(foreground, plan, &error) < 0)
		status = print_error("%s", error.text);
	if (status == EXIT_SUCCESS)
		*out = foreground;
	else
		foreground_free(foreground);
	return status;
}

static void on_state(struct foreground *foreground, enum capture_state state)
{
	struct child *child = &foreground->child;
	bool ready = state == CAPTURE_ACTIVE || state == CAPTURE_DELAYED;

	if (ready && child->pid && !child->released && !foreground->interrupted_ns &&
	    child_release(child, &foreground->reason) < 0) {
		foreground->failed = true;
		capture_stop(foreground->capture);
	}
	if (state == CAPTURE_FAILED && !foreground->failed) {
		struct capture_status status;

		capture_get_status(foreground->capture, &status);
		foreground->reason = status.reason;
		foreground->failed = true;
	}
	foreground->ended = capture_state_ended(state);
}

/* Spelled as the user spelled the output. */
static char *sibling_path(const char *path, const char *name)
{
	return xasprintf("%.*s%s", (int)(path_base(path) - path), path, name);
}

static void on_file(struct foreground *foreground, const char *name)
{
	AUTO_FREE char *path = sibling_path(foreground->trace_path, name);
	AUTO_FREE char *shown = text_escape(path);

	if (handles_is_snapshot(&foreground->handles, name)) {
		status_line_clear();
		fprintf(stderr, "Wrote the snapshot %s\n", shown);
	} else if (!foreground->slices.take && capture_rotates(&foreground->options)) {
		free(foreground->trace_path);
		foreground->trace_path = TAKE(path);
	}
}

static void on_slice(const struct foreground *foreground, const char *name)
{
	AUTO_FREE char *path = sibling_path(foreground->trace_path, name);

	foreground->slices.take(foreground->slices.context, path);
}

static void read_messages(struct foreground *foreground)
{
	struct capture_message message;

	while (capture_next_message(foreground->capture, &message)) {
		if (message.kind == CAPTURE_STATE_CHANGED)
			on_state(foreground, message.state);
		else if (message.kind == CAPTURE_FILE_READABLE && foreground->slices.take)
			on_slice(foreground, message.text.text);
		else if (message.kind == CAPTURE_FILE_DONE)
			on_file(foreground, message.text.text);
		else if (message.kind == CAPTURE_WARNING || message.result < 0)
			notify(foreground->notifier, "%s", message.text.text);
	}
}

/*
 * The terminal signals the command too, which then decides for itself whether to end. A signal from
 * kill(2) may be meant for us alone, and we never signal the command: we leave it running.
 */
static void on_interrupt(struct foreground *foreground, const struct signalfd_siginfo *signal)
{
	if (signal->ssi_code != SI_KERNEL)
		foreground->leave_child = true;
	if (!foreground->interrupted_ns)
		foreground->interrupted_ns = clock_now();
	if (foreground->ended)
		return;
	if (clock_now() - foreground->interrupted_ns > INSIST_AFTER_NS)
		quick_exit(
			print_error("interrupted again; %s lacks its end", foreground->trace_path));
	capture_stop(foreground->capture);
}

static void read_signals(struct foreground *foreground)
{
	struct signalfd_siginfo signal;

	while (read(foreground->signals, &signal, sizeof(signal)) == sizeof(signal)) {
		if (signal.ssi_signo == SIGCHLD)
			continue;
		if (signal.ssi_signo != SIGUSR2)
			on_interrupt(foreground, &signal);
		else if (!foreground->ended && !foreground->temporary_folder)
			capture_act(foreground->capture, CAPTURE_SNAPSHOT, -1, NULL, NULL);
	}
}

bool foreground_wait(struct foreground *foreground, int fd, int timeout_ms)
{
	struct pollfd watched[] = {
		{ .fd = foreground->signals, .events = POLLIN },
		{ .fd = capture_fd(foreground->capture), .events = POLLIN },
		{ .fd = fd, .events = POLLIN },
	};

	if (foreground->ended)
		return false;
	poll(watched, ARRAY_SIZE(watched), timeout_ms);
	read_signals(foreground);
	read_messages(foreground);
	return !foreground->ended;
}

void foreground_get_status(struct foreground *foreground, struct capture_status *status)
{
	capture_get_status(foreground->capture, status);
	if (foreground->failed && foreground->ended) {
		status->state = CAPTURE_FAILED;
		status->reason = foreground->reason;
	}
}

const struct capture_options *foreground_options(const struct foreground *foreground)
{
	return &foreground->options;
}

const char *foreground_trace_path(const struct foreground *foreground)
{
	return foreground->trace_path;
}

void foreground_leave_command(struct foreground *foreground)
{
	foreground->leave_child = true;
}

void foreground_keep_trace(struct foreground *foreground)
{
	free(TAKE(foreground->temporary_folder));
}

/* The command is reaped only now, so that its pid is its own for as long as the capture runs. */
static int wait_for_command(struct foreground *foreground)
{
	struct pollfd watched = { .fd = foreground->signals, .events = POLLIN };
	struct child *child = &foreground->child;

	if (!child->released)
		return foreground->failed ? EXIT_FAILURE
					  : print_error("stopped before %s ran", child->path);
	for (child_poll(child); !child->ended && !foreground->leave_child; child_poll(child)) {
		poll(&watched, 1, -1);
		read_signals(foreground);
	}
	if (!child->ended)
		print_warning("%s goes on as pid %d", child->path, child->pid);
	return child->status;
}

int foreground_finish(struct foreground *foreground)
{
	int status = EXIT_SUCCESS;

	capture_stop(foreground->capture);
	while (foreground_wait(foreground, -1, -1))
		continue;
	capture_free(TAKE(foreground->capture));
	if (foreground->failed)
		print_error("%s", foreground->reason.text);
	if (foreground->child.pid)
		status = wait_for_command(foreground);
	if (foreground->failed && status == EXIT_SUCCESS)
		status = EXIT_FAILURE;
	foreground_free(foreground);
	return status;
}
