package broker

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/url"
	"sync"
	"testing"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/health"
)

// heldWriter passes on nothing while its lock is held, and says when something waits.
type heldWriter struct {
	io.Writer
	lock    *sync.Mutex
	waiting func()
}

func (w heldWriter) Write(p []byte) (int, error) {
	if !w.lock.TryLock() {
		w.waiting()
		w.lock.Lock()
	}
	defer w.lock.Unlock()
	return w.Writer.Write(p)
}

func TestAPublishThatIsGivenUpLeavesTheConnectionToOthers(t *testing.T) {
	dialer, _ := connect(t)
	address, err := url.Parse(dialer.cfg.URLs[0].Reveal())
	must(t, err)
	server, err := net.Dial("tcp", address.Host)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	address.Host = listener.Addr().String()

	var answers sync.Mutex
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	impatient, giveUp := context.WithCancel(t.Context())
	defer giveUp()
	running.Go(func() { // it lets one connection through, so a second could not stand in
		defer server.Close()
		client, err := listener.Accept()
		if err = errors.Join(err, listener.Close()); err != nil {
			t.Error(err)
			return
		}
		running.Go(func() { _, _ = io.Copy(heldWriter{client, &answers, giveUp}, server) })
		_, _ = io.Copy(server, client)
	})
	publisher := NewPublisher(NewDialer(config.Broker{URLs: []config.Secret{config.Secret(address.String())}}),
		func(context.Context) error { return nil }, health.NewPart("broker", slog.New(slog.DiscardHandler)))
	running.Go(func() { _ = publisher.Run(t.Context()) })
	publisher.Await(t.Context())

	answers.Lock()
	errs := publisher.Publish(impatient, messagesTo("q", 1, 1))
	answers.Unlock()
	if !errors.Is(errs[0], ErrOffline) {
		t.Errorf("with no confirm: %v", errs[0])
	}
	must(t, publisher.Publish(t.Context(), messagesTo("q", 1, 1))...)
}
