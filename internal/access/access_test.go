package access

import (
	"cmp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/weftfabric/weft/dataplane/fault"
)

var (
	user = Identity{Node: "n1", UID: 1000, GID: 50, Namespace: "default", Labels: map[string]string{"topology.io/Zone": "a"}}
	pod  = Identity{Node: "n2", UID: 1000, Namespace: "web", ServiceAccount: "frontend"}
)

func TestGrants(t *testing.T) {
	for _, c := range []struct {
		rules     []string
		owner     Identity
		user, pod Right
	}{
		{nil, Identity{UID: 1000}, Write, None},
		{nil, Identity{UID: 7}, None, None},
		{nil, Identity{UID: 1000, Namespace: "web", ServiceAccount: "db"}, None, Write},
		{nil, Identity{UID: 1000, Namespace: "default", ServiceAccount: "db"}, None, None},
		{[]string{"read:*"}, user, Read, None},
		{[]string{"read:*", " RW : Node = n2 "}, pod, None, Write},
		{[]string{"rw:uid=1000", "rw:node=n2"}, user, Write, None},
		{[]string{"rw:uid=1000", "rw:node=n1"}, pod, None, Write},
		{[]string{"read:namespace=*", "rw: Namespace = *, node=n2"}, user, Read, Write},
		{[]string{"rw:namespace=default"}, user, Write, None},
		{[]string{"rw:namespace=default"}, pod, None, None},
		{[]string{"rw:namespace=default.hosts"}, pod, Write, None},
		{[]string{"rw:uid=1000,gid=50"}, user, Write, None},
		{[]string{"r:label.topology.io/Zone=a"}, user, Read, None},
		{[]string{"rw:namespace=web"}, user, None, Write},
		{[]string{"rw:serviceaccount=web/frontend", "read:serviceaccount=default/frontend"}, user, None, Write},
	} {
		list, err := Parse(c.rules, c.owner)
		if err != nil || list.Grants(user) != c.user || list.Grants(pod) != c.pod {
			t.Errorf("%q of %v grants %d and %d (%v)", c.rules, c.owner, list.Grants(user), list.Grants(pod), err)
		}
	}
}

func TestOnlyARuleThatNamesAnotherNamespaceAdmitsIt(t *testing.T) {
	identities := rapid.SampledFrom([]Identity{
		{Node: "n1", UID: 1, GID: 1, Namespace: "default"},
		{Node: "n1", UID: 1, GID: 1, Namespace: "default", ServiceAccount: "default"},
		{Node: "n1", UID: 1, GID: 1, Namespace: "web", ServiceAccount: "default"},
	})
	conditions := rapid.SliceOfN(rapid.SampledFrom([]string{"node=n1", "uid=1", "gid=1"}), 0, 3)
	rapid.Check(t, func(t *rapid.T) {
		owner, caller := identities.Draw(t, "owner"), identities.Draw(t, "caller")
		rule := "rw:" + cmp.Or(strings.Join(conditions.Draw(t, "conditions"), ","), "*")
		list, err := Parse([]string{rule}, owner)
		same := owner.Namespace == caller.Namespace && owner.ServiceAccount == caller.ServiceAccount
		if err != nil || (list.Grants(caller) == Write) != same {
			t.Errorf("%q of %v grants %v %d (%v)", rule, owner, caller, list.Grants(caller), err)
		}
	})
}

func TestMalformedRulesAreRefused(t *testing.T) {
	for _, rule := range []string{"", "read", "read:", "all:*", "rw:uid=-1", "rw:uid=root", "rw:node=", "rw:node.x=a", "rw:label.=a", "rw:serviceaccount=a", "rw:node=n1,", "rw:*,uid=1"} {
		if _, err := Parse([]string{rule}, user); !fault.Has(err, fault.Invalid) {
			t.Errorf("%q: got %v", rule, err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("rw:uid=1000,label.zone=a")
	f.Fuzz(func(t *testing.T, rule string) {
		if list, err := Parse([]string{rule}, user); err != nil && list.Grants(user) != None {
			t.Errorf("the malformed rule %q grants a right", rule)
		}
	})
}
