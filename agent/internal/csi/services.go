package csi

import (
	"context"
	"strconv"

	spec "github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"
	registration "k8s.io/kubelet/pkg/apis/pluginregistration/v1"

	"github.com/weftfabric/weft/internal/local"
)

type registrationService struct {
	registration.UnimplementedRegistrationServer
	config Config
}

func (s registrationService) GetInfo(context.Context, *registration.InfoRequest) (*registration.PluginInfo, error) {
	return &registration.PluginInfo{Type: registration.CSIPlugin, Name: s.config.Name, Endpoint: s.config.servicePath(), SupportedVersions: []string{"1.0.0"}}, nil
}

// NotifyRegistrationStatus only logs, since the kubelet tries again by itself.
func (s registrationService) NotifyRegistrationStatus(_ context.Context, outcome *registration.RegistrationStatus) (*registration.RegistrationStatusResponse, error) {
	if outcome.GetPluginRegistered() {
		s.config.Log.Info("registered with the kubelet", "driver", s.config.Name)
	} else {
		s.config.Log.Error("the kubelet has refused the driver, so new pods cannot start; see its log", "driver", s.config.Name, "error", outcome.GetError())
	}
	return &registration.RegistrationStatusResponse{}, nil
}

type identityService struct {
	spec.UnimplementedIdentityServer
	name string
}

// GetPluginInfo gives the version of the protocol that a volume's socket speaks.
func (s identityService) GetPluginInfo(context.Context, *spec.GetPluginInfoRequest) (*spec.GetPluginInfoResponse, error) {
	return &spec.GetPluginInfoResponse{Name: s.name, VendorVersion: strconv.Itoa(local.Version)}, nil
}

func (identityService) GetPluginCapabilities(context.Context, *spec.GetPluginCapabilitiesRequest) (*spec.GetPluginCapabilitiesResponse, error) {
	return &spec.GetPluginCapabilitiesResponse{}, nil
}

func (identityService) Probe(context.Context, *spec.ProbeRequest) (*spec.ProbeResponse, error) {
	return &spec.ProbeResponse{Ready: wrapperspb.Bool(true)}, nil
}

type nodeService struct {
	spec.UnimplementedNodeServer
	config  Config
	volumes *volumes
}

func (s nodeService) NodeGetInfo(context.Context, *spec.NodeGetInfoRequest) (*spec.NodeGetInfoResponse, error) {
	return &spec.NodeGetInfoResponse{NodeId: s.config.Node}, nil
}

func (nodeService) NodeGetCapabilities(context.Context, *spec.NodeGetCapabilitiesRequest) (*spec.NodeGetCapabilitiesResponse, error) {
	return &spec.NodeGetCapabilitiesResponse{}, nil
}

func (s nodeService) NodePublishVolume(_ context.Context, request *spec.NodePublishVolumeRequest) (*spec.NodePublishVolumeResponse, error) {
	r, err := recordOf(s.config.KubeletDir, request)
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &spec.NodePublishVolumeResponse{}, s.volumes.publish(r)
}

func (s nodeService) NodeUnpublishVolume(_ context.Context, request *spec.NodeUnpublishVolumeRequest) (*spec.NodeUnpublishVolumeResponse, error) {
	t, err := targetOf(s.config.KubeletDir, request.GetVolumeId(), request.GetTargetPath())
	if err != nil {
		return nil, status.Error(codes.InvalidArgument, err.Error())
	}
	return &spec.NodeUnpublishVolumeResponse{}, s.volumes.unpublish(t)
}
