// Package dashboard holds the operators' web pages. They are plain files that
// read the REST API, so they hold no data and need no build step.
package dashboard

import (
	"embed"
	"io/fs"
	"net/http"
)

//go:embed static
var embedded embed.FS

// Handler serves the pages, with index.html at the root.
func Handler() http.Handler {
	static, err := fs.Sub(embedded, "static")
	if err != nil {
		panic(err) // Only a malformed directory name fails.
	}
	return http.FileServerFS(static)
}
