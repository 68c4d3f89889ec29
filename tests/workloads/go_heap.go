// Serves its own pprof endpoint, and allocates at each line of input.
package main

import (
	"bufio"
	"fmt"
	"net"
	"net/http"
	_ "net/http/pprof"
	"os"
	"runtime"
	"runtime/debug"
)

var kept [][]byte
var sink []byte

func inlined(size int) []byte {
	return make([]byte, size)
}

//go:noinline
func remember() {
	kept = append(kept, inlined(40000))
}

//go:noinline
func scratch() {
	sink = make([]byte, 3000)
}

func main() {
	if len(os.Args) > 1 {
		runtime.MemProfileRate = 65536
	}
	// The profile changes only at a collection, so it stands still between the lines.
	debug.SetGCPercent(-1)
	kept = make([][]byte, 0, 10000)
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	go http.Serve(listener, nil)
	fmt.Println(listener.Addr())
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		for i := 0; i < 10000; i++ {
			scratch()
			if i%20 == 0 {
				remember()
			}
		}
		runtime.GC()
		fmt.Println("done")
	}
}
