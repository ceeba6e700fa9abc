// Package kzhost holds only the source of the plugin SDK, for `kzhost plugin new`
// to copy. It is here because a package can embed nothing above its own folder,
// and the SDK must not carry its source into every plugin. The program is cmd/kzhost.
package kzhost

import "embed"

// SDK holds the folder sdk and the licence that it comes under.
//
//go:embed sdk LICENSE
var SDK embed.FS
