package consumer

import (
	"fmt"

	"github.com/kzhost/kzhost/internal/message"
)

// checkFields fails for a message whose id or key is in a body that cannot be read. To take
// that for a message with no id would handle its copies twice, and with no key, out of order.
func (c *Consumer) checkFields(d *delivery) error {
	if d.message.ID == "" {
		if _, err := c.Queue.MessageID.Read(&d.message); err != nil {
			return fmt.Errorf("message-id cannot be read: %w", err)
		}
		if c.Store != nil {
			c.warnOfNoID.Do(func() {
				c.Log.Warn("a message has no id, so a copy of it would be handled again; message-id can say where its id is", d.ids()...)
			})
		}
	}
	if by := c.Queue.OrderBy; by != nil && by.Source == message.FromBody {
		if _, err := d.message.Content(); err != nil {
			return fmt.Errorf("order-by cannot be read: %w", err)
		}
	}
	return nil
}
