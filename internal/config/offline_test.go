package config

import "testing"

const fileOfSecrets = `
producer: shop
broker:
  url: ["amqps://app:${A}@mq/shop"]
  management-url: ${B}
  tls: {cert: absent.pem, key: "${C}"}
database: {url: "${D}"}
dedup: {url: "${E}"}
admin: {token: "${file:absent}"}
outbox:
  tables:
    - {name: a, database-url: "${F}"}
    - {name: b, database-url: "${D}"}
queues:
  - {name: short, webhook: "${G}", dedup: {store: redis}}
  - name: long
    webhook:
      url: ${G}
      proxy: ${H}
      secret: ["${I}", "${J:-}"]
      headers: {key: "${K}"}
      tls: {ca: absent.pem}
      oauth2: {token-url: "${L}", client-id: "${M}", client-secret: "${N}", params: {audience: "${O}"}}
  - {name: token, webhook: {url: "${G}", token-file: "${P}"}}
  - {name: plugin, wasm: {path: p, config: {key: "${Q}"}}}
  - {name: routed, routes: [{match: a, wasm: {path: p, config: {key: "${R}"}}}, {match: b, webhook: "${G}"}]}
`

func TestOfflineNoSecretIsAskedFor(t *testing.T) {
	path := write(t, t.TempDir(), "kzhost.yaml", fileOfSecrets)
	for _, environ := range [][]string{nil, {"D=", "G=", "I="}, {"D=postgres://db?sslrootcert=/absent&sslmode=verify-full"}} {
		c, err := LoadOffline(path, environ)
		if err != nil {
			t.Fatal(err)
		}
		home, _ := c.HomeTable()
		equal(t, home.Name.Name, "b")
	}
	if _, err := LoadOffline(write(t, t.TempDir(), "kzhost.yaml", "queues: [{name: a, wasm: p}, {name: b, wasm: p, dedup: {store: redis}}]"), nil); err != nil {
		t.Error(err)
	}
}

func TestOfflineWhatIsUsedIsAskedFor(t *testing.T) {
	path := write(t, t.TempDir(), "kzhost.yaml", fileOfSecrets)
	c, err := LoadOffline(path, nil, "broker.url")
	if err != nil {
		t.Fatal(err)
	}
	equal(t, c.Broker.URLs[0].Reveal(), "amqps://app:unused@mq/shop")

	used := append(c.PluginSettings("routed"), "database.url")
	if _, err = LoadOffline(path, nil, used...); err == nil {
		t.Fatal("accepted")
	}
	contains(t, err.Error(), "variable D is not set")
	contains(t, err.Error(), "variable R is not set")
	if c, err = LoadOffline(path, []string{"D=postgres://db", "R=hush"}, used...); err != nil {
		t.Fatal(err)
	}
	equal(t, c.Database.URL.Reveal()+" "+c.Queues[4].Routes[0].Wasm.Config["key"].Reveal(), "postgres://db hush")
}
