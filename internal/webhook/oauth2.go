package webhook

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"
	"golang.org/x/oauth2/clientcredentials"
	"golang.org/x/time/rate"

	"github.com/kzhost/kzhost/internal/config"
)

// Issuers meter their tokens, and a webhook that answers 401 to all would
// otherwise have one fetched for each message.
const (
	fetchesPerSecond = 1
	fetchesAtOnce    = 5
)

// issuer is an OAuth2 token endpoint, asked with client credentials.
type issuer struct {
	credentials clientcredentials.Config
	client      *http.Client
	fetchTime   time.Duration
}

func newOAuth2Bearer(cfg *config.Webhook, proxy *url.URL, callTimeout time.Duration) *bearer {
	// A fetch and a connect that both hang must end before their call does.
	fetchTime := min(callTimeout/3, maxConnectTime)

	params := url.Values{}
	for name, value := range cfg.OAuth2.Params {
		params.Set(name, value.Reveal())
	}
	i := &issuer{
		credentials: clientcredentials.Config{
			TokenURL: cfg.OAuth2.TokenURL.Reveal(), Scopes: cfg.OAuth2.Scopes, EndpointParams: params,
			ClientID: cfg.OAuth2.ClientID, ClientSecret: cfg.OAuth2.ClientSecret.Reveal(),
		},
		client: &http.Client{
			// A redirect would take the secret to wherever it points.
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
			Transport: &http.Transport{
				DialContext:            (&net.Dialer{Timeout: fetchTime}).DialContext,
				TLSHandshakeTimeout:    fetchTime,
				TLSClientConfig:        withSystemRoots(cfg.TLS),
				Proxy:                  http.ProxyURL(proxy),
				OnProxyConnectResponse: checkTunnel,
				DisableKeepAlives:      true,
				MaxResponseHeaderBytes: maxAnswerHead,
			},
		},
		fetchTime: fetchTime,
	}
	return newBearer(i.fetch, rate.NewLimiter(fetchesPerSecond, fetchesAtOnce))
}

// checkTunnel names a proxy's refusal by its status. net/http's own error has only the proxy's words.
func checkTunnel(_ context.Context, _ *url.URL, _ *http.Request, answer *http.Response) error {
	if answer.StatusCode != http.StatusOK {
		return proxyError(answer.StatusCode)
	}
	return nil
}

func (i *issuer) fetch(ctx context.Context) grant {
	ctx, cancel := context.WithTimeout(ctx, i.fetchTime)
	defer cancel()
	token, err := i.credentials.Token(context.WithValue(ctx, oauth2.HTTPClient, i.client))
	if err != nil || !isToken(token.AccessToken) {
		return grant{failure: "webhook.oauth2: " + whyNoToken(ctx, err)}
	}
	g := grant{token: token.AccessToken, expiry: token.Expiry}
	if !token.Expiry.IsZero() {
		g.renewAt = token.Expiry.Add(-time.Until(token.Expiry) / 10)
	}
	return g
}

// whyNoToken never quotes err, which can hold the URL and the issuer's answer.
func whyNoToken(ctx context.Context, err error) string {
	if answer, ok := errors.AsType[*oauth2.RetrieveError](err); ok {
		why := fmt.Sprint("the token-url answered HTTP ", answer.Response.StatusCode)
		switch code := answer.ErrorCode; {
		case answer.Response.StatusCode/100 == 3:
			why += "; redirects are not followed, so set it to the final address"
		case code == "invalid_client" || code == "unauthorized_client":
			why += " (" + code + "); check client-id and client-secret"
		case code == "invalid_scope":
			why += " (" + code + "); check scopes"
		case code == "access_denied" || code == "invalid_target":
			why += " (" + code + "); check the audience or resource under params"
		case code == "invalid_request" || code == "invalid_grant" || code == "unsupported_grant_type":
			why += " (" + code + ")"
		}
		return why
	}
	if ctx.Err() != nil {
		return "the token-url did not answer in time"
	}
	if failed, ok := errors.AsType[*url.Error](err); ok {
		return "cannot reach the token-url: " + cmp.Or(networkCause(failed.Err), "no HTTP answer")
	}
	return "the token-url's answer holds no usable access_token"
}
