/*
 * Launches HIP kernels. Each argument, or with none each line of input, is one step:
 *
 *   mixed COUNT            saxpy and reduce<float> in turn, from two functions
 *   timed COUNT            the same, each between two events, and so with a signal of its own
 *   time COUNT             as mixed, and prints the nanoseconds of CPU time for each
 *   steady                 as mixed, for ever
 *   slow MILLISECONDS      one kernel that the stand-in takes that long for
 *   threads COUNT          as many from each of two threads, whose streams may share a queue
 *   file|memory PATH NAME  a module, loaded in that way in place of the last, and its kernel
 *   again PATH NAME        that kernel once more
 *   overwrite PATH NAME    the same, after another module has been loaded from its image's place
 *   plugin PATH NAME       a shared library's kernel
 *   copy COUNT, compute MILLISECONDS, sleep MILLISECONDS, sync
 *
 * Launch number N of a step has N % 1000 + 1 blocks. It prints "ok" after each line of input.
 */
#include <hip/hip_ext.h>
#include <hip/hip_runtime.h>

#include <dlfcn.h>
#include <fstream>
#include <iostream>
#include <sstream>
#include <thread>
#include <unistd.h>

#define FRAME extern "C" __attribute__((noinline))

static float *data;

static void check(hipError_t result)
{
	if (result != hipSuccess) {
		std::cerr << hipGetErrorName(result) << '\n';
		_exit(1);
	}
}

__global__ void saxpy(float a, float *x)
{
	x[threadIdx.x] *= a;
}

namespace ops
{
template <typename T> __global__ void reduce(T *x)
{
	x[0] += x[threadIdx.x];
}
} // namespace ops

FRAME void forward(int number, hipStream_t stream, hipEvent_t start, hipEvent_t stop)
{
	hipExtLaunchKernelGGL(saxpy, dim3(number % 1000 + 1), dim3(64), 0, stream, start, stop, 0,
			      2.0f, data);
	check(hipGetLastError());
}

FRAME void backward(int number, hipStream_t stream, hipEvent_t start, hipEvent_t stop)
{
	if (start)
		hipExtLaunchKernelGGL(ops::reduce<float>, dim3(number % 1000 + 1, 3), dim3(16, 4),
				      0, stream, start, stop, 0, data);
	else
		ops::reduce<<<dim3(number % 1000 + 1, 3), dim3(16, 4), 0, stream>>>(data);
	check(hipGetLastError());
}

FRAME void train(int count, bool timed)
{
	static hipEvent_t start, stop;

	if (!start) {
		check(hipEventCreate(&start));
		check(hipEventCreate(&stop));
	}
	for (int i = 0; i < count; i++)
		(i % 2 ? backward : forward)(i, nullptr, timed ? start : nullptr,
					     timed ? stop : nullptr);
}

/* The queue never fills, so no time is spent waiting for room. */
static void time_launches(int count)
{
	const int burst = 1000;
	double total_ns = 0;

	for (int done = 0; done < count; done += burst) {
		timespec start, end;

		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
		train(burst, false);
		clock_gettime(CLOCK_THREAD_CPUTIME_ID, &end);
		total_ns += (end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec);
		check(hipDeviceSynchronize());
	}
	std::cout << total_ns / count << '\n';
}

FRAME void solve(int milliseconds)
{
	saxpy<<<dim3(1, 1, milliseconds + 1), 64>>>(1.0f, data);
	check(hipGetLastError());
}

static void on_stream(decltype(forward) launch, int count)
{
	hipStream_t stream;

	check(hipStreamCreate(&stream));
	for (int i = 0; i < count; i++)
		launch(i, stream, nullptr, nullptr);
	check(hipStreamSynchronize(stream));
}

FRAME void run_module(const std::string &how, const std::string &path, const std::string &name)
{
	static hipModule_t module;
	static std::string image;
	void *arguments[] = { &data };
	hipFunction_t kernel;

	if (how == "overwrite") {
		hipModule_t another;

		std::ifstream(path).read(&image[0], image.size());
		check(hipModuleLoadData(&another, image.data()));
	} else if (how != "again") {
		std::ifstream file(path);

		check(hipDeviceSynchronize());
		if (module)
			check(hipModuleUnload(module));
		image.assign(std::istreambuf_iterator<char>(file), {});
		check(how == "file" ? hipModuleLoad(&module, path.c_str())
				    : hipModuleLoadData(&module, image.data()));
	}
	check(hipModuleGetFunction(&kernel, module, name.c_str()));
	check(hipModuleLaunchKernel(kernel, 5, 1, 1, 32, 1, 1, 0, nullptr, arguments, nullptr));
}

FRAME void prepare_batch(int milliseconds)
{
	clock_t until = clock() + milliseconds * (CLOCKS_PER_SEC / 1000);

	while (clock() < until)
		for (volatile int i = 0; i < 100000; i = i + 1)
			;
}

FRAME void step(const char *line)
{
	static float host[1 << 18];
	std::string verb, argument, name;

	std::istringstream(line) >> verb >> argument >> name;
	int number = atoi(argument.c_str());

	if (!data)
		check(hipMalloc(&data, sizeof(host)));
	if (verb == "mixed" || verb == "timed") {
		train(number, verb == "timed");
	} else if (verb == "time") {
		time_launches(number);
	} else if (verb == "steady") {
		for (;; usleep(200))
			train(2, false);
	} else if (verb == "plugin") {
		void *arguments[] = { &data }, *library = dlopen(argument.c_str(), RTLD_NOW);

		check(hipLaunchKernel(dlsym(library, name.c_str()), 1, 1, arguments, 0, nullptr));
	} else if (verb == "slow") {
		solve(number);
	} else if (verb == "threads") {
		std::thread first(on_stream, forward, number), second(on_stream, backward, number);

		first.join();
		second.join();
	} else if (verb == "file" || verb == "memory" || verb == "again" || verb == "overwrite") {
		run_module(verb, argument, name);
	} else if (verb == "copy") {
		while (number--)
			check(hipMemcpy(host, data, sizeof(host), hipMemcpyDeviceToHost));
	} else if (verb == "compute") {
		prepare_batch(number);
	} else if (verb == "sleep") {
		usleep(number * 1000);
	} else {
		check(verb == "sync" ? hipDeviceSynchronize() : hipErrorInvalidValue);
	}
}

int main(int argc, char **argv)
{
	std::cout << getpid() << std::endl;
	for (int i = 1; i < argc; i++)
		step(argv[i]);
	for (std::string line; argc == 1 && std::getline(std::cin, line);) {
		step(line.c_str());
		std::cout << "ok" << std::endl;
	}
}
