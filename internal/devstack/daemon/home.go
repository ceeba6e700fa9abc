package daemon

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
)

const unprivilegedUser = "nobody"

// User says whom the programs in a Home run as.
type User int

const (
	// AnyUser is the current user.
	AnyUser User = iota
	// NotRoot is the current user, unless that is root.
	NotRoot
)

// Home is what a server keeps across restarts: a directory and some ports.
type Home struct {
	dir     string
	owner   *account // nil for the current user
	ports   []port
	sweeper *guard
}

type account struct{ uid, gid int }

// NewHome makes a private directory and reserves that many ports.
func NewHome(name string, as User, ports int) (*Home, error) {
	dir, err := os.MkdirTemp("", "kzhost-"+name+"-")
	if err != nil {
		return nil, err
	}
	h := &Home{dir: dir}
	if err := h.furnish(as, ports); err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return h, nil
}

func (h *Home) furnish(as User, ports int) (err error) {
	// The sleep lets the servers, which have guards of their own, die before their files go.
	if h.sweeper, err = startGuard(`read -r _; sleep 2; rm -rf -- "$1"`, h.dir); err != nil {
		return err
	}
	if as == NotRoot && os.Geteuid() == 0 {
		if h.owner, err = lookUp(unprivilegedUser); err != nil {
			return fmt.Errorf("finding a user other than root to run as: %w", err)
		}
	}
	for range ports {
		p, err := reservePort()
		if err != nil {
			return err
		}
		h.ports = append(h.ports, p)
	}
	return h.handOver(h.dir)
}

// Path returns the path of a file in the directory.
func (h *Home) Path(name string) string { return filepath.Join(h.dir, name) }

// Port returns the i-th reserved port.
func (h *Home) Port(i int) int { return h.ports[i].number }

// Write creates files, by name, that only the server's user can read.
func (h *Home) Write(files map[string]string) error {
	for name, content := range files {
		if err := os.WriteFile(h.Path(name), []byte(content), 0o600); err != nil {
			return err
		}
		if err := h.handOver(h.Path(name)); err != nil {
			return err
		}
	}
	return nil
}

// Close frees the ports and removes the directory.
func (h *Home) Close() error {
	for _, p := range h.ports {
		p.reservation.Close()
	}
	if h.sweeper != nil {
		defer h.sweeper.dismiss()
	}
	return os.RemoveAll(h.dir)
}

func (h *Home) handOver(path string) error {
	if h.owner == nil {
		return nil
	}
	return os.Chown(path, h.owner.uid, h.owner.gid)
}

func lookUp(name string) (*account, error) {
	u, err := user.Lookup(name)
	if err != nil {
		return nil, err
	}
	uid, uidErr := strconv.Atoi(u.Uid)
	gid, gidErr := strconv.Atoi(u.Gid)
	return &account{uid: uid, gid: gid}, errors.Join(uidErr, gidErr)
}
