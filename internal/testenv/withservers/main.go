// Command withservers runs a command with the shared test servers named in its
// environment, so that all packages of a `go test` use one pair:
//
//	go run ./internal/testenv/withservers go test ./...
//	go run ./internal/testenv/withservers "$SHELL"
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"

	"github.com/kzhost/kzhost/internal/testenv"
)

func main() {
	if len(os.Args) < 2 {
		fmt.Fprintln(os.Stderr, "usage: withservers COMMAND [ARGUMENT...]")
		os.Exit(2)
	}
	testenv.Main(command(os.Args[1:]))
}

type command []string

func (c command) Run() int {
	// Ctrl-C reaches the command too, and the servers stay until it has ended.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)

	cmd := exec.Command(c[0], c[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := cmd.Run()
	if err == nil {
		return 0
	}
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.Exited() {
		return exit.ExitCode()
	}
	fmt.Fprintln(os.Stderr, "withservers:", err)
	return 1
}
