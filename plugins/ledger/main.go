// Ledger credits a wallet for each message, and announces it. The new balance, the
// event and the dedup record commit together, so no crash or duplicate credits twice.
//
// In this folder:
//
//	kzhost plugin build
//	kzhost plugin invoke '{"wallet": "w1", "amount": 250}'
//	kzhost dev --sql schema.sql
package main

import (
	"errors"

	"github.com/kzhost/kzhost/sdk"
)

func init() { sdk.Handle(credit) }

// credited is the body of evt.wallet.credited.
type credited struct {
	Wallet string `json:"wallet"`
	Amount int64  `json:"amount"`
	Credit string `json:"credit"` // the id of the message that asked for it
}

func credit(m *sdk.Message) error {
	var request struct {
		Wallet string `json:"wallet"`
		Amount *int64 `json:"amount"`
	}
	if err := m.JSON(&request); err != nil {
		return sdk.Permanent(err)
	}
	if request.Wallet == "" || request.Amount == nil {
		return sdk.Permanent(errors.New("a credit needs a wallet and an amount"))
	}
	if err := m.Exec("credit", request.Wallet, *request.Amount); err != nil {
		return err
	}
	return m.Emit("evt.wallet.credited", 1, credited{Wallet: request.Wallet, Amount: *request.Amount, Credit: m.ID})
}

// A plugin's main never runs.
func main() {}
