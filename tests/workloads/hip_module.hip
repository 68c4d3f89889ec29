/* A code object with one kernel, whose name is NAME. */
#include <hip/hip_runtime.h>

extern "C" __global__ void NAME(float *x)
{
	x[threadIdx.x] = 0;
}
