package wasm

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/tetratelabs/wazero"
)

// cacheRetention is how long native code stays on disk after it was last loaded.
const cacheRetention = 7 * 24 * time.Hour

// compileCached compiles through the disk cache. Hosts can share it, since wazero
// writes an entry by renaming. Each module has a folder of its own, so that a
// damaged or unused one can be removed.
func compileCached(ctx context.Context, wasm []byte) (*program, error) {
	root, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	root = filepath.Join(root, "kzhost", "plugins")
	dir := filepath.Join(root, fmt.Sprintf("%x", sha256.Sum256(wasm)))
	cache, err := wazero.NewCompilationCacheWithDir(dir)
	if err != nil {
		return nil, err
	}
	// Housekeeping may fail: a read-only cache is still worth reading.
	_ = os.Chtimes(dir, time.Time{}, time.Now())
	removeUnused(root)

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
