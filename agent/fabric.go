package agent

import (
	"context"

	"github.com/weftfabric/weft/agent/internal/host"
	"github.com/weftfabric/weft/agent/internal/management"
	"github.com/weftfabric/weft/agent/internal/membership"
	"github.com/weftfabric/weft/agent/internal/peers"
	"github.com/weftfabric/weft/agent/internal/state"
	"github.com/weftfabric/weft/agent/internal/uplink"
	"github.com/weftfabric/weft/internal/access"
	"github.com/weftfabric/weft/internal/local"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// fabric joins the agent's parts. It is the host.Fabric and the uplink.Handler.
type fabric struct {
	*peers.Manager
	host    *host.Host
	uplink  *uplink.Uplink
	state   *state.Folder
	members *membership.Membership
	rdma    *rdmaDevices

	management *management.Service
}

var entryKinds = map[local.Kind]weftv1.EntryKind{
	local.KindSegment:  weftv1.EntryKind_ENTRY_KIND_SEGMENT,
	local.KindEndpoint: weftv1.EntryKind_ENTRY_KIND_ENDPOINT,
}

var eventTypes = map[host.EventType]weftv1.EventType{
	host.Published:    weftv1.EventType_EVENT_TYPE_PUBLISH,
	host.Unpublished:  weftv1.EventType_EVENT_TYPE_UNPUBLISH,
	host.Connected:    weftv1.EventType_EVENT_TYPE_CONNECT,
	host.Disconnected: weftv1.EventType_EVENT_TYPE_DISCONNECT,
	host.Revoked:      weftv1.EventType_EVENT_TYPE_REVOKE,
}

var revocationStates = map[host.Revocation]weftv1.Revocation{
	host.RevocationPending: weftv1.Revocation_REVOCATION_PENDING,
	host.RevocationDone:    weftv1.Revocation_REVOCATION_DONE,
}

func (f *fabric) Labels() map[string]string { return f.members.Labels() }

func (f *fabric) Locate(ctx context.Context, kind local.Kind, namespace, name string) ([]string, error) {
	return f.uplink.LookupName(ctx, entryKinds[kind], namespace, name)
}

func (f *fabric) Report(e host.Event) {
	if e.Type == host.Refused {
		f.uplink.Report(refusalEvent(e))
		return
	}
	event := &weftv1.Event{Type: eventTypes[e.Type], Entry: entryOf(e.Entry)}
	if e.Peer.Node != "" {
		event.Client = principalOf(e.Peer)
	}
	f.uplink.Report(event)
}

func (f *fabric) Floor() uint64 { return f.state.HighestEpoch() }

func (f *fabric) State() ([]*weftv1.Entry, []*weftv1.SessionReport) {
	var entries []*weftv1.Entry
	for _, e := range f.host.Directory() {
		entries = append(entries, entryOf(e))
	}
	return entries, f.Sessions()
}

// Welcome has nothing to do: the node's labels come with its configuration.
func (f *fabric) Welcome(*weftv1.Node) {}

func (f *fabric) Revoke(e *weftv1.Entry) {
	owner := e.GetOwner()
	f.host.Revoke(host.Entry{
		Kind: local.KindSegment, Namespace: e.GetNamespace(), Name: e.GetName(), ID: e.GetId(), Size: e.GetSize(),
		Owner: access.Identity{Node: owner.GetNode(), UID: owner.GetUid(), GID: owner.GetGid(), Namespace: owner.GetNamespace(), ServiceAccount: owner.GetServiceAccount()},
	})
}

func entryOf(e host.Entry) *weftv1.Entry {
	return &weftv1.Entry{
		Kind: entryKinds[e.Kind], Namespace: e.Namespace, Name: e.Name, Id: e.ID, Size: e.Size,
		Allow: e.Allow, Owner: principalOf(e.Owner), Importers: uint32(e.Importers), Revocation: revocationStates[e.Revocation],
	}
}

func principalOf(id access.Identity) *weftv1.Principal {
	return &weftv1.Principal{Node: id.Node, Uid: id.UID, Gid: id.GID, Namespace: id.Namespace, ServiceAccount: id.ServiceAccount}
}
