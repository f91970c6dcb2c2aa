// Weft runs and operates a fabric of shared memory and message channels.
// "weft --help" lists its commands.
package main

import (
	"os"

	"github.com/weftfabric/weft/internal/cli"
)

func main() {
	os.Exit(cli.Main(os.Args[1:]))
}
