// Package controller runs a fabric's controller: it admits agents, grants
// session epochs, keeps the directory and the event history in etcd, and serves
// the operator API. It is not API; the services in proto/weft/v1 are.
package controller
