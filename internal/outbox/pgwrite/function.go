package pgwrite

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// The function names its table with the schema, or a caller's search_path could lead it to another
// table of that name, which nobody relays. The schema is looked up as the statement runs, since
// the output of `kzhost db sql` is applied to databases that kzhost has not seen.
//
// CREATE OR REPLACE keeps a function's owner and grants, but resets SECURITY DEFINER and SET, on which
// its callers may depend. So those are copied from the definition of the function that it replaces.
const installSQL = `-- CREATE OR REPLACE FUNCTION "kzhost_publish"(...), in the schema of its table
DO %s`

const installBlock = `
DECLARE
    home text := (SELECT relnamespace::regnamespace FROM pg_class WHERE oid = %s::regclass);
    replaced text := pg_get_functiondef(to_regprocedure(home || '.kzhost_publish(text, int, jsonb, text, interval, text, jsonb)'));
    options text := split_part(split_part(replaced, E'\nAS $', 1), ' LANGUAGE plpgsql', 2);
BEGIN
EXECUTE format('CREATE OR REPLACE FUNCTION %%s.kzhost_publish(
    type text, version int, payload jsonb,
    correlation_id text DEFAULT NULL, delay interval DEFAULT NULL, message_id text DEFAULT NULL, headers jsonb DEFAULT NULL
) RETURNS text LANGUAGE plpgsql %%s AS %%L', home, options, format(%s, home));
END
`

const functionBody = `
#variable_conflict use_column
BEGIN
    IF jsonb_typeof(headers) <> 'object' THEN
        RAISE invalid_parameter_value USING MESSAGE = 'kzhost_publish: headers must be a JSON object';
    END IF;
%s    message_id := coalesce(nullif(message_id, ''), gen_random_uuid()::text);
    headers := coalesce(headers, '{}') || jsonb_build_object(
        'kz-type', type,
        'kz-version', version::text,
        'kz-producer', %s,
        'kz-correlation-id', coalesce(correlation_id, headers ->> 'kz-correlation-id', message_id),
        'kz-occurred-at', to_char(now() AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'));
    %s;
    RETURN message_id;
END
`

const headersGuard = `    IF headers <> '{}' OR correlation_id IS NOT NULL OR version <> coalesce(substring(type FROM '[.]v0*([1-9][0-9]{0,8})$')::int, 1) THEN
        RAISE invalid_parameter_value USING MESSAGE = 'kzhost_publish: the table has no column for headers, so it keeps none, ' ||
            'no correlation id, and no version but the one at the end of the type';
    END IF;
`

// installedSQL returns the schema that the table is in or would be created in, and the body of the function there.
const installedSQL = `
SELECT quote_ident(nspname), prosrc FROM pg_proc JOIN pg_namespace n ON n.oid = pronamespace
WHERE proname = 'kzhost_publish' AND nspname = coalesce(nullif($1, ''), current_schema())`

const mayInstallSQL = `
SELECT NOT EXISTS (
	SELECT FROM pg_namespace n LEFT JOIN pg_proc ON pronamespace = n.oid AND proname = 'kzhost_publish'
	WHERE nspname = $1 AND NOT (has_schema_privilege(n.oid, 'CREATE') AND coalesce(pg_has_role(proowner, 'USAGE'), true)))`

// functionBody takes the table's schema, as SQL.
func (w Writer) functionBody(schema string) string {
	guard := ""
	if !w.keepsHeaders() {
		guard = headersGuard
	}
	insert := w.insertSQL(schema+"."+w.bareName(), "VALUES (%s)", "type", "message_id", "payload", "headers", "coalesce(delay, '0')")
	return fmt.Sprintf(functionBody, guard, pg.Literal(w.cfg.Producer), insert+w.onConflict())
}

func (w Writer) bareName() string { return pg.Quote(config.TableName{Name: w.table.Name.Name}) }

// FunctionSQL returns the statement that creates kzhost_publish, in the table's schema.
func (w Writer) FunctionSQL() string {
	const schema = "\x00" // which no name in the body can hold
	body := strings.NewReplacer("%", "%%", schema, "%s").Replace(w.functionBody(schema))
	block := fmt.Sprintf(installBlock, pg.Literal(pg.Quote(w.table.Name)), dollarQuote("body", body))
	return fmt.Sprintf(installSQL, dollarQuote("install", block))
}

// dollarQuote returns text as an SQL string, whatever names from the file are part of it.
func dollarQuote(tag, text string) string {
	for strings.Contains(text, "$"+tag+"$") {
		tag += "_"
	}
	return "$" + tag + "$" + text + "$" + tag + "$"
}

// FunctionState is how the kzhost_publish of a table's schema compares with FunctionSQL.
type FunctionState uint8

// The states of a function.
const (
	FunctionMissing FunctionState = iota
	FunctionCurrent
	FunctionOutdated
	FunctionForeign // it writes to another table, so it is not this one's to replace
)

// FunctionState looks at the function that is installed.
func (w Writer) FunctionState(ctx context.Context, db pg.Querier) (FunctionState, error) {
	ctx, cancel := context.WithTimeout(ctx, pg.RoundTripTimeout)
	defer cancel()
	var schema, installed string
	err := db.QueryRow(ctx, installedSQL, w.Schema()).Scan(&schema, &installed)
	switch {
	case errors.Is(err, pgx.ErrNoRows):
		return FunctionMissing, nil
	case err != nil:
		return 0, fmt.Errorf("look up function kzhost_publish: %w", err)
	case installed == w.functionBody(schema):
		return FunctionCurrent, nil
	case strings.Contains(installed, w.bareName()+" ("):
		return FunctionOutdated, nil
	}
	return FunctionForeign, nil
}

// MayInstallFunction reports whether the session's role may run FunctionSQL beside a table that exists.
func (w Writer) MayInstallFunction(ctx context.Context, db pg.Querier) (may bool, err error) {
	if err := db.QueryRow(ctx, mayInstallSQL, w.shape.Schema).Scan(&may); err != nil {
		return false, fmt.Errorf("look up the owner of function kzhost_publish: %w", err)
	}
	return may, nil
}

// Schema returns the table's schema, or "" if the table is yet to be created in the first of the search path.
func (w Writer) Schema() string { return cmp.Or(w.shape.Schema, w.table.Name.Schema) }
