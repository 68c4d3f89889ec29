// Calls C, which computes and then calls back into Go, for that many milliseconds of CPU time.
package main

/*
void backInGo(void);

static volatile unsigned long sink;

__attribute__((noinline)) static void spin_in_c(void)
{
	for (int i = 0; i < 100000; i++)
		sink++;
}

static void in_c(void)
{
	spin_in_c();
	backInGo();
}
*/
import "C"

import (
	"os"
	"strconv"
	"syscall"
	"time"
)

var sink uint64

//go:noinline
func spinInGo() {
	for i := 0; i < 100000; i++ {
		sink = sink*31 + 1
	}
}

//export backInGo
func backInGo() {
	spinInGo()
}

//go:noinline
func callC() {
	C.in_c()
}

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	for cpuTime().Milliseconds() < int64(milliseconds) {
		callC()
	}
}
