// Package qp is the state machine of RC and UD queue pairs, as Linux enforces it.
// The kernel refuses a bad move with a bare EINVAL; Check says what is wrong.
//
// The package keeps no state, since a device moves a queue pair to ERR or SQE by
// itself. It leaves out alternate paths, which Linux refuses on RoCE: Weft moves
// a session to another link instead.
//
// It is not API.
package qp

import (
	"fmt"

	"github.com/weftfabric/weft/dataplane/fault"
)

// Type is a transport service. The numbers are those of ibv_qp_type.
type Type uint8

// The types.
const (
	RC Type = 2 // reliable and connected
	UD Type = 4 // unreliable datagrams
)

func (t Type) String() string {
	switch t {
	case RC:
		return "RC"
	case UD:
		return "UD"
	}
	return fmt.Sprintf("type %d", uint8(t))
}

// State is a queue pair's state. The numbers are those of ibv_qp_state.
type State uint8

// The states.
const (
	Reset State = iota
	Init        // takes receive requests
	RTR         // ready to receive
	RTS         // ready to send
	SQD         // the send queue drains
	SQE         // a UD send failed
	Err         // all work completes as flushed
)

func (s State) String() string {
	if s > Err {
		return fmt.Sprintf("state %d", uint8(s))
	}
	return [...]string{"RESET", "INIT", "RTR", "RTS", "SQD", "SQE", "ERR"}[s]
}

// Move is a request to change state. Only the values in Given count.
type Move struct {
	To    State
	Given Attribute
	Values
}

type edge struct {
	kind     Type
	from, to State
}

type rule struct{ required, optional Attribute }

// rules has every legal move but those to RESET and ERR.
var rules = map[edge]rule{
	{RC, Reset, Init}: {required: PKeyIndex | Port | AccessRights},
	{RC, Init, Init}:  {optional: PKeyIndex | Port | AccessRights},
	{RC, Init, RTR}:   {Path | PathMTU | RemoteQPN | ReceivePSN | ResponderResources | RNRTimer, AccessRights | PKeyIndex},
	{RC, RTR, RTS}:    {AckTimeout | RetryCount | RNRRetryCount | SendPSN | InitiatorDepth, CurrentState | AccessRights | RNRTimer},
	{RC, RTS, RTS}:    {optional: CurrentState | AccessRights | RNRTimer},
	{RC, RTS, SQD}:    {optional: NotifyDrained},
	{RC, SQD, RTS}:    {optional: CurrentState | AccessRights | RNRTimer},
	{RC, SQD, SQD}: {optional: Port | Path | AckTimeout | RetryCount | RNRRetryCount | InitiatorDepth | ResponderResources |
		AccessRights | PKeyIndex | RNRTimer},

	{UD, Reset, Init}: {required: PKeyIndex | Port | QKey},
	{UD, Init, Init}:  {optional: PKeyIndex | Port | QKey},
	{UD, Init, RTR}:   {optional: PKeyIndex | QKey},
	{UD, RTR, RTS}:    {SendPSN, CurrentState | QKey},
	{UD, RTS, RTS}:    {optional: CurrentState | QKey},
	{UD, RTS, SQD}:    {optional: NotifyDrained},
	{UD, SQD, RTS}:    {optional: CurrentState | QKey},
	{UD, SQD, SQD}:    {optional: PKeyIndex | QKey},
	{UD, SQE, RTS}:    {optional: CurrentState | QKey},
}

func (e edge) rule() (r rule, legal bool) {
	if e.kind != RC && e.kind != UD || e.from > Err {
		return r, false
	}
	r, legal = rules[e]
	return r, legal || e.to == Reset || e.to == Err && e.from != Reset
}

// Check returns nil if a queue pair of that type and state may make the move,
// and otherwise a fault.Invalid that names the attributes at fault.
func (m Move) Check(kind Type, from State) error {
	r, legal := edge{kind, from, m.To}.rule()
	missing, extra, bad := r.required&^m.Given, m.Given&^(r.required|r.optional), m.Given&m.outOfRange()
	var why string
	switch {
	case !legal:
		why = "there is no such move"
	case missing != 0:
		why = "missing: " + missing.String()
	case extra != 0:
		why = "not allowed: " + extra.String()
	case bad != 0:
		why = "out of range: " + bad.String()
	default:
		return nil
	}
	return fault.New(fault.Invalid, "the %v queue pair cannot move from %v to %v: %s", kind, from, m.To, why)
}

// Startup returns the moves from RESET to INIT, RTR and RTS, each with just the
// attributes that it requires.
func Startup(kind Type, v Values) (moves [3]Move) {
	for from := Reset; from < RTS; from++ {
		moves[from] = Move{To: from + 1, Given: rules[edge{kind, from, from + 1}].required, Values: v}
	}
	return moves
}
