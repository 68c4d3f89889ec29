/* Spends its time in an AVX2 intrinsic, on the line that is marked. */
#include <immintrin.h>

static volatile float divisor = 1.0000001f, result;
static volatile long length = 40000000;

__attribute__((noinline, target("avx2"))) static float divide(long rounds)
{
	__m256 value = _mm256_set1_ps(1e30f), by = _mm256_set1_ps(divisor);

#pragma GCC unroll 64
	for (long i = 0; i < rounds; i++)
		value = _mm256_div_ps(value, by); /* HOT */
	return _mm256_cvtss_f32(value);
}

int main(void)
{
	result = divide(length);
	return 0;
}
