// Package csi makes the agent a CSI driver for inline volumes. A volume is a
// folder with one socket in it, and whoever connects to that socket is the pod
// that the kubelet made the volume for. Nothing is mounted.
package csi

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"regexp"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"
)

// Config is what a Driver needs.
type Config struct {
	// Name is that of the CSIDriver object.
	Name string
	Node string
	// KubeletDir is the kubelet's root folder, at the path that the kubelet uses.
	KubeletDir string
	// StateDir is the agent's. The caller has locked it.
	StateDir string
	// Serve serves a pod's clients until ctx ends. It returns once it has closed the
	// listener and let go of all that they held. The cause of ctx is Gone if the pod
	// has ended, rather than the agent.
	Serve func(ctx context.Context, listener *net.UnixListener, namespace, serviceAccount string)
	Gone  error
	Log   *slog.Logger
}

// Driver answers one kubelet.
type Driver struct {
	config  Config
	volumes *volumes
	// service and registrar listen at the paths of the same names.
	service, registrar *net.UnixListener
}

var driverName = regexp.MustCompile(`^[a-z0-9]([a-z0-9.-]{0,61}[a-z0-9])?$`)

func (c Config) servicePath() string {
	return filepath.Join(c.KubeletDir, "plugins", c.Name, "csi.sock")
}

func (c Config) registrarPath() string {
	return filepath.Join(c.KubeletDir, "plugins_registry", c.Name+"-reg.sock")
}

// New listens for the kubelet, and for the pods that an earlier agent served. Run
// must follow.
func New(config Config) (_ *Driver, err error) {
	if !driverName.MatchString(config.Name) {
		return nil, fmt.Errorf("--csi-driver %q is not a driver's name: use up to 63 lower-case letters, digits, '.' and '-'", config.Name)
	}
	if !filepath.IsAbs(config.KubeletDir) {
		return nil, fmt.Errorf("--kubelet-dir %q is not an absolute path: give the kubelet's --root-dir", config.KubeletDir)
	}
	if conn, err := net.Dial("unix", config.servicePath()); err == nil {
		_ = conn.Close()
		return nil, fmt.Errorf("another driver listens on %s: stop it, or choose another --csi-driver", config.servicePath())
	}
	d := &Driver{config: config}
	if d.volumes, err = openVolumes(config); err != nil {
		return nil, err
	}
	if d.service, err = listenForKubelet(config.servicePath()); err != nil {
		d.volumes.close()
		return nil, err
	}
	// The kubelet calls as soon as this one appears, so it comes last.
	if d.registrar, err = listenForKubelet(config.registrarPath()); err != nil {
		d.volumes.close()
		return nil, errors.Join(err, d.service.Close())
	}
	return d, nil
}

// Run serves until ctx ends. The pods' sockets stay in their folders, refusing
// connections, until the next agent replaces them.
func (d *Driver) Run(ctx context.Context) error {
	d.volumes.start()
	defer d.volumes.close()
	server := grpc.NewServer(grpc.WaitForHandlers(true))
	spec.RegisterIdentityServer(server, identityService{name: d.config.Name})
	spec.RegisterNodeServer(server, nodeService{config: d.config, volumes: d.volumes})
	registration.RegisterRegistrationServer(server, registrationService{config: d.config})

	serving, ctx := errgroup.WithContext(ctx)
	for _, listener := range []*net.UnixListener{d.service, d.registrar} {
		serving.Go(func() error {
			if err := server.Serve(listener); err != nil && !errors.Is(err, grpc.ErrServerStopped) {
				return fmt.Errorf("serve the kubelet: %w", err)
			}
			return nil
		})
	}
	<-ctx.Done()
	// The next agent replaces whichever cannot be removed.
	_, _ = os.Remove(d.config.registrarPath()), os.Remove(d.config.servicePath())
	server.Stop()
	return serving.Wait()
}
