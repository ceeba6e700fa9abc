// Upcaster republishes each evt.x.y as evt.x.y.v2, with fields renamed and defaults
// added as its config says, so that consumers can move on before the producer does.
// Values are never decoded, so numbers of any size stay exact.
//
// In this folder:
//
//	kzhost plugin build
//	kzhost plugin invoke --type evt.user.registered '{"id": 7, "name": "Ada"}'
package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/kzhost/kzhost/sdk"
)

func init() {
	r, err := parseRules(sdk.Config("rename"), sdk.Config("defaults"))
	if err != nil {
		panic(err) // the host refuses to start, before any message is at stake
	}
	sdk.Handle(r.upcast)
}

type object = map[string]json.RawMessage

type rules struct {
	rename   map[string]string // old name → new name
	defaults object            // by new name, for fields that are absent
}

func parseRules(rename, defaults string) (r rules, err error) {
	if json.Unmarshal([]byte(cmp.Or(rename, "{}")), &r.rename) != nil {
		return r, errors.New(`wasm.config.rename must be a JSON object of names, such as '{"old": "new"}'`)
	}
	if json.Unmarshal([]byte(cmp.Or(defaults, "{}")), &r.defaults) != nil {
		return r, errors.New(`wasm.config.defaults must be a JSON object, such as '{"locale": "en"}'`)
	}
	return r, nil
}

var versioned = regexp.MustCompile(`\.v\d+$`)

func (r rules) upcast(m *sdk.Message) error {
	eventType := strings.TrimSuffix(m.Type, ".v1")
	if m.Version > 1 || versioned.MatchString(eventType) {
		return nil // a binding with # brings the plugin's own output back
	}
	var old object
	if err := m.JSON(&old); err != nil || old == nil {
		return sdk.Permanent(errors.New("the body is not a JSON object"))
	}
	body := make(object, len(old)+len(r.defaults))
	for name, value := range old {
		name = cmp.Or(r.rename[name], name)
		if _, taken := body[name]; taken {
			return sdk.Permanent(fmt.Errorf("two fields would both be named %q", name))
		}
		body[name] = value
	}
	for name, value := range r.defaults {
		if _, given := body[name]; !given {
			body[name] = value
		}
	}
	return m.Emit(eventType+".v2", 2, body)
}

// A plugin's main never runs.
func main() {}
