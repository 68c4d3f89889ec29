#include "ctl/terminal/screen.h"

#include "base/io.h"
#include "base/text.h"
#include "ctl/terminal/terminal.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <termios.h>

/* The alternate screen, with no cursor and no wrapping; and back. */
#define TAKE_OVER "\033[?1049h\033[?25l\033[?7l"
#define GIVE_BACK "\033[0m\033[?7h\033[?25h\033[?1049l"

static struct {
	int keyboard;
	struct termios original;
	char input[64]; /* read, but not yet returned */
	volatile sig_atomic_t taken, disturbed;
} screen = { .keyboard = -1 };

static int open_keyboard(void)
{
	/* Not standard input, which may be a pipe that feeds the recorded command. */
	return open("/dev/tty", O_RDONLY | O_NONBLOCK | O_CLOEXEC);
}

bool screen_is_available(void)
{
	AUTO_CLOSE int keyboard = terminal_is_smart(stdout) ? open_keyboard() : -1;

	return keyboard >= 0;
}

static void take_over(void)
{
	struct termios raw = screen.original;

	raw.c_lflag &= ~(ICANON | ECHO);
	raw.c_cc[VMIN] = 1;
	raw.c_cc[VTIME] = 0;
	tcsetattr(screen.keyboard, TCSANOW, &raw);
	write_all(STDOUT_FILENO, TAKE_OVER, strlen(TAKE_OVER));
	screen.taken = screen.disturbed = true;
}

static void give_back(void)
{
	if (!screen.taken)
		return;
	screen.taken = false;
	write_all(STDOUT_FILENO, GIVE_BACK, strlen(GIVE_BACK));
	tcsetattr(screen.keyboard, TCSANOW, &screen.original);
}

static void on_resize(int number UNUSED)
{
	screen.disturbed = true;
}

static void handle(int number, void (*handler)(int))
{
	struct sigaction action = { .sa_handler = handler, .sa_flags = SA_RESTART | SA_NODEFER };

	sigaction(number, &action, NULL);
}

/* Lets the signal do what it would have done. Only a suspension comes back from that. */
static void on_leaving(int number)
{
	bool taken = screen.taken;
	int saved = errno;

	give_back();
	handle(number, SIG_DFL);
	raise(number);
	handle(number, on_leaving);
	if (taken)
		take_over();
	errno = saved;
}

int screen_open(void)
{
	static const int leaving[] = { SIGTSTP, SIGQUIT, SIGABRT, SIGSEGV, SIGBUS };

	screen.keyboard = open_keyboard();
	if (screen.keyboard < 0 || tcgetattr(screen.keyboard, &screen.original) < 0)
		return -errno;
	for (size_t i = 0; i < ARRAY_SIZE(leaving); i++)
		handle(leaving[i], on_leaving);
	handle(SIGWINCH, on_resize);
	atexit(give_back);
	at_quick_exit(give_back);
	take_over();
	return screen.keyboard;
}

void screen_close(void)
{
	fflush(stdout);
	give_back();
	closep(&screen.keyboard);
}

/* `text` follows an escape character. Moves it past the sequence. */
static int decode_sequence(const char **text)
{
	static const struct {
		const char *ending;
		enum key key;
	} sequences[] = {
		{ "A", KEY_UP },   { "B", KEY_DOWN },	  { "C", KEY_RIGHT },
		{ "D", KEY_LEFT }, { "5~", KEY_PAGE_UP }, { "6~", KEY_PAGE_DOWN },
		{ "H", KEY_HOME }, { "1~", KEY_HOME },	  { "F", KEY_END },
		{ "4~", KEY_END },
	};
	const char *body = *text + 1;

	if (**text != '[' && **text != 'O')
		return KEY_ESCAPE;
	*text = body + strspn(body, "0123456789;");
	*text += **text != '\0';
	for (size_t i = 0; i < ARRAY_SIZE(sequences); i++) {
		if (text_after(body, sequences[i].ending))
			return sequences[i].key;
	}
	return 0;
}

int screen_read_key(void)
{
	const char *rest = screen.input + 1;
	int key;

	if (!screen.input[0]) {
		ssize_t size = read(screen.keyboard, screen.input, sizeof(screen.input) - 1);

		screen.input[MAX(size, 0)] = '\0';
		if (!screen.input[0])
			return KEY_NONE;
	}
	key = screen.input[0] == '\033' ? decode_sequence(&rest) : (unsigned char)screen.input[0];
	memmove(screen.input, rest, strlen(rest) + 1);
	return key;
}

bool screen_was_disturbed(void)
{
	return __atomic_exchange_n(&screen.disturbed, false, __ATOMIC_RELAXED);
}

struct screen_size screen_begin(void)
{
	struct winsize size = { 0 };

	ioctl(STDOUT_FILENO, TIOCGWINSZ, &size);
	fputs("\033[H\033[K", stdout);
	return (struct screen_size){ size.ws_row ?: 24, size.ws_col ?: 80 };
}

void screen_next_line(void)
{
	fputs("\r\n\033[K", stdout);
}
