package pgpoll

import (
	"fmt"
	"testing"
)

// settle relays a few batches, which is enough unless a row is published again and again.
func (r *rig) settle(relay *testRelay) {
	r.t.Helper()
	for range 6 {
		_, err := relay.RelayBatch(r.t.Context())
		r.must(err)
	}
}

func TestARowThatCannotBeRecordedHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	const skipping = `CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';`
	for name, tc := range map[string]struct{ obstacle, left string }{
		"it backs off":    {``, "1:6:true 2:6:true"},
		"it is postponed": {`ALTER TABLE t ADD CHECK (attempts = 5)`, "1:5:true 2:5:true"},
		"it is held": {`CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE SQLSTATE 'ZZ001'; END$$;
			CREATE TRIGGER refuse BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION refuse()`, "1:5:false 2:5:false"},
		"its deletion is skipped": {skipping + `CREATE TRIGGER skip BEFORE DELETE ON t FOR EACH ROW WHEN (OLD.id IN (1, 2)) EXECUTE FUNCTION skip()`, "1:6:true 2:6:true"},
		"every change is skipped": {skipping + `CREATE TRIGGER skip BEFORE UPDATE OR DELETE ON t FOR EACH ROW WHEN (OLD.id IN (1, 2)) EXECUTE FUNCTION skip()`, "1:5:false 2:5:false"},
	} {
		for _, order := range []string{"", "order-by: id, ", "order-by: account, "} {
			t.Run(name+" "+order, func(t *testing.T) {
				t.Parallel()
				r := newRig(t, `{batch-size: 2, tables: [{name: t, `+order+`columns: {sequence: id, published-at: null, `+bareSettings+`}}]}`,
					`CREATE TABLE t (id int PRIMARY KEY, account text, `+bareColumns+`); CREATE TABLE receipts (id int REFERENCES t);
					INSERT INTO t (id, attempts, next_attempt_at) SELECT n, 5, now() - (9 - n) * interval '1 s' FROM generate_series(0, 5) n;
					INSERT INTO receipts VALUES (1), (2);`+tc.obstacle)
				r.settle(r.relay())
				r.take(6)
				r.want(tc.left, `SELECT id || ':' || attempts || ':' || (next_attempt_at > now()) FROM t ORDER BY id`)
			})
		}
	}
}

func TestARowThatATriggerFreezesIsSentOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: t, columns: {`+bareSettings+`}}]}`,
		`CREATE TABLE t (id int PRIMARY KEY, published_at timestamptz, `+bareColumns+`); INSERT INTO t (id) VALUES (1), (2);
		CREATE FUNCTION keep() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN OLD; END'`)
	relay := r.relay()
	r.exec(`CREATE TRIGGER keep BEFORE UPDATE ON t FOR EACH ROW WHEN (OLD.id = 1) EXECUTE FUNCTION keep()`)
	r.settle(relay)
	if r.take(2); relay.Published() != 1 {
		t.Errorf("%d rows count as published, want 1", relay.Published())
	}
}

func TestARowThatAPolicyKeepsBacksOff(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: t, columns: {published-at: null, `+bareSettings+`}}]}`,
		`CREATE TABLE t (id int PRIMARY KEY, `+bareColumns+`); INSERT INTO t (id, attempts) VALUES (1, 5);
		ALTER TABLE t ENABLE ROW LEVEL SECURITY; CREATE POLICY reads ON t FOR SELECT USING (true); CREATE POLICY updates ON t FOR UPDATE USING (true)`)
	relay := r.relay()
	var role string
	role, relay.source.pool = r.asRole()
	r.exec("GRANT ALL ON t TO " + role)
	r.settle(relay)
	r.take(1)
	r.want("6", "SELECT attempts::text FROM t")
}

func TestATriggerMayPutARowAwayInItsOwnWay(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: t, columns: {`+bareSettings+`}}]}`,
		`CREATE TABLE t (id int PRIMARY KEY, published_at timestamptz, `+bareColumns+`); INSERT INTO t (id) VALUES (1), (2);
		CREATE FUNCTION away() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN DELETE FROM t WHERE id = OLD.id; RETURN NULL; END';
		CREATE TRIGGER away BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION away()`)
	relay := r.relay()
	r.settle(relay)
	if r.take(2); relay.Published() != 2 {
		t.Errorf("%d rows count as published, want 2", relay.Published())
	}
}

func TestARowThatBreaksTheOrderFailsAlone(t *testing.T) {
	t.Parallel()
	for _, batchSize := range []int{2, 100} {
		r := newRig(t, fmt.Sprintf(`{batch-size: %d, tables: [{name: t, order-by: "payload::jsonb ->> 'k'", columns: {sequence: 10 / n, %s}}]}`, batchSize, bareSettings),
			`CREATE TABLE t (id serial PRIMARY KEY, n int, published_at timestamptz, `+bareColumns+`);
			INSERT INTO t (n, payload) VALUES (1, 'secret'), (0, '{"k": 1}'), (1, repeat('[', 200000)), (1, '{"k": 1}'), (1, '{"k": 2}'), (1, '{}')`)
		r.settle(r.relay())
		r.take(3)
		r.want("1 2 3", `SELECT id FROM t WHERE next_attempt_at = 'infinity' ORDER BY id`)
	}
}
