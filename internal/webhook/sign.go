package webhook

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"strings"

	"github.com/kzhost/kzhost/internal/config"
)

// signer holds the keys of Standard Webhooks signatures: several while rotating.
type signer [][]byte

func newSigner(secrets []config.Secret) (signer, error) {
	var keys signer
	for _, secret := range secrets {
		key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret.Reveal(), "whsec_"))
		if err != nil || len(key) == 0 {
			return nil, errors.New("webhook.secret: must be whsec_ followed by base64")
		}
		keys = append(keys, key)
	}
	return keys, nil
}

// sign returns the value of webhook-signature. It hashes the body in place,
// where the reference library would copy it twice.
func (s signer) sign(id, timestamp string, body []byte) string {
	signatures := make([]string, len(s))
	for i, key := range s {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(id + "." + timestamp + "."))
		mac.Write(body)
		signatures[i] = "v1," + base64.StdEncoding.EncodeToString(mac.Sum(nil))
	}
	return strings.Join(signatures, " ")
}
