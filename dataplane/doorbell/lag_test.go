package doorbell

import "testing"

func TestALagSettlesAtTheTimeThatAnswersTake(t *testing.T) {
	var lag Lag
	for _, step := range []struct{ answer, want int }{{10, 10}, {2, 2}, {1000, mostLag / lagParts}, {0, 0}} {
		for range 2 * mostLag {
			if lag.Pass(); lag.parts/lagParts < step.answer {
				lag.Lengthen()
			}
		}
		if off := lag.parts - step.want*lagParts; off < -earlyParts || off > earlyParts {
			t.Errorf("answers take %d pauses, and the lag is %d/%d, want %d", step.answer, lag.parts, lagParts, step.want)
		}
	}
}
