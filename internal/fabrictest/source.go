package fabrictest

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// source tells which daemon dialled a loopback connection. All have one address,
// so it asks the kernel who holds the other end. It is not safe for concurrent use.
type source struct {
	socket func() string // as /proc/PID/fd shows it
	known  map[*Daemon]bool
}

func newSource(accepted *net.TCPConn) *source {
	from, to := accepted.RemoteAddr().(*net.TCPAddr).Port, accepted.LocalAddr().(*net.TCPAddr).Port
	return &source{socket: sync.OnceValue(func() string { return socketOf(from, to) }), known: map[*Daemon]bool{}}
}

func (s *source) is(d *Daemon) bool {
	is, known := s.known[d]
	if !known {
		pid, _ := d.dir.Pid(d.Name()) // Unlike d.Pid, this is safe during a restart.
		is = slices.Contains(Descriptors(pid), s.socket())
		s.known[d] = is
	}
	return is
}

// Descriptors returns what a process has open, or nothing if it has ended.
func Descriptors(pid int) (targets []string) {
	links, _ := filepath.Glob(fmt.Sprintf("/proc/%d/fd/*", pid))
	for _, link := range links {
		if target, err := os.Readlink(link); err == nil {
			targets = append(targets, target)
		}
	}
	return targets
}

// socketOf returns "" if the connection is gone.
func socketOf(localPort, remotePort int) string {
	const local, remote, inode = 1, 2, 9 // columns
	localEnd, remoteEnd := fmt.Sprintf(":%04X", localPort), fmt.Sprintf(":%04X", remotePort)
	// A read may miss a row while others come and go.
	for range 3 {
		table, _ := os.ReadFile("/proc/net/tcp")
		for line := range strings.Lines(string(table)) {
			row := strings.Fields(line)
			if len(row) > inode && strings.HasSuffix(row[local], localEnd) && strings.HasSuffix(row[remote], remoteEnd) {
				return "socket:[" + row[inode] + "]"
			}
		}
	}
	return ""
}
