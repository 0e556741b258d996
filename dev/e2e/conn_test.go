package e2e

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/tidwall/redcon"
)

const patience = 30 * time.Second

// A conn is a client that never retries and shows replies byte for byte.
type conn struct {
	net.Conn
	replies *bufio.Reader
}

func newConn(c net.Conn) *conn { return &conn{c, bufio.NewReader(c)} }

func tryDial(addr string) (*conn, error) {
	network := "tcp"
	if path, ok := strings.CutPrefix(addr, "unix:"); ok {
		network, addr = "unix", path
	}
	c, err := net.DialTimeout(network, addr, patience)
	if err != nil {
		return nil, err
	}
	return newConn(c), nil
}

func dial(t *testing.T, addr string) *conn {
	t.Helper()
	c, err := tryDial(addr)
	must(t, err)
	t.Cleanup(func() { c.Close() })
	return c
}

// once runs one command on a connection of its own. A failure is an empty reply.
func once(addr, command string) string {
	c, err := tryDial(addr)
	if err != nil {
		return ""
	}
	defer c.Close()
	reply, _ := c.try(command)
	return reply
}

// send writes commands, whose words are separated by spaces, as one pipeline.
func (c *conn) send(commands ...string) error {
	var pipeline []byte
	for _, command := range commands {
		words := strings.Fields(command)
		pipeline = redcon.AppendArray(pipeline, len(words))
		for _, word := range words {
			pipeline = redcon.AppendBulkString(pipeline, word)
		}
	}
	c.SetDeadline(time.Now().Add(patience))
	_, err := c.Write(pipeline)
	return err
}

// receive returns the bytes of one reply.
func (c *conn) receive() (string, error) {
	reply, err := c.replies.ReadString('\n')
	if err != nil {
		return "", err
	}
	size, _ := strconv.Atoi(strings.TrimSpace(reply[1:]))
	switch reply[0] {
	case '$', '=':
		if size >= 0 {
			body := make([]byte, size+2)
			if _, err := io.ReadFull(c.replies, body); err != nil {
				return "", err
			}
			reply += string(body)
		}
	case '%':
		size *= 2
		fallthrough
	case '*', '~', '>':
		for range size {
			element, err := c.receive()
			if err != nil {
				return "", err
			}
			reply += element
		}
	}
	return reply, nil
}

func (c *conn) try(command string) (string, error) {
	if err := c.send(command); err != nil {
		return "", err
	}
	return c.receive()
}

// want runs a command, checks how its reply begins, and returns the reply.
func (c *conn) want(t *testing.T, command, prefix string) string {
	t.Helper()
	reply, err := c.try(command)
	if err != nil || !strings.HasPrefix(reply, prefix) {
		t.Fatalf("%s = %q, %v; want %q", command, reply, err, prefix)
	}
	return reply
}

// wantCapped overfills a stream, and checks that cappedRule held.
func (c *conn) wantCapped(t *testing.T, key string) {
	t.Helper()
	for range 2 * limit {
		c.want(t, "XADD "+key+" * f v", "$")
	}
	c.want(t, "XLEN "+key, integer(limit))
}

// wantClosed checks that weir closes the connection with nothing more to say.
func (c *conn) wantClosed(t *testing.T) {
	t.Helper()
	c.SetDeadline(time.Now().Add(patience))
	if rest, err := io.ReadAll(c.replies); len(rest) > 0 || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %q, %v; want a closed connection", rest, err)
	}
}

func integer(n int) string { return fmt.Sprintf(":%d\r\n", n) }

// bulk returns the text of a bulk string, or "" for any other reply.
func bulk(reply string) string {
	if !strings.HasPrefix(reply, "$") {
		return ""
	}
	_, text, _ := strings.Cut(reply, "\r\n")
	return strings.TrimSuffix(text, "\r\n")
}
