package config

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"github.com/jackc/pgx/v5"
)

// text is any text at all.
type text string

func (t *text) parse(s string) error {
	*t = text(s)
	return nil
}

const maxName = 255 // bytes in an AMQP short string

// name is text that travels in an AMQP short string, and shows up in logs.
type name string

func (n *name) parse(s string) error {
	*n = name(s)
	return checkName(s, maxName)
}

func checkDeclarable(s string, limit int) error {
	if strings.HasPrefix(s, "amq.") {
		return errors.New(`must not begin with "amq.", which RabbitMQ keeps for itself`)
	}
	return checkName(s, limit)
}

func checkName(s string, limit int) error {
	if len(s) > limit {
		return fmt.Errorf("must be at most %d bytes long", limit)
	}
	if !utf8.ValidString(s) || strings.ContainsFunc(s, unicode.IsControl) {
		return errors.New("must be UTF-8 text with no line break or other control character")
	}
	return nil
}

// choose sets into to whichever of words matches text, ignoring case.
func choose[T ~string](into *T, text string, words ...string) error {
	i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, text) })
	if i < 0 {
		return choiceError(words)
	}
	*into = T(words[i])
	return nil
}

// choiceError holds the words that would have been accepted.
type choiceError []string

func (words choiceError) Error() string {
	last := len(words) - 1
	return fmt.Sprintf("must be %s or %s", strings.Join(words[:last], ", "), words[last])
}

type boolean bool

func (b *boolean) parse(text string) error {
	switch strings.ToLower(text) {
	case "true", "yes", "on":
		*b = true
	case "false", "no", "off":
		*b = false
	default:
		return errors.New("must be true or false")
	}
	return nil
}

const (
	decimal = `\d+(?:\.\d+)?`
	day     = 24 * time.Hour
	// maxDuration leaves room to add durations, to each other and to the present.
	maxDuration = 36500 * day
)

var (
	bareNumber    = regexp.MustCompile(`^` + decimal + `$`)
	durationPart  = regexp.MustCompile(`(` + decimal + `)(ms|s|m|h|d)`)
	wholeDuration = regexp.MustCompile(`^(?:` + durationPart.String() + `)+$`)
	sizeParts     = regexp.MustCompile(`^(` + decimal + `) ?(?i:([kmg])(b|ib?))$`)
	rateParts     = regexp.MustCompile(`^(` + decimal + `) ?/ ?(\d*)(ms|s|m|h|d)$`)
)

type integer int

func (i *integer) parse(text string) error {
	n, err := strconv.Atoi(text)
	if err != nil && !errors.Is(err, strconv.ErrRange) { // too large is for the range check
		return errors.New("must be a whole number")
	}
	*i = integer(n)
	return nil
}

type number float64

func (n *number) parse(text string) error {
	f, err := strconv.ParseFloat(text, 64)
	if err != nil || math.IsNaN(f) || math.IsInf(f, 0) {
		return errors.New("must be a number, such as 2 or 1.5")
	}
	*n = number(f)
	return nil
}

type duration time.Duration

func (d *duration) parse(text string) error {
	if bareNumber.MatchString(text) {
		return errors.New("needs a unit: add ms, s, m, h or d, as in 30s")
	}
	if !wholeDuration.MatchString(text) {
		return errors.New("must be a duration in ms, s, m, h or d, such as 500ms, 1h30m or 7d")
	}
	var total time.Duration
	for _, part := range durationPart.FindAllStringSubmatch(text, -1) {
		amount, unit, factor := part[1], part[2], 1
		if unit == "d" {
			unit, factor = "h", 24
		}
		parsed, err := time.ParseDuration(amount + unit)
		if err != nil || parsed > (maxDuration-total)/time.Duration(factor) {
			return errors.New("must be at most 36500d")
		}
		total += parsed * time.Duration(factor)
	}
	*d = duration(total)
	return nil
}

// size is a number of bytes.
type size int64

func (s *size) parse(text string) error {
	if bareNumber.MatchString(text) {
		return errors.New("needs a unit: add KiB, MiB or GiB, as in 64MiB")
	}
	match := sizeParts.FindStringSubmatch(text)
	if match == nil {
		return errors.New("must be a size in KiB, MiB or GiB, such as 64MiB")
	}
	base := 1024.0
	if strings.EqualFold(match[3], "b") {
		base = 1000
	}
	amount, _ := strconv.ParseFloat(match[1], 64) // too large is for the range check
	power := strings.Index("kmg", strings.ToLower(match[2])) + 1
	*s = size(min(math.Round(amount*math.Pow(base, float64(power))), 1<<62))
	return nil
}

// rate is a number of calls a second.
type rate float64

func (r *rate) parse(text string) error {
	match := rateParts.FindStringSubmatch(text)
	if match == nil {
		return errors.New("must be calls per unit of time, such as 10/s, 600/m or 5/10s")
	}
	if match[2] == "" {
		match[2] = "1"
	}
	var calls number
	var period duration
	if calls.parse(match[1]) != nil || period.parse(match[2]+match[3]) != nil || calls == 0 || period == 0 {
		return errors.New("must be above zero and finite; leave it out for no limit")
	}
	*r = rate(float64(calls) / time.Duration(period).Seconds())
	if day.Seconds()*float64(*r) < 0.999 || *r > 1e9 {
		return errors.New("must be between 1/d and 1000000000/s")
	}
	return nil
}

// ParseDuration reads a duration as kzhost.yaml has them.
func ParseDuration(text string) (time.Duration, error) {
	var d duration
	err := d.parse(text)
	return time.Duration(d), err
}

// ParseRate reads a rate as kzhost.yaml has them, and returns it for one second.
func ParseRate(text string) (float64, error) {
	var r rate
	err := r.parse(text)
	return float64(r), err
}

// encodingHint stands in for the errors of URL parsers, which would quote the password.

const encodingHint = "percent-encode a space or any of / ? # @ % in a password"

type httpURL string

func (u *httpURL) parse(text string) error {
	*u = httpURL(text)
	return checkURL(text, "http")
}

// checkURL checks a URL of the scheme, or of its TLS form.
func checkURL(text, scheme string) error {
	if written, _, _ := strings.Cut(strings.ToLower(text), "://"); written != scheme && written != scheme+"s" {
		return fmt.Errorf("must begin with %s:// or %[1]ss://", scheme)
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || strings.ContainsAny(text, " #"):
		return errors.New("is not a valid URL; check its port, and " + encodingHint)
	case u.Hostname() == "":
		return errors.New("has no host")
	case strings.Contains(u.Host, ","):
		return errors.New("must name one host; only broker.url takes several, as a YAML list of URLs")
	case u.Port() != "" && !isPort(u.Port()):
		return errors.New("has a port above 65535")
	}
	return nil
}

func isPort(text string) bool {
	_, err := strconv.ParseUint(text, 10, 16)
	return err == nil
}

type databaseURL string

// pgx reads anything else that holds "=" as key=value, a JDBC URL included.
var connectionString = regexp.MustCompile(`^(postgres(ql)?://|\s*\w+\s*=)`)

func (u *databaseURL) parse(text string) error {
	*u = databaseURL(text)
	if !connectionString.MatchString(text) {
		return errors.New(`must begin with postgres://, or have the form "host=... dbname=..."`)
	}
	_, err := pgx.ParseConfig(text)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("names a certificate, key or service file that cannot be read: %w", failure.Err)
	}
	if err != nil {
		return errors.New("is not a valid connection string; check its port and its options such as sslmode, and in a URL " + encodingHint)
	}
	return nil
}
