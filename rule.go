package weft

import "github.com/weftfabric/weft/internal/access"

// Rule is one line of an access list, written RIGHT:CONDITION[,CONDITION]...
//
//	read:*                          anybody in this namespace may read
//	rw:node=n2,uid=1000             that user on that node may read and write
//	read:label.zone=a               clients on nodes labelled zone=a
//	rw:gid=50
//	read:namespace=web              Kubernetes pods of that namespace
//	rw:serviceaccount=web/frontend
//	read:namespace=*                every pod and every host's process
//
// A client gets the highest right of the rules whose conditions it all meets.
// Either right lets it connect to an endpoint. With no rules, only the owner's
// own identity gets in: its uid on any node, or on Kubernetes its namespace.
// With rules, only they count. A rule with no namespace or serviceaccount
// condition holds within the owner's namespace only. Processes outside Kubernetes
// have a namespace to themselves: pods call it "default.hosts", and it calls the
// pods of the Kubernetes namespace default "default.pods".
type Rule string

// accessList is a list of rules as written and as parsed.
type accessList struct {
	texts []string
	access.List
}

func (c *Client) parseRules(rules []Rule) (list accessList, err error) {
	for _, rule := range rules {
		list.texts = append(list.texts, string(rule))
	}
	list.List, err = access.Parse(list.texts, c.identity)
	return list, err
}
