// Apicheck holds package weft to the record of its exported API. Run it at the
// root of the module, as "make check-api" and "make record-api" do.
package main

import (
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"io"
	"os"
	"os/exec"
	"strings"
)

const (
	packagePath = "github.com/weftfabric/weft"
	recordPath  = "api-docs/go-api.txt"
)

func main() {
	extend := flag.Bool("record", false, "append compatible additions to the record")
	flag.Parse()
	pkg, err := importer.ForCompiler(token.NewFileSet(), "gc", exportData).Import(packagePath)
	if err == nil {
		err = check(surfaceOf(pkg), recordPath, *extend)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, strings.TrimSpace(err.Error()))
		os.Exit(1)
	}
}

// exportData compiles a package, and opens the compiler's description of it.
func exportData(path string) (io.ReadCloser, error) {
	list := exec.Command("go", "list", "-export", "-f", "{{.Export}}", path)
	list.Stderr = os.Stderr
	file, err := list.Output()
	if err != nil {
		return nil, err
	}
	return os.Open(strings.TrimSpace(string(file)))
}
