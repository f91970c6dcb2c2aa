package doorbell

import (
	"fmt"
	"testing"
)

func TestSleepAndWakeOverEveryInterleaving(t *testing.T) {
	const records, credit = false, true // only the return of credit is fenced
	for name, sleeper := range map[string]func(flaw) round{"lane": dozing, "set": settling} {
		for _, c := range []struct {
			name       string
			system     system
			lost, late bool
		}{
			{name: "records", system: system{round: sleeper(0), fenced: records}},
			{name: "credit", system: system{round: sleeper(0), fenced: credit}},

			{name: "records, no second look", system: system{round: sleeper(noSecondLook), fenced: records}, lost: true},
			{name: "records, a store outlasts a nap", system: system{round: sleeper(0), fenced: records, unbounded: true}, lost: true},
			// The fence does the second look's job, with no assumption.
			{name: "credit, no second look", system: system{round: sleeper(noSecondLook), fenced: credit, unbounded: true}},

			// The second look finds what this one would have, but a nap late.
			{name: "records, no look after arming", system: system{round: sleeper(noLookAfterArming), fenced: records}, late: true},
			{name: "credit, no look after arming", system: system{round: sleeper(noLookAfterArming), fenced: credit}, late: true},
			{name: "credit, neither look", system: system{round: sleeper(noLookAfterArming | noSecondLook), fenced: credit}, lost: true, late: true},
		} {
			t.Run(fmt.Sprint(name, ", ", c.name), func(t *testing.T) {
				v := c.system.explore()
				t.Logf("%d states", v.states)
				if (v.lost != "") != c.lost {
					t.Errorf("a lost wake-up: want %v, found:\n%s", c.lost, v.lost)
				}
				if (v.late != "") != c.late {
					t.Errorf("a needless sleep: want %v, found:\n%s", c.late, v.late)
				}
			})
		}
	}
}

// A late bell clears the flag in mid-nap. To set it again and count the nap from
// the first time looks harmless, and loses the record that comes in between.
func TestANapThatABellCutShortDoesNotCount(t *testing.T) {
	v := system{round: func(m memo, _ bool, do func(op) uint8) memo {
		if do(opLook) == 1 {
			return m
		}
		do(opArm)
		do(opClock)
		if do(opLook) == 1 {
			return m
		}
		if do(opNap); do(opClock) == ticksPerNap && do(opLook) == 0 {
			if do(opArm); do(opLook) == 0 {
				do(opSleep)
			}
		}
		return m
	}}.explore()
	if v.lost == "" {
		t.Error("the model finds no lost wake-up")
	}
	t.Log(v.lost)
}
