/* What tracectl and tracectld agree on: names on the bus, and how a capture is described. */
#pragma once

#include "capture/capture.h"

#include <sys/un.h>
#include <systemd/sd-bus.h>

#define DEFAULT_SOCKET "/run/tracectl/tracectld.sock"
#define DEFAULT_STATE_DIR "/var/lib/tracectl"
/* In there, the folder of a user other than root, by uid. */
#define USER_FOLDER_FORMAT "user-%u"

#define BUS_SERVICE "org.tracectl.Daemon1"
#define BUS_INTERFACE BUS_SERVICE
#define BUS_PATH "/org/tracectl/Daemon1"

#define BUS_ERROR_NO_CAPTURE BUS_SERVICE ".NoSuchCapture"

#define CAPTURE_NAME_MAX 40

#define AUTO_MESSAGE CLEANUP(sd_bus_message_unrefp)

/* A name also names files, where dots part it from what follows. */
int capture_name_check(const char *name, struct error *error);

int socket_address(const char *path, struct sockaddr_un *address, struct error *error);

/* sd-bus refuses all but UTF-8 without noncharacters, and a path can hold anything. Allocates. */
char *bus_text(const char *text);

/* One a{sv} on the bus. The texts are borrowed, when it is read from the message. */
struct capture_info {
	const char *name;
	const char *id;	       /* unique on the host: the name, after "UID/" unless it is root's */
	const char *options;   /* as flags */
	const char *output;    /* absolute */
	const char *last_file; /* the newest complete file, or "" */
	uint32_t uid, modes;
	bool configured;
	struct capture_status status;
	VEC(const char *) warnings; /* the newest few */
};

int capture_info_append(sd_bus_message *message, const struct capture_info *info);

/* Returns 0 at the end of an array of them. Clear `info` afterwards, whatever the result. */
int capture_info_read(sd_bus_message *message, struct capture_info *info);
void capture_info_clear(struct capture_info *info);
