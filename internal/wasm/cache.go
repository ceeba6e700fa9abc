package wasm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/tetratelabs/wazero"
)

// cacheRetention is how long native code stays on disk after it was last loaded.
const cacheRetention = 7 * 24 * time.Hour

// cacheDir returns a module's folder in the disk cache, or "" if the user has no cache. Each
// module has its own, so that a damaged or unused one can be removed.
func cacheDir(wasm []byte) string {
	root, err := os.UserCacheDir()
	if err != nil {
		return ""
	}
	return filepath.Join(root, "kzhost", "plugins", fmt.Sprintf("%x", sha256.Sum256(wasm)))
}

// compiledBefore reports whether a module's folder has native code, of any version of the runtime.
func compiledBefore(dir string) bool {
	entries, _ := fs.Glob(os.DirFS(dir), "*/*")
	return dir != "" && slices.ContainsFunc(entries, func(name string) bool { return path.Ext(name) != ".tmp" })
}

// compileCached compiles through the disk cache. Hosts can share it, since wazero
// writes an entry by renaming.
func compileCached(ctx context.Context, wasm []byte, dir string) (*program, error) {
	if dir == "" {
		return nil, errors.New("the user has no cache folder; set XDG_CACHE_HOME or HOME")
	}
	cache, err := wazero.NewCompilationCacheWithDir(dir)
	if err != nil {
		return nil, err
	}
	// Housekeeping may fail: a read-only cache is still worth reading.
	_ = os.Chtimes(dir, time.Time{}, time.Now())
	removeUnused(filepath.Dir(dir))

	p, err := newProgram(ctx, wasm, cache)
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	return p, nil
}

func removeUnused(root string) {
	entries, _ := os.ReadDir(root)
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && time.Since(info.ModTime()) > cacheRetention {
			_ = os.RemoveAll(filepath.Join(root, entry.Name()))
		}
	}
}
