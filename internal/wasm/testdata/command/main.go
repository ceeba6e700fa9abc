// Command command is a plain WASI command that does as the message's type says.
package main

import (
	"fmt"
	"io"
	"os"
	"strconv"
)

var runs int

func main() {
	body, err := io.ReadAll(os.Stdin)
	if err != nil {
		panic(err)
	}
	runs++
	fmt.Println("run", runs)
	fmt.Fprintf(os.Stderr, "%s\n", body)
	switch kind := os.Getenv("KZ_TYPE"); kind {
	case "environment":
		fmt.Fprintf(os.Stderr, "%q", os.Environ())
		os.Exit(1)
	case "loop":
		for {
		}
	case "allocate":
		for hoard := [][]byte{}; ; {
			hoard = append(hoard, make([]byte, 1<<20))
		}
	case "panic":
		panic("no licence")
	default:
		code, _ := strconv.Atoi(kind)
		os.Exit(code)
	}
}
