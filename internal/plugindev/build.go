package plugindev

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Module is a built plugin.
type Module struct {
	Path   string `json:"path"`
	Size   int    `json:"size"`
	SHA256 string `json:"sha256"`
}

// Build compiles the Go plugin in dir to the file out. The same source and Go
// version give the same bytes in any folder, so wasm.sha256 can pin them. A host
// that reads out meanwhile finds the old build or the new one, whole.
func Build(ctx context.Context, dir, out string) (Module, error) {
	if err := checkProject(ctx, dir); err != nil {
		return Module{}, err
	}
	path, err := filepath.Abs(out)
	if err != nil {
		return Module{}, err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return Module{}, err
	}
	scratch, err := os.MkdirTemp(filepath.Dir(path), ".kzhost-build-") // a rename cannot cross file systems
	if err != nil {
		return Module{}, err
	}
	defer os.RemoveAll(scratch)

	built := filepath.Join(scratch, "plugin.wasm")
	if err := compile(ctx, dir, built); err != nil {
		return Module{}, fmt.Errorf("the plugin does not compile, so %s was not written:\n%w", out, err)
	}
	wasm, err := os.ReadFile(built)
	if err != nil {
		return Module{}, err
	}
	sum := sha256.Sum256(wasm)
	return Module{Path: out, Size: len(wasm), SHA256: hex.EncodeToString(sum[:])}, os.Rename(built, path)
}

// compile leaves net/http out of a plugin that does not miss sdk.HTTPClient, since
// every instance would pay for it.
func compile(ctx context.Context, dir, out string) error {
	build := func(tags string) error {
		_, err := runGo(ctx, dir, "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-tags="+tags, "-o", out, ".")
		return err
	}
	err := build("kz_nohttp")
	if err != nil && strings.Contains(err.Error(), "HTTPClient") {
		return build("")
	}
	return err
}

func checkProject(ctx context.Context, dir string) error {
	if _, err := exec.LookPath("go"); err != nil {
		return fmt.Errorf("building a plugin needs Go %s or later on the PATH; install it from https://go.dev/dl", goVersion)
	}
	if info, err := os.Stat(dir); err != nil || !info.IsDir() {
		return fmt.Errorf("%s is not a folder; name the one that holds the plugin's main.go", dir)
	}
	goMod, err := runGo(ctx, dir, "env", "GOMOD")
	if err == nil && (goMod == "" || goMod == os.DevNull) {
		return fmt.Errorf("there is no go.mod in %q or above it; name a plugin's folder, or start one with `kzhost plugin new NAME`", dir)
	}
	return err
}

// runGo returns what the go command printed. Its error is the command's own words.
func runGo(ctx context.Context, dir string, args ...string) (string, error) {
	var complaints bytes.Buffer
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir, cmd.Stderr = dir, &complaints
	cmd.Env = append(cmd.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	output, err := cmd.Output()
	if err != nil && complaints.Len() > 0 {
		err = errors.New(string(bytes.TrimSpace(complaints.Bytes())))
	}
	return string(bytes.TrimSpace(output)), err
}
