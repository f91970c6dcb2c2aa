package agent

import (
	"fmt"
	"net"
)

// listen opens the link listener, and returns the addresses that lead to it.
func listen(address string, advertise []string) (*net.TCPListener, []string, error) {
	resolved, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, nil, fmt.Errorf("the link address %q is not a host:port: %w", address, err)
	}
	listener, err := net.ListenTCP("tcp", resolved)
	if err != nil {
		return nil, nil, fmt.Errorf("listen for links (choose another address with --listen): %w", err)
	}
	bound := listener.Addr().(*net.TCPAddr)
	if len(advertise) == 0 {
		advertise = hostsOf(bound.IP)
	}
	var addresses []string
	for _, entry := range advertise {
		if _, _, err := net.SplitHostPort(entry); err != nil {
			entry = net.JoinHostPort(entry, fmt.Sprint(bound.Port))
		}
		addresses = append(addresses, entry)
	}
	return listener, addresses, nil
}

// hostsOf returns the addresses that a listener bound to ip has.
func hostsOf(ip net.IP) []string {
	if !ip.IsUnspecified() {
		return []string{ip.String()}
	}
	const most = 16
	var hosts []string
	interfaces, _ := net.InterfaceAddrs() // with none, loopback is all there is
	for _, address := range interfaces {
		if network, ok := address.(*net.IPNet); ok && network.IP.IsGlobalUnicast() && len(hosts) < most {
			hosts = append(hosts, network.IP.String())
		}
	}
	if len(hosts) == 0 {
		return []string{"localhost"}
	}
	return hosts
}
