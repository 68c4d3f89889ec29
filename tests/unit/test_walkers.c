/* Each runtime's walker, on the memory that tests/walkers/save.py has saved. */
#include "tests/unit/unit.h"

#include "base/alloc.h"
#include "base/cleanup.h"
#include "base/io.h"
#include "base/text.h"
#include "tests/walkers/walkers.h"

#include <fcntl.h>

#define PYTHON_POSE(call, class)                                                \
	"-\n<module> python_stacks.py:159\n" call "pose python_stacks.py:118\n" \
	"-\nreaders python_stacks.py:114\n"                                     \
	"-\n" class "__init__ python_stacks.py:106\n"                           \
		    "-\n" class "待つ python_stacks.py:110\n"

/* Only Node 24 is built with Maglev, which inlines 内側(). */
#define NODE_POSE(call)                                                 \
	"-\nturbofan node_tiers.js:30\ninlined node_tiers.js:26\n"      \
	"-\nmaglev node_tiers.js:22\n" call "内側 node_tiers.js:18\n" \
	"-\nbaseline node_tiers.js:14\n-\ntiers.interpreted node_tiers.js:10\n"

#define PHP_POSE                                                                              \
	"-\n{main} php_stacks.php:101\npose php_stacks.php:64\nGenerator::current :0\n"       \
	"-\nreaders php_stacks.php:63\nReader::__construct php_stacks.php:55\narray_map :0\n" \
	"-\nReader::待つ php_stacks.php:59\nfgets :0\n"

#define HOTSPOT_POSE(buffered, read)                                                    \
	"-\nJavaStacks.main JavaStacks.java:146\nJavaStacks.pose JavaStacks.java:124\n" \
	"-\nJavaStacks$Größe.<clinit> JavaStacks.java:111\n"                          \
	"JavaStacks.listen JavaStacks.java:117\n" buffered                              \
	"java.io.FileInputStream.read FileInputStream.java:" #read "\n"                 \
	"java.io.FileInputStream.readBytes FileInputStream.java:0\n"
#define BUFFERED(method, line) \
	"java.io.BufferedInputStream." #method " BufferedInputStream.java:" #line "\n"
#define RUBY_POSE                                                        \
	"-\n<main> ruby_stacks.rb:149\nObject#pose ruby_stacks.rb:147\n" \
	"Reader.start ruby_stacks.rb:139\nArray#sort :0\n"               \
	"-\nblock in Reader.start ruby_stacks.rb:139\n"                  \
	"Reader#待つ ruby_stacks.rb:143\nIO#sysread :0\n"

/* The frames are as walkers_run() gives them. */
static const struct fixture {
	const char *name, *frames;
} fixtures[] = {
	{ "hotspot-17", HOTSPOT_POSE(BUFFERED(read, 263) BUFFERED(fill, 244), 276) },
	{ "hotspot-21",
	  HOTSPOT_POSE(BUFFERED(read, 312) BUFFERED(implRead, 325) BUFFERED(fill, 291), 287) },
	{ "hotspot-25",
	  HOTSPOT_POSE(BUFFERED(read, 308)
			       BUFFERED(fill, 289) "java.lang.System$In.read System.java:1871\n",
		       281) },
	{ "node-20", NODE_POSE("-\n") },
	{ "node-22", NODE_POSE("-\n") },
	{ "node-24", NODE_POSE("") },
	{ "php-8.0", PHP_POSE },
	{ "php-8.1", PHP_POSE },
	{ "php-8.2", PHP_POSE },
	{ "php-8.2-zts", PHP_POSE },
	{ "php-8.4", PHP_POSE },
	{ "php-8.5", PHP_POSE },
	{ "python-3.10", PYTHON_POSE("-\n", "") },
	{ "python-3.11", PYTHON_POSE("", "Reader.") },
	{ "python-3.12", PYTHON_POSE("", "Reader.") },
	{ "python-3.13", PYTHON_POSE("", "Reader.") },
	{ "python-3.13t", PYTHON_POSE("", "Reader.") },
	{ "python-3.14", PYTHON_POSE("", "Reader.") },
	{ "python-3.14t", PYTHON_POSE("", "Reader.") },
	{ "python-3.15", PYTHON_POSE("", "Reader.") },
	{ "ruby-3.1", RUBY_POSE },
	{ "ruby-3.2", RUBY_POSE },
	{ "ruby-3.3", RUBY_POSE },
	{ "ruby-3.3-cet", RUBY_POSE },
	{ "ruby-3.4", RUBY_POSE },
	{ "ruby-4.0", RUBY_POSE },
};

static void load(const struct fixture *fixture, struct saved_walk *saved)
{
	AUTO_FREE char *path = xasprintf("tests/fixtures/walks/%s.walk", fixture->name);
	AUTO_FREE char *data = NULL;
	size_t size;

	assert_int_equal(read_file_at(AT_FDCWD, path, 1 << 20, &data, &size), 0);
	if (!saved_walk_parse(saved, data, size))
		fail_msg("%s is out of date: run `make saved-walks WALKS=%s`", path, fixture->name);
}

static void frames_are_those_of_the_workload(UNUSED void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(fixtures); i++) {
		CLEANUP(saved_walk_clear) struct saved_walk saved = { 0 };
		AUTO_FREE char *frames = NULL;
		AUTO_FREE char *again = NULL;

		load(&fixtures[i], &saved);
		frames = walkers_run(&saved, &again);
		assert_string_equal(frames, fixtures[i].frames);
		assert_string_equal(again, fixtures[i].frames);
	}
}

/* Whether some line of `right` has the name and file of this one, and its line unless that is 0. */
static bool is_among(const char *frame, const char *right)
{
	size_t length = strlen(frame);

	if (length > 2 && streq(frame + length - 2, ":0"))
		length--;
	for (const char *line = right; *line; line = strchr(line, '\n') + 1)
		if (strncmp(line, frame, length) == 0 && (frame[length] || line[length] == '\n'))
			return true;
	return false;
}

static size_t count_lines(const char *text)
{
	size_t count = 0;

	while (*text)
		count += *text++ == '\n';
	return count;
}

/* No frames at all is what a thread that runs no script has. */
static void assert_honest(char *frames, const struct fixture *fixture)
{
	if (*frames && !strstr(frames, "[partial]\n") && !strstr(frames, "?\n") &&
	    count_lines(frames) != count_lines(fixture->frames))
		fail_msg("%s: frames are missing from\n%s", fixture->name, frames);
	for (char *line; (line = strsep(&frames, "\n")) && *line;)
		if (!streq(line, "[partial]") && !streq(line, "?") &&
		    !is_among(line, fixture->frames))
			fail_msg("%s: %s is wrong", fixture->name, line);
}

static void unreadable_memory_gives_no_wrong_frame(UNUSED void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(fixtures); i++) {
		CLEANUP(saved_walk_clear) struct saved_walk saved = { 0 };

		load(&fixtures[i], &saved);
		vec_foreach(block, &saved.blocks) {
			uint64_t known = block->known;
			AUTO_FREE char *frames = NULL;
			AUTO_FREE char *again = NULL;

			block->known = 0;
			frames = walkers_run(&saved, &again);
			block->known = known;
			assert_honest(frames, &fixtures[i]);
			assert_honest(again, &fixtures[i]);
		}
	}
}

static bool is_shared_function_info(struct saved_walk *saved, uint64_t word)
{
	uint64_t map;
	uint16_t type;

	return word & 1 && saved_walk_read(saved, &map, sizeof(map), word - 1) &&
	       saved_walk_read(saved, &type, sizeof(type), map - 1 + 12) &&
	       type == saved->process.node.types[NODE_TYPE_SHARED];
}

/* Copies one of Node 20, which has 56 bytes, to the end of a page of V8's with nothing after it. */
static uint64_t move_to_end_of_page(struct saved_walk *saved, uint64_t object)
{
	struct saved_block last = { ((object >> 3 & 0xffffff) << 18) - SAVED_BLOCK,
				    ~0xffULL,
				    { 0 } };

	assert_true(saved_walk_read(saved, last.bytes + 8, 56, object - 1));
	vec_push(&saved->blocks, last);
	idmap_set(&saved->numbers, last.address, saved->blocks.count);
	return last.address + 8 + 1;
}

static void a_javascript_function_may_end_its_page(UNUSED void **state)
{
	const struct fixture fixture = { "node-20", NODE_POSE("-\n") };
	CLEANUP(saved_walk_clear) struct saved_walk saved = { 0 };
	AUTO_FREE char *frames = NULL;
	AUTO_FREE char *again = NULL;
	size_t count;

	load(&fixture, &saved);
	count = saved.blocks.count;
	for (size_t at = 0; at < count * SAVED_BLOCK; at += sizeof(uint64_t)) {
		uint64_t word;

		memcpy(&word, &saved.blocks.items[at / SAVED_BLOCK].bytes[at % SAVED_BLOCK], 8);
		if (is_shared_function_info(&saved, word))
			word = move_to_end_of_page(&saved, word);
		memcpy(&saved.blocks.items[at / SAVED_BLOCK].bytes[at % SAVED_BLOCK], &word, 8);
	}
	assert_true(saved.blocks.count > count);
	frames = walkers_run(&saved, &again);
	assert_string_equal(frames, fixture.frames);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_are_those_of_the_workload),
		cmocka_unit_test(unreadable_memory_gives_no_wrong_frame),
		cmocka_unit_test(a_javascript_function_may_end_its_page),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
