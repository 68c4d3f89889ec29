// Calls C, which computes and then calls back into Go, for the given number of milliseconds.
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

func main() {
	milliseconds, _ := strconv.Atoi(os.Args[1])
	for start := time.Now(); time.Since(start).Milliseconds() < int64(milliseconds); {
		callC()
	}
}
