package wasm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tetratelabs/wazero/sys"

	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/sdk/abi"
)

// Bounds on what a guest can put in a dead letter, in bytes.
const (
	maxReason = 1 << 10
	maxDetail = 8 << 10
)

const summaryTimeout = "timeout"

// conclude turns the result of an export into an outcome, and reports whether the guest returned.
func (in *instance) conclude(status uint32, err error) (outcome message.Outcome, returned bool) {
	report := in.output.finish(err != nil)
	if err != nil {
		return in.crashed(err, report), false
	}
	switch status := abi.Status(status); status {
	case abi.Done, abi.Failed:
		return in.returned(status, "plugin error"), true
	case abi.Permanent:
		return in.returned(status, "permanent plugin error"), true
	case abi.Unavailable:
		return in.returned(status, "plugin asked to retry"), true
	default:
		return failure("ABI violation", fmt.Sprintf("it returned the unknown status %d", status)), false
	}
}

// returned is the outcome of a call in which the guest returned a status, rather than crashing. The
// summary is used only if that status is a failure.
func (in *instance) returned(status abi.Status, summary string) message.Outcome {
	settled := abi.Settle(status, in.call.worst.result)
	if settled != status {
		summary = in.call.worst.summary
	}
	outcome := message.Outcome{Summary: summary, Reason: cmp.Or(in.call.reason, summary)}
	switch settled {
	case abi.Done:
		return message.Outcome{Kind: message.Done, Effects: in.call.effects}
	case abi.Failed:
		outcome.Kind = message.Failed
	case abi.Permanent:
		outcome.Kind = message.Permanent
	case abi.Unavailable:
		outcome.Kind, outcome.RetryAfter = message.Unavailable, in.call.retryAfter
	case abi.Refused:
		outcome.Kind = message.Refused
	}
	return outcome
}

// crashed explains a call that did not return. The report is what Go's runtime
// printed as it died, and has a better stack than wazero's.
func (in *instance) crashed(err error, report string) message.Outcome {
	trap, stack, _ := strings.Cut(strings.TrimPrefix(err.Error(), "wasm error: "), "\nwasm stack trace:\n")
	headline, _, _ := strings.Cut(report, "\n")
	outcome := in.diagnose(err, trap, stack, headline)
	if outcome.Summary == summaryTimeout && in.call.worst.result == abi.Unreachable {
		// A guest that keeps trying a dead server must not turn its outage into dead letters.
		outcome.Kind, outcome.Summary = message.Refused, in.call.worst.summary
	}
	outcome.Detail = printableLines(cmp.Or(report, stack), maxDetail)
	return outcome
}

func (in *instance) diagnose(err error, trap, stack, headline string) message.Outcome {
	misuse, misused := errors.AsType[abiError](err)
	doing, stopped := errors.AsType[stoppedWhile](err)
	exit, exited := errors.AsType[*sys.ExitError](err)
	switch {
	case errors.Is(err, errLogFlood):
		return failure("log flood", fmt.Sprintf("it logged more than %d lines in one call", maxLinesPerCall))
	case stopped:
		return interrupted(in.call.ctx, string(doing))
	case misused:
		return failure("ABI violation", misuse.Error())
	case in.memory.exhausted, headline == goFatal+"out of memory":
		return failure("out of memory", fmt.Sprintf("it needs more than wasm.memory (%s)", mebibytes(in.grants.Memory)))
	case trap == "stack overflow", headline == goFatal+"stack overflow":
		return failure("stack overflow", "it recursed too deeply")
	case headline != "":
		return failure("panic", printable(strings.TrimPrefix(headline, goPanic), maxReason))
	case exited:
		return failure("exit", fmt.Sprintf("it exited with status %d instead of returning", exit.ExitCode()))
	case in.call.ctx.Err() != nil:
		return interrupted(in.call.ctx, "running")
	case in.call.reason != "":
		return failure("panic", in.call.reason)
	case trap == "out of bounds memory access" && strings.HasSuffix(stack, "omitted frames"):
		// Rust and C keep a stack in linear memory, and nothing guards its end.
		return failure("trap", trap+" under many nested calls, probably a stack overflow")
	default:
		return failure("trap", printable(trap, maxReason))
	}
}

// interrupted is the outcome of a call whose context ended.
func interrupted(ctx context.Context, doing string) message.Outcome {
	summary := "cancelled"
	if errors.Is(context.Cause(ctx), context.DeadlineExceeded) {
		summary = summaryTimeout
	}
	return failure(summary, "it was still "+doing)
}

func failure(summary, explanation string) message.Outcome {
	return message.Outcome{Kind: message.Failed, Summary: summary, Reason: summary + ": " + explanation}
}

// failedToStart is never permanent: it says nothing about the message.
func failedToStart(cause message.Outcome) message.Outcome {
	outcome := failure("failed to start", cause.Reason)
	outcome.Detail = cause.Detail
	return outcome
}
