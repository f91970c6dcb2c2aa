package dev

import (
	"context"
	"fmt"
	"os"

	"github.com/weftfabric/weft/internal/admin"
	"github.com/weftfabric/weft/internal/fabricconfig"
	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// SetRDMA changes links.rdma, and nothing else of the configuration.
func SetRDMA(ctx context.Context, controller *admin.Client, policy fabricconfig.RDMAPolicy) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	config, err := controller.Config(ctx, false)
	if err != nil {
		return err
	}
	if config.GetLinks() == nil {
		config.Links = &weftv1.LinkSettings{}
	}
	config.Links.Rdma = string(policy)
	_, err = controller.ChangeConfig(ctx, &weftv1.ChangeConfigRequest{Change: &weftv1.ChangeConfigRequest_Apply{Apply: config}})
	return err
}

// followRDMAFlag makes --rdma last for one run, though the configuration outlives
// it. A policy that the user applied is left alone, so a file marks the flag's.
func (d Dir) followRDMAFlag(ctx context.Context, controller *admin.Client, wanted bool) error {
	mark := d.path("rdma")
	if _, err := os.Stat(mark); err == nil {
		// Even if it is wanted again, so that the agents check that they still have it.
		if err := SetRDMA(ctx, controller, fabricconfig.RDMAOff); err != nil {
			return err
		}
		if err := os.Remove(mark); err != nil {
			return err
		}
	}
	if !wanted {
		return nil
	}
	if err := SetRDMA(ctx, controller, fabricconfig.RDMARequire); err != nil {
		return fmt.Errorf("--rdma: %w", err)
	}
	return os.WriteFile(mark, nil, 0o644)
}
