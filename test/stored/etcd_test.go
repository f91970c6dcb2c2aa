package stored_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	clientv3 "go.etcd.io/etcd/client/v3"
	"google.golang.org/protobuf/proto"

	"github.com/weftfabric/weft/internal/must"
	"github.com/weftfabric/weft/internal/pki"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
	"github.com/weftfabric/weft/test/stored"
)

// TestAControllerCarriesOn checks what the keys mean to a controller. The tests of
// its store check that it reads every field of them.
func TestAControllerCarriesOn(t *testing.T) {
	forEachRelease(t, func(t *testing.T, folder string) {
		keys := must.Get(stored.ReadKeys(folder + "/etcd.txt"))
		f := start(t, nil)
		f.Controller.Kill()
		f.restore(keys)
		f.restartController()

		f.checkNodes()
		f.checkConfiguration()
		f.checkDirectory(keys)
		f.checkEvents(keys)
		f.checkSignIn()
		f.checkToken()
		f.checkEpochRises()
		if log := f.Controller.Log(); strings.Contains(log, "malformed") {
			t.Error("the controller could not read a value")
		}
	})
}

// restore puts each key at its own revision, from which cursors are made.
func (f fabric) restore(keys []stored.Key) {
	must.Get(f.etcd.Delete(f.ctx, "/weft/", clientv3.WithPrefix()))
	for revision := f.tick() + 1; len(keys) > 0; revision++ {
		ops := []clientv3.Op{clientv3.OpPut("tick", "")}
		for ; len(keys) > 0 && keys[0].Revision == revision; keys = keys[1:] {
			ops = append(ops, clientv3.OpPut(stored.Prefix+keys[0].Name, string(keys[0].Value)))
		}
		got := must.Get(f.etcd.Txn(f.ctx).Then(ops...).Commit()).Header.Revision
		if got != revision || len(keys) > 0 && keys[0].Revision <= got {
			f.t.Fatalf("the keys cannot be restored: etcd is at revision %d already", got)
		}
	}
}

func (f fabric) checkNodes() {
	for name, id := range map[string]uint32{"n1": 1, "n2": 2, "n3": 3, "n4": 4, "joined": 7} {
		equal(f.t, "the id of "+name, f.node(name).GetId(), id)
	}
	equal(f.t, "n1's labels", fmt.Sprint(f.node("n1").GetLabels()), "map[rack:r1 zone:a]")
	equal(f.t, "n4's state", f.node("n4").GetState(), weftv1.NodeState_NODE_STATE_DOWN)
	equal(f.t, "n1 has paths", len(must.Get(f.Admin.Paths(f.ctx, "n1"))) > 0, true)
}

func (f fabric) checkConfiguration() {
	enabled, previous := must.Get(f.Admin.Config(f.ctx, false)), must.Get(f.Admin.Config(f.ctx, true))
	equal(f.t, "the enabled revision", fmt.Sprint(enabled.GetRevision(), len(enabled.GetMembers()), enabled.GetRemoved()), "2 7 [n5]")
	equal(f.t, "the previous revision", fmt.Sprint(previous.GetRevision(), len(previous.GetMembers()), previous.GetRemoved()), "1 8 []")

	// Agents compare cookies, so the same content must still give the same one.
	again := must.Get(f.Admin.ChangeConfig(f.ctx, &weftv1.ChangeConfigRequest{DryRun: true, Change: &weftv1.ChangeConfigRequest_Rollback{Rollback: &weftv1.Rollback{}}}))
	equal(f.t, "the cookie of a rollback", again.GetCookie(), previous.GetCookie())
}

func (f fabric) checkDirectory(keys []stored.Key) {
	listed := slices.Concat(
		must.Get(f.Admin.Entries(f.ctx, weftv1.EntryKind_ENTRY_KIND_SEGMENT)),
		must.Get(f.Admin.Entries(f.ctx, weftv1.EntryKind_ENTRY_KIND_ENDPOINT)))
	for _, key := range keys {
		if key.Table() != "directory" {
			continue
		}
		want := &weftv1.Entry{}
		must.OK(f.t, proto.Unmarshal(key.Value, want))
		if key.Name == "directory/n3/default/table/1" {
			want.Revocation = weftv1.Revocation_REVOCATION_REQUESTED
		}
		if !slices.ContainsFunc(listed, func(got *weftv1.Entry) bool { return proto.Equal(got, want) }) {
			f.t.Errorf("%v is not among %v", want, listed)
		}
	}
}

func (f fabric) checkEvents(keys []stored.Key) {
	listed := must.Get(f.Admin.Events(f.ctx))
	for _, key := range keys {
		if key.Table() != "events" {
			continue
		}
		batch := &weftv1.EventBatch{}
		must.OK(f.t, proto.Unmarshal(key.Value, batch))
		var index int64
		parts := strings.Split(key.Name, "/")
		must.Get(fmt.Sscan(parts[2], &index))
		for i, want := range batch.GetEvents() {
			want.Cursor = fmt.Sprintf("%d-%s", key.Revision*4096+index+int64(i), parts[1])
			if !slices.ContainsFunc(listed, func(got *weftv1.Event) bool { return proto.Equal(got, want) }) {
				f.t.Errorf("the history lacks %v", want)
			}
		}
	}
}

func (f fabric) checkSignIn() {
	signIns := must.Get(f.Admin.SignIns(f.ctx))
	if len(signIns) != 1 {
		f.t.Fatalf("the sign-ins are %v, want one", signIns)
	}
	request := must.Get(http.NewRequestWithContext(f.ctx, http.MethodGet, f.Controller.URL()+"/v1/nodes", nil))
	request.Header.Set("Authorization", "Bearer weftsi1."+signIns[0].GetId()+"."+signInSecret)
	response := must.Get(http.DefaultClient.Do(request))
	defer response.Body.Close()
	equal(f.t, "the answer to a stored sign-in", response.StatusCode, http.StatusOK)
}

func (f fabric) checkToken() {
	tokens := must.Get(f.Admin.Tokens(f.ctx))
	i := slices.IndexFunc(tokens, func(token *weftv1.Token) bool { return token.GetUses() == 1 && token.GetMaxUses() == 5 })
	if i < 0 {
		f.t.Fatalf("the token that was used once is not among %v", tokens)
	}
	root := must.Get(must.Get(pki.Load(f.Controller.Credentials())).RootPin())
	f.join("spare", pki.Token{ID: tokens[i].GetId(), Secret: tokenSecret, Root: root, Fabric: "dev"}.Text())
	equal(f.t, "the id of a listed node that joins", f.node("spare").GetId(), 40)
}

// checkEpochRises starts agents with empty state folders, so only etcd knows the last epoch.
func (f fabric) checkEpochRises() {
	last := f.session().GetEpoch()
	n1, n2 := f.AddNode(f.t), f.AddNode(f.t)
	f.AwaitUp(f.t)
	must.Get(f.attach(n2.Socket).Export(f.ctx, "table", 4096, "read:*"))
	if next := f.connect(f.attach(n1.Socket)); last < 3 || next <= last {
		f.t.Errorf("the epoch went from %d to %d, want a rise from at least 3", last, next)
	}
}
