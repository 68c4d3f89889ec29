// The parameters of Go, with values that tests/e2e/test_values.py knows.
package main

import (
	"fmt"
	"strings"
)

type order struct {
	id    uint32
	owner string
	size  size
}

type size struct {
	width  int16
	height int64
}

//go:noinline
func (o *order) add(item string, amount int32, weight float64, box size, note []byte) (int, error) {
	fmt.Println(o.id, item, amount, weight, box, note)
	return len(item) + int(amount), nil
}

//go:noinline
func spill(a, b, c, d, e, f, g, h, ninth, tenth int) int {
	keep(&ninth)
	return a + b + c + d + e + f + g + h + ninth + tenth
}

//go:noinline
func keep(number *int) {
	*number++
}

type failure struct{}

func (failure) Error() string { return "failed" }

// `pair` and `last` go on the stack, and `ratio` in a register of another kind.
//
//go:noinline
func several(text string) (ratio float64, pair [2]int, head string, box size, _ bool, err error, last []byte, code int8) {
	defer func() { code-- }()
	return 0.5, [2]int{1, 2}, text[:2], size{-8, 9}, true, failure{}, []byte(text), -1
}

// It can be inlined, so the copy that is called has its DWARF in two parts.
func split(number int) (_ int, _ bool, rest int) {
	return number / 10, true, number % 10
}

var splitter = split

func main() {
	o := &order{12, strings.Clone("ann"), size{-4, 5}}
	o.add(strings.Clone("teapot")[:3], -30, 1.5, size{-6, 7}, []byte("fragile"))
	spill(1, 2, 3, 4, 5, 6, 7, 8, 9, 10)
	several(o.owner)
	splitter(47)
}
