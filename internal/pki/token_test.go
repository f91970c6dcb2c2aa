package pki

import (
	"strings"
	"testing"
)

func FuzzToken(f *testing.F) {
	token := NewToken("a.b", Pin{1})
	if read, err := ParseToken(token.Text() + "\n"); err != nil || read != token {
		f.Fatalf("%v was read as %v: %v", token, read, err)
	}
	f.Add(token.Text())
	f.Add("weft1....")
	f.Fuzz(func(t *testing.T, text string) {
		if token, err := ParseToken(text); err == nil && token.Text() != strings.TrimSpace(text) {
			t.Errorf("%q was read as %q", text, token.Text())
		}
	})
}

func TestARequestMustBeSignedByItsKey(t *testing.T) {
	der, err := NewRequest(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	if _, err := ParseRequest(der); err != nil {
		t.Fatal(err)
	}
	der[len(der)-1]++
	if _, err := ParseRequest(der); err == nil {
		t.Error("a request with a wrong signature was accepted")
	}
}
