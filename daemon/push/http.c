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
	char answer[256]; /* the start of the server's */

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
	add_header(client, "Content-Type", "application/octet-stream");
	add_header(client, "Expect", "");
	if (settings->tenant)
		add_header(client, "X-Scope-OrgID", settings->tenant);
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
	size_t used = strlen(client->answer);

	snprintf(client->answer + used, sizeof(client->answer) - used, "%.*s", (int)(size * count),
		 data);
	return size * count;
}

static int check_stopping(void *context, UNUSED curl_off_t to_receive, UNUSED curl_off_t received,
			  UNUSED curl_off_t to_send, UNUSED curl_off_t sent)
{
	return *((struct http_client *)context)->stopping;
}

/* Redirections are not followed: they would take the profile, or the secret, somewhere else. */
static void set_request(struct http_client *client, const struct push_request *request)
{
	const char *base = client->settings->url;
	size_t length = strlen(base);
	AUTO_FREE char *url = NULL;

	while (base[length - 1] == '/')
		length--;
	url = xasprintf("%.*s%s?%s", (int)length, base,
			text_ends_with(base, "/ingest") ? "" : "/ingest", request->query);
	SET(client, URL, url);
	SET(client, HTTPHEADER, client->headers);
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

static bool is_retryable(long status)
{
	return status == 408 || status == 429 || (status >= 500 && status != 501 && status != 505);
}

/* Pyroscope's own complaints about a profile are worth showing. Anything else may echo a header. */
static const char *explain_status(struct http_client *client, long status, const char *secret)
{
	AUTO_FREE char *secret_start = secret ? xstrndup(secret, 8) : NULL;
	char *answer = client->answer;

	if (status == 401 || status == 403)
		return "check the credentials and the tenant";
	if (is_retryable(status))
		return "the server is in trouble or busy";
	if (status != 400 && status != 413 && status != 422)
		return "check that url is the address of a Pyroscope server";
	answer[strcspn(answer, "\r\n")] = '\0';
	if (!*answer || (secret && (strstr(answer, secret_start) || strcasestr(answer, "basic "))))
		return "see the server's log";
	return answer;
}

static struct push_reply judge_status(struct http_client *client, const char *secret)
{
	struct push_reply reply = { .outcome = PUSH_SENT };
	curl_off_t retry_after = 0;
	long status = 0;

	client->easy_getinfo(client->handle, CURLINFO_RESPONSE_CODE, &status);
	if (status / 100 == 2)
		return reply;
	client->easy_getinfo(client->handle, CURLINFO_RETRY_AFTER, &retry_after);
	reply.outcome = is_retryable(status) ? PUSH_RETRY : PUSH_REJECTED;
	reply.retry_after_ns = MIN(MAX(retry_after, 0), RETRY_AFTER_MAX_S) * NS_PER_SEC;
	error_format(&reply.reason, "HTTP status %ld; %s", status,
		     explain_status(client, status, secret));
	return reply;
}

struct push_reply http_post(struct http_client *client, const struct push_request *request)
{
	struct push_reply reply = { .outcome = PUSH_RETRY };
	AUTO_FREE char *secret = NULL;
	CURLcode code;

	client->easy_reset(client->handle);
	client->detail[0] = client->answer[0] = '\0';
	if (set_credentials(client, &secret, &reply.reason) < 0 ||
	    set_trust(client, &reply.reason) < 0)
		return reply;
	set_request(client, request);
	code = client->easy_perform(client->handle);
	if (code == CURLE_OK)
		return judge_status(client, secret);
	error_format(&reply.reason, "%s; %s",
		     *client->detail ? client->detail : client->easy_strerror(code),
		     code == CURLE_PEER_FAILED_VERIFICATION
			     ? "name the server's authority in ca-file"
			     : "check url, and that the server runs");
	return reply;
}
