package webhook

import (
	"net/url"
	"slices"
	"strings"

	"github.com/kzhost/kzhost/internal/config"
)

// Shorter text is no secret, and would match all over an answer.
const shortestSecret = 4

// redactor hides a call's token, the URL's userinfo, path and query, the proxy's userinfo, and
// the configured headers' values. Error pages repeat them, and dead letters keep error pages.
type redactor struct {
	configured *strings.Replacer
	token      string
}

func (r redactor) with(token string) redactor {
	r.token = token
	return r
}

func (r redactor) redact(s string) string {
	if len(r.token) >= shortestSecret { // first, while it is whole
		s = strings.ReplaceAll(s, r.token, config.Secret(r.token).String())
	}
	return r.configured.Replace(s)
}

func newRedactor(u, proxy *url.URL, headers map[string]config.Secret) redactor {
	secrets := []string{target(u), u.Path, u.RawPath, u.EscapedPath(), u.RawQuery}
	for _, values := range u.Query() {
		secrets = append(secrets, values...)
	}
	for _, address := range []*url.URL{u, proxy} {
		if address != nil && address.User != nil {
			password, _ := address.User.Password()
			secrets = append(secrets, address.User.Username(), password, basicCredentials(address.User))
		}
	}
	for _, value := range headers {
		_, token, _ := strings.Cut(value.Reveal(), " ") // as in "Bearer token"
		secrets = append(secrets, value.Reveal(), token)
	}

	// A Replacer takes the first that matches, so the longest go first.
	slices.SortFunc(secrets, func(a, b string) int { return len(b) - len(a) })
	var pairs []string
	for _, secret := range secrets {
		if len(secret) >= shortestSecret {
			pairs = append(pairs, secret, config.Secret(secret).String())
		}
	}
	return redactor{configured: strings.NewReplacer(pairs...)}
}
