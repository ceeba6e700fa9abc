package contract

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/kzhost/kzhost/internal/bom"
	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

const maxFileSize = 4 << 20

// folder is the JSON files of a directory and those below it.
type folder struct {
	dir       string
	documents map[string]any // by slash-separated name
}

func readFolder(dir string) (*folder, Findings) {
	f := &folder{dir: dir, documents: map[string]any{}}
	root, err := os.OpenRoot(dir) // follows only the links that stay inside
	if err != nil {
		return nil, Findings{f.invalid(".", "cannot be read: "+cause(err), "name a folder of schemas")}
	}
	defer root.Close()
	return f, f.read(root.FS(), ".")
}

func (f *folder) read(files fs.FS, name string) (found Findings) {
	unreadable := func(err error) Findings {
		return Findings{f.invalid(name, "cannot be read: "+cause(err), "make it a readable file, or a relative link to one in the same folder")}
	}
	info, err := fs.Stat(files, name)
	switch {
	case err != nil:
		return unreadable(err)
	case info.IsDir():
		entries, err := fs.ReadDir(files, name)
		if err != nil {
			return unreadable(err)
		}
		for _, entry := range entries {
			if !ignored(entry.Name()) {
				found = append(found, f.read(files, path.Join(name, entry.Name()))...)
			}
		}
		return found
	case path.Ext(name) != ".json" || !info.Mode().IsRegular():
		return Findings{f.misnamed(name)}
	case info.Size() > maxFileSize:
		return Findings{f.invalid(name, fmt.Sprintf("is over the limit of %d MiB", maxFileSize>>20), "split it with $ref")}
	}
	data, err := fs.ReadFile(files, name)
	if err == nil {
		data, err = io.ReadAll(bom.Strip(bytes.NewReader(data)))
	}
	if err != nil {
		return unreadable(err)
	}
	document, err := new(decoder).decode(data)
	if bad, ok := errors.AsType[*decodeError](err); ok {
		line := 1 + bytes.Count(data[:bad.offset], []byte("\n"))
		return Findings{f.invalid(name, fmt.Sprintf("%s (line %d)", bad.problem, line), "write plain JSON in UTF-8, with no comments or trailing commas")}
	}
	if ref := strandedRef(document, false); ref != "" {
		return Findings{f.invalid(name, fmt.Sprintf("has the relative $ref %q under an $id with no path, such as a URN", ref),
			"remove that $id, or refer to the other file by its own $id")}
	}
	standardise(document)
	f.documents[name] = document
	return nil
}

// strandedRef returns a $ref to a file that has no place to start from. The library
// would take it for the schema that it stands in, and check nothing.
func strandedRef(value any, opaque bool) string {
	parts, _ := value.([]any)
	if object, ok := value.(map[string]any); ok {
		if base, err := url.Parse(cmp.Or(asText(object["$id"]), asText(object["id"]))); err == nil && base.IsAbs() {
			opaque = base.Opaque != ""
		}
		ref := asText(object["$ref"])
		if target, err := url.Parse(ref); opaque && err == nil && !target.IsAbs() && target.Path != "" {
			return ref
		}
		for _, key := range inspect.SortedKeys(object) {
			parts = append(parts, object[key])
		}
	}
	for _, part := range parts {
		if ref := strandedRef(part, opaque); ref != "" {
			return ref
		}
	}
	return ""
}

func asText(value any) string {
	text, _ := value.(string)
	return text
}

// ignored covers notes, editors' backups and hidden entries, such as a ConfigMap's ..data.
func ignored(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") || strings.HasSuffix(name, ".md")
}

func cause(err error) string {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		err = failure.Err
	}
	return err.Error()
}

func (f *folder) path(name string) string { return filepath.Join(f.dir, name) }

func (f *folder) invalid(name, problem, next string) Finding {
	return Finding{Verdict: Invalid, File: f.path(name), Problem: problem, Next: next}
}

func (f *folder) misnamed(name string) Finding {
	return f.invalid(name, "is not named as a contract, and no $ref uses it",
		"name it <routing key>.v<version>.json, such as evt.user.registered.v1.json, at the top of the folder, or move it out")
}
