package broker

import (
	"bytes"
	"net"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestACopyKeepsNoPriorityApartFromZero(t *testing.T) {
	dialer, conn := connect(t)
	must(t, conn.DeclareQueue("fifo", Table{"x-queue-type": "classic"}))
	var sent []*Publishing
	for _, headers := range []Table{nil, {"small": "x"}, {"larger than a buffer": strings.Repeat("x", 40<<10)}} {
		for _, mode := range []uint8{0, Persistent} {
			for _, p := range []Publishing{{}, {HasPriority: true}, {HasPriority: true, Properties: Properties{Priority: 7}}} {
				p.Key, p.Headers, p.DeliveryMode, p.ContentType, p.CorrelationId = "fifo", headers, mode, "text/plain", "after the priority"
				sent = append(sent, &p)
			}
		}
	}
	must(t, conn.Publish(t.Context(), sent)...)
	sub, err := dialer.Subscribe(t.Context(), "fifo", len(sent))
	must(t, err)
	defer sub.Close()
	for i, want := range sent {
		d, err := sub.Next(t.Context())
		must(t, err)
		if got := d.Republish("", "fifo"); got.HasPriority != want.HasPriority || got.Priority != want.Priority || got.CorrelationId != want.CorrelationId {
			t.Errorf("message %d: priority %d (%t), correlation id %q", i, got.Priority, got.HasPriority, got.CorrelationId)
		}
	}
}

type recorder struct {
	net.Conn
	written bytes.Buffer
}

func (r *recorder) Write(p []byte) (int, error) { return r.written.Write(p) }

func TestFramesAreSentRightHoweverTheyAreCut(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const bodyType = 3
		properties := func(flags byte, fields ...byte) []byte { return append([]byte{12: flags, 13: 0}, fields...) }
		marked := properties(hasDeliveryMode, Persistent|zeroPriorityBit)
		plain := frameOf(contentHeaderType, properties(hasDeliveryMode, Persistent))
		kinds := [][2][]byte{
			{frameOf(contentHeaderType, marked), frameOf(contentHeaderType, properties(hasDeliveryMode|hasPriority, Persistent, 0))},
			{frameOf(contentHeaderType, properties(hasDeliveryMode, zeroPriorityBit)), frameOf(contentHeaderType, properties(hasPriority, 0))},
			{plain, plain},
			{frameOf(bodyType, frameOf(contentHeaderType, marked)), frameOf(bodyType, frameOf(contentHeaderType, marked))},
			{frameOf(bodyType), frameOf(bodyType)},
		}
		stream, want := []byte("AMQP\x00\x00\x09\x01"), []byte("AMQP\x00\x00\x09\x01")
		for _, kind := range rapid.SliceOf(rapid.SampledFrom(kinds)).Draw(t, "frames") {
			stream, want = append(stream, kind[0]...), append(want, kind[1]...)
		}
		wire := &recorder{}
		f := newFrames(wire)
		for len(stream) > 0 {
			piece := slices.Clone(stream[:rapid.IntRange(1, len(stream)).Draw(t, "cut")])
			if n, err := f.Write(piece); n != len(piece) || err != nil || !bytes.HasPrefix(stream, piece) {
				t.Fatalf("wrote %d of %d bytes, or changed them: %v", n, len(piece), err)
			}
			stream = stream[len(piece):]
		}
		if !bytes.Equal(wire.written.Bytes(), want) {
			t.Fatalf("got %q, want %q", wire.written.Bytes(), want)
		}
	})
}
