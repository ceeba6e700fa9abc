// Command goguest is a plugin that behaves, or misbehaves, as the message's type says.
// It answers through its error, which becomes the outcome's reason.
package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/kzhost/kzhost/sdk"
)

var (
	instance = rand.Text()
	greeting = sdk.Config("greeting")
	kept     []*sdk.Message
	hoard    [][]byte
)

func init() {
	switch sdk.Config("init") {
	case "forget":
		return
	case "panic":
		panic("no licence")
	case "loop":
		for {
		}
	}
	sdk.Handle(handle)
}

func main() {}

type order struct {
	ID       string `json:"id"`
	Wallet   string `json:"wallet"`
	Amount   int64  `json:"amount"`
	Currency string `json:"currency"`
	Note     string `json:"note"`
}

func handle(m *sdk.Message) error {
	switch m.Type {
	case "ok":
	case "json":
		var o order
		if err := m.JSON(&o); err != nil {
			return sdk.Permanent(err)
		}
	case "echo":
		return fmt.Errorf("%q %q %d %q %q %d %q %q %q",
			m.ID, m.Type, m.Version, m.RoutingKey, m.CorrelationID, m.Attempt, m.Header("tenant"), m.Header("absent"), m.Body)
	case "checksum":
		return fmt.Errorf("%d", crc32.ChecksumIEEE(m.Body))
	case "fail":
		return errors.New(string(m.Body))
	case "permanent":
		return fmt.Errorf("wrapped: %w", sdk.Permanent(errors.New(string(m.Body))))
	case "retry":
		return sdk.RetryAfter(90*time.Second, errors.New(string(m.Body)))
	case "config":
		return fmt.Errorf("%q %q", greeting, sdk.Config("absent"))
	case "instance":
		return errors.New(instance)
	case "clock":
		return fmt.Errorf("%d", time.Now().UnixNano())
	case "keep":
		kept = append(kept, m)
		return fmt.Errorf("%s %s %s", kept[0].ID, kept[0].Header("tenant"), kept[0].Body)
	case "escape":
		_, fileErr := os.ReadFile(string(m.Body))
		_, dirErr := os.ReadDir("/")
		_, _, socketErr := syscall.Accept(3)
		return fmt.Errorf("file=%t dir=%t socket=%t env=%d", fileErr == nil, dirErr == nil, socketErr == nil, len(os.Environ()))
	case "log":
		slog.Debug("hidden")
		slog.With("a", 1).WithGroup("g").Warn(string(m.Body), "b", true, slog.Group("h", "c", string(m.Body)))
		fmt.Println("to stdout")
		fmt.Fprint(os.Stderr, "panic: only a word")
	case "chatter":
		for range 5000 {
			slog.Info("chatter")
		}
	case "nap":
		d, _ := time.ParseDuration(string(m.Body))
		time.Sleep(d)
	case "compute":
		d, _ := time.ParseDuration(string(m.Body))
		for began := time.Now(); time.Since(began) < d; {
			fibonacci(20)
		}
	case "grow":
		hoard = append(hoard, make([]byte, 80<<20))
	default:
		return useDatabase(m)
	}
	return nil
}

func useDatabase(m *sdk.Message) error {
	switch m.Type {
	case "effects":
		m.Exec("first", m.Body, "", nil, int64(-1<<63))
		m.Exec("second")
		m.Emit("evt.raw", 2, m.Body)
		clear(m.Body)
		return m.Emit("evt.json", 1, order{Amount: 1<<53 + 1})
	case "effects-then-fail":
		m.Exec("first")
		return errors.New("changed its mind")
	case "unformattable":
		m.Exec("first")
		m.Exec("second", 1, make(chan int))
	case "endless-effects":
		for m.Exec("first") == nil {
		}
	case "query", "query-ignored", "query-permanent", "query-forever":
		var text string
		var absent *int
		err := m.Query("lookup", m.Body).Scan(&text, &absent)
		for err != nil && m.Type == "query-forever" {
			time.Sleep(time.Hour)
		}
		switch {
		case err == nil:
			return m.Exec("found", text, absent)
		case m.Type == "query":
			return fmt.Errorf("look up: %v", err)
		case m.Type == "query-permanent":
			return sdk.Permanent(err)
		}
	default:
		misbehave(m)
	}
	return nil
}

func misbehave(m *sdk.Message) {
	switch m.Type {
	case "loop":
		slog.Info("begun")
		for {
		}
	case "sleep":
		slog.Info("begun")
		time.Sleep(time.Hour)
	case "deadlock":
		select {}
	case "recurse":
		descend(0)
	case "fibonacci":
		fibonacci(90)
	case "allocate":
		for {
			hoard = append(hoard, make([]byte, 1<<20))
		}
	case "panic":
		fmt.Fprint(os.Stderr, "an unfinished line")
		explode(string(m.Body))
	case "panic-elsewhere":
		go explode(string(m.Body))
		time.Sleep(time.Hour)
	case "exit":
		os.Exit(0)
	case "flood":
		for {
			slog.Info("flood")
		}
	case "flood-stdout":
		for endless := strings.Repeat("x", 1000); ; {
			fmt.Print(endless)
		}
	}
}

//go:noinline
func explode(text string) { panic(text) }

func descend(depth int) int { return descend(depth+1) + 1 }

func fibonacci(n int) int {
	if n < 2 {
		return n
	}
	return fibonacci(n-1) + fibonacci(n-2)
}
