package controller

import (
	"strconv"
	"testing"
	"time"

	"pgregory.net/rapid"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

func TestADamperCountsEveryRefusalWithinItsAllowance(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var d damper
		var added, events, counted int
		start := time.Unix(1e9, 0)
		now := start
		take := func(after time.Duration) {
			now = now.Add(after)
			for _, event := range d.take(now, strangersAllowance) {
				events++
				counted += 1 + int(event.GetAudit().GetRepeats())
			}
			if most := strangersAllowance.burst + int(now.Sub(start)/strangersAllowance.every); events > most {
				t.Fatalf("%d events in %v, over %d", events, now.Sub(start), most)
			}
		}
		for range rapid.IntRange(1, 20).Draw(t, "rounds") {
			kinds := rapid.IntRange(1, 200).Draw(t, "kinds")
			for i := range rapid.IntRange(0, 300).Draw(t, "refusals") {
				d.add(&weftv1.Event{Audit: &weftv1.Audit{Actor: strconv.Itoa(i % kinds)}})
				added++
			}
			if len(d.tallies) > maxRefusalKinds+1 {
				t.Fatalf("%d tallies", len(d.tallies))
			}
			take(time.Duration(rapid.IntRange(0, 900).Draw(t, "seconds")) * time.Second)
		}
		for range 4 {
			take(24 * time.Hour)
		}
		if counted != added || len(d.tallies) != 0 {
			t.Fatalf("%d of %d refusals were counted, and %d tallies are left", counted, added, len(d.tallies))
		}
	})
}
