package test

import (
	"bufio"
	"bytes"
	wire "encoding/binary"
	"io"
	"net"
	"net/url"
	"regexp"
	"slices"
	"testing"
)

// brokerRules make the real broker act as one that cannot be installed, or at a moment
// that cannot be brought about. Each rule returns the payload of an AMQP frame, perhaps changed.
type brokerRules struct {
	version        string // that the broker claims, if set
	sent, received frameRule
	sentHeader     frameRule
	receivedHeader frameRule
}

type frameRule func(payload []byte) []byte

// How the payloads of some methods begin.
const (
	connectionStart = "\x00\x0a\x00\x0a"
	exchangeDeclare = "\x00\x28\x00\x0a"
	queueDeclare    = "\x00\x32\x00\x0a"
	queueDeclareOK  = "\x00\x32\x00\x0b"
)

// before returns the URL of a proxy that applies the rules in front of a broker.
func (r brokerRules) before(t *testing.T, brokerURL string) string {
	t.Helper()
	u, err := url.Parse(brokerURL)
	must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func(address string) {
		for client, err := listener.Accept(); err == nil; client, err = listener.Accept() {
			go r.serve(client, address)
		}
	}(u.Host)
	u.Host = listener.Addr().String()
	return u.String()
}

func (r brokerRules) serve(client net.Conn, address string) {
	defer client.Close()
	broker, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	defer broker.Close()
	go func() {
		defer client.Close()
		relayFrames(client, broker, map[byte][]frameRule{1: {r.claimVersion, r.received}, 2: {r.receivedHeader}})
	}()
	if _, err := io.CopyN(broker, client, int64(len("AMQP0091"))); err == nil {
		relayFrames(broker, client, map[byte][]frameRule{1: {r.sent}, 2: {r.sentHeader}})
	}
}

// relayFrames applies the rules for each type of frame, until either side hangs up.
func relayFrames(to io.Writer, from io.Reader, rules map[byte][]frameRule) {
	in, head := bufio.NewReader(from), make([]byte, 7)
	for _, err := io.ReadFull(in, head); err == nil; _, err = io.ReadFull(in, head) {
		payload := make([]byte, wire.BigEndian.Uint32(head[3:])+1)
		if _, err := io.ReadFull(in, payload); err != nil {
			return
		}
		payload = payload[:len(payload)-1]
		for _, rule := range rules[head[0]] {
			if rule != nil {
				payload = rule(payload)
			}
		}
		if _, err := to.Write(slices.Concat(head[:3], withLength(payload), []byte{0xCE})); err != nil {
			return
		}
	}
}

func withLength(content []byte) []byte {
	return append(wire.BigEndian.AppendUint32(nil, uint32(len(content))), content...)
}

func (r brokerRules) claimVersion(payload []byte) []byte {
	if r.version == "" || !bytes.HasPrefix(payload, []byte(connectionStart)) {
		return payload
	}
	const key = "\x07versionS"
	end := 10 + wire.BigEndian.Uint32(payload[6:])
	others, value, _ := bytes.Cut(payload[10:end], []byte(key))
	table := slices.Concat(others, []byte(key), withLength([]byte(r.version)), value[4+wire.BigEndian.Uint32(value):])
	return slices.Concat(payload[:6], withLength(table), payload[end:])
}

// strictPriorities is the rule of RabbitMQ 4.3's quorum queues, for classic ones with x-max-priority:
// no priority counts as 4. What a test publishes past the proxy with none has priority 0, as Spring's
// messages do, and what it publishes with 4 has none.
func strictPriorities() brokerRules {
	const none, otherwise = "", "\x04"
	swap := func(instead map[string]string) frameRule {
		return func(payload []byte) []byte {
			const flags, hasPriority = 12, 0x08
			at := flags + 2
			for _, property := range []struct {
				flag   byte
				length func() int
			}{
				{0x80, func() int { return 1 + int(payload[at]) }},
				{0x40, func() int { return 1 + int(payload[at]) }},
				{0x20, func() int { return 4 + int(wire.BigEndian.Uint32(payload[at:])) }},
				{0x10, func() int { return 1 }},
			} {
				if payload[flags]&property.flag != 0 {
					at += property.length()
				}
			}
			old := none
			if payload[flags]&hasPriority != 0 {
				old = string(payload[at : at+1])
			}
			priority, changes := instead[old]
			if !changes {
				return payload
			}
			payload[flags] ^= hasPriority
			return slices.Concat(payload[:at], []byte(priority), payload[at+len(old):])
		}
	}
	return brokerRules{
		version:        "4.3.1",
		sentHeader:     swap(map[string]string{none: otherwise}),
		receivedHeader: swap(map[string]string{otherwise: none, none: "\x00"}),
	}
}

// guardedLooks is the rule of RabbitMQ 4.2.6 and later: a passive declaration needs a permission.
// One of a name that no pattern allows becomes a real declaration, which the broker then refuses by itself.
func guardedLooks(version string, patterns ...string) brokerRules {
	return brokerRules{version: version, sent: func(payload []byte) []byte {
		isExchange := bytes.HasPrefix(payload, []byte(exchangeDeclare))
		if !isExchange && !bytes.HasPrefix(payload, []byte(queueDeclare)) {
			return payload
		}
		name, flags := payload[7:7+int(payload[6])], 7+int(payload[6])
		if isExchange {
			flags += 1 + int(payload[flags]) // its type
		}
		if !slices.ContainsFunc(patterns, func(pattern string) bool { return regexp.MustCompile(pattern).Match(name) }) {
			payload[flags] &^= 1
		}
		return payload
	}}
}

// slowLeaders has every queue reported as a quorum queue is whose leader does not answer in time: with no message and no consumer.
func slowLeaders() brokerRules {
	return brokerRules{received: func(payload []byte) []byte {
		if bytes.HasPrefix(payload, []byte(queueDeclareOK)) {
			clear(payload[len(payload)-8:])
		}
		return payload
	}}
}
