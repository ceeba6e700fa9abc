package config

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/redis/go-redis/v9"
)

// The parsers that are called here quote their input, so their errors are dropped.

const encodingHint = "percent-encode a space or any of / ? # @ % in a password"

type brokerURL string

func (u *brokerURL) parse(text string) error {
	*u = brokerURL(text)
	return checkURL(text, "amqp")
}

func (u brokerURL) encrypted() bool { return strings.HasPrefix(strings.ToLower(string(u)), "amqps:") }

type httpURL string

func (u *httpURL) parse(text string) error {
	*u = httpURL(text)
	return checkURL(text, "http")
}

type proxyURL string

func (u *proxyURL) parse(text string) error {
	*u = proxyURL(text)
	// In http://user:12/34@proxy the host is "user", and the start of the password its port.
	if parsed, err := url.Parse(text); err == nil && strings.Contains(parsed.Path+parsed.RawQuery, "@") {
		return errors.New("has an @ after its host; " + encodingHint)
	}
	return checkURL(text, "http")
}

type redisURL string

func (u *redisURL) parse(text string) error {
	*u = redisURL(text)
	if err := checkURL(text, "redis"); err != nil {
		return err
	}
	if _, err := redis.ParseURL(text); err != nil {
		return errors.New("has a database number or an option that is not valid; the form is redis://user:password@host:6379/0")
	}
	return nil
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

// listenAddress is empty for no listener.
type listenAddress string

func (a *listenAddress) parse(text string) error {
	var on boolean
	if on.parse(text) == nil && !on {
		return nil
	}
	*a = listenAddress(text)
	if host, port, err := net.SplitHostPort(text); err != nil || !isPort(port) || strings.ContainsAny(host, " /") {
		return errors.New("must be host:port, such as 127.0.0.1:9464 or :9464, or false for no listener")
	}
	return nil
}
