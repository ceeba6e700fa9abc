package schema

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/kzhost/kzhost/internal/bom"
	"github.com/kzhost/kzhost/internal/config"
)

// Seed prepares the empty database of database.url, and touches no other. The files
// of SQL come first, so that they may create an outbox of their own.
func Seed(ctx context.Context, cfg *config.Config, sqlFiles []string) error {
	pool, err := OpenDatabase(ctx, cfg)
	if err != nil {
		return err
	}
	defer pool.Close()
	for _, path := range sqlFiles {
		sql, err := readText(path)
		if err != nil {
			return err
		}
		if _, err := pool.Exec(ctx, sql); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
	}
	m, err := Databases(cfg)[0].Migrate(ctx)
	return errors.Join(err, m.Mismatch)
}

func readText(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	text, err := io.ReadAll(bom.Strip(file))
	return string(text), err
}
