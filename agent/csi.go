package agent

import (
	"context"

	"github.com/weftfabric/weft/agent/internal/csi"
	"github.com/weftfabric/weft/agent/internal/host"
)

// csiPart gives each pod that asks for the volume a socket of its own.
func csiPart(config Config, f *fabric) (func(context.Context) error, error) {
	if config.KubeletDir == "" {
		return nil, nil
	}
	driver, err := csi.New(csi.Config{
		Name: config.CSIDriver, Node: f.host.Node(), KubeletDir: config.KubeletDir, StateDir: config.StateDir,
		Serve: f.host.Serve, Gone: host.ErrPodGone, Log: config.Log,
	})
	if err != nil {
		return nil, err
	}
	return driver.Run, nil
}
