package qp

import (
	"strings"
	"testing"
	"time"

	"github.com/weftfabric/weft/dataplane/fault"
)

// table has the moves other than those to RESET and ERR: the required attributes, and then the optional ones.
var table = map[string]string{
	"RC RESET INIT": "P_Key index, port, access rights;",
	"RC INIT INIT":  ";P_Key index, port, access rights",
	"RC INIT RTR":   "address, MTU, remote QPN, receive PSN, responder resources, RNR timer;access rights, P_Key index",
	"RC RTR RTS":    "ACK time-out, retry count, RNR retry count, send PSN, initiator depth;current state, access rights, RNR timer",
	"RC RTS RTS":    ";current state, access rights, RNR timer",
	"RC RTS SQD":    ";drain notice",
	"RC SQD RTS":    ";current state, access rights, RNR timer",
	"RC SQD SQD": ";port, address, ACK time-out, retry count, RNR retry count, initiator depth, responder resources, " +
		"access rights, P_Key index, RNR timer",
	"UD RESET INIT": "P_Key index, port, Q_Key;",
	"UD INIT INIT":  ";P_Key index, port, Q_Key",
	"UD INIT RTR":   ";P_Key index, Q_Key",
	"UD RTR RTS":    "send PSN;current state, Q_Key",
	"UD RTS RTS":    ";current state, Q_Key",
	"UD RTS SQD":    ";drain notice",
	"UD SQD RTS":    ";current state, Q_Key",
	"UD SQD SQD":    ";P_Key index, Q_Key",
	"UD SQE RTS":    ";current state, Q_Key",
}

var good = Values{Port: 1, PathMTU: 1024, Path: Address{Port: 1, LID: 1}}

func named(list string) (set Attribute) {
	for attribute, name := range attributeNames {
		if strings.Contains(", "+list+", ", ", "+name+", ") {
			set |= attribute
		}
	}
	return set
}

func wantRefusal(t *testing.T, err error, ending string) {
	t.Helper()
	if !fault.Has(err, fault.Invalid) || !strings.HasSuffix(err.Error(), ending) {
		t.Errorf("got %v, want a refusal that ends in %q", err, ending)
	}
}

func TestEveryMoveFollowsTheTable(t *testing.T) {
	for _, kind := range []Type{RC, UD} {
		for from := range Err + 1 {
			for to := range Err + 1 {
				name := kind.String() + " " + from.String() + " " + to.String()
				t.Run(name, func(t *testing.T) {
					row, listed := table[name]
					before, after, _ := strings.Cut(row, ";")
					required, optional := named(before), named(after)
					check := func(given Attribute) error { return Move{to, given, good}.Check(kind, from) }
					if always := to == Reset || to == Err && from != Reset; !listed && !always {
						wantRefusal(t, check(0), "no such move")
						return
					}
					for some, last := optional, false; !last; some, last = (some-1)&optional, some == 0 {
						if err := check(required | some); err != nil {
							t.Error(err)
						}
						for bit := Attribute(1); bit != 0; bit <<= 1 {
							if required&bit != 0 {
								wantRefusal(t, check(required&^bit|some), "missing: "+attributeNames[bit])
							} else if optional&bit == 0 {
								wantRefusal(t, check(required|some|bit), "not allowed: "+bit.String())
							}
						}
					}
				})
			}
		}
	}
}

func TestUnknownTypesAndStatesHaveNoMoves(t *testing.T) {
	wantRefusal(t, Move{To: Reset}.Check(3, Init), "no such move")
	wantRefusal(t, Move{To: Reset}.Check(RC, Err+1), "no such move")
	wantRefusal(t, Move{To: Err + 1}.Check(RC, RTS), "no such move")
}

func TestStartupRefusesValuesOutOfRange(t *testing.T) {
	start := func(kind Type, v Values) error {
		for from, m := range Startup(kind, v) {
			if err := m.Check(kind, State(from)); err != nil {
				return err
			}
		}
		return nil
	}
	for name, spoil := range map[string]func(*Values){
		"access rights":   func(v *Values) { v.AccessRights = 16 },
		"port":            func(v *Values) { v.Port = 0 },
		"address":         func(v *Values) { v.Path.LID = 0 },
		"MTU":             func(v *Values) { v.PathMTU = 1500 },
		"remote QPN":      func(v *Values) { v.RemoteQPN = 1 << 24 },
		"send PSN":        func(v *Values) { v.SendPSN = 1 << 24 },
		"receive PSN":     func(v *Values) { v.ReceivePSN = 1 << 24 },
		"ACK time-out":    func(v *Values) { v.AckTimeout = 32 },
		"RNR timer":       func(v *Values) { v.RNRTimer = 32 },
		"retry count":     func(v *Values) { v.RetryCount = 8 },
		"RNR retry count": func(v *Values) { v.RNRRetryCount = 8 },
	} {
		v := good
		spoil(&v)
		wantRefusal(t, start(RC, v), "out of range: "+name)
	}
	if err := start(UD, Values{Port: 1, SendPSN: MaxNumber}); err != nil {
		t.Errorf("values that are not given count: %v", err)
	}
}

func TestTimeouts(t *testing.T) {
	for code, want := range map[Timeout]time.Duration{0: 0, 1: 8192, 14: 67108864, 31: 8796093022208} {
		if got := code.Duration(); got != want {
			t.Errorf("time-out %d is %v, want %v", code, got, want)
		}
	}
}
