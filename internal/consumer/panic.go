package consumer

import (
	"fmt"
	"runtime/debug"

	"github.com/kzhost/kzhost/internal/message"
)

// survive, when deferred, turns a panic into a failure of the message that caused it.
// If the host died instead, the broker would give that message to the next, without end.
func (c *Consumer) survive(d *delivery, fail func(message.Outcome)) {
	cause := recover()
	if cause == nil {
		return
	}
	const summary = "a bug in kzhost"
	stack := string(debug.Stack())
	c.warnOfPanic.Do(func() { // the cause can quote the body, so only the dead letter has it
		c.Log.Error("a message has met a bug in kzhost; please report it", append(d.ids(), "stack", stack)...)
	})
	fail(message.Outcome{Summary: summary, Reason: fmt.Sprintf("%s: %.500s", summary, fmt.Sprint(cause)), Detail: stack})
}
