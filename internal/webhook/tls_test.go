package webhook

import (
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
	"github.com/kzhost/kzhost/internal/testenv"
)

// privateTLS returns a new authority, and a certificate from it for either end.
func privateTLS(t *testing.T) config.TLS {
	read := func(path string) config.Secret {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return config.Secret(text)
	}
	files := testenv.Certificates(t)
	return config.TLS{CA: read(files.CA), Cert: read(files.Cert), Key: read(files.Key)}
}

// serveMutual serves only clients with a certificate from own's authority.
func serveMutual(t *testing.T, own config.TLS, version uint16, handler http.HandlerFunc) config.Secret {
	server := httptest.NewUnstartedServer(handler)
	server.TLS = own.Client()
	server.TLS.ClientCAs, server.TLS.ClientAuth, server.TLS.MaxVersion = server.TLS.RootCAs, tls.RequireAndVerifyClientCert, version
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	t.Cleanup(server.Close)
	return config.Secret(server.URL)
}

func drain(_ http.ResponseWriter, r *http.Request) { _, _ = io.Copy(io.Discard, r.Body) }

func TestMutualTLSDeliversOnlyBetweenThoseWhoTrustEachOther(t *testing.T) {
	ours, theirs := privateTLS(t), privateTLS(t)
	for _, version := range []uint16{tls.VersionTLS12, tls.VersionTLS13} {
		address := serveMutual(t, ours, version, drain)
		for name, c := range map[string]struct {
			tls     config.TLS
			kind    message.Kind
			summary string
		}{
			"trusted":             {ours, message.Done, ""},
			"no certificate":      {config.TLS{CA: ours.CA}, message.Refused, "cannot connect: the server refused: tls: "},
			"foreign certificate": {config.TLS{CA: ours.CA, Cert: theirs.Cert, Key: theirs.Key}, message.Refused, "cannot connect: the server refused: tls: "},
			"foreign server":      {config.TLS{CA: theirs.CA, Cert: ours.Cert, Key: ours.Key}, message.Refused, "cannot connect: TLS certificate"},
		} {
			t.Run(fmt.Sprint(tls.VersionName(version), " ", name), func(t *testing.T) {
				w := open(t, config.Webhook{URL: address, TLS: c.tls})
				for _, m := range []*message.Message{event(), largeEvent(), event()} {
					if o := call(t, w, m); o.Kind != c.kind || !strings.HasPrefix(o.Summary, c.summary) {
						t.Errorf("%d bytes: got %+v", len(m.Body), o)
					}
				}
			})
		}
	}
}

func TestIssuerBehindMutualTLSIsReached(t *testing.T) {
	private := privateTLS(t)
	address := serveMutual(t, private, tls.VersionTLS13, func(w http.ResponseWriter, _ *http.Request) { issue(w, "hush", 0) })
	w := open(t, config.Webhook{URL: address, TLS: private, OAuth2: credentials(address.Reveal())})
	expect(t, call(t, w, event()), message.Done, "")
}

func TestA400ForAFaultInTLSDeadLettersNothing(t *testing.T) {
	nginx := serve(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprint(w, "<html>\r\n<head><title>400 No required SSL certificate was sent</title></head>\r\n<body><h1>400 Bad Request</h1>")
	})
	expect(t, call(t, openURL(t, nginx), event()), message.Refused, "cannot connect: the server wants a client certificate")

	secured := strings.Replace(serveTLS(t, nil).URL, "https", "http", 1)
	expect(t, call(t, openURL(t, secured), event()), message.Refused, "cannot connect: the server wants https")
}
