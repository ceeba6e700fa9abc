package pgpoll

import (
	"context"
	"strings"
	"testing"

	"github.com/google/uuid"

	"github.com/kzhost/kzhost/internal/outbox/pgtable"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

func TestOnlyAnIndexOfThePendingRowsWillDo(t *testing.T) {
	t.Parallel()
	const status, ordered = `columns: {status: {pending: new, published: sent}, `, `order-by: account, columns: {sequence: id, `
	const due = `CREATE INDEX ON t (next_attempt_at) WHERE published_at IS NULL; `
	for settings, indexes := range map[string]map[string]bool{
		"columns: {": {
			due: true,
			`CREATE INDEX ON t (next_attempt_at DESC, id) WHERE NOT (published_at IS NOT NULL)`: true,
			`CREATE INDEX ON t (next_attempt_at)`:                                               false,
			`CREATE INDEX ON t (next_attempt_at) WHERE published_at IS NOT NULL`:                false,
			`CREATE INDEX ON t (next_attempt_at) WHERE published_at IS NULL AND attempts < 3`:   false,
			`CREATE INDEX ON t USING brin (next_attempt_at) WHERE published_at IS NULL`:         false,
		},
		"columns: {published-at: null, ": {`CREATE INDEX ON t (next_attempt_at)`: true},
		status: {
			`CREATE INDEX ON t (next_attempt_at) WHERE status IN ('new', 'failed')`: true,
			`CREATE INDEX ON t (next_attempt_at) WHERE status <> 'sent'`:            true,
			`CREATE INDEX ON t (next_attempt_at) WHERE status = 'failed'`:           false,
			`CREATE INDEX ON t (next_attempt_at) WHERE status <> 'failed'`:          false,
		},
		ordered: {
			due + `CREATE INDEX ON t (account, id) WHERE published_at IS NULL`:                                                 true,
			due + `CREATE INDEX ON t (account, id) WHERE published_at IS NULL AND next_attempt_at IS DISTINCT FROM 'infinity'`: true,
			due + `CREATE UNIQUE INDEX ON t (account, id)`:                                                                     false,
		},
	} {
		r := newRig(t, `{tables: [{name: t, `+settings+bareSettings+`}}]}`, "SELECT")
		for index, serves := range indexes {
			r.exec(`DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, account text NOT NULL, status varchar(9), published_at timestamptz, ` + bareColumns + `);` + index)
			if warnings := r.warnings(r.mapping()); (warnings == "") != serves {
				t.Errorf("%s: got %q", index, warnings)
			}
		}
	}
}

func TestTheIndexesOfAnExpressionAreBuiltOnce(t *testing.T) {
	t.Parallel()
	for _, key := range []string{`account::text`, `(account)`, `account COLLATE "C"`, `code::text`, `lower(account)`} {
		r := newRig(t, `{tables: [{name: t, order-by: '`+key+`', columns: {sequence: id, `+bareSettings+`}}]}`,
			`CREATE TABLE t (id int PRIMARY KEY, account text, code varchar(9), other text NOT NULL, published_at timestamptz, `+bareColumns+`);
			CREATE INDEX ON t (other, id) WHERE published_at IS NULL`)
		for _, want := range []int{3, 0} {
			shape := r.mapping().Shape
			missing, err := pg.Table{Name: r.options.Table.Name, Indexes: pgtable.Indexes(r.options.Table, shape)}.MissingIndexSQL(t.Context(), r.pool.Pool, shape)
			if err != nil || len(missing) != want {
				t.Fatalf("%s lacks %q, want %d: %v", key, missing, want, err)
			}
			for _, index := range missing {
				r.exec(index)
			}
		}
	}
}

func TestADefaultExchangeThatTheFileHasLeftIsNoticed(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox}]}`, "")
	r.cfg.Exchanges.Events = "shop's"
	_, remedy, found := strings.Cut(r.warnings(r.mapping()), "run: ")
	r.exec(remedy)
	if left := r.warnings(r.mapping()); !found || left != "" {
		t.Errorf("after %q: %q", remedy, left)
	}
}

func TestADueTimeWithNoZoneIsNoticed(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox}]}`, "")
	r.exec(`ALTER TABLE outbox ALTER next_attempt_at TYPE timestamp`)
	if got := r.warnings(r.mapping()); !strings.Contains(got, "next_attempt_at has no time zone") {
		t.Errorf("got %q", got)
	}
}

func TestAMissingPrivilegeIsNamedAtTheStart(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox}]}`, "")
	m := r.mapping()
	role, limited := r.asRole()
	for _, tc := range []struct {
		grant, want string
		refused     bool
	}{
		{"SELECT", "GRANT SELECT, UPDATE", true}, {"UPDATE (attempts)", "GRANT UPDATE", true}, {"UPDATE", "GRANT DELETE", false}, {"DELETE", "", false},
	} {
		r.exec("GRANT " + tc.grant + " ON outbox TO " + role)
		warnings, err := Review(t.Context(), limited, m)
		got := strings.Join(warnings, "\n")
		if err != nil {
			got = err.Error()
		}
		if (err != nil) != tc.refused || !strings.Contains(got, tc.want) || tc.want == "" && got != "" {
			t.Errorf("with %s: %q, %v", tc.grant, warnings, err)
		}
	}
}

func TestShardsWhoseMessageIDsMayBeNullAreNoticed(t *testing.T) {
	t.Parallel()
	r := newRig(t, `{tables: [{name: outbox}]}`, "")
	r.exec(`ALTER TABLE outbox DROP id, ADD id serial PRIMARY KEY, ALTER message_id DROP NOT NULL`)
	east, bare := r.options.Table, r.options.Table
	east.DatabaseURL += "&application_name=east"
	bare.Columns.MessageID = bare.Columns.LastError // none
	var nullable, mixed pgtable.Mappings
	_, err := nullable.Map(t.Context(), r.pool, r.cfg, r.options.Table)
	r.must(err)
	m, err := nullable.Map(t.Context(), r.pool, r.cfg, east)
	r.must(err)
	if got := r.warnings(m); !strings.Contains(got, "message_id NOT NULL") {
		t.Errorf("got %q", got)
	}
	_, err = mixed.Map(t.Context(), r.pool, r.cfg, bare)
	r.must(err)
	if _, err := mixed.Map(t.Context(), r.pool, r.cfg, east); err == nil {
		t.Error("a shard with no message ids was accepted, since it came first")
	}
}

// asRole returns a new role that has no privilege on a table, and a pool that acts as it.
func (r *rig) asRole() (role string, pool *pg.Pool) {
	r.t.Helper()
	ctx := r.t.Context()
	role = "relay_" + uuid.NewString()[:8]
	r.exec(`CREATE ROLE ` + role + `; GRANT USAGE ON SCHEMA ` + pg.Name(r.mapping().Shape.Schema) + ` TO ` + role)
	r.t.Cleanup(func() { _, _ = r.pool.Exec(context.WithoutCancel(ctx), `DROP OWNED BY `+role+`; DROP ROLE `+role) })
	pool, err := pg.Open(ctx, r.cfg.Database.URL, 1)
	r.must(err)
	r.t.Cleanup(pool.Close)
	_, err = pool.Exec(ctx, "SET ROLE "+role)
	r.must(err)
	return role, pool
}
