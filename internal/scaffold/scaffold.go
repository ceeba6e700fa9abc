// Package scaffold writes the files that a new project starts from. It never
// overwrites one.
package scaffold

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

//go:embed kzhost.yaml
var starter string

// Init writes a starter kzhost.yaml at path, unless something is there already.
func Init(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s: %w; edit it, or name another file with -c", path, fs.ErrExist)
	}
	if err != nil {
		return fmt.Errorf("writing the starter file: %w", err)
	}
	_, err = f.WriteString(starter)
	if err = errors.Join(err, f.Close()); err != nil {
		// Half a file would make the next try refuse.
		return fmt.Errorf("writing the starter file: %w", errors.Join(err, os.Remove(path)))
	}
	return nil
}
