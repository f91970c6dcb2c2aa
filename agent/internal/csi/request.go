package csi

import (
	"errors"
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
)

// The kubelet writes these over a volume's own attributes, if the CSIDriver object
// has podInfoOnMount.
const (
	kubeletPrefix     = "csi.storage.k8s.io/"
	podNameKey        = kubeletPrefix + "pod.name"
	podUIDKey         = kubeletPrefix + "pod.uid"
	namespaceKey      = kubeletPrefix + "pod.namespace"
	serviceAccountKey = kubeletPrefix + "serviceAccount.name"
	ephemeralKey      = kubeletPrefix + "ephemeral"
)

const (
	label = `[a-z0-9][a-z0-9-]{0,62}`
	// mountName is the folder that the pod sees. The kubelet makes its parent.
	mountName = "mount"
)

var (
	targetPattern    = regexp.MustCompile(`^(` + label + `)/volumes/kubernetes\.io~csi/(` + label + `)/` + mountName + `$`)
	namespacePattern = regexp.MustCompile(`^` + label + `$`)
	accountPattern   = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]{0,252}$`)
)

// target is a volume of a pod.
type target struct {
	PodUID string `json:"pod_uid"`
	Volume string `json:"volume"`
}

// parent returns the folder that holds mountName, within the kubelet's "pods".
func (t target) parent() string {
	return filepath.Join(t.PodUID, "volumes", "kubernetes.io~csi", t.Volume)
}

func targetOf(kubeletDir, volumeID, path string) (target, error) {
	if volumeID == "" {
		return target{}, errors.New("the request has no volume id")
	}
	pods := filepath.Join(kubeletDir, "pods")
	inner, inside := strings.CutPrefix(path, pods+"/")
	parts := targetPattern.FindStringSubmatch(inner)
	if !inside || parts == nil {
		return target{}, fmt.Errorf("the target path %q is not a pod's volume in %s: set the agent's --kubelet-dir to the kubelet's --root-dir", path, pods)
	}
	return target{parts[1], parts[2]}, nil
}

// recordOf returns whose volume a request is for.
//
// Without podInfoOnMount, the attributes are whatever the pod's author wrote. But
// the author cannot know the pod's uid, which the API server draws afterwards and
// the kubelet puts in the path. So the right uid shows that the kubelet wrote them.
func recordOf(kubeletDir string, request *spec.NodePublishVolumeRequest) (record, error) {
	t, err := targetOf(kubeletDir, request.GetVolumeId(), request.GetTargetPath())
	if err != nil {
		return record{}, err
	}
	attributes := request.GetVolumeContext()
	switch {
	case request.GetVolumeCapability().GetMount() == nil:
		return record{}, errors.New("the volume is a folder: ask for the mount capability")
	case attributes[podUIDKey] != t.PodUID:
		return record{}, errors.New("the kubelet has not said which pod this is: set podInfoOnMount in the CSIDriver object")
	case attributes[ephemeralKey] != "true":
		return record{}, errors.New("the volume is not inline: declare it under csi in the pod's volumes, with no PersistentVolume")
	}
	for key := range attributes {
		if !strings.HasPrefix(key, kubeletPrefix) {
			return record{}, fmt.Errorf("the volume has the attribute %q and takes none: remove its volumeAttributes", key)
		}
	}
	r := record{Version: formatVersion, target: t, Pod: attributes[podNameKey], Namespace: attributes[namespaceKey], ServiceAccount: attributes[serviceAccountKey]}
	return r, r.check()
}

func (r record) check() error {
	switch {
	case !targetPattern.MatchString(r.parent() + "/" + mountName):
		return fmt.Errorf("%q is not a pod's volume", r.parent())
	case !namespacePattern.MatchString(r.Namespace):
		return fmt.Errorf("%q is not a Kubernetes namespace", r.Namespace)
	case !accountPattern.MatchString(r.ServiceAccount):
		return fmt.Errorf("%q is not a service account: give the pod one, which a static pod cannot have", r.ServiceAccount)
	}
	return nil
}
