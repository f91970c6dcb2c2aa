// Package weft shares memory and passes messages between processes, on one host
// or across a cluster, with the same calls for both. A program needs nothing but
// the Unix socket of its host's agent; "weft dev" starts a fabric to try it on.
//
// [Attach] returns a [Client]. Everything else has a name, written "node/name",
// or just "name" to have the node looked up.
//
// # Memory
//
// [Client.Export] makes a [Segment], memory that its owner uses as a byte slice.
// [Client.Import] returns an [Import], which gets from it, puts to it and
// changes its words atomically while the owner runs no code. On the owner's host
// [Import.Map] gives the very same memory. A [Rule] says who may.
//
// # Messages
//
// [Client.Listen] makes an [Endpoint], and [Client.Dial] a [Channel] to one. A
// channel delivers each [Message] once, whole and in order. There are three ways
// to take one: a [Handler] for its type, a [Match] in the endpoint's mailbox, or
// as the reply to a [Channel.Call].
//
// # Concurrency and failure
//
// Everything is safe for concurrent use but [Sender], [Receiver], [Window],
// [Transfer], [Request] and a [Message]. A call that can wait takes a context.
// Failures are an [*Error], whose cause [errors.Is] tells. A handle to another
// host belongs to one session between the two nodes, and stays dead when that
// ends: open a new one.
package weft
