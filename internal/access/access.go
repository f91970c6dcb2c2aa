// Package access decides who may use a segment or an endpoint. The owning agent
// asks it at each connect, and an exporter asks it whom a change revokes.
package access

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/weftfabric/weft/dataplane/fault"
)

// Limits on an access list.
const (
	MaxRules     = 256
	maxRuleBytes = 1024
)

// Identity is who a client is, as its own agent vouches.
type Identity struct {
	Node string `json:"node"`
	// Labels are the node's, as the deciding agent knows them.
	Labels    map[string]string `json:"labels,omitempty"`
	UID       uint32            `json:"uid"`
	GID       uint32            `json:"gid"`
	Namespace string            `json:"namespace"`
	// ServiceAccount is empty outside Kubernetes.
	ServiceAccount string `json:"service_account,omitempty"`
}

func (id Identity) String() string {
	if id.InPod() {
		return fmt.Sprintf("service account %s/%s on node %s", id.Namespace, id.ServiceAccount, id.Node)
	}
	return fmt.Sprintf("uid %d on node %s", id.UID, id.Node)
}

// Right is what an identity may do. Each includes those before it.
type Right uint8

// The rights. On an endpoint, either of Read and Write lets a client connect.
const (
	None Right = iota
	Read
	Write
)

var rights = map[string]Right{"r": Read, "ro": Read, "read": Read, "rw": Write, "write": Write, "read-write": Write}

type condition func(Identity) bool

type rule struct {
	right      Right
	conditions []condition
}

// List is a parsed access list.
type List struct{ rules []rule }

// Parse reads rules of the form RIGHT:CONDITION[,CONDITION]... With no rules,
// only the owner's own identity gets in. A rule that names no namespace or service
// account holds within the owner's namespace only.
func Parse(texts []string, owner Identity) (List, error) {
	if len(texts) == 0 {
		return List{[]rule{{Write, []condition{owner.same}}}}, nil
	}
	if len(texts) > MaxRules {
		return List{}, fault.New(fault.Limit, "the access list has %d rules: use at most %d, for instance by granting to a label", len(texts), MaxRules)
	}
	var list List
	for _, text := range texts {
		if len(text) > maxRuleBytes {
			return List{}, fault.New(fault.Limit, "an access rule has %d bytes: use at most %d", len(text), maxRuleBytes)
		}
		r, problem := parseRule(text, owner)
		if problem != "" {
			return List{}, fault.New(fault.Invalid, `access rule %q: %s; write it like "read:node=n2", "rw:uid=1000,label.zone=a" or "read:*"`, text, problem)
		}
		list.rules = append(list.rules, r)
	}
	return list, nil
}

// same is the uid on any node, or on Kubernetes the namespace: pods of
// different tenants often share a uid.
func (id Identity) same(other Identity) bool {
	if id.InPod() {
		return id.neighbour(other)
	}
	return !other.InPod() && other.UID == id.UID
}

func (id Identity) neighbour(other Identity) bool { return other.Home() == id.Home() }

func parseRule(text string, owner Identity) (r rule, problem string) {
	right, who, _ := strings.Cut(text, ":")
	if r.right = rights[strings.ToLower(strings.TrimSpace(right))]; r.right == None {
		return r, `it must start with "read:" or "rw:"`
	}
	if strings.TrimSpace(who) == "*" {
		r.conditions = []condition{owner.neighbour}
		return r, ""
	}
	confined := true
	for term := range strings.SplitSeq(who, ",") {
		key, value, _ := strings.Cut(term, "=")
		key = strings.TrimSpace(key)
		c, problem := parseCondition(key, strings.TrimSpace(value), owner)
		if problem != "" {
			return r, problem
		}
		r.conditions = append(r.conditions, c)
		confined = confined && !slices.Contains([]string{"namespace", "serviceaccount"}, strings.ToLower(key))
	}
	if confined {
		r.conditions = append(r.conditions, owner.neighbour)
	}
	return r, ""
}

func parseCondition(key, value string, owner Identity) (c condition, problem string) {
	if value == "" {
		return nil, "each condition needs a key and a value"
	}
	kind, label, dotted := strings.Cut(key, ".")
	kind = strings.ToLower(kind)
	number, numberErr := strconv.ParseUint(value, 10, 32)
	namespace, account, _ := strings.Cut(value, "/")
	switch {
	case kind == "label" && label != "":
		return func(id Identity) bool { return id.Labels[label] == value }, ""
	case dotted:
	case kind == "node":
		return func(id Identity) bool { return id.Node == value }, ""
	case kind == "namespace" && value == "*":
		return func(Identity) bool { return true }, ""
	case kind == "namespace":
		home := owner.Resolve(value)
		return func(id Identity) bool { return id.Home() == home }, ""
	case kind == "serviceaccount" && account == "":
		return nil, "a service account is written NAMESPACE/NAME"
	case kind == "serviceaccount":
		return func(id Identity) bool { return id.Namespace == namespace && id.ServiceAccount == account }, ""
	case (kind == "uid" || kind == "gid") && numberErr != nil:
		return nil, "a " + kind + " is a number"
	case kind == "uid":
		return func(id Identity) bool { return id.UID == uint32(number) }, ""
	case kind == "gid":
		return func(id Identity) bool { return id.GID == uint32(number) }, ""
	}
	return nil, fmt.Sprintf("%q is not node, label.KEY, uid, gid, namespace or serviceaccount", key)
}

// Grants returns the highest right of the rules whose conditions id all meets.
func (l List) Grants(id Identity) Right {
	best := None
	for _, r := range l.rules {
		if !slices.ContainsFunc(r.conditions, func(c condition) bool { return !c(id) }) {
			best = max(best, r.right)
		}
	}
	return best
}

// Has reports whether some rule grants exactly that right.
func (l List) Has(right Right) bool {
	return slices.ContainsFunc(l.rules, func(r rule) bool { return r.right == right })
}
