package schema

import (
	"sync"
	"testing"

	"github.com/kzhost/kzhost/internal/testenv"
)

func TestMigrationsAtOnceBuildEachIndexOnce(t *testing.T) {
	t.Parallel()
	cfg := load(t, "producer: shop\nbroker: {url: 'amqp://127.0.0.1'}\ndatabase: {url: '"+testenv.Database(t)+"'}\n"+
		"outbox: {tables: [{name: outbox, order-by: account}]}")
	d := Databases(cfg)[0]
	_, err := d.Migrate(t.Context())
	must(t, err)
	pool, err := OpenDatabase(t.Context(), cfg)
	must(t, err)
	defer pool.Close()
	_, err = pool.Exec(t.Context(), "DROP INDEX outbox_next_attempt_at_idx, outbox_account_sequence_idx, outbox_account_next_attempt_at_idx")
	must(t, err)
	var migrations sync.WaitGroup
	for range 4 {
		migrations.Go(func() {
			if _, err := d.Migrate(t.Context()); err != nil {
				t.Error(err)
			}
		})
	}
	migrations.Wait()
	var indexes int
	must(t, pool.QueryRow(t.Context(), "SELECT count(*) FROM pg_index WHERE indrelid = 'outbox'::regclass AND indpred IS NOT NULL").Scan(&indexes))
	if indexes != 3 {
		t.Errorf("there are %d partial indexes, want 3", indexes)
	}
}
