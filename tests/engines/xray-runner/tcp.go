package main

import (
	"context"
	"io"
	"net"
	"net/url"
	"time"
)

// How long a peer that has begun to answer may pause.
const silence = time.Second

type tcpTransport struct {
	target string
	shared map[text]net.Conn
}

// The target is host:port, or a URL that names both.
func newTCP(target string) *tcpTransport {
	if parsed, err := url.Parse(target); err == nil && parsed.Host != "" {
		target = parsed.Host
	}
	return &tcpTransport{target, map[text]net.Conn{}}
}

func (t *tcpTransport) input() *object {
	return &object{kind: tTCPRequest, fields: fields{"raw": []byte{}}}
}

func (t *tcpTransport) close() {
	for _, connection := range t.shared {
		connection.Close()
	}
}

func (t *tcpTransport) exchange(r request, render func(text) string, timeout time.Duration) (_, _ *object, err error) {
	connection := t.shared[r.ConnectionID]
	if connection == nil {
		if connection, err = dialLoopback(context.Background(), "tcp", t.target); err != nil {
			return nil, nil, err
		}
		if r.ConnectionID == "" {
			defer connection.Close()
		} else {
			t.shared[r.ConnectionID] = connection
		}
	}
	content := []byte(render(*r.Content))
	connection.SetDeadline(time.Now().Add(timeout))
	if _, err = connection.Write(content); err != nil {
		return nil, nil, err
	}
	received, err := readUntilSilent(connection)
	ends := fields{"source": addressObject(connection.LocalAddr()), "destination": addressObject(connection.RemoteAddr())}
	return &object{kind: tTCPRequest, fields: fields{"raw": content}},
		&object{kind: tTCPResponse, fields: fields{"raw": received, "conn": &object{kind: tConnection, fields: ends}}}, err
}

func readUntilSilent(connection net.Conn) (received []byte, err error) {
	buffer := make([]byte, 64<<10)
	for err == nil && len(received) < maxBody {
		var count int
		count, err = connection.Read(buffer)
		received = append(received, buffer[:count]...)
		connection.SetDeadline(time.Now().Add(silence))
	}
	if failure, isNet := err.(net.Error); len(received) > 0 || err == io.EOF || isNet && failure.Timeout() {
		return received, nil
	}
	return nil, err
}

func addressObject(address net.Addr) *object {
	_, port, _ := net.SplitHostPort(address.String())
	return &object{tAddress, fields{"transport": "tcp", "addr": address.String(), "port": port}, address.String()}
}
