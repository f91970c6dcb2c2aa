// Package textfile reads text that a user has saved: UTF-8 or, with a byte order
// mark, UTF-16. It returns UTF-8 without the mark, and other bytes as they are.
package textfile

import (
	"io"
	"os"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// NewReader decodes what it reads from r.
func NewReader(r io.Reader) io.Reader {
	return transform.NewReader(r, unicode.BOMOverride(transform.Nop))
}

// Read is [os.ReadFile], decoded.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(NewReader(file))
}
