package migrate

import (
	"fmt"
	"maps"
	"strconv"

	"github.com/kzhost/kzhost/internal/broker"
	"github.com/kzhost/kzhost/internal/deadletter"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/topology"
)

const (
	// headerExpiration holds a message's time to live while it is in the backlog.
	headerExpiration = "kz-expiration"
	headerDeaths     = "x-death"
)

// publishedDirectly reports whether someone other than kzhost sent a message
// through the default exchange.
func publishedDirectly(r *broker.Received) bool {
	return r.Exchange() == "" && r.Headers()[message.HeaderParked] == nil && broker.Text(r.Headers()[deadletter.HeaderExchange]) == ""
}

// copyTo returns a copy that remembers where the message came from, and why it
// died if it did. A dead letter's origin is that of its first journey, so it stays.
func (m *migration) copyTo(queue string, r *broker.Received) *broker.Publishing {
	moved := r.Republish("", queue)
	for name, value := range r.Headers() {
		if broker.IsDeathRecord(name) {
			moved.Headers[name] = value
		}
	}
	key, expiration := r.Route()
	moved.Expiration = expiration
	m.noteOrigin(moved, r.Exchange(), key)
	return moved
}

func (m *migration) noteOrigin(moved *broker.Publishing, exchange, key string) {
	if exchange == "" {
		return
	}
	moved.Headers[deadletter.HeaderMoved] = broker.Table{"queue": m.queue.Name, "routing-key": key}
	if exchange != m.detour.inlet && !m.isDLQ() {
		moved.Headers[deadletter.HeaderExchange], moved.Headers[deadletter.HeaderRoutingKey] = exchange, key
	}
}

// aside returns the copy for the backlog, where nothing may expire.
func (m *migration) aside(r *broker.Received) (*broker.Publishing, error) {
	moved := m.copyTo(m.detour.backlog, r)
	if r.Exchange() == "" && moved.Headers[message.HeaderParked] != nil {
		delete(moved.Headers, deadletter.HeaderMoved) // a parked message keeps its attempts only through the default exchange
	}
	if moved.Expiration != "" {
		moved.Headers[headerExpiration], moved.Expiration = moved.Expiration, ""
	}
	if err := m.conn.Check(moved); err != nil {
		return nil, refusal(fmt.Sprintf("message %q cannot be copied whole: %v; let a consumer take it first", moved.MessageId, err))
	}
	return moved, nil
}

// back returns the copy for the queue. Its time to live starts again.
func (m *migration) back(r *broker.Received) *broker.Publishing {
	moved := m.copyTo(m.queue.Name, r)
	expiration := broker.Text(moved.Headers[headerExpiration])
	delete(moved.Headers, headerExpiration)

	// For one that expired among the arrivals, the broker has noted how it came.
	if deaths, _ := moved.Headers[headerDeaths].([]any); len(deaths) > 0 {
		if death, _ := deaths[0].(broker.Table); death["queue"] == m.detour.arrivals {
			if keys, _ := death["routing-keys"].([]any); len(keys) > 0 {
				m.noteOrigin(moved, broker.Text(death["exchange"]), broker.Text(keys[0]))
			}
			expiration = broker.Text(death["original-expiration"])
			if moved.Headers[headerDeaths] = deaths[1:]; len(deaths) == 1 {
				maps.DeleteFunc(moved.Headers, func(name string, _ any) bool { return broker.IsDeathRecord(name) })
			}
		}
	}
	if _, err := strconv.ParseUint(expiration, 10, 63); err == nil { // the broker refuses any other
		moved.Expiration = expiration
	}
	m.restoreKey(moved)
	deadletter.Trim(moved) // for one among the arrivals, it is too late to refuse
	return moved
}

// restoreKey gives a message its own routing key again where the queue would dead-letter
// it by that key. A dead-letter exchange can come from a policy that is not seen, so that
// is every queue without a dead-letter key.
func (m *migration) restoreKey(moved *broker.Publishing) {
	note, _ := moved.Headers[deadletter.HeaderMoved].(broker.Table)
	key := broker.Text(note["routing-key"])
	if m.actual[topology.ArgDeadLetterKey] == nil && note["queue"] == m.queue.Name && len(key) <= broker.MaxName {
		moved.Exchange, moved.Key = m.detour.inlet, key
		delete(moved.Headers, deadletter.HeaderMoved)
	}
}
