package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/kzhost/kzhost/internal/timing"
)

const (
	// A step takes this many messages at most, and hands them over in chunks of this many bytes.
	rotateCount = 512
	rotateBytes = 8 << 20

	lockTimeout  = 2 * time.Second
	probeTimeout = 10 * time.Second
	// takeTimeout ends the wait for messages that were counted, but expired or went to someone else.
	takeTimeout = 10 * time.Second
)

// Rotation reads through a queue, which AMQP cannot browse. It takes messages from the head, and
// its caller publishes a copy of each that should stay to the back. A lock makes it the only
// reader.
//
// Taking messages and requeueing them would be simpler, but each requeue counts toward a quorum
// queue's delivery limit, which in the end deletes the message. So a rotation never asks for a
// message that it will not ack, and holds none between steps.
type Rotation struct {
	queue  string
	depth  int
	reader *Conn
	writer *Conn // apart, since the reader stops reading while it holds too many bytes
	ch     *amqp.Channel
	unlock func()
	taken  int
}

// Rotate starts a rotation, which must be closed. For an empty queue it takes no
// lock. The connections are cut when ctx ends.
func (d *Dialer) Rotate(ctx context.Context, queue string) (*Rotation, error) {
	reader, err := d.Dial(ctx, "reader of "+queue)
	if err != nil {
		return nil, err
	}
	r := &Rotation{queue: queue, reader: reader}
	if err := r.start(ctx, d); err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

func (r *Rotation) start(ctx context.Context, d *Dialer) error {
	// A queue with no ready message but a consumer is not empty: that consumer may be another
	// rotation, which holds every message for the moment.
	state, err := r.reader.VerifiedState(r.queue)
	if err != nil || state == (QueueState{}) {
		return err
	}
	if r.writer, err = d.Dial(ctx, "writer of "+r.queue); err != nil {
		return err
	}
	if err := r.probe(ctx); err != nil {
		return err
	}
	for deadline := time.Now().Add(lockTimeout); ; {
		r.unlock, err = r.reader.Lock(r.queue)
		if !errors.Is(err, ErrBeingRead) || time.Now().After(deadline) || !timing.Sleep(ctx, lockTimeout/10) {
			break
		}
	}
	if err != nil {
		return err
	}
	if r.ch, err = r.reader.amqp.Channel(); err != nil {
		return classify(err)
	}
	return r.measure()
}

// probe checks that publishing works before any message is taken, since an alarm or a missing
// permission would force a requeue. It publishes to a name that no queue can have.
func (r *Rotation) probe(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	err := r.writer.Publish(ctx, []*Publishing{{Key: "amq.kzhost-probe", Properties: Properties{Body: []byte("?")}}})[0]
	switch {
	case errors.Is(err, ErrUnroutable):
		return nil
	case IsForbidden(err):
		return fmt.Errorf("reading moves each message to the back, so this broker user needs write permission on amq.default (%w)", err)
	case errors.Is(ctx.Err(), context.DeadlineExceeded):
		return offlineError{errors.New("reading moves each message to the back, but the broker takes no publishes; clear its memory or disk alarm")}
	}
	return err
}

// measure updates depth. It asks on the consuming channel, so that the queue answers only after it
// has applied that channel's acks.
func (r *Rotation) measure() error {
	q, err := r.ch.QueueDeclarePassive(r.queue, true, false, false, false, nil)
	if err != nil {
		return classify(err)
	}
	// A quorum queue whose leader is slow to answer also reports 0, so a 0 is verified.
	if r.depth = q.Messages; r.depth == 0 {
		r.depth, err = r.reader.countByGet(r.queue)
	}
	return err
}

// Depth returns how many messages the queue had at the start, or after the last step.
func (r *Rotation) Depth() int { return r.depth }

// Outranks reports whether the queue may have handed a message over ahead of older ones with priority 0.
func (r *Rotation) Outranks(m *Received) bool { return r.reader.outranks(m) }

// Publish is Conn.Publish.
func (r *Rotation) Publish(ctx context.Context, messages []*Publishing) []error {
	return r.writer.Publish(ctx, messages)
}

// Step takes up to most messages, and passes them to settle in order, a chunk at a time. settle
// returns a result for each: nil if the message may be acked, because its copy is confirmed or it
// needs none. After an error the rotation can only be closed.
func (r *Rotation) Step(most int, settle func([]*Received) []error) error {
	// Steps start at one message and double. A reader that is killed mid-step has that step
	// requeued, so with large first steps, a reader that is killed again and again would push the
	// same messages toward their delivery limit without ever making progress.
	n := max(1, min(most, r.depth, r.taken+1, rotateCount))
	tag := consumerTag + "-" + strconv.Itoa(r.taken)
	if err := r.ch.Qos(n, 0, false); err != nil {
		return classify(err)
	}
	deliveries, err := r.ch.Consume(r.queue, tag, false, false, false, false, nil)
	if err != nil {
		return classify(err)
	}
	var tags []uint64
	var results []error
	for arrivals := r.receive(deliveries, tag, n); ; {
		chunk, size := nextChunk(arrivals)
		if len(chunk) == 0 {
			break
		}
		results = append(results, settle(chunk)...)
		for _, m := range chunk {
			tags = append(tags, m.raw.DeliveryTag)
		}
		r.reader.sock.hold(-size)
	}
	r.taken += len(tags)
	// Cancel before acking: each ack frees a place in the prefetch, and would bring another
	// delivery.
	if err := r.ch.Cancel(tag, false); err != nil {
		return classify(err)
	}
	if err := cmp.Or(r.ack(tags, results), r.measure(), cmp.Or(results...)); err != nil || len(tags) > 0 || r.depth == 0 {
		return err
	}
	return errors.New("it has messages, but the broker hands over none; stop its other consumers")
}

// receive passes on n deliveries, or as many as come, and counts their bytes as held.
func (r *Rotation) receive(deliveries <-chan amqp.Delivery, tag string, n int) <-chan *Received {
	arrivals := make(chan *Received, n)
	go func() {
		defer close(arrivals)
		idle := time.AfterFunc(takeTimeout, func() { _ = r.ch.Cancel(tag, false) })
		defer idle.Stop()
		for raw := range deliveries {
			idle.Reset(takeTimeout)
			r.reader.sock.hold(len(raw.Body))
			arrivals <- &Received{raw}
			if n--; n == 0 {
				return
			}
		}
	}()
	return arrivals
}

func nextChunk(arrivals <-chan *Received) (chunk []*Received, size int) {
	for m := range arrivals {
		chunk = append(chunk, m)
		if size += len(m.Body()); size >= rotateBytes {
			break
		}
	}
	return chunk, size
}

func (r *Rotation) ack(tags []uint64, results []error) error {
	if len(tags) > 0 && !slices.ContainsFunc(results, func(err error) bool { return err != nil }) {
		return classify(r.ch.Ack(tags[len(tags)-1], true)) // a long run of single acks can be lost in a close
	}
	for i, tag := range tags {
		if results[i] != nil {
			continue
		}
		if err := r.ch.Ack(tag, false); err != nil {
			return classify(err)
		}
	}
	return nil
}

// Close frees the lock and ends the connections.
func (r *Rotation) Close() {
	if r.ch != nil {
		_ = r.ch.Close() // what a failed step left in hand is back before the next reader starts
	}
	if r.unlock != nil {
		r.unlock()
	}
	if r.writer != nil {
		r.writer.Close()
	}
	r.reader.Close()
}
