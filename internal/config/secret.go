package config

// Secret is a setting that may hold a password or a token. It prints, logs and
// marshals as a placeholder; only Reveal gives its text.
type Secret string

const redacted = "[redacted]"

// Reveal returns the secret's text.
func (s Secret) Reveal() string { return string(s) }

func (Secret) String() string { return redacted }

// GoString hides the secret from %#v.
func (Secret) GoString() string { return redacted }

// MarshalText hides the secret from encoders and from slog.
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }
