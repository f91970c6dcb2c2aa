// Package logs brings the logs of the libraries that the daemons use into theirs.
package logs

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zapgrpc"
	"google.golang.org/grpc/grpclog"
	"k8s.io/klog/v2"
)

// Capture sends the process-wide logs of Go, gRPC and Kubernetes' client to log.
// It must come before any use of gRPC.
func Capture(log *slog.Logger) {
	slog.SetDefault(log)
	grpclog.SetLoggerV2(grpcLogger{zapgrpc.NewLogger(Zap(log, "grpc", zapcore.ErrorLevel))})
	klog.SetSlogLogger(log.With("component", "kubernetes"))
}

// grpcLogger leaves out the verbose levels, which zapgrpc takes for severities.
type grpcLogger struct{ *zapgrpc.Logger }

func (grpcLogger) V(level int) bool { return level <= 0 }

// Zap returns a logger that writes to log for a component. Entries less severe
// than notable, or whose message begins with a harmless one, become debug ones. The
// component's own debug ones are dropped.
func Zap(log *slog.Logger, component string, notable zapcore.Level, harmless ...string) *zap.Logger {
	return zap.New(core{log.With("component", component), notable, harmless})
}

type core struct {
	log      *slog.Logger
	notable  zapcore.Level
	harmless []string
}

func (c core) level(level zapcore.Level) slog.Level {
	switch {
	case level < c.notable:
		return slog.LevelDebug
	case level < zapcore.ErrorLevel:
		return slog.LevelWarn
	default:
		return slog.LevelError
	}
}

func (c core) Enabled(level zapcore.Level) bool {
	return level > zapcore.DebugLevel && c.log.Enabled(context.Background(), c.level(level))
}

func (c core) With(fields []zapcore.Field) zapcore.Core {
	c.log = slog.New(c.log.Handler().WithAttrs(attributes(fields)))
	return c
}

func (c core) Check(entry zapcore.Entry, checked *zapcore.CheckedEntry) *zapcore.CheckedEntry {
	if c.Enabled(entry.Level) {
		return checked.AddCore(entry, c)
	}
	return checked
}

func (c core) Write(entry zapcore.Entry, fields []zapcore.Field) error {
	level := c.level(entry.Level)
	if slices.ContainsFunc(c.harmless, func(start string) bool { return strings.HasPrefix(entry.Message, start) }) {
		level = slog.LevelDebug
	}
	c.log.LogAttrs(context.Background(), level, entry.Message, attributes(fields)...)
	return nil
}

func (core) Sync() error { return nil }

func attributes(fields []zapcore.Field) (all []slog.Attr) {
	encoder := zapcore.NewMapObjectEncoder()
	for _, field := range fields {
		field.AddTo(encoder)
	}
	for _, key := range slices.Sorted(maps.Keys(encoder.Fields)) {
		all = append(all, slog.Any(key, encoder.Fields[key]))
	}
	return all
}
