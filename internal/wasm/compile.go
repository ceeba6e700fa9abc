package wasm

import (
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/wasm/meter"
)

// MaxModule is the size of the largest plugin file. A small Go plugin is 4 MiB.
const MaxModule = 64 << 20

// program is a plugin's native code, in a runtime of its own.
type program struct {
	cache   wazero.CompilationCache
	runtime wazero.Runtime
	module  wazero.CompiledModule
	command bool // a plain WASI command
}

// compile reads, meters and compiles a plugin. The disk cache only saves time,
// so no fault of it stops the plugin from loading.
func compile(ctx context.Context, settings *config.Wasm, log *slog.Logger) (*program, error) {
	wasm, err := readModule(settings.Path)
	if err != nil {
		return nil, err
	}
	if err := checkPin(wasm, settings.SHA256); err != nil {
		return nil, err
	}
	if wasm, err = meter.Instrument(wasm); err != nil {
		return nil, fmt.Errorf("%w; %s", err, howToBuild)
	}
	dir := cacheDir(wasm)
	if !compiledBefore(dir) {
		if err := tryCompiling(ctx, wasm, dir); err != nil {
			return nil, err
		}
	}
	p, cacheErr := compileCached(ctx, wasm, dir)
	if cacheErr == nil {
		return p, nil
	}
	if p, err = newProgram(ctx, wasm, wazero.NewCompilationCache()); err != nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		return nil, fmt.Errorf("invalid module: %s; %s", printable(err.Error(), maxReason), howToBuild)
	}
	log.Warn("compiled the plugin without the disk cache, which is slower", "error", cacheErr)
	return p, nil
}

func readModule(path string) ([]byte, error) {
	file, err := os.Open(path)
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%w; correct the path, or %s", os.ErrNotExist, howToBuild)
	}
	if err != nil {
		return nil, err
	}
	defer file.Close()
	var wasm bytes.Buffer
	if info, err := file.Stat(); err == nil {
		wasm.Grow(int(min(info.Size(), MaxModule)) + bytes.MinRead) // so that reading leaves no garbage
	}
	_, err = wasm.ReadFrom(io.LimitReader(file, MaxModule+1))
	if wasm.Len() > MaxModule {
		return nil, fmt.Errorf("larger than the limit of %s; rebuild it without debug information or embedded data", mebibytes(MaxModule))
	}
	return wasm.Bytes(), err
}

func checkPin(wasm []byte, pin string) error {
	if pin == "" {
		return nil
	}
	if actual := fmt.Sprintf("%x", sha256.Sum256(wasm)); actual != pin {
		return fmt.Errorf("its SHA-256 is %s, but wasm.sha256 is %s; restore the pinned file, or update the pin if you trust this one",
			actual, pin)
	}
	return nil
}

// newProgram compiles a metered module. It owns cache from here on, and closes it on failure.
func newProgram(ctx context.Context, wasm []byte, cache wazero.CompilationCache) (*program, error) {
	p := &program{
		cache:   cache,
		runtime: wazero.NewRuntimeWithConfig(ctx, wazero.NewRuntimeConfig().WithCompilationCache(cache)),
	}
	_, wasiErr := wasi_snapshot_preview1.Instantiate(ctx, p.runtime)
	hostErr := instantiateImports(ctx, p.runtime)
	var compileErr error
	p.module, compileErr = p.runtime.CompileModule(experimental.WithCompilationWorkers(ctx, runtime.GOMAXPROCS(0)), wasm)
	if err := errors.Join(wasiErr, hostErr, compileErr); err != nil {
		return nil, errors.Join(err, p.close())
	}
	p.command = isCommand(p.module.ExportedFunctions())
	return p, nil
}

func (p *program) close() error {
	ctx := context.Background()
	return errors.Join(p.runtime.Close(ctx), p.cache.Close(ctx))
}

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
