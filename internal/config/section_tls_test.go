package config

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"testing"
	"time"
)

// writeKeyPair writes a self-signed certificate as name.pem, and its key as name.key.
func writeKeyPair(t *testing.T, dir, name string) {
	t.Helper()
	public, private, keyErr := ed25519.GenerateKey(nil)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IsCA: true, BasicConstraintsValid: true}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, public, private)
	key, marshalErr := x509.MarshalPKCS8PrivateKey(private)
	if err := errors.Join(keyErr, certErr, marshalErr); err != nil {
		t.Fatal(err)
	}
	write(t, dir, name+".pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})))
	write(t, dir, name+".key", string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
}

func TestBrokerTLSFilesAreLoadedAndChecked(t *testing.T) {
	dir := t.TempDir()
	writeKeyPair(t, dir, "a")
	writeKeyPair(t, dir, "b")
	loadTLS := func(scheme, keys string) (*Config, error) {
		return Load(write(t, dir, "kzhost.yaml", fmt.Sprintf("broker: {url: '%s://mq', tls: {%s}}", scheme, keys)), nil)
	}

	c, err := loadTLS("amqps", "ca: a.pem, cert: a.pem, key: a.key")
	if err != nil {
		t.Fatal(err)
	}
	client := c.Broker.TLS.Client()
	if _, err := client.Certificates[0].Leaf.Verify(x509.VerifyOptions{Roots: client.RootCAs}); err != nil {
		t.Error(err)
	}

	for _, c := range [][3]string{
		{"amqp", "ca: a.pem", "broker.url: must begin with amqps://"},
		{"amqps", "ca: absent", "tls.ca: cannot read the file: no such file"},
		{"amqps", "ca: a.key", "tls.ca: the file holds no PEM certificate"},
		{"amqps", "key: a.key", "tls.key: cert and key go together"},
		{"amqps", "cert: a.pem, key: b.key", "its own private key"},
	} {
		_, err := loadTLS(c[0], c[1])
		contains(t, fmt.Sprint(err), c[2])
	}
}
