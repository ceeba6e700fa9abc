package pgtext

import (
	"database/sql"
	"encoding/json"
	"errors"
	"math"
	"math/big"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"pgregory.net/rapid"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/effect"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
	"github.com/kzhost/kzhost/internal/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

type (
	cents    int64
	instant  time.Time
	valuer   func() (any, error)
	document struct{ N int64 }
)

func (v valuer) Value() (any, error) { return v() }

// Each value must equal its literal in PostgreSQL, and come back as a value that does too.
func TestPostgreSQLReadsAndReturnsEachValueExactly(t *testing.T) {
	pool, err := pg.Open(t.Context(), config.Secret(testenv.Database(t)), 1)
	if err != nil {
		t.Fatal(err)
	}
	defer pool.Close()
	huge, _ := new(big.Int).SetString("123456789012345678901234567890", 10)
	id := uuid.MustParse("0198a8f0-7c1e-7d3a-9a55-3f1f2b6c4d5e")
	at := time.Date(2026, 1, 2, 0, 4, 5, 678901000, time.FixedZone("", 3600+30))

	for _, c := range []struct {
		value   any
		literal string
		oneWay  bool
	}{
		{value: int64(math.MinInt64), literal: "'-9223372036854775808'::bigint"},
		{value: uint64(math.MaxUint64), literal: "18446744073709551615::numeric"},
		{value: cents(-5), literal: "'-5'::smallint"},
		{value: new(new(7)), literal: "7::int"},
		{value: 1e15, literal: "1000000000000000::bigint"},
		{value: float32(0.1), literal: "0.1::numeric"},
		{value: math.SmallestNonzeroFloat64, literal: "'5e-324'::float8"},
		{value: math.Inf(-1), literal: "'-Infinity'::float8"},
		{value: math.NaN(), literal: "'NaN'::float8"},
		{value: true, literal: "true::bool"},
		{value: "", literal: "''::text"},
		{value: `é'\`, literal: `'é''\'::text`},
		{value: []byte{}, literal: "''::bytea"},
		{value: []byte("\x00\xff\\x"), literal: `'\x00ff5c78'::bytea`},
		{value: [2]byte{1, 2}, literal: `'\x0102'::bytea`},
		{value: []byte(nil), literal: "NULL::bytea"},
		{value: (*big.Int)(nil), literal: "NULL::numeric"},
		{value: map[string]int(nil), literal: "NULL::jsonb"},
		{value: sql.NullInt64{}, literal: "NULL::int"},
		{value: sql.NullInt64{Int64: 3, Valid: true}, literal: "3::int"},
		{value: json.Number("0.100000000000000000000001"), literal: "0.100000000000000000000001::numeric"},
		{value: huge, literal: "123456789012345678901234567890::numeric"},
		{value: *huge, literal: "123456789012345678901234567890::numeric"},
		{value: id, literal: "'" + id.String() + "'::uuid"},
		{value: [16]byte(id), literal: "'" + id.String() + "'::uuid"},
		{value: at, literal: "'2026-01-01 23:03:35.678901Z'::timestamptz"},
		{value: instant(at), literal: "'2026-01-02 00:04:05.678901'::timestamp"},
		{value: &at, literal: "'2026-01-02'::date"},
		{value: -(1000*time.Hour + 1500*time.Microsecond), literal: "'-3600000.0015 seconds'::interval"},
		{value: json.RawMessage(`{"N": 1}`), literal: `'{"N": 1}'::jsonb`},
		{value: document{1<<53 + 1}, literal: `'{"N": 9007199254740993}'::jsonb`},
		{value: map[string]any{"N": int64(1<<53 + 1)}, literal: `'{"N": 9007199254740993}'::jsonb`},
		{value: []string{"a"}, literal: `'["a"]'::jsonb`},
		{value: nil, literal: "NULL::text", oneWay: true},
		{value: valuer(func() (any, error) { return "1.10", nil }), literal: "1.10::numeric", oneWay: true},
		{value: Array{`a",\}`, "NULL", nil, ""}, literal: `ARRAY['a",\}', 'NULL', NULL, '']::text[]`, oneWay: true},
		{value: Array{[]byte{0, '\\'}, []byte(nil)}, literal: `ARRAY['\x005c', NULL]::bytea[]`, oneWay: true},
		{value: Array{}, literal: `'{}'::int[]`, oneWay: true},
	} {
		_, sqlType, _ := strings.Cut(c.literal, "::")
		catalog := effect.NewCatalog(pool)
		if err := catalog.Prepare(t.Context(), &config.Config{}, config.Queue{Wasm: &config.Wasm{SQL: map[string]config.Statement{
			"echo": {SQL: "SELECT $1::" + sqlType + ", $1 IS NOT DISTINCT FROM " + c.literal},
		}}}); err != nil {
			t.Fatal(err)
		}
		send := func(value any) []byte {
			args, err := FormatAll([]any{value})
			if err != nil {
				t.Fatalf("%s: %v", c.literal, err)
			}
			rows, err := catalog.Query(t.Context(), message.Exec{Name: "echo", Args: args})
			if err != nil || string(rows.Values[0][1]) != "t" {
				t.Fatalf("%s: a %T sent as %q gave %q, %v", c.literal, value, args[0], rows.Values, err)
			}
			return rows.Values[0][0]
		}
		if text := send(c.value); !c.oneWay {
			back := reflect.New(reflect.TypeOf(c.value)).Elem()
			if err := Parse(text, back); err != nil {
				t.Fatalf("%s: %v", c.literal, err)
			}
			send(back.Interface())
		}
	}
}

func TestValueWithNoFormIsRefused(t *testing.T) {
	var loop any
	loop = &loop
	for cause, value := range map[string]any{
		"chan int has no form": make(chan int),
		"complex128":           1i,
		"unsupported value":    map[string]float64{"n": math.NaN()},
		"no rate":              valuer(func() (any, error) { return nil, errors.New("no rate") }),
		"back to itself":       loop,
		"before the year 1":    time.Time{}.Add(-time.Hour),
		"cannot be nested":     Array{Array{}},
	} {
		if _, err := Format(value); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q in it", err, cause)
		}
	}
}

func TestValueThatDoesNotFitIsNeverRounded(t *testing.T) {
	for text, target := range map[string]any{
		"128": new(int8), "-1": new(uint), "1.5": new(int64), "infinity": new(time.Time), "abc": new([2]byte),
		"1 mon": new(time.Duration), "1 year 2 days": new(time.Duration), "200000 days": new(time.Duration),
		"100000 days 1000000:00:00": new(time.Duration),
	} {
		if err := Parse([]byte(text), reflect.ValueOf(target).Elem()); err == nil {
			t.Errorf("%s was read as %T", text, target)
		}
	}
	if err := Parse(nil, reflect.ValueOf(new(int)).Elem()); err == nil {
		t.Error("NULL was read as 0")
	}
}

func TestDaysOfAnIntervalHave24Hours(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"1 day": 24 * time.Hour, "2 days 00:00:01.5": 48*time.Hour + 1500*time.Millisecond, "-1 days +02:00:00": -22 * time.Hour,
	} {
		if got, err := parseDuration(text); got != want || err != nil {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

func TestEveryDurationSurvivesTheRoundTrip(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		want := time.Duration(rapid.Int64().Draw(t, "nanoseconds"))
		if got, err := parseDuration(string(formatDuration(want))); got != want || err != nil {
			t.Fatalf("got %v, %v from %s", got, err, formatDuration(want))
		}
	})
}
