package access

import "github.com/weftfabric/weft/internal/names"

// Processes outside Kubernetes and the pods of its namespace "default" are
// strangers to each other, though both call their namespace that. These names
// tell them apart. Neither can be a Kubernetes namespace, which has no dot.
const (
	defaultOfHosts = names.DefaultNamespace + ".hosts"
	defaultOfPods  = names.DefaultNamespace + ".pods"
)

// InPod reports whether the client came through a pod's socket.
func (id Identity) InPod() bool { return id.ServiceAccount != "" }

// Home returns the namespace that holds the client's names and groups.
func (id Identity) Home() string {
	if id.InPod() && id.Namespace == names.DefaultNamespace {
		return defaultOfPods
	}
	return id.Namespace
}

// Resolve returns the Home of those whom the client means by a namespace. Empty
// is its own, and "default" is that of its own kind. A result must not be
// resolved again.
func (id Identity) Resolve(namespace string) string {
	switch {
	case namespace == "":
		return id.Home()
	case namespace == defaultOfHosts:
		return names.DefaultNamespace
	case namespace == names.DefaultNamespace && id.InPod():
		return defaultOfPods
	}
	return namespace
}
