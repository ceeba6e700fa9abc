package config

import (
	"crypto/tls"
	"crypto/x509"
)

// TLS holds the PEM text of a tls section. Its zero value is a section left out.
type TLS struct {
	CA, Cert, Key Secret
}

// Client returns a new configuration for a client.
func (t TLS) Client() *tls.Config {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if t.CA != "" {
		config.RootCAs = x509.NewCertPool()
		config.RootCAs.AppendCertsFromPEM([]byte(t.CA))
	}
	if pair, err := t.keyPair(); err == nil { // Load has refused a bad pair
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}

func (t TLS) keyPair() (tls.Certificate, error) {
	return tls.X509KeyPair([]byte(t.Cert), []byte(t.Key))
}

type tlsSection struct {
	CA   setting[text] `key:"ca" stand-in:"unused"`
	Cert setting[text] `key:"cert" stand-in:"unused"`
	Key  setting[text] `key:"key" stand-in:"unused"`

	loaded TLS
}

func (s *tlsSection) given() bool { return s.CA.given || s.Cert.given || s.Key.given }

// loadTLS reads the files of every tls section.
func (f *file) loadTLS(dir folder, p *problems) {
	f.Broker.TLS.load(dir, p)
	for i := range f.Queues.value {
		webhooks, _ := f.Queues.value[i].value.handlers()
		for _, w := range webhooks {
			w.value.TLS.load(dir, p)
		}
	}
}

func (s *tlsSection) load(dir folder, p *problems) {
	read := func(path setting[text], into *Secret) bool {
		if !path.usable() {
			return false
		}
		data, err := dir.read(string(path.value))
		if *into = Secret(data); err != nil {
			p.addf(path.at, "cannot read the file: %v", err)
		}
		return err == nil
	}
	if read(s.CA, &s.loaded.CA) && !x509.NewCertPool().AppendCertsFromPEM([]byte(s.loaded.CA)) {
		p.addf(s.CA.at, "the file holds no PEM certificate")
	}
	haveCert, haveKey := read(s.Cert, &s.loaded.Cert), read(s.Key, &s.loaded.Key)
	if s.Cert.given != s.Key.given {
		p.addf(blame(s.Cert.source, s.Key.source), "cert and key go together; set both or neither")
	}
	if _, err := s.loaded.keyPair(); haveCert && haveKey && err != nil {
		p.addf(s.Cert.at, "cert and key must be a PEM certificate and its own private key, not encrypted")
	}
}
