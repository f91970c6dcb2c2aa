// Command workload is the application in the pods of test/k8s. It is told nothing
// of its agent: the library finds the socket.
//
//	workload export NAME BYTES        own a segment and an endpoint
//	workload allow NAME RULE...       have that owner replace the segment's access list
//	workload use NAME [NAMESPACE]     get, put and call
//	workload map NAME                 the same through a mapping
//	workload hold NAME                keep an import open, and say how it ends
//	workload traffic NAME TARGET...   a worker of package traffic; needs an open stdin
//	workload idle                     wait, so that the others can be run in its pod
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"syscall"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/test/traffic"
)

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: workload export|allow|use|map|hold|traffic|idle ARG...")
	}
	go func() {
		if err := run(context.Background(), os.Args[1], os.Args[2:]); err != nil {
			log.Fatal(withCause(err))
		}
		os.Exit(0)
	}()
	// A container's first process gets only the signals that it asks for. It closes
	// nothing, as the agent must clean up after any application.
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	<-stop
}

func run(ctx context.Context, verb string, args []string) error {
	switch verb {
	case "idle":
		select {}
	case "traffic":
		return traffic.Roles[verb](args)
	}
	client, err := weft.Attach(ctx, nil)
	if err != nil {
		return err
	}
	switch {
	case verb == "export" && len(args) == 2:
		return export(ctx, client, args[0], args[1])
	case verb == "allow" && len(args) > 1:
		return allow(ctx, client, args[0], args[1:])
	case verb == "use" && len(args) == 1:
		return use(ctx, client, args[0], "")
	case verb == "use" && len(args) == 2:
		return use(ctx, client, args[0], args[1])
	case verb == "map" && len(args) == 1:
		return useMapped(ctx, client, args[0])
	case verb == "hold" && len(args) == 1:
		return hold(ctx, client, args[0])
	}
	return fmt.Errorf("no command %q with %d arguments", verb, len(args))
}

// withCause adds which of the library's Err values err wraps, for the test to match.
func withCause(err error) string {
	if failure, ok := errors.AsType[*weft.Error](err); ok {
		return fmt.Sprintf("%v [%v]", err, failure.Unwrap())
	}
	return err.Error()
}
