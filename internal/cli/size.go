package cli

import (
	"errors"
	"math"
	"regexp"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

const sizeHelp = `Sizes read as 4096, 0x1000, 64k, 1GiB or "1.5 GB". A bare k, M, G or T counts in
powers of 1024, like KiB (64k is 65536); kB, MB, GB and TB count in powers of 1000.`

// size is a flag that holds a number of bytes.
type size int64

func (s *size) Type() string { return "size" }

func (s *size) String() string { return strconv.FormatInt(int64(*s), 10) }

var (
	sizeWithUnit = regexp.MustCompile(`^\d+(\.\d+)? *[kmgtpe](i?b?)$`)
	errSize      = errors.New("write a size below 8 EiB as 4096, 64k, 1GiB or 1.5GB")
)

func (s *size) Set(text string) error {
	text = strings.ToLower(strings.TrimSpace(text))
	var n uint64
	var err error
	if match := sizeWithUnit.FindStringSubmatch(text); match != nil {
		if match[2] == "" {
			text += "i" // humanize would read 64k as 64000
		}
		n, err = humanize.ParseBytes(text)
	} else if digits, ok := strings.CutPrefix(text, "0x"); ok {
		n, err = strconv.ParseUint(digits, 16, 64)
	} else {
		n, err = strconv.ParseUint(strings.TrimSpace(strings.TrimSuffix(text, "b")), 10, 64)
	}
	if err != nil || n > math.MaxInt64 {
		return errSize
	}
	*s = size(n)
	return nil
}
