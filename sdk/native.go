//go:build !wasip1

package sdk

// A native build has no host, and so no settings.
func configValue(string) string { return "" }
