/* tracectld: reads its arguments and configuration, and runs the loop until it is told to leave. */
#include "capture/program.h"
#include "daemon/bus/listener.h"
#include "daemon/bus/methods.h"
#include "daemon/bus/server.h"
#include "daemon/captures/housekeeping.h"
#include "daemon/captures/manager.h"
#include "daemon/config/push_warnings.h"
#include "daemon/log.h"

#include <getopt.h>
#include <malloc.h>
#include <systemd/sd-daemon.h>

#define EXIT_USAGE 2
#define KEEP_GOING (-1)
#define LARGE_ALLOCATION (128 << 10)

struct daemon {
	const char *socket_path, *state_path, *config_path;
	bool check_config;
	sd_event *loop;
	struct listener listener;
	struct manager *manager;
	struct server *server;
};

static const char usage[] =
	"Usage: tracectld [OPTIONS]\n\n"
	"Runs captures for 'tracectl start' and for its configuration. It stays in the "
	"foreground.\n"
	"SIGHUP reloads the configuration; SIGTERM completes every capture and ends it.\n\n"
	"Options:\n"
	"      --socket PATH    Where to listen (default: " DEFAULT_SOCKET ")\n"
	"      --state-dir DIR  Where traces go (default: " DEFAULT_STATE_DIR ")\n"
	"      --config FILE    The configuration (default: " DEFAULT_CONFIG ")\n"
	"      --check-config   Print the configuration as it is understood, or its first error\n"
	"      --version        Print the version\n";

static int parse_arguments(struct daemon *daemon, int argc, char **argv)
{
	static const struct option options[] = {
		{ "socket", required_argument, NULL, 's' },
		{ "state-dir", required_argument, NULL, 'd' },
		{ "config", required_argument, NULL, 'c' },
		{ "check-config", no_argument, NULL, 'k' },
		{ "help", no_argument, NULL, 'h' },
		{ "version", no_argument, NULL, 'V' },
		{ 0 },
	};

	opterr = 0;
	for (int option; (option = getopt_long(argc, argv, ":hV", options, NULL)) != -1;) {
		switch (option) {
		case 's':
			daemon->socket_path = optarg;
			break;
		case 'd':
			daemon->state_path = optarg;
			break;
		case 'c':
			daemon->config_path = optarg;
			break;
		case 'k':
			daemon->check_config = true;
			break;
		case 'h':
		case 'V':
			fputs(option == 'h' ? usage : "tracectld " TRACECTL_VERSION "\n", stdout);
			return EXIT_SUCCESS;
		default:
			log_error("%s '%s'; see 'tracectld --help'",
				  option == ':' ? "a value must follow" : "unknown option",
				  argv[optind - 1]);
			return EXIT_USAGE;
		}
	}
	if (optind == argc)
		return KEEP_GOING;
	log_error("unexpected '%s'; see 'tracectld --help'", argv[optind]);
	return EXIT_USAGE;
}

static int load_config(const struct daemon *daemon, struct config *config, struct error *error)
{
	int r = config_load(daemon->config_path ?: DEFAULT_CONFIG, !daemon->config_path, config,
			    error);

	if (r == 0) {
		config_warn(config, &log_notifier);
		push_warn(config, &log_notifier);
	}
	return r;
}

static int on_reload(UNUSED sd_event_source *source, UNUSED const struct signalfd_siginfo *signal,
		     void *userdata)
{
	const struct log_fields fields = { .event = "reload" };
	struct daemon *daemon = userdata;
	struct config config;
	struct error error;

	if (daemon->manager->leaving)
		return 0;
	sd_notify(false, "RELOADING=1");
	if (load_config(daemon, &config, &error) < 0) {
		housekeeping_reload_failed(daemon->manager->housekeeping);
		log_line(LOG_ERR, &fields, "cannot reload, so the old configuration stays: %s",
			 error.text);
	} else {
		manager_reconfigure(daemon->manager, &config);
		log_line(LOG_INFO, &fields, "reloaded the configuration");
	}
	sd_notify(false, "READY=1");
	return 0;
}

static int on_terminate(UNUSED sd_event_source *source,
			UNUSED const struct signalfd_siginfo *signal, void *userdata)
{
	struct daemon *daemon = userdata;

	sd_notify(false, "STOPPING=1");
	manager_leave(daemon->manager);
	return 0;
}

static int open_loop(struct daemon *daemon, struct error *error)
{
	sigset_t signals;
	int r;

	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigaddset(&signals, SIGHUP);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	r = sd_event_new(&daemon->loop);
	if (r >= 0)
		r = sd_event_add_signal(daemon->loop, NULL, SIGTERM, on_terminate, daemon);
	if (r >= 0)
		r = sd_event_add_signal(daemon->loop, NULL, SIGINT, on_terminate, daemon);
	if (r >= 0)
		r = sd_event_add_signal(daemon->loop, NULL, SIGHUP, on_reload, daemon);
	if (r >= 0)
		r = sd_event_set_watchdog(daemon->loop, true);
	return r < 0 ? error_set(error, r, "cannot set up the loop: %m") : 0;
}

static int serve(struct daemon *daemon, struct config *config, struct error *error)
{
	int r = open_loop(daemon, error);

	program_prepare_for_captures();
	/* Fixed, since glibc would raise it, and then keep the large tables of ended captures. */
	mallopt(M_MMAP_THRESHOLD, LARGE_ALLOCATION);
	if (r == 0)
		r = listener_open(&daemon->listener, daemon->socket_path, error);
	if (r == 0)
		r = manager_new(daemon->loop, daemon->state_path, config, &daemon->manager, error);
	if (r == 0)
		r = server_new(daemon->loop, daemon->listener.fd, daemon_vtable, daemon->manager,
			       &daemon->server, error);
	if (r < 0)
		return r;
	log_info("version " TRACECTL_VERSION " listens on %s",
		 daemon->listener.own_path ?: "the socket from systemd");
	sd_notify(false, "READY=1");
	r = sd_event_loop(daemon->loop);
	if (r >= 0 && daemon->manager->wants_restart)
		return error_set(error, ESTALE,
				 "leaving, for systemd to make the state folder anew");
	return r < 0 ? error_set(error, r, "the loop failed: %m") : 0;
}

int main(int argc, char **argv)
{
	struct daemon daemon = { .socket_path = DEFAULT_SOCKET,
				 .state_path = DEFAULT_STATE_DIR,
				 .listener.fd = -1 };
	CLEANUP(config_clear) struct config config = { 0 };
	int status = parse_arguments(&daemon, argc, argv), r;
	struct error error;

	if (status != KEEP_GOING)
		return status;
	r = load_config(&daemon, &config, &error);
	if (r == 0 && daemon.check_config)
		config_print(&config, stdout);
	else if (r == 0)
		r = serve(&daemon, &config, &error);
	if (r < 0)
		log_error("%s", error.text);
	server_free(daemon.server);
	manager_free(daemon.manager);
	listener_close(&daemon.listener);
	sd_event_unref(daemon.loop);
	return r < 0 ? EXIT_FAILURE : EXIT_SUCCESS;
}
