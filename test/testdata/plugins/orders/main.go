// The orders plugin accepts a message only if its body names the order that its id does.
package main

import (
	"fmt"

	"github.com/kzhost/kzhost/sdk"
)

func init() {
	sdk.Handle(func(m *sdk.Message) error {
		var event struct{ Order string }
		if err := m.JSON(&event); err != nil {
			return sdk.Permanent(err)
		}
		if event.Order != m.ID {
			return sdk.Permanent(fmt.Errorf("message %q has the body of %q", m.ID, event.Order))
		}
		return nil
	})
}

func main() {}
