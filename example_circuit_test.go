package weft_test

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/weftfabric/weft"
)

func ExampleCircuit() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()
	listener := must(n1.ListenCircuit(ctx, "letters", nil))

	circuit := must(n2.DialCircuit(ctx, "n1/letters", nil))
	must(io.WriteString(circuit, "hello"))
	check(circuit.Close()) // what was written still arrives

	conn := must(listener.Accept())
	from := conn.RemoteAddr().(*weft.CircuitAddr).Peer
	fmt.Printf("%s from %s\n", must(io.ReadAll(conn)), from.Node)
	// Output: hello from n2
}

// An HTTP service needs only another listener, and its client another dialer.
func ExampleClient_ListenCircuit() {
	ctx := context.Background()
	n1, n2 := attachTo("n1"), attachTo("n2")
	defer n1.Close()
	defer n2.Close()

	server := &http.Server{Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintln(w, "you asked for", r.URL.Path)
	})}
	listener := must(n1.ListenCircuit(ctx, "web", nil))
	go func() { _ = server.Serve(listener) }()
	defer server.Close()

	client := &http.Client{Transport: &http.Transport{
		DialContext: func(ctx context.Context, _, address string) (net.Conn, error) {
			name, _, err := net.SplitHostPort(address) // the URL's host is the name
			if err != nil {
				return nil, err
			}
			return n2.DialCircuit(ctx, name, &weft.DialCircuitOptions{Wait: true})
		},
	}}
	response := must(client.Get("http://web/weather"))
	defer response.Body.Close()
	must(io.Copy(os.Stdout, response.Body))
	// Output: you asked for /weather
}
