package traffic

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/weftfabric/weft"
	"github.com/weftfabric/weft/internal/fabrictest"
)

// Roles must be among the Suite.Roles of a test binary that calls Start.
var Roles = map[string]fabrictest.Role{role: work}

const role = "traffic"

type worker struct {
	name   string
	run    uint32
	client *weft.Client
	saying sync.Mutex
}

// work is a worker's process. Its arguments are its name and its targets.
func work(args []string) (err error) {
	ctx := context.Background()
	w := &worker{name: args[0], run: rand.Uint32() | 1}
	// The agent may be down, or still keep the names of the run before.
	for err = w.publish(ctx); err != nil; err = w.publish(ctx) {
		fmt.Fprintln(os.Stderr, err)
		time.Sleep(connectPause)
	}
	for _, target := range args[1:] {
		go (&flow{worker: w, target: target}).keepSending()
	}
	_, err = io.Copy(io.Discard, os.Stdin)
	return err
}

func (w *worker) publish(ctx context.Context) (err error) {
	if w.client, err = weft.Attach(ctx, nil); err != nil {
		return err
	}
	defer func() {
		if err != nil {
			w.client.Close()
		}
	}()
	segment, err := w.client.Create(segmentBytes, nil)
	if err != nil {
		return err
	}
	handle := newTarget(w.run, segment.Bytes(), w.violate).handle
	if err := segment.Publish(ctx, w.name); err != nil {
		return err
	}
	_, err = w.client.Listen(ctx, w.name, &weft.ListenOptions{Handlers: map[uint8]weft.Handler{typeData: handle, typeOpen: handle, typeCheck: handle}})
	return err
}

func (w *worker) violate(format string, args ...any) {
	w.say(report{Violation: fmt.Sprintf(format, args...)})
}

func (w *worker) say(r report) {
	w.saying.Lock()
	defer w.saying.Unlock()
	_ = json.NewEncoder(os.Stdout).Encode(r) // fails only if the test has ended
}
