package web

import (
	"net"
	"time"
)

// writeTimeout is how long a client may leave an answer unread.
const writeTimeout = 30 * time.Second

// impatientListener bounds each write. The server's WriteTimeout would bound a
// whole answer, and a watch has no end.
type impatientListener struct{ net.Listener }

func (l impatientListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return impatientConn{conn}, nil
}

type impatientConn struct{ net.Conn }

func (c impatientConn) Write(p []byte) (int, error) {
	if err := c.SetWriteDeadline(time.Now().Add(writeTimeout)); err != nil {
		return 0, err
	}
	return c.Conn.Write(p)
}
