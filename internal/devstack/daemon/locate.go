package daemon

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// Package describes where a server's programs may be installed.
type Package struct {
	// Name is the word for it in scripts/install.sh, and its folder under that script's prefix.
	Name string
	// Programs must all be in the one directory.
	Programs []string
	// Dirs are patterns for where Debian and Homebrew put them.
	Dirs []string
	// Install tells a person how to get it.
	Install string
}

// Locate returns the directory of the programs. KZDEV_<NAME>_BIN names it
// outright. Otherwise the script's prefix comes first and PATH last, since
// what Debian puts on PATH are wrappers that act on the system's own server.
func (p Package) Locate() (string, error) {
	variable := "KZDEV_" + strings.ToUpper(p.Name) + "_BIN"
	if dir := os.Getenv(variable); dir != "" {
		if !p.isIn(dir) {
			return "", fmt.Errorf("%s is %s, which does not hold %s", variable, dir, strings.Join(p.Programs, ", "))
		}
		return filepath.Abs(dir)
	}

	dirs := []string{filepath.Join(prefix(), p.Name, "bin")}
	for _, pattern := range p.Dirs {
		versions, err := filepath.Glob(pattern)
		if err != nil {
			return "", err
		}
		slices.Reverse(versions) // the newest first
		dirs = append(dirs, versions...)
	}
	dirs = append(dirs, filepath.SplitList(os.Getenv("PATH"))...)
	if i := slices.IndexFunc(dirs, p.isIn); i >= 0 {
		return dirs[i], nil
	}
	return "", fmt.Errorf("cannot find %s: install it (%s), or set %s to its directory", p.Programs[0], p.Install, variable)
}

func (p Package) isIn(dir string) bool {
	return dir != "" && !slices.ContainsFunc(p.Programs, func(program string) bool {
		_, err := exec.LookPath(filepath.Join(dir, program))
		return err != nil
	})
}

// prefix is where scripts/install.sh puts conda-forge's packages. Root's is
// outside its home, which the unprivileged user cannot enter.
func prefix() string {
	if dir := os.Getenv("KZDEV_PREFIX"); dir != "" {
		return dir
	}
	if os.Geteuid() == 0 {
		return "/opt/kzhost-dev"
	}
	return filepath.Join(os.Getenv("HOME"), ".cache", "kzhost-dev")
}
