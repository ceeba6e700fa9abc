package host

import (
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"time"

	"github.com/kzhost/kzhost/internal/config"
)

const watchInterval = 200 * time.Millisecond

// watcher notices that the file, a plugin or a contract was saved. It polls, which
// also works on the shared folders of containers and virtual machines.
type watcher struct {
	cfg *config.Config
	// read is the files as the host last read them, and latest as the previous poll saw them.
	read, latest map[string]stamp
}

// stamp tells one version of a file from another.
type stamp struct {
	modified, size int64
}

func newWatcher(cfg *config.Config) *watcher {
	w := &watcher{}
	w.follow(cfg)
	return w
}

// follow watches the files that cfg names, which are about to be read.
func (w *watcher) follow(cfg *config.Config) {
	own, seen := w.read[cfg.Path]
	w.cfg = cfg
	if w.read = w.stamps(); seen {
		w.read[cfg.Path] = own // it has been read already, and may have been saved since
	}
}

// saved reports whether a file has changed since it was read. It waits until two polls agree, so
// that a file which an editor or a compiler is still writing is not loaded.
func (w *watcher) saved() bool {
	previous := w.latest
	w.latest = w.stamps()
	if !maps.Equal(w.latest, previous) || maps.Equal(w.latest, w.read) {
		return false
	}
	w.read = w.latest
	return true
}

func (w *watcher) stamps() map[string]stamp {
	stamps := map[string]stamp{}
	add := func(path string) {
		if info, err := os.Stat(path); err == nil {
			stamps[path] = stamp{info.ModTime().UnixNano(), info.Size()}
		}
	}
	add(w.cfg.Path)
	for _, q := range w.cfg.Queues {
		for _, handler := range q.Handlers() {
			if handler.Wasm != nil {
				add(handler.Wasm.Path)
			}
		}
	}
	_ = filepath.WalkDir(w.cfg.Contracts.Dir, func(path string, _ fs.DirEntry, _ error) error {
		if filepath.Ext(path) == ".json" {
			add(path)
		}
		return nil // a reload says what cannot be read
	})
	return stamps
}
