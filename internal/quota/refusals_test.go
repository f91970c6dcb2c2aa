package quota

import (
	"testing"
	"testing/synctest"
	"time"
)

func TestRefusedIdentitiesAreBoundedAndForgotten(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const strangers = 2 * maxRefused
		l := NewLedger("here", Config{Each: Amounts{Names: 1}}, roomy, func(Refusal) {})
		refuse := func(node string, uid uint32) {
			if _, err := l.Account(user(node, uid)).Take(Amounts{Names: 2}); err == nil {
				t.Fatal("two names fit a quota of one")
			}
		}
		for uid := range uint32(strangers) {
			refuse("there", uid)
		}
		refuse("here", 9)
		refuse("here", 9)
		report := l.Report()
		if first := report.Identities[0]; len(report.Identities) != maxRefused+1 || first.Key != KeyOf(user("here", 9)) || first.Refused.Count != 2 {
			t.Errorf("%d identities, of which the first is %v", len(report.Identities), first)
		}
		time.Sleep(2 * time.Hour)
		if report = l.Report(); len(report.Identities) != 0 || report.Refusals != (Amounts{Names: strangers + 2}) {
			t.Errorf("two hours later: %v", report)
		}
	})
}
