package config

import (
	"crypto/tls"
	"crypto/x509"
)

func (s tlsSection) given() bool { return s.CA.given || s.Cert.given || s.Key.given }

// load reads the section's files. It returns nil if the section is left out.
func (s tlsSection) load(dir folder, p *problems) *tls.Config {
	if !s.given() {
		return nil
	}
	read := func(path setting[text]) ([]byte, bool) {
		if !path.usable() {
			return nil, false
		}
		data, err := dir.read(string(path.value))
		if err != nil {
			p.addf(path.at, "cannot read the file: %v", err)
		}
		return data, err == nil
	}

	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if ca, ok := read(s.CA); ok {
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(ca) {
			p.addf(s.CA.at, "the file holds no PEM certificate")
		}
	}
	cert, haveCert := read(s.Cert)
	key, haveKey := read(s.Key)
	switch {
	case s.Cert.given != s.Key.given:
		p.addf(blame(s.Cert.source, s.Key.source), "cert and key go together; set both or neither")
	case haveCert && haveKey:
		pair, err := tls.X509KeyPair(cert, key)
		if err != nil {
			p.addf(s.Cert.at, "cert and key must be a PEM certificate and its own private key, not encrypted")
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config
}
