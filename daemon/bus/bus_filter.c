#include "daemon/bus/bus_filter.h"

#include "capture/protocol.h"

#include <endian.h>
#include <sys/socket.h>

/* Small enough that sd-bus's answers always fit the socket, and so it never lags behind us. */
#define GREETING_MAX 256
#define FDS_MAX 253 /* the kernel's SCM_MAX_FD */
#define FIELD_ALIGN 8
#define FIELD_HEAD 4 /* its code, and the signature of its one type */

/* From the D-Bus specification. */
struct wire_header {
	uint8_t endian, type, flags, version;
	uint32_t body_size, serial, fields_size;
};

enum wire_field {
	WIRE_PATH = 1,
	WIRE_INTERFACE = 2,
	WIRE_MEMBER = 3,
	WIRE_DESTINATION = 6,
	WIRE_SIGNATURE = 8,
	WIRE_FDS = 9,
};

#define REQUIRED_FIELDS \
	(1u << WIRE_PATH | 1u << WIRE_MEMBER | 1u << WIRE_SIGNATURE | 1u << WIRE_FDS)

/* The header fields that Start and Snapshot can have. */
static const struct known_field {
	enum wire_field code;
	char type;
	const char *text;
} known_fields[] = {
	{ WIRE_PATH, 'o', BUS_PATH },		{ WIRE_INTERFACE, 's', BUS_INTERFACE },
	{ WIRE_DESTINATION, 's', BUS_SERVICE }, { WIRE_MEMBER, 's', "Start" },
	{ WIRE_SIGNATURE, 'g', "sa(ss)ahah" },	{ WIRE_MEMBER, 's', "Snapshot" },
	{ WIRE_SIGNATURE, 'g', "shs" },		{ WIRE_FDS, 'u', NULL },
};

union fd_control {
	struct cmsghdr header;
	char space[CMSG_SPACE(FDS_MAX * sizeof(int))];
};

/* The field's length if it lies at `at`, byte for byte and with its padding, or else 0. */
static size_t match_field(const struct known_field *field, uint32_t fd_count, const uint8_t *at,
			  size_t room)
{
	uint8_t expected[64] = { field->code, 1, field->type };
	uint32_t number = htole32(field->text ? strlen(field->text) : fd_count);
	size_t length = FIELD_HEAD + (field->type == 'g' ? 1 : sizeof(number));

	memcpy(expected + FIELD_HEAD, &number, length - FIELD_HEAD);
	if (field->text) {
		memcpy(expected + length, field->text, strlen(field->text) + 1);
		length += strlen(field->text) + 1;
	}
	return length <= room && memcmp(at, expected, roundup(length, FIELD_ALIGN)) == 0 ? length
											 : 0;
}

static bool may_carry_fds(const struct bus_filter *filter)
{
	const uint8_t *fields = filter->data.items + sizeof(struct wire_header);
	struct wire_header header;
	size_t size, length = 0;
	uint32_t seen = 0;

	memcpy(&header, filter->data.items, sizeof(header));
	if (header.endian != 'l' || header.type != SD_BUS_MESSAGE_METHOD_CALL || !header.serial ||
	    !header.body_size)
		return false;
	size = le32toh(header.fields_size);
	for (size_t at = 0; at < size; at += roundup(length, FIELD_ALIGN)) {
		length = 0;
		for (size_t i = 0; !length && i < ARRAY_SIZE(known_fields); i++)
			length = match_field(&known_fields[i], filter->fds.count, fields + at,
					     size - at);
		if (!length || (seen & 1u << fields[at]))
			return false;
		seen |= 1u << fields[at];
		if (at + length < size && at + roundup(length, FIELD_ALIGN) >= size)
			return false;
	}
	return (seen & REQUIRED_FIELDS) == REQUIRED_FIELDS;
}

/* How many bytes are sure to belong to this message still. */
static ssize_t message_lacks(const struct bus_filter *filter)
{
	struct wire_header header;
	uint64_t fields, body;

	if (filter->data.count < sizeof(header))
		return sizeof(header) - filter->data.count;
	memcpy(&header, filter->data.items, sizeof(header));
	fields = header.endian == 'l' ? le32toh(header.fields_size) : be32toh(header.fields_size);
	body = header.endian == 'l' ? le32toh(header.body_size) : be32toh(header.body_size);
	fields = roundup(fields, FIELD_ALIGN);
	if ((header.endian != 'l' && header.endian != 'B') || header.version != 1 || !fields ||
	    sizeof(header) + fields + body > BUS_FILTER_MAX_MESSAGE)
		return -EBADMSG;
	return sizeof(header) + fields + body - filter->data.count;
}

static ssize_t line_lacks(const struct bus_filter *filter)
{
	size_t count = filter->data.count;

	if (filter->fds.count || filter->greeting_bytes + count > GREETING_MAX)
		return -EBADMSG;
	return count < 2 || memcmp(filter->data.items + count - 2, "\r\n", 2) != 0;
}

static void take_fds(struct bus_filter *filter, struct msghdr *message)
{
	for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part;
	     part = CMSG_NXTHDR(message, part)) {
		size_t before = filter->fds.count, size = part->cmsg_len - CMSG_LEN(0);

		if (part->cmsg_level != SOL_SOCKET || part->cmsg_type != SCM_RIGHTS || !size)
			continue;
		vec_extend(&filter->fds, before + size / sizeof(int));
		memcpy(filter->fds.items + before, CMSG_DATA(part), size);
	}
}

/* Reads no further than `size`, so that the descriptors which come are this message's own. */
static int receive(struct bus_filter *filter, int client, size_t size)
{
	union fd_control control;
	struct iovec part = { .iov_len = size };
	struct msghdr message = { .msg_iov = &part,
				  .msg_iovlen = 1,
				  .msg_control = &control,
				  .msg_controllen = sizeof(control) };
	ssize_t count;

	vec_reserve(&filter->data, filter->data.count + size);
	part.iov_base = filter->data.items + filter->data.count;
	count = recvmsg(client, &message, MSG_DONTWAIT | MSG_CMSG_CLOEXEC);
	if (count < 0)
		return negative_errno(errno);
	filter->data.count += count;
	take_fds(filter, &message);
	if (filter->fds.count > FDS_MAX || (message.msg_flags & MSG_CTRUNC))
		return -EMFILE;
	return count ? 0 : -ECONNRESET;
}

int bus_filter_read(struct bus_filter *filter, int client, bool greeting)
{
	ssize_t lacking;

	while ((lacking = greeting ? line_lacks(filter) : message_lacks(filter)) > 0) {
		int r = receive(filter, client, lacking);

		if (r < 0)
			return r == -EAGAIN ? 0 : r;
	}
	if (lacking < 0 || (filter->fds.count && !may_carry_fds(filter)))
		return -EBADMSG;
	if (greeting)
		filter->greeting_bytes += filter->data.count;
	return 1;
}

int bus_filter_pass(struct bus_filter *filter, int to)
{
	struct iovec part = { filter->data.items + filter->passed,
			      filter->data.count - filter->passed };
	struct msghdr message = { .msg_iov = &part, .msg_iovlen = 1 };
	size_t size = filter->fds.count * sizeof(int);
	union fd_control control = { 0 };
	ssize_t count;

	if (size && !filter->passed) {
		control.header = (struct cmsghdr){ .cmsg_len = CMSG_LEN(size),
						   .cmsg_level = SOL_SOCKET,
						   .cmsg_type = SCM_RIGHTS };
		memcpy(control.space + CMSG_LEN(0), filter->fds.items, size);
		message.msg_control = &control;
		message.msg_controllen = CMSG_SPACE(size);
	}
	count = sendmsg(to, &message, MSG_DONTWAIT | MSG_NOSIGNAL);
	if (count < 0)
		return negative_errno(errno);
	filter->passed += count;
	if (filter->passed < filter->data.count)
		return 1;
	bus_filter_clear(filter);
	return 0;
}

void bus_filter_clear(struct bus_filter *filter)
{
	vec_foreach(fd, &filter->fds)
		close(*fd);
	vec_free(&filter->fds);
	vec_free(&filter->data);
	filter->passed = 0;
}
