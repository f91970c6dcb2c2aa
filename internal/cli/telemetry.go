package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"

	"github.com/spf13/cobra"

	"github.com/weftfabric/weft/agent"
	"github.com/weftfabric/weft/internal/logs"
	"github.com/weftfabric/weft/internal/telemetry"
)

func agentTelemetryFlags(cmd *cobra.Command, config *agent.Config) {
	cmd.Flags().StringVar(&config.MetricsListen, "metrics-listen", "", "serve /metrics over plain HTTP on `HOST:PORT`")
	telemetryFlags(cmd, &config.Log)
}

// logFormat is the --log-format flag.
type logFormat string

func (f *logFormat) Type() string { return "format" }

func (f *logFormat) String() string { return string(*f) }

func (f *logFormat) Set(text string) error {
	if text != "text" && text != "json" {
		return errors.New("a log's format is text or json")
	}
	*f = logFormat(text)
	return nil
}

func (f *logFormat) handler(level slog.Leveler) slog.Handler {
	options := &slog.HandlerOptions{Level: level}
	if *f == "json" {
		return slog.NewJSONHandler(os.Stderr, options)
	}
	return slog.NewTextHandler(os.Stderr, options)
}

// telemetryFlags adds a daemon's flags for logs and profiles. It sets *log before
// the command runs.
func telemetryFlags(cmd *cobra.Command, log **slog.Logger) {
	var level logLevel
	format := logFormat("text")
	cmd.Flags().Var(&level, "log-level", "debug, info, warn or error")
	cmd.Flags().Var(&format, "log-format", "text or json")
	profiles := cmd.Flags().String("pprof-listen", "", "serve /debug/pprof/ to anyone who reaches `HOST:PORT` (default: off)")
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		logger := slog.New(format.handler(&level))
		*log = logger
		logs.Capture(logger)
		if *profiles == "" {
			return nil
		}
		listener, err := new(net.ListenConfig).Listen(cmd.Context(), "tcp", *profiles)
		if err != nil {
			return fmt.Errorf("serve profiles (give --pprof-listen a free host:port): %w", err)
		}
		go func() {
			if err := telemetry.ServeProfiles(cmd.Context(), listener, logger); err != nil {
				logger.Error("no longer serving profiles", "error", err)
			}
		}()
		return nil
	}
}
