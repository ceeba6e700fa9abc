// Package plugindev is what a plugin's author runs: `kzhost plugin new`, `build` and `invoke`.
// None of them overwrites a source file, publishes a message or commits to a database.
package plugindev

import (
	"bytes"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"text/template"

	"github.com/kzhost/kzhost"
)

// goVersion is the oldest Go that compiles the SDK.
const goVersion = "1.26.0"

// The files end in .tmpl, or Go would take their folder for a module of its own.
//
//go:embed all:plugin
var pluginTemplates embed.FS

// A plugin's name must also suit a Go module, a producer and a queue.
var pluginName = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9_-]{0,63}$`)

// New creates the folder dir, with a Go plugin that is named after it. The
// folder has its own copy of the SDK, so it builds with no network.
func New(dir string) error {
	name := filepath.Base(dir)
	if !pluginName.MatchString(name) {
		return fmt.Errorf("%q cannot name a plugin; use a letter, then up to 63 letters, digits, - and _", name)
	}
	if err := os.MkdirAll(filepath.Dir(filepath.Clean(dir)), 0o755); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o755); errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s: %w; choose another name", dir, fs.ErrExist)
	} else if err != nil {
		return err
	}
	if err := errors.Join(writeProject(dir, name), writeSDK(dir)); err != nil {
		// Half a folder would make the next try refuse.
		return errors.Join(err, os.RemoveAll(dir))
	}
	return nil
}

func writeProject(dir, name string) error {
	return eachFile(pluginTemplates, "plugin", func(path string, text []byte) error {
		var filled bytes.Buffer
		values := struct{ Name, Go string }{name, goVersion}
		if err := template.Must(template.New(path).Parse(string(text))).Execute(&filled, values); err != nil {
			return err
		}
		return writeFile(dir, strings.TrimSuffix(strings.TrimPrefix(path, "plugin/"), ".tmpl"), filled.Bytes())
	})
}

func writeSDK(dir string) error {
	return eachFile(kzhost.SDK, ".", func(path string, text []byte) error {
		if strings.HasSuffix(path, "_test.go") {
			return nil
		}
		return writeFile(dir, "sdk/"+strings.TrimPrefix(path, "sdk/"), text)
	})
}

func eachFile(files embed.FS, root string, visit func(path string, text []byte) error) error {
	return fs.WalkDir(files, root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := files.ReadFile(path)
		if err != nil {
			return err
		}
		return visit(path, text)
	})
}

func writeFile(dir, name string, text []byte) error {
	path := filepath.Join(dir, filepath.FromSlash(name))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o644)
}
