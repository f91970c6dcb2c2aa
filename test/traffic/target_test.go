package traffic

import (
	"fmt"
	"strings"
	"testing"

	"github.com/weftfabric/weft"
)

func TestTheTargetNoticesEachBrokenGuarantee(t *testing.T) {
	for script, want := range map[string]string{
		"data1 data2 put1 check3 put2 check4": "",
		"data2":                               "in place of 1",
		"data1 data1":                         "in place of 2",
		"data1 put1 check3":                   "in place of 2",
		"damaged1":                            "damaged",
		"skip1 check1":                        "missing",
		"put1 check1 put1 put2 check2":        "written again",
	} {
		var got string
		memory := make([]byte, segmentBytes)
		target := newTarget(1, memory, func(format string, args ...any) { got += fmt.Sprintf(format, args...) })
		slot := int64(target.receive(&weft.Message{Type: typeOpen, Words: []uint32{7, 9, 0}})[1])
		var put uint32
		for step := range strings.FieldsSeq(script) {
			number := uint32(step[len(step)-1] - '0')
			words := []uint32{7, 9, number, put}
			switch step[:len(step)-1] {
			case "data":
				target.receive(&weft.Message{Type: typeData, Words: words, Body: pattern(number)})
			case "damaged":
				target.receive(&weft.Message{Type: typeData, Words: words, Body: pattern(number)[1:]})
			case "check":
				target.receive(&weft.Message{Type: typeCheck, Words: words})
			case "put":
				copy(memory[putOffset(slot, number):], pattern(number))
				put = number
			case "skip":
				put = number
			}
		}
		if !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("after %q the target said %q, want %q", script, got, want)
		}
	}
}
