// Spends the given number of milliseconds of CPU time in each way that Go has of using a stack.
package main

import (
	"os"
	"runtime"
	"strconv"
	"syscall"
	"time"
)

var sink uint64
var garbage [][]byte

func mix(x uint64) uint64 {
	return (x*6364136223846793005 + 1442695040888963407) ^ x>>29 // line: mix
}

//go:noinline
func leaf(x uint64) uint64 {
	for i := 0; i < 100000; i++ {
		x = mix(x) // line: leaf
	}
	return x
}

//go:noinline
func compute() {
	sink += leaf(sink)
}

// Asks the vDSO, on the thread's own stack.
//
//go:noinline
func readClock() {
	for i := 0; i < 1000; i++ {
		sink += uint64(time.Now().Nanosecond())
	}
}

// Large objects are allocated through systemstack.
//
//go:noinline
func allocate() {
	garbage = append(garbage[:0], make([]byte, 40000))
}

//go:noinline
func descend(depth int) uint64 {
	var frame [64]uint64
	if depth > 0 {
		frame[depth%64] = descend(depth - 1)
	}
	return frame[sink%64]
}

// A new goroutine grows its stack through morestack, and ends through mcall.
//
//go:noinline
func grow() {
	done := make(chan uint64)
	go func() { done <- descend(100) }()
	sink += <-done
	runtime.Gosched()
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// Asks for the CPU time seldom, since that is a system call.
//
//go:noinline
func repeat(work func(), span time.Duration) {
	for end := cpuTime() + span; cpuTime() < end; {
		for start := time.Now(); time.Since(start) < 10*time.Millisecond; {
			work()
		}
	}
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	for _, work := range []func(){compute, readClock, allocate, grow} {
		repeat(work, time.Duration(milliseconds)*time.Millisecond)
	}
}
