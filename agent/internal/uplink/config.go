package uplink

import (
	"strings"

	"google.golang.org/grpc/status"

	weftv1 "github.com/weftfabric/weft/proto/weft/v1"
)

// maxRefusalBytes is the protocol's bound on the text of a ConfigAnswer.
const maxRefusalBytes = 1024

// Membership takes the agent's part of the fabric's configuration.
type Membership interface {
	// Stage says why the agent could not honour a configuration.
	Stage(*weftv1.NodeConfig) error
	// Use puts a configuration into effect. The error says that it was not stored.
	Use(*weftv1.NodeConfig) error
	// Plaintext reports whether the agent offers links that are not encrypted.
	Plaintext() bool
}

// configure does a step, and has the sender answer it.
func (u *Uplink) configure(step *weftv1.ConfigStep) {
	var err error
	if step.GetPhase() == weftv1.ConfigPhase_CONFIG_PHASE_STAGE {
		err = u.config.Membership.Stage(step.GetConfig())
	} else {
		err = u.use(step.GetConfig())
	}
	if step.GetChange() == 0 {
		return
	}
	answer := &weftv1.ConfigAnswer{Change: step.GetChange(), Phase: step.GetPhase()}
	if err != nil {
		text := err.Error()
		answer.Refusal = strings.ToValidUTF8(text[:min(len(text), maxRefusalBytes)], "")
	}
	u.answer.Store(answer)
	u.wakeSender()
}

func (u *Uplink) use(config *weftv1.NodeConfig) error {
	err := u.config.Membership.Use(config)
	if err != nil {
		u.config.Log.Error("the configuration is in effect, but a restart would lose it", "revision", config.GetRevision(), "error", err)
	}
	return err
}

// heedExclusion takes the configuration with which a controller has shut this
// node out, if that is why a stream ended.
func (u *Uplink) heedExclusion(ended error) {
	for _, detail := range status.Convert(ended).Details() {
		if config, ok := detail.(*weftv1.NodeConfig); ok {
			_ = u.use(config) // It has logged the error.
		}
	}
}
