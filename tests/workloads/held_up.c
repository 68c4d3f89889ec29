/*
 * held_up CAUSE MS: calls request() a few times at once, and then once more with that cause holding
 * it up for so many milliseconds. The function that is to blame is always culprit().
 */
#include "burn.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#define QUICK_CALLS 8
#define VICTIMS 3

static long delay_ms;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_spinlock_t spin_lock;
static int peer, file;
static _Atomic bool is_held, is_over;

static void check(bool succeeded)
{
	if (!succeeded) {
		perror("held_up");
		exit(1);
	}
}

KEPT static void compute(long ms)
{
	FOR_CPU_MS(ms)
	spin(100);
}

KEPT static void culprit(void (*act)(long), long amount)
{
	act(amount);
	NO_TAIL_CALL();
}

KEPT static void request(void (*act)(bool), bool is_slow)
{
	act(is_slow);
	NO_TAIL_CALL();
}

static void make_quick_calls(void (*act)(bool))
{
	for (int i = 0; i < QUICK_CALLS; i++)
		request(act, false);
}

KEPT static void look_up(bool is_slow)
{
	(void)is_slow;
	pthread_mutex_lock(&lock);
	spin(1000);
	pthread_mutex_unlock(&lock);
	NO_TAIL_CALL();
}

static void *victim(void *unused)
{
	pthread_setname_np(pthread_self(), "victim");
	request(look_up, true);
	return unused;
}

KEPT static void hold_lock(long ms)
{
	pthread_t victims[VICTIMS];

	pthread_mutex_lock(&lock);
	for (int i = 0; i < VICTIMS; i++)
		pthread_create(&victims[i], NULL, victim, NULL);
	compute(ms);
	pthread_mutex_unlock(&lock);
	for (int i = 0; i < VICTIMS; i++)
		pthread_join(victims[i], NULL);
}

KEPT static void ask(bool is_slow)
{
	check(write(peer, &is_slow, 1) == 1 && read(peer, &is_slow, 1) == 1);
}

/* Answers until its input ends. With a peer, it passes each question on. */
static void serve(const char *name, int from, int to, void (*pass_on)(bool))
{
	bool is_slow;

	pthread_setname_np(pthread_self(), name);
	while (read(from, &is_slow, 1) == 1) {
		if (pass_on)
			pass_on(is_slow);
		else if (is_slow)
			culprit(compute, delay_ms);
		check(write(to, &is_slow, 1) == 1);
	}
	exit(0);
}

static void ask_peer(void)
{
	make_quick_calls(ask);
	request(ask, true);
	close(peer);
	wait(NULL);
}

static int questions[2], answers[2];

KEPT static void ask_through_pipes(bool is_slow)
{
	check(write(questions[1], &is_slow, 1) == 1 && read(answers[0], &is_slow, 1) == 1);
}

static void chain(void)
{
	int pair[2];

	check(socketpair(AF_UNIX, SOCK_STREAM, 0, pair) == 0);
	if (fork() == 0) {
		close(pair[0]);
		check(pipe(questions) == 0 && pipe(answers) == 0);
		if (fork() == 0) {
			close(questions[1]);
			serve("back", questions[0], answers[1], NULL);
		}
		serve("middle", pair[1], pair[1], ask_through_pipes);
	}
	peer = pair[0];
	ask_peer();
}

static void loopback(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET,
				       .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	socklen_t size = sizeof(address);

	check(bind(listener, (void *)&address, size) == 0 && listen(listener, 1) == 0 &&
	      getsockname(listener, (void *)&address, &size) == 0);
	if (fork() == 0) {
		int client = accept(listener, NULL, NULL);

		serve("server", client, client, NULL);
	}
	peer = socket(AF_INET, SOCK_STREAM, 0);
	check(connect(peer, (void *)&address, size) == 0);
	ask_peer();
}

static void sync_file(long times)
{
	while (times--)
		check(pwrite(file, "x", 1, 0) == 1 && fsync(file) == 0);
}

static void save(bool is_slow)
{
	culprit(sync_file, is_slow ? delay_ms : 0);
}

static void work_a_little(bool is_slow)
{
	culprit(compute, is_slow ? delay_ms / 50 : 0);
}

static void *hog(void *unused)
{
	while (!is_over)
		spin(1000);
	return unused;
}

/* At the lowest priority, it has a seventieth of a CPU that it shares with one other thread. */
static void starve(void)
{
	pthread_t other;
	cpu_set_t one;

	CPU_ZERO(&one);
	CPU_SET(sched_getcpu(), &one);
	check(sched_setaffinity(0, sizeof(one), &one) == 0);
	pthread_create(&other, NULL, hog, NULL);
	check(setpriority(PRIO_PROCESS, 0, 19) == 0);
	request(work_a_little, true);
	is_over = true;
	pthread_join(other, NULL);
}

static void *hold_spin_lock(void *unused)
{
	pthread_spin_lock(&spin_lock);
	is_held = true;
	culprit(compute, delay_ms);
	pthread_spin_unlock(&spin_lock);
	return unused;
}

static void take_spin_lock(bool is_slow)
{
	(void)is_slow;
	pthread_spin_lock(&spin_lock);
}

static void spin_for_lock(void)
{
	pthread_t holder;

	pthread_spin_init(&spin_lock, PTHREAD_PROCESS_PRIVATE);
	pthread_create(&holder, NULL, hold_spin_lock, NULL);
	while (!is_held)
		usleep(100);
	request(take_spin_lock, true);
	pthread_join(holder, NULL);
}

static void read_input(bool is_slow)
{
	check(read(STDIN_FILENO, &is_slow, 1) == 1);
}

int main(int argc, char **argv)
{
	check(argc >= 3);
	delay_ms = strtol(argv[2], NULL, 10);
	if (argc > 3)
		wait_for_go();
	if (strcmp(argv[1], "lock") == 0) {
		make_quick_calls(look_up);
		culprit(hold_lock, delay_ms);
	} else if (strcmp(argv[1], "chain") == 0) {
		chain();
	} else if (strcmp(argv[1], "loopback") == 0) {
		loopback();
	} else if (strcmp(argv[1], "fsync") == 0) {
		file = open("saved", O_WRONLY | O_CREAT, 0600);
		request(save, true);
	} else if (strcmp(argv[1], "starved") == 0) {
		starve();
	} else if (strcmp(argv[1], "spin") == 0) {
		spin_for_lock();
	} else {
		request(read_input, true);
	}
	if (argc > 3)
		wait_for_go();
	return 0;
}
