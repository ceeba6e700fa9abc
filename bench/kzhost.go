package main

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"

	"github.com/knadh/koanf/maps"
	"go.yaml.in/yaml/v3"

	"github.com/kzhost/kzhost/bench/peer"
	"github.com/kzhost/kzhost/internal/devstack/daemon"
)

// tree is YAML whose shape is kzhost's to judge.
type tree = map[string]any

// kzhostCommand writes kzhost.yaml into home, adds kzhost's own tables, and returns `kzhost run`.
func (t *trial) kzhostCommand(ctx context.Context, home *daemon.Home) (*exec.Cmd, error) {
	config, err := t.kzhostConfig(daemon.Address(home.Port(0)))
	if err != nil {
		return nil, err
	}
	if err := home.Write(map[string]string{"kzhost.yaml": string(config)}); err != nil {
		return nil, err
	}
	file := home.Path("kzhost.yaml")
	if output, err := exec.CommandContext(ctx, t.options.kzhost, "db", "migrate", "-c", file).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("kzhost db migrate: %w\n%s", err, output)
	}
	return exec.Command(t.options.kzhost, "run", "-c", file), nil
}

// kzhostConfig says only where things are, which leaves every tunable at its default.
func (t *trial) kzhostConfig(adminAddress string) ([]byte, error) {
	queue := tree{"name": peer.Queue, "bind": []string{peer.RoutingKey}}
	config := tree{
		"producer": peer.Producer,
		"broker":   tree{"url": t.servers.brokerURL},
		"database": tree{"url": t.servers.databaseURL},
		"admin":    tree{"listen": adminAddress},
		"queues":   []tree{queue},
	}
	var module string
	var err error
	switch t.path {
	case relay:
		config["outbox"] = tree{"tables": []tree{{"name": "outbox"}}}
	case webhook:
		queue["webhook"] = tree{"url": t.receiver.url()}
	case plugin:
		module, err = filepath.Abs(t.options.plugin)
		queue["wasm"] = tree{"path": module}
	case ledger, ledgerHot:
		module, err = filepath.Abs(t.options.ledger)
		queue["wasm"] = tree{"path": module, "sql": tree{"credit": tree{"statement": peer.CreditSQL, "rows": 1}}}
		// The native ledger does not relay the rows that it writes, so neither does kzhost.
		config["outbox"] = tree{"enabled": false, "tables": []tree{{"name": "outbox"}}}
	}
	if err != nil {
		return nil, err
	}
	if err := merge(queue, t.options.queueSettings); err != nil {
		return nil, fmt.Errorf("-queue-settings: %w", err)
	}
	if err := merge(config, t.options.settings); err != nil {
		return nil, fmt.Errorf("-settings: %w", err)
	}
	return yaml.Marshal(config)
}

func merge(into tree, settings string) error {
	var extra tree
	if err := yaml.Unmarshal([]byte(settings), &extra); err != nil {
		return err
	}
	maps.Merge(extra, into)
	return nil
}
