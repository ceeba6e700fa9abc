package sdk

import (
	"context"
	"log/slog"
	"slices"

	"github.com/kzhost/kzhost/sdk/abi"
)

// logHandler sends records to the host, which bounds their length and rate.
// A group becomes a prefix of its members' keys.
type logHandler struct {
	prefix string
	attrs  []byte // from WithAttrs, encoded
}

func (logHandler) Enabled(_ context.Context, level slog.Level) bool {
	return hostLogEnabled(int32(level))
}

func (h logHandler) Handle(_ context.Context, r slog.Record) error {
	record := append(abi.AppendString(nil, r.Message), h.attrs...)
	for attr := range r.Attrs {
		record = appendAttr(record, h.prefix, attr)
	}
	hostLog(int32(r.Level), &record[0], uint32(len(record)))
	return nil
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	h.attrs = slices.Clip(h.attrs)
	for _, attr := range attrs {
		h.attrs = appendAttr(h.attrs, h.prefix, attr)
	}
	return h
}

func (h logHandler) WithGroup(name string) slog.Handler {
	h.prefix = groupPrefix(h.prefix, name)
	return h
}

func appendAttr(record []byte, prefix string, attr slog.Attr) []byte {
	value := attr.Value.Resolve()
	if value.Kind() == slog.KindGroup {
		for _, member := range value.Group() {
			record = appendAttr(record, groupPrefix(prefix, attr.Key), member)
		}
		return record
	}
	if attr.Key == "" {
		return record
	}
	return abi.AppendString(abi.AppendString(record, prefix+attr.Key), value.String())
}

func groupPrefix(prefix, group string) string {
	if group == "" {
		return prefix
	}
	return prefix + group + "."
}
