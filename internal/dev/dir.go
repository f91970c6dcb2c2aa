package dev

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// Controller is the controller's name where a Dir method takes a node's.
const Controller = "controller"

// Dir is the folder of a development fabric:
//
//	env                  shell exports for the other commands
//	lock                 held while "weft dev" runs
//	ca/                  the fabric's certificate authority
//	admin/               an operator's credentials
//	controller/address   host:port, while it runs
//	controller/, nK/     pid, log, credentials/, state/
//	nK/agent.sock
type Dir string

// NodeName returns the name of the k'th node, counting from 1.
func NodeName(k int) string { return "n" + strconv.Itoa(k) }

// Socket returns the path of a node's socket.
func (d Dir) Socket(node string) string { return d.path(node, "agent.sock") }

// Log returns the path of the log of a node or of the Controller.
func (d Dir) Log(name string) string { return d.path(name, "log") }

// Env returns the path of the shell exports.
func (d Dir) Env() string { return d.path("env") }

// AdminCredentials returns the folder of an operator's credentials.
func (d Dir) AdminCredentials() string { return d.path("admin") }

// Pid returns the present process id of a node's agent or of the Controller.
func (d Dir) Pid(name string) (int, error) {
	text, err := os.ReadFile(d.pidFile(name))
	if err != nil {
		return 0, err
	}
	pid, err := strconv.Atoi(strings.TrimSpace(string(text)))
	if err != nil || pid <= 0 {
		return 0, fmt.Errorf("%s holds no process id", d.pidFile(name))
	}
	return pid, nil
}

// ControllerAddress returns the running controller's host:port.
func (d Dir) ControllerAddress() (string, error) {
	text, err := os.ReadFile(d.addressFile())
	return strings.TrimSpace(string(text)), err
}

func (d Dir) pidFile(name string) string { return d.path(name, "pid") }

func (d Dir) addressFile() string { return d.path(Controller, "address") }

func (d Dir) path(parts ...string) string {
	return filepath.Join(string(d), filepath.Join(parts...))
}
