package host

import (
	"context"
	"os"
	"time"

	"github.com/kzhost/kzhost/internal/timing"
)

const watchInterval = 200 * time.Millisecond

// pluginWatcher swaps in a plugin whose file was rebuilt. One that does not load
// changes nothing.
type pluginWatcher struct {
	target  *target
	version string
	loaded  stamp
}

// stamp tells one build of a file from another.
type stamp struct {
	modified, size int64
}

func stampOf(path string) stamp {
	info, err := os.Stat(path)
	if err != nil {
		return stamp{}
	}
	return stamp{info.ModTime().UnixNano(), info.Size()}
}

// Run polls, which also works on the shared folders of containers and virtual machines.
func (w *pluginWatcher) Run(ctx context.Context) error {
	t := w.target
	for previous := w.loaded; timing.Sleep(ctx, watchInterval); {
		current := stampOf(t.queue.Wasm.Path)
		settled := current == previous && current != stamp{} // the compiler has finished writing
		if previous = current; !settled || current == w.loaded {
			continue
		}
		w.loaded = current
		if plugin, err := t.open(ctx, w.version); err == nil {
			t.swap(plugin)
			t.log.Info("plugin reloaded", "path", t.queue.Wasm.Path)
		} else if ctx.Err() == nil {
			t.log.Error("plugin not reloaded; the previous build keeps running", "error", err)
		}
	}
	return nil
}
