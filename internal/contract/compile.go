package contract

import (
	"errors"
	"net/url"
	"slices"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
)

// folderURL stands for the folder, wherever that is.
const folderURL = "file:///folder/"

// compiler compiles a folder's files. It is the library's only source of documents.
type compiler struct {
	library *jsonschema.Compiler
	folder  *folder
	files   map[string]string // by the URL that each was loaded as
	used    map[string]bool

	ignoreFormats bool
	widened       map[*schema]bool // files share the schemas that they refer to
}

func newCompiler(f *folder, ignoreFormats bool) *compiler {
	c := &compiler{
		library: jsonschema.NewCompiler(), folder: f, files: map[string]string{}, used: map[string]bool{},
		ignoreFormats: ignoreFormats, widened: map[*schema]bool{},
	}
	c.library.DefaultDraft(jsonschema.Draft2020)
	c.library.AssertFormat()
	c.library.UseRegexpEngine(compilePattern)
	c.library.UseLoader(c)
	return c
}

func (c *compiler) compile(file string) (*schema, *Finding) {
	root, err := c.library.Compile(folderURL + url.PathEscape(file))
	if err != nil {
		return nil, c.explain(file, err)
	}
	for _, s := range inspect.Reachable(root) {
		if s.Ref != nil && s.DraftVersion < 2019 { // these drafts ignore what stands beside $ref; the library keeps some of it
			*s = schema{Ref: s.Ref, Location: s.Location, DraftVersion: s.DraftVersion}
		}
		if c.ignoreFormats { // the library would still enforce them under the drafts before 2019
			s.Format = nil
		} else if s.Format != nil && !c.widened[s] {
			s.Format, c.widened[s] = asProduced(s.Format), true
		}
		switch {
		case s.DynamicRef != nil || s.RecursiveRef != nil:
			return nil, c.invalidAt(file, s.Location, "$dynamicRef and $recursiveRef are not supported", "use $ref")
		case s.Ref != nil && slices.Contains(inspect.Closure(s.Ref, inspect.InPlace), s):
			return nil, c.invalidAt(file, s.Location, "$ref leads back to itself for the same value", "recurse only through properties or items")
		}
	}
	return root, nil
}

// Load returns the file that a URL means: by its name, by its $id, or by its
// place beside another file's $id.
func (c *compiler) Load(address string) (any, error) {
	var byID, beside []string
	wanted, _ := url.PathUnescape(address) // the library has parsed it
	for name, document := range c.folder.documents {
		object, _ := document.(map[string]any)
		id, _ := object["$id"].(string)
		id = strings.TrimSuffix(id, "#")
		if wanted == folderURL+name {
			return c.use(address, name), nil
		}
		if id == address || folderURL+id == address {
			byID = append(byID, name)
		}
		sibling, ok := strings.CutPrefix(wanted, id[:strings.LastIndex(id, "/")+1])
		if _, exists := c.folder.documents[sibling]; ok && exists {
			beside = append(beside, sibling)
		}
	}
	switch {
	case len(byID) > 1:
		return nil, errors.New("is the $id of " + strings.Join(slices.Sorted(slices.Values(byID)), " and "))
	case len(byID) == 1:
		return c.use(address, byID[0]), nil
	case len(beside) > 0:
		return c.use(address, slices.Min(beside)), nil
	}
	return nil, errors.New("is not in the folder, and nothing is loaded from elsewhere")
}

func (c *compiler) use(address, file string) any {
	c.files[address], c.used[file] = file, true
	return c.folder.documents[file]
}

func (c *compiler) explain(file string, err error) *Finding {
	if e, ok := errors.AsType[*jsonschema.LoadURLError](err); ok {
		return c.invalidAt(file, "", "refers to "+strings.TrimPrefix(e.URL, folderURL)+", which "+e.Err.Error(),
			"put that schema in the folder, and refer to it by its file name")
	}
	if e, ok := errors.AsType[*jsonschema.SchemaValidationError](err); ok {
		if failure, ok := errors.AsType[*jsonschema.ValidationError](e.Err); ok {
			v := inspect.FirstViolation(failure)
			return c.invalidAt(file, e.URL+v.Path, "is not valid JSON Schema: "+v.Rule, nextForInvalid(v))
		}
	}
	return c.invalidAt(file, "", strings.ReplaceAll(err.Error(), folderURL, ""), "correct the schema")
}

func nextForInvalid(v inspect.Violation) string {
	if strings.HasSuffix(v.Rule, "valid regex") {
		return "write the pattern so that JavaScript's RegExp accepts it with the u flag"
	}
	if strings.HasSuffix(v.Path, "/type") {
		return "use one of JSON's types: a date or a bigint, for example, travels as a string"
	}
	return "correct it, or name an older draft in $schema"
}

// invalidAt blames the file that a location is in, or else the one being compiled.
func (c *compiler) invalidAt(file, location, problem, next string) *Finding {
	address, fragment, _ := strings.Cut(location, "#")
	if name, ok := c.files[address]; ok {
		file = name
	}
	f := c.folder.invalid(file, problem, next)
	f.Path = fragment
	return &f
}
