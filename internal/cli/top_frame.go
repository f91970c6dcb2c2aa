package cli

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/weftfabric/weft/internal/top"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// topFrame is one reading. With a node's name, Nodes has that node alone.
type topFrame struct {
	Time  time.Time    `json:"time"`
	Nodes []trafficRow `json:"nodes"`
	// Silent are up, and did not answer.
	Silent []string `json:"nodes_silent"`
	*nodeDetail
	Error string `json:"error,omitempty"`
}

// nodeDetail is what a frame has only with a node's name.
type nodeDetail struct {
	Version        string        `json:"version"`
	Uptime         time.Duration `json:"uptime_ns"`
	Peers          []peerRow     `json:"peers"`
	PeersOmitted   uint32        `json:"peers_omitted"`
	Clients        []clientRow   `json:"clients"`
	ClientsOmitted uint32        `json:"clients_omitted"`
}

type trafficRow struct {
	Node        string     `json:"node"`
	Incarnation string     `json:"incarnation"`
	PerSecond   *top.Rates `json:"per_second"`
	Sessions    uint32     `json:"sessions"`
	Clients     uint32     `json:"clients"`
}

func (r trafficRow) cells() []string {
	cells := []string{r.Node, "", "", "", fmt.Sprint(r.Sessions), fmt.Sprint(r.Clients), ""}
	if rates := r.PerSecond; rates != nil {
		cells[1], cells[2], cells[3] = byteRate(rates.Sent), byteRate(rates.Received), byteRate(rates.Local)
		cells[6] = fmt.Sprintf("%.1f/s", rates.Refusals)
	}
	return cells
}

func byteRate(perSecond float64) string { return humanize.IBytes(uint64(perSecond)) + "/s" }

type peerRow struct {
	Peer      string        `json:"peer"`
	Epoch     uint64        `json:"epoch"`
	Route     string        `json:"route,omitempty"`
	Via       string        `json:"via,omitempty"`
	PerSecond *top.Rates    `json:"per_second"`
	RoundTrip time.Duration `json:"rtt_ns,omitempty"`
	Resumes   uint64        `json:"resumes"`
}

func (r peerRow) cells() []string {
	cells := []string{r.Peer, "", "", roundTripText(r.RoundTrip), strings.TrimSpace(r.Route + " " + r.Via), fmt.Sprint(r.Epoch), fmt.Sprint(r.Resumes)}
	if rates := r.PerSecond; rates != nil {
		cells[1], cells[2] = byteRate(rates.Sent), byteRate(rates.Received)
	}
	return cells
}

type clientRow struct {
	Node           string              `json:"node"`
	UID            uint32              `json:"uid"`
	Namespace      string              `json:"namespace"`
	ServiceAccount string              `json:"service_account,omitempty"`
	Quotas         map[string]quotaUse `json:"quotas"`
	Refusals       uint64              `json:"refusals"`
	LastRefusal    string              `json:"last_refusal,omitempty"`
	// fullest names the quota of which it has the largest share.
	fullest string
}

type quotaUse struct {
	Used  int64 `json:"used"`
	Limit int64 `json:"limit"`
}

func (q quotaUse) share() float64 { return float64(q.Used) / float64(max(q.Limit, 1)) }

func newClientRow(c *weftv1.ClientUsage) clientRow {
	who := c.GetPrincipal()
	r := clientRow{
		Node: who.GetNode(), UID: who.GetUid(), Namespace: who.GetNamespace(), ServiceAccount: who.GetServiceAccount(),
		Quotas: map[string]quotaUse{}, Refusals: c.GetRefusals(), LastRefusal: c.GetLastRefusal(),
	}
	for _, resource := range c.GetResources() {
		use := quotaUse{Used: resource.GetUsed(), Limit: resource.GetLimit()}
		if use.share() > r.Quotas[r.fullest].share() {
			r.fullest = resource.GetResource()
		}
		r.Quotas[resource.GetResource()] = use
	}
	return r
}

func (r clientRow) cells() []string {
	who, fullest := fmt.Sprintf("uid %d on %s", r.UID, r.Node), ""
	if r.ServiceAccount != "" {
		who += " as " + r.Namespace + "/" + r.ServiceAccount
	}
	if r.fullest != "" {
		fullest = fmt.Sprintf("%s %.0f%%", r.fullest, 100*r.Quotas[r.fullest].share())
	}
	return []string{
		who, fmt.Sprint(r.Quotas["names"].Used), fmt.Sprint(r.Quotas["channels"].Used), humanize.IBytes(uint64(r.Quotas["memory"].Used)),
		fullest, fmt.Sprint(r.Refusals), r.LastRefusal,
	}
}

func (w *watcher) readFabric(ctx context.Context, frame *topFrame) error {
	traffic, silent, err := w.client.Traffic(ctx)
	if err != nil {
		return err
	}
	frame.Nodes, frame.Silent = w.trafficRows(traffic...), append(frame.Silent, silent...)
	return nil
}

func (w *watcher) trafficRows(traffic ...*weftv1.Traffic) []trafficRow {
	readings := map[string]top.Reading{}
	for _, t := range traffic {
		readings[t.GetNode()] = top.Reading{
			Run: top.Run{Incarnation: t.GetIncarnation()}, Time: t.GetTime().AsTime(),
			Counts: top.Counts{Sent: t.GetBytesSent(), Received: t.GetBytesReceived(), Local: t.GetLocalBytes(), Refusals: t.GetRefusals()},
		}
	}
	rates, rows := w.nodes.Measure(readings), []trafficRow{}
	for _, t := range traffic {
		rows = append(rows, trafficRow{
			Node: t.GetNode(), Incarnation: incarnationID(t.GetIncarnation()), PerSecond: rates[t.GetNode()], Sessions: t.GetSessions(), Clients: t.GetClients(),
		})
	}
	slices.SortFunc(rows, func(a, b trafficRow) int {
		return cmp.Or(busiestFirst(w.order, a.PerSecond, b.PerSecond), cmp.Compare(a.Node, b.Node))
	})
	return rows
}

func (w *watcher) readNode(ctx context.Context, frame *topFrame) error {
	node, err := w.client.InspectNode(ctx, w.node)
	if err != nil {
		return err
	}
	detail := &nodeDetail{
		Version: node.GetVersion(), Uptime: node.GetUptime().AsDuration(),
		Peers: []peerRow{}, PeersOmitted: node.GetPeersOmitted(), Clients: []clientRow{}, ClientsOmitted: node.GetClientsOmitted(),
	}
	readings := map[string]top.Reading{}
	for _, p := range node.GetPeers() {
		readings[p.GetPeer()] = top.Reading{
			Run: top.Run{Incarnation: node.GetTraffic().GetIncarnation(), Epoch: p.GetEpoch()}, Time: node.GetTraffic().GetTime().AsTime(),
			Counts: top.Counts{Sent: p.GetBytesSent(), Received: p.GetBytesReceived()},
		}
	}
	rates := w.peers.Measure(readings)
	for _, p := range node.GetPeers() {
		detail.Peers = append(detail.Peers, peerRow{
			Peer: p.GetPeer(), Epoch: p.GetEpoch(), Route: enumWord(p.GetRoute().GetKind()), Via: p.GetRoute().GetVia(),
			PerSecond: rates[p.GetPeer()], RoundTrip: p.GetRoundTrip().AsDuration(), Resumes: p.GetResumes(),
		})
	}
	slices.SortStableFunc(detail.Peers, func(a, b peerRow) int { return busiestFirst(w.order, a.PerSecond, b.PerSecond) })
	for _, c := range node.GetClients() {
		detail.Clients = append(detail.Clients, newClientRow(c))
	}
	frame.Nodes, frame.nodeDetail = w.trafficRows(node.GetTraffic()), detail
	return nil
}

func (f topFrame) page() top.Page {
	title := "weft top at " + f.Time.Format(time.TimeOnly)
	if f.Error != "" {
		return top.Page{{title, printable(f.Error)}}
	}
	nodes := tableLines([]string{"NODE", "SENT", "RECEIVED", "LOCAL", "SESSIONS", "CLIENTS", "REFUSALS"}, f.Nodes, 0)
	if f.nodeDetail == nil {
		header := []string{fmt.Sprintf("%s, nodes: %d", title, len(f.Nodes))}
		if len(f.Silent) > 0 {
			header = append(header, printable(fmt.Sprintf("up, but no answer from %d: %s", len(f.Silent), strings.Join(f.Silent, " "))))
		}
		return top.Page{header, nodes}
	}
	return top.Page{
		{printable(fmt.Sprintf("%s, up %v, version %s", title, f.Uptime.Round(time.Second), f.Version))},
		nodes,
		tableLines([]string{"PEER", "SENT", "RECEIVED", "RTT", "ROUTE", "EPOCH", "MOVES"}, f.Peers, f.PeersOmitted),
		tableLines([]string{"CLIENT", "NAMES", "CHANNELS", "MEMORY", "FULLEST QUOTA", "REFUSALS", "LAST REFUSAL"}, f.Clients, f.ClientsOmitted),
	}
}

func tableLines[R row](headings []string, rows []R, omitted uint32) []string {
	var text strings.Builder
	_ = printList(&text, formatText, headings, rows) // a Builder does not fail
	if omitted > 0 {
		fmt.Fprintf(&text, "... and %d that the agent left out\n", omitted)
	}
	return strings.Split(strings.TrimSuffix(text.String(), "\n"), "\n")
}
