// Package abi holds the numbers, limits and frames of docs/abi.md. The SDK, its
// test host and kzhost itself all use this one copy, so a plugin's native tests
// meet the rules that it will run under. Plugins need not import it.
package abi

import "fmt"

// Status is how a call ends.
type Status uint32

// A plugin returns one of the first four.
const (
	Done Status = iota
	Failed
	Permanent
	Unavailable
	Refused // only from Settle
)

// Result is how a query or an HTTP request ends. Greater values are more serious: Settle is given
// the greatest of a call.
type Result uint32

// The results of the imports query, http and content.
const (
	OK Result = iota
	Error
	BadData
	Unreachable
)

// Settle returns the final status of a call, given the status that the plugin returned and the most
// serious result of its queries and requests. Only Failed is ever changed: a plugin that just
// returns the error of an unreachable database, for example, is taken to report an outage.
func Settle(status Status, worst Result) Status {
	switch {
	case status == Failed && worst == Unreachable:
		return Refused
	case status == Failed && worst == BadData:
		return Permanent
	default:
		return status
	}
}

// Limits on one call.
const (
	MaxEffects      = 1000     // statements and events together
	MaxEffectBytes  = 20 << 20 // of all of them, and again of one query: room to store the largest body
	MaxArguments    = 1000     // of one statement
	MaxEventBody    = 16 << 20
	MaxHTTPBody     = 16 << 20 // of a request, and again of a response
	MaxHTTPHead     = 64 << 10 // of a request's URL and headers, and again of a response's headers
	MaxEventType    = 255      // bytes, since it is a routing key
	MaxEventVersion = 1<<31 - 1
)

// Budget counts the effects of one call.
type Budget struct{ effects, bytes int }

// Spend admits one more effect of the given size.
func (b *Budget) Spend(size int) error {
	if b.effects == MaxEffects || size > MaxEffectBytes-b.bytes {
		return fmt.Errorf("a message may have at most %d statements and events, of %d MiB together", MaxEffects, MaxEffectBytes>>20)
	}
	b.effects++
	b.bytes += size
	return nil
}

// CheckEvent refuses an event that could not be published.
func CheckEvent(eventType string, version, size int) error {
	if size > MaxEventBody {
		return fmt.Errorf("an event's payload may have at most %d MiB", MaxEventBody>>20)
	}
	if eventType == "" || len(eventType) > MaxEventType {
		return fmt.Errorf("an event's type must have 1 to %d bytes", MaxEventType)
	}
	if version < 1 || version > MaxEventVersion {
		return fmt.Errorf("an event's version must be from 1 to %d", MaxEventVersion)
	}
	return nil
}
