package access

import (
	"testing"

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
		{[]string{"read:*"}, user, Read, Read},
		{[]string{"read:*", " RW : Node = n2 "}, user, Read, Write},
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
