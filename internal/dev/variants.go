package dev

import (
	"os"
	"slices"

	"github.com/weftfabric/weft/internal/pki"
)

// NewReplica issues the credentials of one more controller.
func NewReplica(binary string, dir Dir, name string) (*Daemon, error) {
	return newDaemon(binary, dir, pki.RoleController, name, "controller", "--ca="+dir.path("ca"))
}

// NewProgram returns a daemon that is not weft. Like weft, it must take --listen
// and print "ready ADDRESS".
func NewProgram(binary string, dir Dir, name string, args ...string) (*Daemon, error) {
	return &Daemon{Name: name, Address: anyPort, binary: binary, dir: dir, args: args}, os.MkdirAll(dir.path(name), 0o755)
}

// AddFlags passes more flags to later runs.
func (d *Daemon) AddFlags(flags ...string) { d.args = append(d.args, flags...) }

// Wrap starts later runs through a command that ends by executing its
// arguments, as nsenter does.
func (d *Daemon) Wrap(command ...string) {
	line := slices.Concat(command, []string{d.binary}, d.args)
	d.binary, d.args = line[0], line[1:]
}
