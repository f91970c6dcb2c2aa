// Package weft shares memory and passes messages between processes, on one host
// or across a cluster, with the same calls for both. A program needs nothing but
// the Unix socket of its host's agent; "weft dev" starts a fabric to try it on.
//
// [Attach] returns a [Client]. Everything else has a name, written "node/name",
// or just "name" to have the node looked up. A [Rule] says who may connect to it.
// Leaving out the checks of errors, one process offers memory:
//
//	client, err := weft.Attach(ctx, nil)
//	segment, err := client.Export(ctx, "greeting", 5)
//	copy(segment.Bytes(), "hello")
//
// and another, on any node, reads it for as long as the first one lives:
//
//	client, err := weft.Attach(ctx, nil)
//	greeting, err := client.Import(ctx, "greeting", &weft.ImportOptions{Wait: true})
//	text := make([]byte, greeting.Size())
//	err = greeting.Get(ctx, text, 0)
//
// The example of [Attach] is a whole program. The others run on two nodes: in them
// attachTo is Attach with that node's socket, and must and check exit on an error.
//
// # Memory
//
// [Client.Export] makes a [Segment], memory that its owner uses as a byte slice.
// [Client.Import] returns an [Import], which gets from it, puts to it and
// changes its words atomically while the owner runs no code. On the owner's host
// [Import.Map] gives the very same memory. A [Window] pipelines puts,
// [Import.Signal] wakes the owner, and [Segment.Republish] takes rights away.
//
// # Messages
//
// [Client.Listen] makes an [Endpoint], and [Client.Dial] a [Channel] to one. A
// channel delivers each [Message] once, whole and in order. There are three ways
// to take one: a [Handler] for its type, a [Match] in the endpoint's mailbox, or
// as the reply to a [Channel.Call]. [Channel.Request] sends an active message,
// whose reply runs a handler too. [PutBody] and [BodyOf] carry typed numbers.
//
// # Byte streams
//
// [Client.ListenCircuit] returns a [net.Listener], and [Client.DialCircuit] a
// [Circuit], which is a [net.Conn]. A gRPC or HTTP service needs no other change.
//
// # Many processes
//
// [Client.Join] makes a process one of a [Group], whose members have ranks, know
// each other's endpoints and segments, and meet at a [Group.Barrier].
// [Client.Nodes] lists the nodes that a [Selector] picks, and [Client.Cast] sends
// a message to each.
//
// # Conventions
//
// Options may be nil, and a field that is left zero has its default. Handles come
// only from the calls that return them: their zero values are of no use.
// [Client.Close] closes all of a client's.
//
// Everything is safe for concurrent use but [Sender], [Receiver], [Window],
// [Transfer], [Request] and a [Message]. A call that can wait takes a context,
// except where a standard interface has none. The context bounds that call alone,
// not the handle that it returns.
//
// Later releases only add to this package. Any struct but [Match] and [Span] may
// gain fields, so its literals must name theirs.
//
// # Failure
//
// Failures are an [*Error], whose cause [errors.Is] tells, and which says whether
// the operation may have happened. [Client.Limits] says how much may be asked for.
//
// A client, its names and its segments outlast a restart of the agent. A handle
// ends with its owner, or with the session between the two nodes, and then stays
// dead: open a new one, or have a [Reconnecting] do so.
package weft
