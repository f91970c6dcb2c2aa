// Package version names this build of Weft.
package version

import "runtime/debug"

// release is set by the linker:
//
//	go build -ldflags '-X github.com/weftfabric/weft/internal/version.release=v1.0.0'
var release string

// String returns the version that the linker set, or else the module's, which
// Go takes from the repository's tag or commit. With neither it is "(devel)".
func String() string {
	if release != "" {
		return release
	}
	if build, ok := debug.ReadBuildInfo(); ok && build.Main.Version != "" {
		return build.Main.Version
	}
	return "(devel)"
}
