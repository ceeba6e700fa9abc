package webhook

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

// project writes dir/token as the kubelet does: a link through ..data, which is swapped whole.
func project(t *testing.T, dir, text string) (path string) {
	t.Helper()
	version, path := t.TempDir(), filepath.Join(dir, "token")
	_ = os.Symlink("..data/token", path) // it exists after the first time
	for _, err := range []error{
		os.WriteFile(filepath.Join(version, "token"), []byte(text), 0o600),
		os.Symlink(version, filepath.Join(dir, "..new")),
		os.Rename(filepath.Join(dir, "..new"), filepath.Join(dir, "..data")),
	} {
		if err != nil {
			t.Fatal(err)
		}
	}
	return path
}

func TestTokenFileIsFollowedAsItChanges(t *testing.T) {
	address, requests := record(t)
	dir := t.TempDir()
	w := open(t, config.Webhook{URL: config.Secret(address), TokenFile: project(t, dir, "first\n")})
	wantSent := func(want string) {
		t.Helper()
		expect(t, call(t, w, event()), message.Done, "")
		if got := await(t, requests).Header.Get("Authorization"); got != want {
			t.Fatalf("sent %q, want %q", got, want)
		}
	}
	wantSent("Bearer first")

	path := project(t, dir, "other\r\n")
	time.Sleep(rereadAfter)
	wantSent("Bearer other")

	if err := os.Remove(path); err != nil {
		t.Fatal(err)
	}
	time.Sleep(rereadAfter)
	if o := call(t, w, event()); o.Kind != message.Refused || !strings.Contains(o.Summary, "token-file: no such file") {
		t.Fatalf("got %+v", o)
	}
	project(t, dir, "third")
	wantSent("Bearer third")
}

func TestRejectedTokenFileIsReadAtOnce(t *testing.T) {
	api, dir := newAPI(t), t.TempDir()
	w := open(t, config.Webhook{URL: api.url, TokenFile: project(t, dir, "hush-1")})
	expect(t, call(t, w, event()), message.Done, "")
	project(t, dir, "hush-2")
	api.oldest.Store(2)
	expect(t, call(t, w, event()), message.Done, "")

	api.oldest.Store(3)
	before := api.requests.Load()
	expect(t, call(t, w, event()), message.Failed, "HTTP 401")
	if sent := api.requests.Load() - before; sent != 1 {
		t.Errorf("one token was sent %d times", sent)
	}
}

func TestUnusableTokenFileStopsTheStart(t *testing.T) {
	paths := map[string]string{"hush.given.in.place.of.a.path": "no such file", t.TempDir(): "is a directory"}
	for _, text := range []string{"", "\n", "Bearer hush", "hush\r\nHost: other", strings.Repeat("hush", maxTokenFile)} {
		paths[project(t, t.TempDir(), text)] = "must hold the token alone"
	}
	for path, want := range paths {
		_, err := New(config.Queue{Webhook: &config.Webhook{URL: "http://localhost", TokenFile: path}}, "", new(Pools))
		if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hush") {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
