/* Bus messages that come with a descriptor: sd-bus must not drop one that the filter lets through.
 */
#include "tests/fuzz/fuzz.h"

#include "base/cleanup.h"
#include "base/macros.h"
#include "daemon/bus/bus_filter.h"

#include <assert.h>
#include <fcntl.h>
#include <sys/socket.h>
#include <systemd/sd-bus.h>

#define INPUT_MAX 65536 /* fits a socket's buffer */

static void send_with_descriptor(int to, const uint8_t *data, size_t size)
{
	struct bus_filter sender = { 0 };

	vec_extend(&sender.data, size);
	memcpy(sender.data.items, data, size);
	vec_push(&sender.fds, open("/dev/null", O_RDONLY | O_CLOEXEC));
	bus_filter_pass(&sender, to);
	bus_filter_clear(&sender);
}

static int count_message(UNUSED sd_bus_message *message, void *count, UNUSED sd_bus_error *error)
{
	++*(int *)count;
	return 1;
}

static void run_bus(sd_bus *bus)
{
	while (sd_bus_process(bus, NULL) > 0)
		continue;
}

static int messages_seen_by_sd_bus(struct bus_filter *filter)
{
	static const char greeting[] = "\0AUTH ANONYMOUS 74\r\nNEGOTIATE_UNIX_FD\r\nBEGIN\r\n";
	CLEANUP(sd_bus_close_unrefp) sd_bus *bus = NULL;
	int ends[2], count = 0;

	if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0 || sd_bus_new(&bus) < 0)
		abort();
	sd_bus_set_fd(bus, ends[0], ends[0]);
	sd_bus_set_server(bus, true, SD_ID128_ALLF);
	sd_bus_set_anonymous(bus, true);
	sd_bus_add_filter(bus, NULL, count_message, &count);
	sd_bus_start(bus);
	send(ends[1], greeting, sizeof(greeting) - 1, 0);
	run_bus(bus);
	bus_filter_pass(filter, ends[1]);
	run_bus(bus);
	close(ends[1]);
	return count;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	CLEANUP(bus_filter_clear) struct bus_filter filter = { 0 };
	int ends[2];

	if (!size || size > INPUT_MAX || socketpair(AF_UNIX, SOCK_STREAM, 0, ends) < 0)
		return 0;
	send_with_descriptor(ends[1], data, size);
	if (bus_filter_read(&filter, ends[0], false) > 0) {
		int seen = messages_seen_by_sd_bus(&filter);

		assert(seen == 1);
	}
	close(ends[0]);
	close(ends[1]);
	return 0;
}
