// Goroutines that recurse, so that their stacks move, and sleep, so that they change threads.
package main

import (
	"fmt"
	"sync"
	"time"
)

//go:noinline
func descend(depth int) int {
	var padding [256]int
	padding[depth] = depth
	if depth == 1 {
		time.Sleep(20 * time.Millisecond)
		return 1
	}
	return descend(depth-1) + padding[depth]
}

//go:noinline
func fail(number int) {
	if number%2 == 1 {
		panic("odd")
	}
}

//go:noinline
func worker(number int) (sum int) {
	defer func() { recover() }()
	sum = descend(40)
	time.Sleep(10 * time.Millisecond)
	fail(number)
	return sum
}

func main() {
	var group sync.WaitGroup
	sums := make([]int, 8)
	for i := range sums {
		group.Add(1)
		go func(i int) {
			defer group.Done()
			sums[i] = worker(i)
		}(i)
	}
	group.Wait()
	fmt.Println(sums)
}
