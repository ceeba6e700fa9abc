package test

import "fmt"

// The places at which a gate can stand.
const (
	atMark             = `TRIGGER gate AFTER UPDATE ON outbox`
	atCompletion       = `TRIGGER gate AFTER INSERT ON processed_messages`
	atMarkCommit       = `CONSTRAINT TRIGGER gate AFTER UPDATE ON outbox INITIALLY DEFERRED`
	atClaimCommit      = `CONSTRAINT TRIGGER gate AFTER INSERT ON kzhost_claims INITIALLY DEFERRED`
	atCompletionCommit = `CONSTRAINT TRIGGER gate AFTER INSERT ON processed_messages INITIALLY DEFERRED`
)

// The trigger sleeps rather than waits for a lock, which lock_timeout would end.
// It tells its process id through a sequence, which other transactions see at once.
const createGate = `
	CREATE TABLE gate AS SELECT true AS closed;
	CREATE SEQUENCE gate_visitor;
	CREATE FUNCTION wait_at_gate() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
		WHILE (SELECT closed FROM gate) LOOP
			PERFORM setval('gate_visitor', pg_backend_pid()), pg_sleep(0.02);
		END LOOP;
		RETURN NULL;
	END $$;
	CREATE %s FOR EACH ROW EXECUTE FUNCTION wait_at_gate()`

// gate holds a host's transaction at an exact point, for a fault to strike there.
type gate struct {
	w       *world
	visitor int // the PostgreSQL process that waits
}

func (w *world) closeGate(place string) *gate {
	w.t.Helper()
	w.exec(fmt.Sprintf(createGate, place))
	g := &gate{w: w}
	w.t.Cleanup(g.open)
	return g
}

func (g *gate) awaitVisitor() {
	g.w.t.Helper()
	eventually(g.w.t, "a transaction reaches the gate", func() bool {
		g.visitor = g.w.count(`SELECT CASE WHEN is_called THEN last_value ELSE 0 END FROM gate_visitor`)
		return g.visitor != 0
	})
}

func (g *gate) open() {
	g.w.t.Helper()
	g.w.exec(`UPDATE gate SET closed = false`)
}

// admit lets the transaction of a client that has gone run to its end.
func (g *gate) admit() {
	g.w.t.Helper()
	g.open()
	g.awaitExit()
}

// abort rolls the waiting transaction back, then opens the gate.
func (g *gate) abort() {
	g.w.t.Helper()
	g.w.exec(`SELECT pg_terminate_backend($1)`, g.visitor)
	g.awaitExit()
	g.open()
}

func (g *gate) awaitExit() {
	g.w.t.Helper()
	eventually(g.w.t, "the session at the gate ends", func() bool {
		return g.w.count(`SELECT count(*) FROM pg_stat_activity WHERE pid = $1`, g.visitor) == 0
	})
}
