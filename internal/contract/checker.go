package contract

import (
	"errors"
	"runtime"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"

	"github.com/kzhost/kzhost/internal/contract/internal/inspect"
	"github.com/kzhost/kzhost/internal/timing"
)

const (
	// A check may take this many steps, and so many more for each value and each
	// bytesPerStep of the body. A step is to pass a gate, or to read that much.
	baseSteps      = 100_000
	stepsPerValue  = 32
	maxSteps       = 10_000_000
	bytesPerStep   = 128
	membersPerStep = 16
	// maxRegexValue bounds a value of the format "regex", whose compiling cannot be stopped.
	maxRegexValue = 8 << 10
)

// ErrTooCostly means that a check was given up, so the body is neither known to pass nor to fail.
var ErrTooCostly = errors.New("the body takes too many steps to check: make it shallower, or give its schema fewer alternatives")

// checker bounds what one body can cost to check. The library cannot be stopped, keeps every
// failure, and takes exponential time on recursive alternatives. So a checker has its own copy
// of the schema, with a gate before each subschema that a body can have applied many times.
// The gates count steps, and end a check that takes too many. It serves one check at a time.
type checker struct {
	root    *schema
	decoder decoder

	steps    int // left
	matching allowance
	failures int // held by the validation in progress
	elided   *jsonschema.ValidationError
}

func newChecker(root *schema) *checker {
	k := &checker{elided: &jsonschema.ValidationError{}}
	copies := map[*schema]*schema{}
	originals := inspect.Reachable(root)
	for _, s := range originals {
		copies[s] = new(schema)
	}
	for _, s := range originals {
		c := copies[s]
		if quick := withIntegerShortcut(s); quick != s {
			*c = *quick
			continue
		}
		*c = inspect.MapSubschemas(s, func(sub *schema, r inspect.Role) *schema {
			if r == inspect.ToReferent || r == inspect.ToMany {
				return &schema{Location: sub.Location, Extensions: []jsonschema.SchemaExt{gate{k, copies[sub]}}}
			}
			return copies[sub]
		})
		c.Format = k.meter(s)
		k.timePatterns(c)
		if c.UniqueItems {
			c.UniqueItems, c.Extensions = false, []jsonschema.SchemaExt{uniqueItems{k}}
		}
	}
	k.root = copies[root]
	return k
}

// timePatterns makes the patterns of a copied schema draw on the check's allowance.
func (k *checker) timePatterns(s *schema) {
	timed := func(re jsonschema.Regexp) jsonschema.Regexp {
		p, _ := re.(*pattern)
		return timedPattern{p, &k.matching}
	}
	if s.Pattern != nil {
		s.Pattern = timed(s.Pattern)
	}
	untimed := s.PatternProperties
	s.PatternProperties = make(map[jsonschema.Regexp]*schema, len(untimed))
	for re, sub := range untimed {
		s.PatternProperties[timed(re)] = sub
	}
}

// validate checks a decoded body, which had so many values and bytes.
func (k *checker) validate(body any, values, bytes int) error {
	within := func(limit allowance) error {
		k.steps = min(baseSteps+stepsPerValue*(values+bytes/bytesPerStep), maxSteps)
		k.matching, k.failures = limit, 0
		return Stoppable(func() error { return k.root.Validate(body) })
	}
	allowed := allowanceFor(bytes)
	if err := within(allowed); !errors.Is(err, errTooSlow) {
		return err
	}
	// Matches are stopped by the clock, which also runs while a busy host gives this check no
	// processor. That is not the body's fault, so the check is repeated with ever more time,
	// until it ends or has really computed for as long as is allowed.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	for limit := allowed + allowed/4; ; limit *= 2 {
		start := timing.ThreadTime()
		if err := within(limit); !errors.Is(err, errTooSlow) || allowance(timing.ThreadTime()-start) >= allowed {
			return err
		}
	}
}

// Stoppable runs work that calls the library, which only a panic can stop.
func Stoppable(work func() error) (err error) {
	defer func() {
		cause := recover()
		if stop, _ := cause.(error); errors.Is(stop, ErrTooCostly) || errors.Is(stop, errTooSlow) || errors.Is(stop, errTooDeep) {
			err = stop
		} else if cause != nil {
			panic(cause)
		}
	}()
	return work()
}

func (k *checker) spend(steps int) {
	if k.steps -= steps; k.steps < 0 {
		panic(ErrTooCostly)
	}
}

// meter charges for the size of each value that s reads. It poses as s's format,
// the one hook that the library calls before it looks into a value.
func (k *checker) meter(s *schema) *jsonschema.Format {
	format := jsonschema.Format{Validate: func(any) error { return nil }}
	if s.Format != nil {
		format = *s.Format
	}
	return &jsonschema.Format{Name: format.Name, Validate: func(value any) error {
		switch v := value.(type) {
		case string:
			k.spend(len(v) / bytesPerStep)
			if format.Name == "regex" {
				if len(v) > maxRegexValue {
					return ErrTooCostly
				}
				defer k.matching.chargeSince(time.Now())
			}
		case map[string]any:
			k.spend(len(v) / membersPerStep)
			if len(s.PatternProperties) > 0 {
				for name := range v {
					k.spend(len(name) / bytesPerStep)
				}
			}
		case []any:
			k.spend(len(v) / membersPerStep)
		}
		return format.Validate(value)
	}}
}

// gate applies a subschema, and accounts for the time and memory of that.
type gate struct {
	*checker
	inner *schema
}

func (g gate) Validate(ctx *jsonschema.ValidatorContext, value any) {
	g.spend(1)
	held := g.failures
	err := ctx.Validate(g.inner, value, nil)
	if err == nil {
		g.failures = held // those below were in alternatives that did not matter
		return
	}
	g.spend(len(ctx.ValueLocation())) // each failure has a copy of its path
	if g.failures++; held >= inspect.KeptFailures {
		err = g.elided
	}
	ctx.AddErr(err)
}

// uniqueItems stands in for the library's, whose hash ignores signs and nesting,
// so that it can take quadratic time.
type uniqueItems struct{ *checker }

func (u uniqueItems) Validate(ctx *jsonschema.ValidatorContext, value any) {
	items, _ := value.([]any)
	seen := make(map[string]int, len(items))
	var key []byte
	for i, item := range items {
		key = appendKey(key[:0], item)
		u.spend(1 + len(key)/bytesPerStep)
		if first, repeated := seen[string(key)]; repeated {
			ctx.AddError(&kind.UniqueItems{Duplicates: [2]int{first, i}})
			return
		}
		seen[string(key)] = i
	}
}
