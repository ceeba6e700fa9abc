//go:build faults

package test

import (
	"testing"

	"github.com/kzhost/kzhost/internal/testenv"
)

func TestDevRunsAnApplicationsMigrationsAndPassesOnItsExitCode(t *testing.T) {
	t.Parallel()
	reserveNodes(t, 1)
	a := newAuthor(t).with(quietHost()...).with("KZHOST="+fastBinary(t), "PSQL="+testenv.Psql(t))
	a.write("kzhost.yaml", `{producer: shop, broker: {url: "${AMQP_URL}"}, database: {url: "${DATABASE_URL}"}, outbox: {tables: [{name: outbox}]},
  queues: [{name: orders, bind: [evt.#], webhook: "http://127.0.0.1:1/"}]}`)
	const psql = `"$PSQL" "$DATABASE_URL" -At -v ON_ERROR_STOP=1 `
	const early = psql + `-c "CREATE TABLE early AS SELECT count(*) FROM pg_tables WHERE schemaname = 'public'"`
	const command = `"$KZHOST" db sql --all | ` + psql + `--single-transaction -f - -c "SELECT 'tables before: ' || count FROM early" && exit 7`
	a.want(a.kzhost(7, "dev", "--migrate", early, "--", "sh", "-c", command), "tables before: 0")
	a.want(a.kzhost(128+15, "dev", "--migrate", "kill $$"), "--migrate")
}
