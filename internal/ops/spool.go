package ops

import (
	"bufio"
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/kzhost/kzhost/internal/errkind"
)

const (
	// spoolMemory is how many bytes a spool keeps before it turns to a temporary file.
	spoolMemory = 4 << 20
	// hostSpoolLimit bounds one answer of the API. The /tmp mounts in deploy/ have room for four.
	hostSpoolLimit = 128 << 20
)

// spool holds the results of a search until the search is over. Whoever reads them may be slow,
// or die of a closed pipe, and must not have a locked DLQ or a table's snapshot waiting for it.
type spool[T any] struct {
	limit   int64 // in bytes; 0 for none
	encoder *gob.Encoder
	values  int
	file    *os.File // has the earlier values, if there are many
	filed   int64
	rest    bytes.Buffer
}

// newSpool returns an empty spool, which must be closed.
func newSpool[T any](limit int64) *spool[T] {
	s := &spool[T]{limit: limit}
	s.encoder = gob.NewEncoder(s)
	return s
}

func (s *spool[T]) put(value T) error {
	s.values++
	return s.encoder.Encode(value)
}

// each shows the values to visit, in the order in which they were put.
func (s *spool[T]) each(ctx context.Context, visit func(T) error) error {
	decoder := gob.NewDecoder(s.reader())
	for range s.values {
		var value T
		if err := errors.Join(ctx.Err(), decoder.Decode(&value)); err != nil {
			return err
		}
		if err := visit(value); err != nil {
			return err
		}
	}
	return nil
}

// Write takes the encoder's output.
func (s *spool[T]) Write(p []byte) (int, error) {
	if s.limit > 0 && s.filed+int64(s.rest.Len()+len(p)) > s.limit {
		return 0, errkind.Invalid("limit", "too-long", fmt.Sprintf(
			"the matches are over %d MiB, the most that a host keeps for one answer; narrow the filter, or use the command line, which has no limit", s.limit>>20))
	}
	s.rest.Write(p)
	if s.rest.Len() > spoolMemory {
		if err := s.spill(); err != nil {
			return 0, fmt.Errorf("keep the matches in a temporary file: %w; set TMPDIR to a folder with room, or narrow the filter", err)
		}
	}
	return len(p), nil
}

func (s *spool[T]) spill() (err error) {
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "kzhost-dlq-"); err != nil {
			return err
		}
		_ = os.Remove(s.file.Name()) // so that a kill leaves no bodies behind; Windows allows it only in close
	}
	n, err := s.rest.WriteTo(s.file)
	s.filed += n
	return err
}

func (s *spool[T]) reader() io.Reader {
	if s.file == nil {
		return &s.rest
	}
	return bufio.NewReader(io.MultiReader(io.NewSectionReader(s.file, 0, s.filed), &s.rest))
}

func (s *spool[T]) close() {
	if s.file != nil {
		_ = s.file.Close()
		_ = os.Remove(s.file.Name())
	}
}
