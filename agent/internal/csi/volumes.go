package csi

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/weftfabric/weft/internal/local"
)

// maxVolumesOfPod bounds the listeners that one pod can cost the agent.
const maxVolumesOfPod = 8

// socketName is where a volume's socket is, from its target's parent.
var socketName = filepath.Join(mountName, filepath.Base(local.SystemSocket))

// volume is a published target.
type volume struct {
	record
	// listener is nil if there is no socket to serve.
	listener *net.UnixListener
	// stop is nil unless the listener is being served. It waits for the clients to go.
	stop func(cause error)
}

// volumes holds the volumes of this node's pods. Its errors are gRPC statuses.
type volumes struct {
	config Config
	// pods is the kubelet's folder of them, which no path or link can leave.
	pods    *os.Root
	records records

	mu        sync.Mutex
	published map[target]*volume
}

// openVolumes listens again for the pods that are still there, and forgets the others.
func openVolumes(config Config) (*volumes, error) {
	pods, err := os.OpenRoot(filepath.Join(config.KubeletDir, "pods"))
	if err != nil {
		return nil, fmt.Errorf("%w: set --kubelet-dir to the kubelet's --root-dir, and mount that at the same path", err)
	}
	s := &volumes{config: config, pods: pods, records: records{filepath.Join(config.StateDir, "volumes")}, published: make(map[target]*volume)}
	saved, err := s.records.load(config.Log)
	if err != nil {
		return nil, errors.Join(err, pods.Close())
	}
	for _, r := range saved {
		if _, err = pods.Lstat(filepath.Join(r.parent(), mountName)); errors.Is(err, fs.ErrNotExist) {
			err = s.records.remove(r.target)
		} else {
			v := &volume{record: r}
			s.published[r.target] = v
			v.listener, err = s.listen(r.target)
		}
		if err != nil {
			config.Log.Error("cannot restore a pod's volume; delete the pod if it still runs", "namespace", r.Namespace, "pod", r.Pod, "error", err)
		}
	}
	return s, nil
}

// start serves the volumes that were restored.
func (s *volumes) start() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, v := range s.published {
		if v.listener != nil {
			s.serve(v)
		}
	}
}

func (s *volumes) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	var ending sync.WaitGroup
	for _, v := range s.published {
		ending.Go(func() { v.end(context.Canceled) })
	}
	ending.Wait()
	_ = s.pods.Close()
}

// listen makes a target's folder if need be, and a socket in it for any uid.
func (s *volumes) listen(t target) (*net.UnixListener, error) {
	parent, err := s.pods.OpenRoot(t.parent())
	if err != nil {
		return nil, err
	}
	defer parent.Close()
	if err := parent.Mkdir(mountName, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	if err := parent.Chmod(mountName, 0o755); err != nil { // whatever the umask
		return nil, err
	}
	return listenIn(parent, socketName, 0o666)
}

func (s *volumes) serve(v *volume) {
	ctx, cancel := context.WithCancelCause(context.Background())
	var serving sync.WaitGroup
	listener := v.listener
	serving.Go(func() { s.config.Serve(ctx, listener, v.Namespace, v.ServiceAccount) })
	v.stop = func(cause error) {
		cancel(cause)
		serving.Wait()
	}
}

func (v *volume) end(cause error) {
	if v.stop != nil {
		v.stop(cause)
	} else if v.listener != nil {
		_ = v.listener.Close()
	}
	v.listener, v.stop = nil, nil
}

func (s *volumes) publish(r record) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch v := s.published[r.target]; {
	case v == nil && s.countOf(r.PodUID) >= maxVolumesOfPod:
		return status.Errorf(codes.ResourceExhausted, "a pod may have %d volumes of this driver: mount one in all its containers", maxVolumesOfPod)
	case v == nil:
	case v.record != r:
		return status.Errorf(codes.AlreadyExists, "the volume is published for service account %s/%s: unpublish it first", v.Namespace, v.ServiceAccount)
	default:
		if _, err := s.pods.Lstat(filepath.Join(r.parent(), socketName)); err == nil && v.listener != nil {
			return nil
		}
		v.end(context.Canceled) // its clients attach again, as after a restart
	}
	listener, err := s.listen(r.target)
	if err != nil {
		return status.Errorf(codes.FailedPrecondition, "cannot make the pod's socket: %v: check that the agent can write in %s", err, s.pods.Name())
	}
	if err := s.records.save(r); err != nil {
		err = errors.Join(err, listener.Close(), s.removeSocket(r.target))
		return status.Errorf(codes.Internal, "cannot record the volume: %v: make room in the agent's state folder", err)
	}
	v := &volume{record: r, listener: listener}
	s.published[r.target] = v
	s.serve(v)
	s.config.Log.Info("serving a pod", "namespace", r.Namespace, "pod", r.Pod, "service_account", r.ServiceAccount)
	return nil
}

func (s *volumes) countOf(podUID string) (count int) {
	for t := range s.published {
		if t.PodUID == podUID {
			count++
		}
	}
	return count
}

func (s *volumes) unpublish(t target) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.published[t]
	if v != nil {
		v.end(s.config.Gone)
		// A pod that runs as root may have left files. Only a folder that is known
		// to be this driver's is emptied.
		err = s.pods.RemoveAll(filepath.Join(t.parent(), mountName))
	}
	if err = errors.Join(err, s.removeSocket(t)); err == nil {
		err = s.records.remove(t)
	}
	if err != nil {
		return status.Errorf(codes.Internal, "cannot remove the volume: %v: remove it from %s on the node", err, s.pods.Name())
	}
	if v != nil {
		delete(s.published, t)
		s.config.Log.Info("a pod has ended", "namespace", v.Namespace, "pod", v.Pod)
	}
	return nil
}

// removeSocket undoes listen.
func (s *volumes) removeSocket(t target) error {
	for _, name := range []string{draftName, socketName, mountName} {
		if err := unlessMissing(s.pods.Remove(filepath.Join(t.parent(), name))); err != nil {
			return err
		}
	}
	return nil
}
