// The teller plugin uses the database in the way that the message's type says.
package main

import (
	"encoding/json"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/kzhost/kzhost/sdk"
)

func init() {
	jobs := map[string]func(*sdk.Message) error{"transfer": transfer, "store": store, "copy": copyRow, "watch": watch}
	sdk.Handle(func(m *sdk.Message) error { return jobs[m.Type](m) })
}

// transfer locks two wallets, the payer's first.
func transfer(m *sdk.Message) error {
	var t struct {
		From, To string
		Amount   int64
	}
	if err := m.JSON(&t); err != nil {
		return sdk.Permanent(err)
	}
	if err := m.Exec("credit", t.From, -t.Amount); err != nil {
		return err
	}
	return m.Exec("credit", t.To, t.Amount)
}

type row struct {
	Whole   int64
	Exact   string
	Inexact float64
	Moment  time.Time
	Key     string
	Bytes   []byte
	Doc     json.RawMessage
	Words   string
	Empty   *string
	Absent  *string
}

func (r row) insert(m *sdk.Message) error {
	return m.Exec("insert", m.ID, r.Whole, r.Exact, r.Inexact, r.Moment, r.Key, r.Bytes, r.Doc, r.Words, r.Empty, r.Absent)
}

// store writes values that a careless conversion would change.
func store(m *sdk.Message) error {
	return row{
		Whole:   math.MaxInt64,
		Exact:   "12345678901234567890.000000000000000001",
		Inexact: math.Nextafter(0.3, 1),
		Moment:  time.Date(2024, 2, 29, 23, 59, 59, 999_999_000, time.FixedZone("", 5*3600+45*60)),
		Key:     "0af76519-16cd-43dd-8448-eb211c80319c",
		Bytes:   []byte("\x00\xff\\x41"),
		Doc:     json.RawMessage(`{"n": 9007199254740993}`),
		Words:   `it's "é", \ $1; --`,
		Empty:   new(""),
	}.insert(m)
}

// copyRow reads the row that the body names, and writes it again.
func copyRow(m *sdk.Message) error {
	var rows []row
	if err := m.Query("select", string(m.Body)).All(&rows); err != nil {
		return err
	}
	if len(rows) != 1 {
		return sdk.Permanent(fmt.Errorf("found %d rows", len(rows)))
	}
	return rows[0].insert(m)
}

// watch queries until a wallet has money, and then credits it with the number of its attempt.
func watch(m *sdk.Message) error {
	slog.Info("watching")
	for balance := 0; balance == 0; time.Sleep(20 * time.Millisecond) {
		if err := m.Query("balance", string(m.Body)).Scan(&balance); err != nil {
			return err
		}
	}
	return m.Exec("credit", string(m.Body), m.Attempt)
}

func main() {}
