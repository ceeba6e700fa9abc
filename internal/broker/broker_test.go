package broker

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

// connect returns a connection to a fresh vhost that has the quorum queue "q".
func connect(t *testing.T) (*Dialer, *Conn) {
	t.Helper()
	t.Parallel()
	dialer := NewDialer(config.Broker{URLs: []config.Secret{config.Secret(testenv.Broker(t))}})
	conn, err := dialer.Dial(t.Context(), "test")
	must(t, err)
	must(t, conn.DeclareQueue("q", Table{"x-queue-type": "quorum"}))
	return dialer, conn
}

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func messagesTo(key string, n, size int) []*Publishing {
	messages := make([]*Publishing, n)
	for i := range messages {
		messages[i] = &Publishing{Key: key, Properties: Properties{MessageId: fmt.Sprint(i), Body: make([]byte, size)}}
	}
	return messages
}

func TestEveryReturnReachesItsOwnMessage(t *testing.T) {
	_, conn := connect(t)
	messages := messagesTo("nowhere", 4*maxUnconfirmed, 1)
	for i := 0; i < len(messages); i += 5 {
		messages[i].Key = "q"
	}
	for i, err := range conn.Publish(t.Context(), messages) {
		if routed := messages[i].Key == "q"; routed && err != nil || !routed && !errors.Is(err, ErrUnroutable) {
			t.Fatalf("message %d to %q: %v", i, messages[i].Key, err)
		}
	}
}

func TestABadMessageFailsAlone(t *testing.T) {
	_, conn := connect(t)
	messages := messagesTo("q", 60, 1)
	spoil := map[int]func(*Publishing){
		3:  func(p *Publishing) { p.Exchange = "missing" },
		11: func(p *Publishing) { p.Key = strings.Repeat("k", 256) },
		12: func(p *Publishing) { p.MessageId = strings.Repeat("i", 256) },
		20: func(p *Publishing) { p.Headers = Table{"a": Table{strings.Repeat("h", 256): 1}} },
		21: func(p *Publishing) { p.Headers = Table{"a": strings.Repeat("v", frameSize)} },
		22: func(p *Publishing) { p.Headers = Table{"a": []any{uint64(1)}} },
		23: func(p *Publishing) { p.ContentType = strings.Repeat("t", 256) },
		24: func(p *Publishing) { p.CorrelationId = strings.Repeat("c", 256) },
		// Only the broker knows that these are bad, and it closes the channel.
		30: func(p *Publishing) { p.Headers = Table{"CC": "not a list"} },
		47: func(p *Publishing) { p.Expiration = "soon" },
	}
	for i, do := range spoil {
		do(messages[i])
	}
	for i, err := range conn.Publish(t.Context(), messages) {
		if (err != nil) != (spoil[i] != nil) || errors.Is(err, ErrOffline) || errors.Is(err, ErrNacked) {
			t.Errorf("message %d: %v", i, err)
		}
	}
	if conn.Closed() {
		t.Error("the connection was closed")
	}
}

func TestHeadersThatFillTheirRoomSurviveARedelivery(t *testing.T) {
	dialer, conn := connect(t)
	m := messagesTo("q", 1, 1)[0]
	m.Headers = Table{"fill": "", "when": time.Now(), "nested": Table{"list": []any{int64(1), 2.5, nil, []byte("x")}}}
	m.Headers["fill"] = strings.Repeat("x", m.HeaderRoom())
	must(t, conn.Publish(t.Context(), []*Publishing{m})...)
	for want := range 2 {
		sub, err := dialer.Subscribe(t.Context(), "q", 1)
		must(t, err)
		d, err := sub.Next(t.Context())
		must(t, err)
		if d.Redeliveries() != want {
			t.Errorf("%d redeliveries, want %d", d.Redeliveries(), want)
		}
		sub.Close()
	}
}

func TestAFullQueueNacksAndALostConnectionDoesNot(t *testing.T) {
	_, conn := connect(t)
	must(t, conn.DeclareQueue("full", Table{"x-max-length": int64(0), "x-overflow": "reject-publish"}))
	if err := conn.Publish(t.Context(), messagesTo("full", 1, 1))[0]; !errors.Is(err, ErrNacked) {
		t.Errorf("a full queue: %v", err)
	}
	conn.cut()
	if err := conn.Publish(t.Context(), messagesTo("q", 1, 1))[0]; !errors.Is(err, ErrOffline) {
		t.Errorf("a lost connection: %v", err)
	}
}

func TestASlowMessageHoldsBackNoAck(t *testing.T) {
	dialer, conn := connect(t)
	must(t, conn.Publish(t.Context(), messagesTo("q", 200, 1))...)
	sub, err := dialer.Subscribe(t.Context(), "q", 8)
	must(t, err)
	for i := range 200 {
		d, err := sub.Next(t.Context())
		must(t, err)
		if i > 0 {
			d.Ack()
		}
	}
	sub.Close()

	sub, err = dialer.Subscribe(t.Context(), "q", 8)
	must(t, err)
	defer sub.Close()
	must(t, conn.Publish(t.Context(), []*Publishing{{Key: "q", Properties: Properties{MessageId: "end"}}})...)
	var left []string
	for !slices.Contains(left, "end") || !slices.Contains(left, "0") {
		d, err := sub.Next(t.Context())
		must(t, err)
		left = append(left, d.Message().ID)
	}
	if len(left) != 2 {
		t.Errorf("delivered again: %v, want only the unacked one", left)
	}
}

func TestOnlyUnfinishedDeliveriesCountAsHeld(t *testing.T) {
	dialer, conn := connect(t)
	const size, total = 10, 5
	must(t, conn.Publish(t.Context(), messagesTo("q", total, size))...)
	sub, err := dialer.Subscribe(t.Context(), "q", 100)
	must(t, err)
	defer sub.Close()
	deliveries := make([]*Delivery, total)
	for i := range deliveries {
		deliveries[i], err = sub.Next(t.Context())
		must(t, err)
	}
	// Last first, so that the acker still has each ack waiting behind an earlier delivery.
	for left, d := range slices.Backward(deliveries) {
		d.Ack()
		if messages, bytes := sub.Held(); messages != left || bytes != left*size {
			t.Fatalf("%d messages of %d bytes are held, want %d of %d", messages, bytes, left, left*size)
		}
	}
}

func TestASubscriptionHoldsBoundedBytes(t *testing.T) {
	dialer, conn := connect(t)
	const size, total = 8 << 20, 20
	must(t, conn.Publish(t.Context(), messagesTo("q", total, size))...)
	sub, err := dialer.Subscribe(t.Context(), "q", total)
	must(t, err)
	defer sub.Close()
	arrivals := make(chan *Delivery, total)
	go func() {
		for d, err := sub.Next(t.Context()); err == nil; d, err = sub.Next(t.Context()) {
			arrivals <- d
		}
	}()
	var held []*Delivery
	for len(held)*size <= MaxHeldBytes {
		held = append(held, <-arrivals)
	}
	time.Sleep(2 * time.Second) // for any that should not come
	if len(arrivals) > 1 {
		t.Fatalf("%d MiB are held", (len(held)+len(arrivals))*size>>20)
	}
	for _, d := range held {
		d.Ack()
	}
	for range total - len(held) {
		(<-arrivals).Ack()
	}
}

func TestDialingSkipsADeadNodeAndNamesAWrongPassword(t *testing.T) {
	t.Parallel()
	good, err := url.Parse(testenv.Broker(t))
	must(t, err)
	dial := func(urls ...config.Secret) error {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		_, err := NewDialer(config.Broker{URLs: urls}).Dial(ctx, "test")
		return err
	}
	must(t, dial("amqp://127.0.0.1:1", config.Secret(good.String())))
	good.User = url.UserPassword(good.User.Username(), "hunter2")
	if err := dial(config.Secret(good.String())); !errors.Is(err, ErrLogin) || strings.Contains(err.Error(), "hunter2") {
		t.Errorf("got %v", err)
	}
}
