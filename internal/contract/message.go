package contract

import (
	"fmt"

	"github.com/kzhost/kzhost/internal/message"
)

// CheckMessage is Check for a delivery, whose body may be compressed or in another
// charset. It decodes the body only if there is a contract for it.
func (s *Set) CheckMessage(m *message.Message) error {
	return s.checkAs(event{m.RoutingKey, m.Version()}, m)
}

func (s *Set) checkAs(e event, m *message.Message) error {
	if s == nil || len(s.contracts) == 0 {
		return nil
	}
	c := s.find(e)
	if c == nil {
		return nil
	}
	content, err := m.Content()
	if err == nil {
		err = c.check(content)
	}
	if err != nil {
		return fmt.Errorf("breaks the contract %s: %w", c.file, err)
	}
	return nil
}
