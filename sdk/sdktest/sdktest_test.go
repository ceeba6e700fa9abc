package sdktest_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/sdk"
	"github.com/kzhost/kzhost/sdk/sdktest"
)

var _ = sdktest.InitConfig(map[string]string{"greeting": "Hello"})

var (
	configAtInit string
	handler      func(*sdk.Message) error
)

func init() {
	configAtInit = sdk.Config("greeting")
	sdk.Handle(func(m *sdk.Message) error { return handler(m) })
}

func run(t *testing.T, call sdktest.Call, handle func(*sdk.Message) error) sdktest.Result {
	t.Helper()
	handler = handle
	return sdktest.Run(t, call)
}

func TestHandlerSeesTheCallAndItsEffectsComeBack(t *testing.T) {
	call := sdktest.Call{Type: "evt.a", Headers: map[string]string{"h": "v"}, Body: []int{1}, Config: map[string]string{"greeting": "Hi"}}
	got := run(t, call, func(m *sdk.Message) error {
		_ = m.Exec("save", m.ID, m.RoutingKey, m.Attempt, m.Header("h"), configAtInit, sdk.Config("greeting"), nil, sdk.Array([]int{1, 2}))
		return m.Emit("evt.b", 2, m.Body)
	})
	const want = `[save("test-1", "evt.a", "1", "v", "Hello", "Hi", NULL, "{\"1\",\"2\"}")] [{evt.b 2 [1]}]`
	if text := fmt.Sprint(got.Execs, got.Emits); got.Outcome != sdktest.Done || text != want {
		t.Errorf("got %s, %s", got.Outcome, text)
	}
}

func TestHandlerSeesTheProperties(t *testing.T) {
	call := sdktest.Call{ContentType: "text/csv", ContentEncoding: "UTF-8", Properties: map[string]string{"reply-to": "r", "correlation-id": "c"}}
	run(t, call, func(m *sdk.Message) error {
		if got := fmt.Sprintln(m.ContentType, m.ContentEncoding, m.Property("reply-to"), m.CorrelationID); got != "text/csv UTF-8 r c\n" {
			t.Errorf("got %q", got)
		}
		return nil
	}).WantDone(t)
}

func TestAnEarlierMessagesEffectCommitsWithNoOther(t *testing.T) {
	var earlier *sdk.Message
	run(t, sdktest.Call{}, func(m *sdk.Message) error {
		earlier = m
		return errors.New("gave up")
	})
	got := run(t, sdktest.Call{}, func(*sdk.Message) error {
		_ = earlier.Exec("note", earlier.ID)
		return nil
	})
	if got.Outcome == sdktest.Done || len(got.Execs) > 0 {
		t.Errorf("got %s, with %v", got.Outcome, got.Execs)
	}
}

func TestIgnoredFaultFailsTheMessageAndDropsItsEffects(t *testing.T) {
	for reason, fault := range map[string]func(*sdk.Message) error{
		"$1: a func() has no form": func(m *sdk.Message) error { return m.Exec("s", func() {}) },
		"version must be from 1":   func(m *sdk.Message) error { return m.Emit("evt.a", 0, nil) },
		"type must have 1 to 255":  func(m *sdk.Message) error { return m.Emit("", 1, nil) },
		"unsupported type":         func(m *sdk.Message) error { return m.Emit("evt.a", 1, func() {}) },
		"20 MiB together":          func(m *sdk.Message) error { return m.Exec("s", make([]byte, 20<<20)) },
	} {
		got := run(t, sdktest.Call{}, func(m *sdk.Message) error {
			_, _ = m.Exec("fine"), fault(m)
			return nil
		})
		got.Want(t, sdktest.Failed, reason)
		got.WantExecs(t)
	}
}

func TestRowsAreReadIntoValuesStructsAndSlices(t *testing.T) {
	type wallet struct {
		WalletID string
		Cents    *int64 `db:"balance"`
	}
	var first wallet
	var all []wallet
	var times []time.Time
	at := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	got := run(t, sdktest.Call{Queries: map[string]sdktest.Answer{
		"wallets": {Columns: []string{"wallet_id", "balance"}, Rows: [][]any{{"a", 1<<53 + 1}, {"b", nil}}},
		"times":   sdktest.Row(at),
		"none":    {},
	}}, func(m *sdk.Message) error {
		rows := m.Query("wallets", 7)
		for reason, err := range map[string]error{
			"but Scan got 1":          rows.Scan(&first.WalletID),
			"Scan takes pointers":     rows.Scan(first.WalletID, first.Cents),
			"column wallet_id":        rows.Scan(new(int), new(int)),
			"pointer to a slice":      rows.All(all),
			"slice of structs":        rows.All(new([]string)),
			"no field for the column": rows.All(new([]struct{ WalletID string })),
		} {
			if err == nil || !strings.Contains(err.Error(), reason) {
				t.Errorf("got %v, want %q in it", err, reason)
			}
		}
		if err := m.Query("none").Scan(new(int)); !errors.Is(err, sdk.ErrNoRows) {
			t.Errorf("got %v, want no rows", err)
		}
		return errors.Join(rows.Scan(&first.WalletID, &first.Cents), rows.All(&all), m.Query("times").All(&times))
	})
	got.WantDone(t)
	want := []wallet{{"a", new(int64(1<<53 + 1))}, {"b", nil}}
	if !reflect.DeepEqual([]any{first, all, times, got.Queries[0].String()}, []any{want[0], want, []time.Time{at}, `wallets("7")`}) {
		t.Errorf("got %v, %v, %v, %v", first, all, times, got.Queries)
	}
}

func TestOutcomesAreThoseOfTheHost(t *testing.T) {
	for cause, want := range map[error]sdktest.Outcome{
		sdktest.ErrUnreachable: sdktest.Refused, sdktest.ErrBadData: sdktest.Permanent, errors.New("other"): sdktest.Failed,
	} {
		call := sdktest.Call{Queries: map[string]sdktest.Answer{"q": {Err: cause}}}
		run(t, call, func(m *sdk.Message) error { return m.Query("q").Err() }).Want(t, want, cause.Error())
	}
}

func TestRequestsGoToTheCallsServer(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Asked", r.Host+r.URL.Path)
	}))
	defer server.Close()
	get := func(m *sdk.Message) error {
		resp, err := sdk.HTTPClient.Get("https://localhost:1/v1")
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		return m.Exec("asked", resp.Header.Get("Asked"))
	}
	run(t, sdktest.Call{Server: server}, get).WantExecs(t, sdktest.Exec("asked", "localhost:1/v1"))
	run(t, sdktest.Call{}, get).Want(t, sdktest.Failed, "set Call.Server")
	server.Close()
	run(t, sdktest.Call{Server: server}, get).Want(t, sdktest.Refused, "cannot connect")
}

// verdict notes a failure instead of reporting it.
type verdict struct {
	testing.TB
	failed bool
}

func (v *verdict) Errorf(string, ...any) { v.failed = true }
func (v *verdict) Fatalf(string, ...any) { v.failed = true }

func TestExpectationsCanFail(t *testing.T) {
	r := sdktest.Result{
		Outcome: sdktest.Failed, Err: errors.New("cause"),
		Execs: []sdktest.Statement{sdktest.Exec("s", "")}, Emits: []sdktest.Event{{Body: `{"n":9007199254740993}`}},
	}
	r.WantEmits(t, sdktest.Event{Body: `{ "n": 9007199254740993 }`})
	for name, expect := range map[string]func(testing.TB){
		"outcome": r.WantDone,
		"reason":  func(tb testing.TB) { r.Want(tb, sdktest.Failed, "another") },
		"NULL":    func(tb testing.TB) { r.WantExecs(tb, sdktest.Exec("s", nil)) },
		"number":  func(tb testing.TB) { r.WantEmits(tb, sdktest.Event{Body: `{"n":9007199254740992}`}) },
	} {
		v := &verdict{TB: t}
		if expect(v); !v.failed {
			t.Errorf("a wrong %s passed", name)
		}
	}
}
