/* Keeps Debian's librados busy with its own configuration. It connects to no cluster. */
#include <stdio.h>

int rados_create(void **cluster, const char *id);
int rados_conf_set(void *cluster, const char *option, const char *value);
int rados_conf_get(void *cluster, const char *option, char *value, size_t size);

int main(void)
{
	void *cluster;
	char value[64];

	if (rados_create(&cluster, NULL) < 0)
		return 1;
	puts("ready");
	fflush(stdout);
	for (unsigned int round = 0;; round++) {
		snprintf(value, sizeof(value), "%u", round % 1000);
		if (rados_conf_set(cluster, "client_mount_timeout", value) < 0 ||
		    rados_conf_get(cluster, "client_mount_timeout", value, sizeof(value)) < 0)
			return 1;
	}
}
