package pki

import (
	"crypto/rand"
	"encoding/hex"
	"errors"
	"regexp"
	"strings"
)

const tokenIDLength = 10

var tokenPattern = regexp.MustCompile(`^weft1\.([a-z2-7]{10})\.([a-z2-7]{26})\.([0-9a-f]{64})\.([A-Za-z0-9][A-Za-z0-9._-]{0,252})$`)

// Token is a join token: a secret, and whom it may be shown to.
type Token struct {
	ID     string
	Secret string
	// Root and Fabric identify the controllers.
	Root   Pin
	Fabric string
}

// NewToken returns a token with a secret of 130 random bits.
func NewToken(fabric string, root Pin) Token {
	return Token{ID: strings.ToLower(rand.Text()[:tokenIDLength]), Secret: strings.ToLower(rand.Text()[:26]), Root: root, Fabric: fabric}
}

// Text returns weft1.ID.SECRET.PIN.FABRIC.
func (t Token) Text() string {
	return strings.Join([]string{"weft1", t.ID, t.Secret, hex.EncodeToString(t.Root[:]), t.Fabric}, ".")
}

// ParseToken reads what Text wrote. Its error does not quote the text.
func ParseToken(text string) (Token, error) {
	parts := tokenPattern.FindStringSubmatch(strings.TrimSpace(text))
	if parts == nil {
		return Token{}, errors.New(`not a join token: give the whole line that "weft token create" prints`)
	}
	t := Token{ID: parts[1], Secret: parts[2], Fabric: parts[4]}
	_, err := hex.Decode(t.Root[:], []byte(parts[3]))
	return t, err
}
