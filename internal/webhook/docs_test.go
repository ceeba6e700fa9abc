package webhook

import (
	"bufio"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kzhost/kzhost/internal/config"
	"github.com/kzhost/kzhost/internal/message"
)

func TestReceiverInTheManualWorks(t *testing.T) {
	page, err := os.ReadFile("../../docs/webhooks.md")
	if err != nil {
		t.Fatal(err)
	}
	_, source, _ := strings.Cut(string(page), "```go\n")
	source, _, _ = strings.Cut(source, "```")
	binary := filepath.Join(t.TempDir(), "receiver")
	if err := os.WriteFile(binary+".go", []byte(source), 0o600); err != nil {
		t.Fatal(err)
	}
	if out, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, binary+".go").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, out)
	}

	receiver := exec.CommandContext(t.Context(), binary)
	receiver.Env = []string{"WEBHOOK_SECRET=" + newSecret, "PORT=0"}
	stdout, err := receiver.StdoutPipe()
	if err != nil {
		t.Fatal(err)
	}
	if err := receiver.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = receiver.Wait() })
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	url := config.Secret("http://" + strings.TrimPrefix(lines.Text(), "listening on ") + "/events")

	stranger := open(t, config.Webhook{URL: url, Secrets: []config.Secret{oldSecret}})
	expect(t, call(t, stranger, event()), message.Failed, "HTTP 401")

	w := open(t, config.Webhook{URL: url, Secrets: []config.Secret{newSecret}})
	poison := event()
	poison.Body = []byte("not JSON")
	expect(t, call(t, w, poison), message.Permanent, "HTTP 422")
	expect(t, call(t, w, event()), message.Done, "")
	if lines.Scan(); lines.Text() != `evt.user.registered id-1 "a@example.com"` {
		t.Errorf("the receiver printed %q", lines.Text())
	}
}
