package identity

import (
	"fmt"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func TestHowATokenIsSavedChangesNothing(t *testing.T) {
	l := newLab(t).start()
	token := strings.TrimSpace(l.run("token", "create"))
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(token + "\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for i, text := range []string{"\r\n  " + token + " \r\n\r\n", "\ufeff" + token, utf16} {
		l.join(fmt.Sprint("n", i), l.write("token", text))
	}
}
