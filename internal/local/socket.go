package local

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
)

// SystemSocket is where a host's or a pod's agent listens by default.
const SystemSocket = "/run/weft/agent.sock"

// DevDir returns the folder that weft dev uses when given none.
func DevDir() string { return filepath.Join(os.TempDir(), fmt.Sprintf("weft-%d", os.Getuid())) }

// DefaultSocket returns $WEFT_AGENT; or else the first node of this user's weft
// dev, if only that exists; or else SystemSocket.
func DefaultSocket() string {
	if socket := os.Getenv("WEFT_AGENT"); socket != "" {
		return socket
	}
	if _, err := os.Stat(SystemSocket); err == nil {
		return SystemSocket
	}
	// Anyone can make a folder of that name, and would get the user's memory.
	if info, err := os.Lstat(DevDir()); err == nil && info.IsDir() {
		if stat, ok := info.Sys().(*syscall.Stat_t); ok && int(stat.Uid) == os.Getuid() {
			return filepath.Join(DevDir(), "n1", "agent.sock")
		}
	}
	return SystemSocket
}
