package main

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
	"sync"
	"time"
)

// Every connection is made here. No name is ever resolved, so not even a DNS query leaves the machine.
func dialLoopback(ctx context.Context, _, address string) (net.Conn, error) {
	parsed, err := netip.ParseAddrPort(address)
	if err != nil || !parsed.Addr().IsLoopback() {
		return nil, fmt.Errorf("refused: %s is not a loopback address", address)
	}
	return new(net.Dialer).DialContext(ctx, "tcp", parsed.String())
}

// A callbacks notes the Host of each request to its loopback port, which stands for any kind of contact.
type callbacks struct {
	port      int
	contacted sync.Map
}

func listenForCallbacks() (*callbacks, error) {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	listener := &callbacks{port: socket.Addr().(*net.TCPAddr).Port}
	go http.Serve(socket, listener)
	return listener, nil
}

func (c *callbacks) ServeHTTP(_ http.ResponseWriter, r *http.Request) {
	c.contacted.Store(strings.ToLower(r.Host), true)
}

func (c *callbacks) wait(host string, patience time.Duration) bool {
	for deadline := time.Now().Add(patience); ; time.Sleep(10 * time.Millisecond) {
		if _, contacted := c.contacted.Load(host); contacted || time.Now().After(deadline) {
			return contacted
		}
	}
}

// A script's second address is `2.` and the job's host, and so on.
func reverseObject(host string, count int) *object {
	if count > 1 {
		host = fmt.Sprint(count, ".", host)
	}
	return &object{tReverse, fields{
		"url": urlObject(&url.URL{Scheme: "http", Host: host}), "domain": host,
		"ip": "127.0.0.1", "is_domain_name_server": true,
	}, host}
}
