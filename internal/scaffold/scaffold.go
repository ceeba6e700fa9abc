// Package scaffold writes the files that a new project starts from. It never
// overwrites one.
package scaffold

import (
	_ "embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/kzhost/kzhost"
	"github.com/kzhost/kzhost/internal/config"
)

//go:embed kzhost.yaml
var starter string

// schemaFile is the name that the starter's first line points editors at.
const schemaFile = "kzhost.schema.json"

// Init writes a starter kzhost.yaml at path, unless something is there already,
// and its schema beside it.
func Init(path string) error {
	err := writeNew(path, []byte(starter))
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s: %w; edit it, or name another file with -c", path, fs.ErrExist)
	}
	if err == nil {
		err = writeNew(filepath.Join(filepath.Dir(path), schemaFile), config.Schema(kzhost.ConfigurationManual))
	}
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("writing the starter file: %w", err)
	}
	return nil
}

func writeNew(path string, content []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Close()); err != nil {
		return errors.Join(err, os.Remove(path)) // half a file would make the next try refuse
	}
	return nil
}
