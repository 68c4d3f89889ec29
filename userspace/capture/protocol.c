#include "capture/protocol.h"

#include "base/text.h"

#include <ctype.h>
#include <sys/socket.h>

#define FIELD(key, type, member)                                 \
	{                                                        \
		key, type, offsetof(struct capture_info, member) \
	}

/* Those that the bus carries just as they lie in the struct. */
static const struct field {
	const char *key, *type;
	size_t offset;
} fields[] = {
	FIELD("name", "s", name),
	FIELD("id", "s", id),
	FIELD("options", "s", options),
	FIELD("output", "s", output),
	FIELD("last_file", "s", last_file),
	FIELD("uid", "u", uid),
	FIELD("processes", "u", status.processes),
	FIELD("duration_ns", "t", status.active_ns),
	FIELD("bytes", "t", status.bytes),
	FIELD("recorded", "t", status.counts.recorded),
	FIELD("lost", "t", status.counts.lost),
	FIELD("untimed", "t", status.counts.untimed),
	FIELD("filtered", "t", status.counts.filtered),
	FIELD("overwritten", "t", status.counts.overwritten),
	FIELD("gaps", "t", status.gaps),
	FIELD("whole_stacks", "t", status.counts.whole_stacks),
	FIELD("partial_stacks", "t", status.counts.partial_stacks),
};

int capture_name_check(const char *name, struct error *error)
{
	size_t length = 0;

	while (isalnum((uint8_t)name[length]) ||
	       (length && (name[length] == '-' || name[length] == '_')))
		length++;
	if (length && !name[length] && length <= CAPTURE_NAME_MAX)
		return 0;
	return error_set(error, EINVAL,
			 "'%.80s' cannot name a capture: use up to %d letters, digits, - and _, "
			 "beginning with a letter or digit",
			 name, CAPTURE_NAME_MAX);
}

int socket_address(const char *path, struct sockaddr_un *address, struct error *error)
{
	*address = (struct sockaddr_un){ .sun_family = AF_UNIX };
	if (!*path || strlen(path) >= sizeof(address->sun_path))
		return error_set(error, ENAMETOOLONG,
				 "'%s' cannot be a socket: its path must have 1 to %zu bytes", path,
				 sizeof(address->sun_path) - 1);
	memcpy(address->sun_path, path, strlen(path) + 1);
	return 0;
}

char *bus_text(const char *text)
{
	char *escaped = text_escape(text);
	size_t length;

	for (char *at = escaped; *at; at += MAX(length, 1)) {
		uint32_t point = 0;

		length = utf8_decode(at, &point);
		if ((point >= 0xfdd0 && point <= 0xfdef) || (point & 0xfffe) == 0xfffe)
			memset(at, '?', length);
	}
	return escaped;
}

static int append_text(sd_bus_message *message, const char *key, const char *text)
{
	AUTO_FREE char *escaped = bus_text(text);

	return sd_bus_message_append(message, "{sv}", key, "s", escaped);
}

static int append_field(sd_bus_message *message, const struct field *field,
			const struct capture_info *info)
{
	const void *value = (const char *)info + field->offset;

	if (field->type[0] == 's')
		return append_text(message, field->key, *(const char *const *)value);
	if (field->type[0] == 'u')
		return sd_bus_message_append(message, "{sv}", field->key, "u",
					     *(const uint32_t *)value);
	return sd_bus_message_append(message, "{sv}", field->key, "t", *(const uint64_t *)value);
}

static int append_list(sd_bus_message *message, const char *key, const char *const *texts,
		       size_t count)
{
	int r = sd_bus_message_open_container(message, 'e', "sv");

	if (r >= 0)
		r = sd_bus_message_append(message, "s", key);
	if (r >= 0)
		r = sd_bus_message_open_container(message, 'v', "as");
	if (r >= 0)
		r = sd_bus_message_open_container(message, 'a', "s");
	for (size_t i = 0; r >= 0 && i < count; i++) {
		AUTO_FREE char *text = bus_text(texts[i]);

		r = sd_bus_message_append(message, "s", text);
	}
	for (int depth = 3; r >= 0 && depth; depth--)
		r = sd_bus_message_close_container(message);
	return r;
}

int capture_info_append(sd_bus_message *message, const struct capture_info *info)
{
	const char *modes[MODE_COUNT];
	size_t mode_count = 0;
	int r = sd_bus_message_open_container(message, 'a', "{sv}");

	for (int mode = 0; mode < MODE_COUNT; mode++)
		if (info->modes & MODE_BIT(mode))
			modes[mode_count++] = mode_name(mode);
	for (size_t i = 0; r >= 0 && i < ARRAY_SIZE(fields); i++)
		r = append_field(message, &fields[i], info);
	if (r >= 0)
		r = append_text(message, "state", capture_state_name(info->status.state));
	if (r >= 0)
		r = append_text(message, "reason", info->status.reason.text);
	if (r >= 0)
		r = sd_bus_message_append(message, "{sv}", "configured", "b", info->configured);
	if (r >= 0)
		r = append_list(message, "modes", modes, mode_count);
	if (r >= 0)
		r = append_list(message, "warnings", info->warnings.items, info->warnings.count);
	return r < 0 ? r : sd_bus_message_close_container(message);
}

static int read_list(sd_bus_message *message, const char *key, struct capture_info *info)
{
	const char *text;
	int r = sd_bus_message_enter_container(message, 'v', "as");

	if (r >= 0)
		r = sd_bus_message_enter_container(message, 'a', "s");
	while (r >= 0 && (r = sd_bus_message_read(message, "s", &text)) > 0) {
		if (streq(key, "warnings"))
			vec_push(&info->warnings, text);
		else if (mode_from_name(text) >= 0)
			info->modes |= MODE_BIT(mode_from_name(text));
	}
	for (int depth = 2; r >= 0 && depth; depth--)
		r = sd_bus_message_exit_container(message);
	return r;
}

/* Keys that a newer daemon adds are skipped. */
static int read_value(sd_bus_message *message, const char *key, struct capture_info *info)
{
	const char *text = "";
	int r, on = 0;

	for (const struct field *field = fields; field < fields + ARRAY_SIZE(fields); field++)
		if (streq(key, field->key))
			return sd_bus_message_read(message, "v", field->type,
						   (char *)info + field->offset);
	if (streq(key, "modes") || streq(key, "warnings"))
		return read_list(message, key, info);
	if (streq(key, "configured")) {
		r = sd_bus_message_read(message, "v", "b", &on);
		info->configured = on;
	} else if (streq(key, "reason")) {
		r = sd_bus_message_read(message, "v", "s", &text);
		error_format(&info->status.reason, "%s", text);
	} else if (streq(key, "state")) {
		r = sd_bus_message_read(message, "v", "s", &text);
		for (int state = 0; state <= CAPTURE_FAILED; state++)
			if (streq(text, capture_state_name(state)))
				info->status.state = state;
	} else {
		r = sd_bus_message_skip(message, "v");
	}
	return r;
}

int capture_info_read(sd_bus_message *message, struct capture_info *info)
{
	int r = sd_bus_message_enter_container(message, 'a', "{sv}");

	*info = (struct capture_info){
		.name = "", .id = "", .options = "", .output = "", .last_file = ""
	};
	if (r <= 0)
		return r;
	while ((r = sd_bus_message_enter_container(message, 'e', "sv")) > 0) {
		const char *key;

		r = sd_bus_message_read(message, "s", &key);
		if (r >= 0)
			r = read_value(message, key, info);
		if (r >= 0)
			r = sd_bus_message_exit_container(message);
		if (r < 0)
			return r;
	}
	if (r == 0)
		r = sd_bus_message_exit_container(message);
	return r < 0 ? r : 1;
}

void capture_info_clear(struct capture_info *info)
{
	vec_free(&info->warnings);
}
