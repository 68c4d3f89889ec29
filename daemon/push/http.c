#include "daemon/push/http.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "base/io.h"
#include "base/text.h"

#include <ctype.h>
#include <curl/curl.h>
#include <dlfcn.h>
#include <fcntl.h>

#define CONNECT_TIMEOUT_S 10L
#define REQUEST_TIMEOUT_S 60L
#define RETRY_AFTER_MAX_S 3600
#define SECRET_SIZE_MAX 16384
#define ANSWER_SIZE_MAX 65536

#define CURL_FUNCTIONS(X) \
	X(easy_init)      \
	X(easy_cleanup)   \
	X(easy_reset)     \
	X(easy_setopt)    \
	X(easy_perform)   \
	X(easy_getinfo)   \
	X(easy_strerror)  \
	X(slist_append)   \
	X(slist_free_all)

struct http_client {
	const struct push_settings *settings;
	const atomic_bool *stopping;
	CURL *handle; /* keeps the connection between requests */
	struct curl_slist *headers;
	char detail[CURL_ERROR_SIZE];
	char answer[ANSWER_SIZE_MAX + 1]; /* the start of the server's */
	size_t answer_size;

#define DECLARE(name) __typeof__(curl_##name) *(name);
	CURL_FUNCTIONS(DECLARE)
};

#define SET(client, option, value) (client)->easy_setopt((client)->handle, CURLOPT_##option, value)

/* It is never unloaded: the TLS library beneath it leaves handlers for the process's exit. */
static bool load_library(struct http_client *client)
{
	void *library = dlopen("libcurl.so.4", RTLD_NOW | RTLD_LOCAL)
				?: dlopen("libcurl-gnutls.so.4", RTLD_NOW | RTLD_LOCAL);
	bool found = library;

#define LOAD(name) found = found && (client->name = dlsym(library, "curl_" #name));
	CURL_FUNCTIONS(LOAD)
	return found;
}

static void add_header(struct http_client *client, const char *name, const char *value)
{
	AUTO_FREE char *line = xasprintf("%s: %s", name, value);

	client->headers = client->slist_append(client->headers, line) ?: client->headers;
}

int http_client_new(const struct push_settings *settings, const atomic_bool *stopping,
		    struct http_client **out, struct error *error)
{
	AUTO_FREE struct http_client *client = xcalloc(1, sizeof(*client));

	if (!load_library(client))
		return error_set(error, ELIBACC,
				 "cannot push without libcurl: %s; install libcurl4", dlerror());
	client->handle = client->easy_init();
	if (!client->handle)
		return error_set(error, ELIBBAD,
				 "cannot push: libcurl does not start; reinstall libcurl4");
	client->settings = settings;
	client->stopping = stopping;
	*out = TAKE(client);
	return 0;
}

void http_client_free(struct http_client *client)
{
	if (!client)
		return;
	client->easy_cleanup(client->handle);
	client->slist_free_all(client->headers);
	free(client);
}

/* A relative name is a credential of the systemd service. */
static int resolve_file(const char *name, char **path, struct error *error)
{
	const char *credentials = secure_getenv("CREDENTIALS_DIRECTORY");

	if (*name != '/' && !credentials)
		return error_set(error, ENOENT,
				 "there is no credential %s; pass it with LoadCredential=, or give "
				 "a full path",
				 name);
	*path = *name == '/' ? xstrdup(name) : xasprintf("%s/%s", credentials, name);
	return 0;
}

/* Without the byte-order mark and the blanks that editors add. */
static int read_secret(const char *name, char **secret, struct error *error)
{
	AUTO_FREE char *path = NULL, *text = NULL;
	const char *start, *end;
	size_t size;
	int r = resolve_file(name, &path, error);

	if (r < 0)
		return r;
	r = read_file_at(AT_FDCWD, path, SECRET_SIZE_MAX, &text, &size);
	if (r < 0)
		return error_set(error, r, "cannot read %s: %m; put the secret there", path);
	start = text_after(text, "\xef\xbb\xbf") ?: text;
	start += strspn(start, " \t\r\n");
	for (end = text + size; end > start && isspace((unsigned char)end[-1]);)
		end--;
	for (const char *c = start; c < end; c++)
		if (iscntrl((unsigned char)*c))
			end = start;
	if (end == start)
		return error_set(error, EINVAL,
				 "%s is not one line of text; put only the secret there", path);
	*secret = xstrndup(start, end - start);
	return 0;
}

static int set_credentials(struct http_client *client, char **secret, struct error *error)
{
	const struct push_settings *settings = client->settings;
	const char *file = settings->token_file ?: settings->password_file;
	int r = file ? read_secret(file, secret, error) : 0;

	if (r < 0 || !file)
		return r;
	if (settings->token_file) {
		SET(client, HTTPAUTH, CURLAUTH_BEARER);
		SET(client, XOAUTH2_BEARER, *secret);
	} else {
		SET(client, HTTPAUTH, CURLAUTH_BASIC);
		SET(client, USERNAME, settings->username);
		SET(client, PASSWORD, *secret);
	}
	return 0;
}

static int set_trust(struct http_client *client, struct error *error)
{
	AUTO_FREE char *path = NULL;
	int r;

	SET(client, SSL_VERIFYPEER, 1L);
	SET(client, SSL_VERIFYHOST, 2L);
	SET(client, SSLVERSION, (long)CURL_SSLVERSION_TLSv1_2);
	if (!client->settings->ca_file)
		return 0;
	r = resolve_file(client->settings->ca_file, &path, error);
	if (r < 0)
		return r;
	SET(client, CAINFO, path);
	SET(client, CAPATH, (char *)NULL);
	return 0;
}

static size_t keep_answer(const char *data, size_t size, size_t count, void *context)
{
	struct http_client *client = context;
	size_t kept = MIN(size * count, ANSWER_SIZE_MAX - client->answer_size);

	memcpy(client->answer + client->answer_size, data, kept);
	client->answer_size += kept;
	return size * count;
}

static int check_stopping(void *context, UNUSED curl_off_t to_receive, UNUSED curl_off_t received,
			  UNUSED curl_off_t to_send, UNUSED curl_off_t sent)
{
	return *((struct http_client *)context)->stopping;
}

static void set_headers(struct http_client *client, const struct http_request *request)
{
	client->slist_free_all(TAKE(client->headers));
	add_header(client, "Content-Type", request->content_type);
	if (request->content_encoding)
		add_header(client, "Content-Encoding", request->content_encoding);
	add_header(client, "Expect", "");
	if (client->settings->tenant)
		add_header(client, "X-Scope-OrgID", client->settings->tenant);
	SET(client, HTTPHEADER, client->headers);
}

/* Redirections are not followed: they would take the profile, or the secret, somewhere else. */
static void set_request(struct http_client *client, const struct http_request *request)
{
	SET(client, URL, request->url);
	SET(client, USERAGENT, "tracectl/" TRACECTL_VERSION);
	SET(client, POSTFIELDS, request->body);
	SET(client, POSTFIELDSIZE_LARGE, (curl_off_t)request->body_size);
	SET(client, NOSIGNAL, 1L);
	SET(client, CONNECTTIMEOUT, CONNECT_TIMEOUT_S);
	SET(client, TIMEOUT, REQUEST_TIMEOUT_S);
	SET(client, ERRORBUFFER, client->detail);
	SET(client, WRITEFUNCTION, keep_answer);
	SET(client, WRITEDATA, client);
	SET(client, NOPROGRESS, 0L);
	SET(client, XFERINFOFUNCTION, check_stopping);
	SET(client, XFERINFODATA, client);
}

static bool repeats_secret(const struct http_client *client, const char *secret)
{
	return memmem(client->answer, client->answer_size, secret, strnlen(secret, 8)) ||
	       strcasestr(client->answer, "basic ");
}

static void read_reply(struct http_client *client, const char *secret, struct http_reply *reply)
{
	curl_off_t retry_after = 0;
	const char *type = NULL;

	client->answer[client->answer_size] = '\0';
	*reply = (struct http_reply){
		.body = client->answer,
		.body_size = client->answer_size,
		.repeats_secret = secret && repeats_secret(client, secret),
	};
	client->easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &reply->status);
	client->easy_getinfo(client->handle, CURLINFO_CONTENT_TYPE, &type);
	client->easy_getinfo(client->handle, CURLINFO_RETRY_AFTER, &retry_after);
	reply->content_type = type ?: "";
	reply->retry_after_ns = MIN(MAX(retry_after, 0), RETRY_AFTER_MAX_S) * NS_PER_SEC;
}

int http_post(struct http_client *client, const struct http_request *request,
	      struct http_reply *reply, struct error *error)
{
	AUTO_FREE char *secret = NULL;
	CURLcode code;
	int r;

	client->easy_reset(client->handle);
	client->detail[0] = '\0';
	client->answer_size = 0;
	r = set_credentials(client, &secret, error) ?: set_trust(client, error);
	if (r < 0)
		return r;
	set_headers(client, request);
	set_request(client, request);
	code = client->easy_perform(client->handle);
	if (code != CURLE_OK)
		return error_set(error, ECOMM, "%s; %s",
				 *client->detail ? client->detail : client->easy_strerror(code),
				 code == CURLE_PEER_FAILED_VERIFICATION
					 ? "name the server's authority in ca-file"
					 : "check url, and that the server runs");
	read_reply(client, secret, reply);
	return 0;
}
