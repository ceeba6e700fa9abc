package effect

import (
	"bytes"
	"context"
	"errors"
	"fmt"

	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/sqldb/pg"
)

// A query's result must fit a plugin's memory many times over.
const (
	maxRows        = 10_000
	maxResultBytes = 4 << 20
)

var errTooMuch = fmt.Errorf("its result is over the limit of %d rows or %d MiB; add a LIMIT", maxRows, maxResultBytes>>20)

// Query is a message.Querier. It sees what has committed, so none of the effects
// of the message that asks.
func (c *Catalog) Query(ctx context.Context, exec message.Exec) (message.Rows, error) {
	call, err := c.bind(exec)
	if err != nil {
		return message.Rows{}, err
	}
	var rows message.Rows
	size := 0
	rows.Columns, err = c.reader.Read(ctx, call, func(row [][]byte) error {
		values := make([]message.Value, len(row))
		for i, value := range row {
			if size += len(value) + 4; size > maxResultBytes || len(rows.Values) == maxRows {
				return errTooMuch
			}
			values[i] = bytes.Clone(value)
		}
		rows.Values = append(rows.Values, values)
		return nil
	})
	switch {
	case err == nil:
		return rows, nil
	case errors.Is(err, errTooMuch), errors.Is(err, pg.ErrLongRow):
		err = errTooMuch
	case pg.Code(err) == pg.ReadOnly:
		err = errors.New("it writes, and a query is read-only; use Exec")
	case pg.IsBadData(err):
		err = fmt.Errorf("%w: %w", message.ErrBadData, err)
	case pg.IsOutage(err):
		err = fmt.Errorf("the database is %w: %w", message.ErrUnreachable, err)
	}
	return message.Rows{}, fmt.Errorf("%s: %w", call.Label, err)
}
