#include "unit.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/clock.h"
#include "daemon/config/config.h"
#include "daemon/config/ini_file.h"
#include "daemon/config/push_warnings.h"
#include "seed.h"

#define AUTO_CONFIG CLEANUP(config_clear) struct config

static const char plain[] = "[users]\nmax-captures = 7\n[capture Web]\nunit = web.service\n"
			    "function = a::b*\nfunction = x #1\nno-file-flush = yes\n";

static int parse(struct config *config, const char *data, size_t size, struct error *error)
{
	unit_seed("config", data, size);
	config_init(config);
	return config_parse(config, "f", data, size, error);
}

static char *understood(const char *data, size_t size)
{
	AUTO_CONFIG config;
	struct error error;
	char *text;
	size_t length;
	FILE *stream = open_memstream(&text, &length);

	if (parse(&config, data, size, &error) < 0)
		fail_msg("%s: %s", data, error.text);
	config_print(&config, stream);
	fclose(stream);
	return text;
}

static void assert_same_as_plain(const char *data, size_t size)
{
	AUTO_FREE char *expected = understood(plain, strlen(plain));
	AUTO_FREE char *actual = understood(data, size);

	assert_string_equal(actual, expected);
}

static void test_values(UNUSED void **state)
{
	static const char text[] =
		"[retention]\nmax-age = 2d\nmax-size = 1G\n[push]\n"
		"url = https://h/p\n[metrics]\ntextfile = /a b\n[capture a]\n"
		"pid = 7\nlabel = \"k=v ; w\" # why\nlabel = l=a:b=c\nflight = no\n";
	AUTO_CONFIG config;
	const setting_list *settings;

	assert_int_equal(parse(&config, text, strlen(text), &(struct error){ 0 }), 0);
	assert_int_equal(config.retention.max_age_ns, 2 * (86400 * NS_PER_SEC));
	assert_int_equal(config.retention.max_size, 1 << 30);
	assert_int_equal(config.users.captures, 4);
	assert_string_equal(config.metrics_file, "/a b");
	settings = &config_find_capture(&config, "a")->settings;
	assert_int_equal(settings->count, 3);
	assert_string_equal(settings->items[1].value, "k=v ; w");
	assert_string_equal(settings->items[2].value, "l=a:b=c");
}

static void test_as_people_save_it(UNUSED void **state)
{
	static const char *const variants[] = {
		"\xef\xbb\xbf[users]\r\nmax-captures=7\r\n[capture Web]\r\nunit=web.service\r\n"
		"function=a::b*\r\nfunction=x\r\nno-file-flush=true",
		"[USERS]\rMax_Captures = 7\r[Capture Web]\rUNIT = web.service\r"
		"Function = a::b*\rfunction = x\rNO_FILE_FLUSH = On\r",
		"; note\n  [ users ] # note\n\tmax captures\t=\t7  \n\n[capture  \"Web\"]\n"
		"  unit: 'web.service'\n    function = \u201ca::b*\u201d ; note\n"
		"function\xc2\xa0=\xc2\xa0x\xc2\xa0\n--no-file-flush\n",
	};
	char wide[2 * sizeof(plain)] = "\xff\xfe";

	for (size_t i = 0; i < ARRAY_SIZE(variants); i++)
		assert_same_as_plain(variants[i], strlen(variants[i]));
	for (size_t i = 0; plain[i]; i++)
		wide[2 + 2 * i] = plain[i];
	assert_same_as_plain(wide, sizeof(wide));
}

static void test_errors_name_line_and_cause(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ "pid = 7\n", "f:1: 'pid' is in no section" },
		{ "\n\n[captrue a]\n", "f:3: unknown section 'captrue'; did you mean 'capture'?" },
		{ "[users\n", "f:1: expected [SECTION]" },
		{ "[users] max-captures = 1\n", "f:1: expected [SECTION]" },
		{ "[users x]\n", "f:1: [users] takes no name" },
		{ "[users]\r\nmax-capture = 1\r\n",
		  "f:2: unknown key 'max-capture'; did you mean" },
		{ "[users]\nmax-disk = 1,5G\n", "f:2: max-disk = 1,5G: expected a size" },
		{ "[users]\nmax-disk\n", "f:2: expected max-disk = VALUE" },
		{ "[users]\nmax-disk = 1G\nmax_disk = 2G\n", "f:3: max-disk is given twice" },
		{ "[metrics]\ntextfile = x\n", "f:2: textfile = x: expected an absolute path" },
		{ "[daemon]\nmetrics-listen = 9464\n",
		  "f:2: metrics-listen = 9464: expected an IP" },
		{ "[daemon]\nmetrics-listen = web:1\n", "f:2: metrics-listen = web:1: expected" },
		{ "[daemon]\nmetrics-listen = ::1:1\n", "f:2: metrics-listen = ::1:1: expected" },
		{ "[daemon]\nmetrics-listen = :65536\n", "f:2: metrics-listen = :65536: expected" },
		{ "\n[push]\nurl = ftp://h\n", "f:2: [push]: " },
		{ "[capture]\n", "f:1: a capture needs a name" },
		{ "[capture a.b]\n", "f:1: 'a.b' cannot name a capture" },
		{ "[capture         aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa]\n",
		  "f:1: a section's name" },
		{ "#\n[capture a]\n", "f:2: [capture a]: no target" },
		{ "[capture a]\nall\n[capture a]\n", "f:3: [capture a] is on line 1 already" },
		{ "[capture a]\nunit = \"x\n", "f:2: a quote is not closed" },
		{ "[capture a]\nunit =\n", "f:2: unit = : expected NAME" },
		{ "[capture a]\nunit = a\nunit = b\n", "f:3: unit is given twice" },
		{ "[capture a]\nlabel = k=1\nlabel = k = 2\n",
		  "f:1: [capture a]: --label k = 2: that key" },
		{ "[capture a]\nall = maybe\n", "f:2: all = maybe: expected yes or no" },
		{ "[capture a]\nall\nflight\nrotate = 1m\n", "f:1: [capture a]: --rotate" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		struct error error = { 0 };
		AUTO_CONFIG config;

		if (parse(&config, cases[i][0], strlen(cases[i][0]), &error) != -EINVAL ||
		    strncmp(error.text, cases[i][1], strlen(cases[i][1])) != 0)
			fail_msg("%s: %s", cases[i][0], error.text);
	}
}

static void add_line(void *stream, const char *text)
{
	fprintf(stream, "%s\n", text);
}

/* Of the text, and of a second file that may be NULL. */
static char *warnings_of(const char *text, const char *drop_in)
{
	AUTO_CONFIG config;
	char *warnings;
	size_t length;
	FILE *stream = open_memstream(&warnings, &length);

	assert_int_equal(parse(&config, text, strlen(text), &(struct error){ 0 }), 0);
	if (drop_in)
		assert_int_equal(config_parse(&config, "g", drop_in, strlen(drop_in), NULL), 0);
	config_finish(&config);
	config_warn(&config, &(struct notifier){ add_line, stream });
	push_warn(&config, &(struct notifier){ add_line, stream });
	fclose(stream);
	return warnings;
}

#define CAPTURE "[capture a]\npid = 7\n"
#define PUSH "[push]\nurl = http://h\n"
#define HOST "[capture host]\nall\nrotate = 1m\n"
#define LABELS_14                                                                       \
	"label=a=1\nlabel=b=1\nlabel=c=1\nlabel=d=1\nlabel=e=1\nlabel=f=1\nlabel=g=1\n" \
	"label=h=1\nlabel=i=1\nlabel=j=1\nlabel=k=1\nlabel=l=1\nlabel=m=1\nlabel=host=1\n"

static void test_warnings_say_how_it_was_read(UNUSED void **state)
{
	static const char *const cases[][3] = {
		{ "[retention]\nmax-age = 1M\n", NULL, "f:2: max-age: M is read as minutes" },
		{ CAPTURE "duration = 6 M\n", NULL, "f:3: duration: M is read as minutes" },
		{ CAPTURE "label = env=prod, team=ops\n", NULL,
		  "f:3: label: this is one label, env, with the value <prod, team=ops>" },
		{ CAPTURE "label = node=${NODE}\n", NULL,
		  "f:3: label: variables are not expanded" },
		{ CAPTURE "output = $HOME/x\n", NULL, "f:3: output: variables are not expanded" },
		{ CAPTURE "label = dc=\"fra\"\n", NULL,
		  "f:3: label: the value of dc is <\"fra\">, with its quotes" },
		{ CAPTURE "label = dc= fra\n", NULL,
		  "f:3: label: the value of dc is < fra>, with its space" },
		{ CAPTURE, "[push]\nurl = http://h\n",
		  "f:1: [capture a] does not rotate, so its one file grows for as long as it runs, "
		  "is pushed only when it ends; add" },
		{ "[retention]\nmax-size = 1G\n", CAPTURE,
		  "g:1: [capture a] does not rotate, so its one file grows for as long as it runs, "
		  "and [retention] never deletes it; add" },
		{ "[push]\nurl = http://h/v1development/profiles/\n", NULL,
		  "f:1: [push] url ends in /v1development/profiles, a path of another" },
		{ "[push]\nurl = http://h/ingest\nprotocol = otlp\n", NULL,
		  "f:1: [push] url ends in /ingest, a path of another" },
		{ "\n[push]\ntenant = a\n", NULL, "f:2: [push] has no url" },
		{ PUSH "spool-size = 1M\n", "[push]\nurl =\n", "g:1: [push] has no url" },
		{ PUSH "[capture a]\ncontainer = web\nrotate = 1m\n", HOST,
		  "f:3: [capture a] samples what [capture host] does too" },
		{ PUSH, HOST "label = unit=x\n",
		  "g:1: [capture host]: the label unit is reserved" },
		{ PUSH, HOST LABELS_14 "label=o=1\n",
		  "g:1: [capture host]: a push to Pyroscope may leave out the labels after the "
		  "first 14" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *warnings = warnings_of(cases[i][0], cases[i][1]);

		if (strncmp(warnings, cases[i][2], strlen(cases[i][2])) != 0 ||
		    strchr(warnings, '\n')[1])
			fail_msg("%s: %s", cases[i][0], warnings);
	}
}

static void test_no_warning_without_cause(UNUSED void **state)
{
	static const char *const cases[][2] = {
		{ CAPTURE "flush = size=1M\nlabel = env = prod\nlabel = at=eu, west\n"
			  "function = Outer$Inner\nthreshold = 1MS\n" },
		{ "[retention]\nmax-age = 1 MIN\nmax-size = 1M\n", CAPTURE "rotate = 1M\n" },
		{ "[retention]\nmax-age = 1m\n", CAPTURE "flight\n" },
		{ "[retention]\nmax-age = 1m\n", CAPTURE "duration = 1m\n" },
		{ "[retention]\nmax-age = 1M\n", "[retention]\nmax-age = 30d\n" },
		{ CAPTURE "label = a=$B\n", CAPTURE },
		{ "[push]\ntenant = a\n", PUSH },
		{ PUSH, "[push]\nurl =\n" },
		{ HOST, CAPTURE "label = unit=x\n" },
		{ PUSH HOST LABELS_14, CAPTURE "function = f\nrotate = 1m\n" },
	};

	for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
		AUTO_FREE char *warnings = warnings_of(cases[i][0], cases[i][1]);

		assert_string_equal(warnings, "");
	}
}

static void test_labels_keep_their_meaning(UNUSED void **state)
{
	static const char text[] =
		CAPTURE "label = a=prod, team=ops\nlabel = b=${NODE}\nlabel = c=\"fra\"\n"
			"label = d= x\nlabel = env = prod\nlabel = app.kubernetes.io/name=web\n";
	static const char *const labels[] = { "a=prod, team=ops", "b=${NODE}",
					      "c=\"fra\"",	  "d= x",
					      "env=prod",	  "app.kubernetes.io/name=web" };
	CLEANUP(capture_options_clear) struct capture_options options = { 0 };
	AUTO_CONFIG config;

	assert_int_equal(parse(&config, text, strlen(text), &(struct error){ 0 }), 0);
	assert_int_equal(
		settings_resolve(&config.captures.items[0].settings, false, &options, NULL), 0);
	assert_int_equal(options.labels.count, ARRAY_SIZE(labels));
	for (size_t i = 0; i < ARRAY_SIZE(labels); i++)
		assert_string_equal(options.labels.items[i], labels[i]);
}

static void test_long_lines(UNUSED void **state)
{
	AUTO_FREE char *fits = xasprintf("[capture a]\nunit = %0*d\n", SETTING_MAX_LENGTH, 1);
	AUTO_FREE char *too_long = xasprintf("\n#%0*d\n", INI_FILE_MAX_LINE, 1);
	AUTO_CONFIG config;
	struct error error;

	assert_int_equal(parse(&config, fits, strlen(fits), &error), 0);
	assert_int_equal(strlen(config.captures.items[0].settings.items[0].value),
			 SETTING_MAX_LENGTH);
	assert_int_equal(config_parse(&config, "f", too_long, strlen(too_long), &error), -EINVAL);
	assert_string_equal(error.text, "f:2: a line may have 8192 bytes at most");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_values),
		cmocka_unit_test(test_as_people_save_it),
		cmocka_unit_test(test_errors_name_line_and_cause),
		cmocka_unit_test(test_warnings_say_how_it_was_read),
		cmocka_unit_test(test_no_warning_without_cause),
		cmocka_unit_test(test_labels_keep_their_meaning),
		cmocka_unit_test(test_long_lines),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
