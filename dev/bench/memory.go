package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/tidwall/redcon"
)

// An ordeal is traffic that would fill the memory of a proxy that buffers.
type ordeal struct {
	name string
	run  func(*lab, target) error
}

var ordeals = []ordeal{
	{"Memory: 300 MB through `redis-cli --pipe`", (*lab).pipe},
	{"Memory: a 100 MB value in each direction", (*lab).hugeValue},
	{"Memory: 2,000,000 XADDs before any read", (*lab).writeFirst},
	{"Memory: 500 GETs of 1 MB, unread", (*lab).unreadReplies},
}

const idleName = "Memory: idle clients"

func (l *lab) measureMemory(builds []build, wanted *regexp.Regexp) error {
	chosen := slices.DeleteFunc(slices.Clone(ordeals), func(o ordeal) bool { return !wanted.MatchString(o.name) })
	if len(chosen) == 0 && !wanted.MatchString(idleName) {
		return nil
	}
	fmt.Println("| Load | Build | Resident memory |\n|---|---|--:|")
	defer fmt.Println()
	for _, o := range chosen {
		for _, b := range builds {
			t, err := l.startWeir(b, "", true, 1)
			if err == nil {
				err = o.run(l, t)
			}
			peak, peakErr := peakMegabytes(t.pid)
			if err := errors.Join(err, peakErr, l.client.FlushAll(l.ctx).Err()); err != nil {
				return fmt.Errorf("%s through %s: %w", o.name, b.name, err)
			}
			fmt.Printf("| %s | %s | %.0f MB at the peak |\n", o.name, b.name, peak)
		}
	}
	if wanted.MatchString(idleName) {
		for _, b := range builds {
			if err := l.idleClients(b); err != nil {
				return fmt.Errorf("%s through %s: %w", idleName, b.name, err)
			}
		}
	}
	return nil
}

func encode(args ...string) []byte {
	command := redcon.AppendArray(nil, len(args))
	for _, arg := range args {
		command = redcon.AppendBulkString(command, arg)
	}
	return command
}

var smallXAdd = encode("XADD", stream, "*", "f", smallValue)

func (l *lab) pipe(t target) error {
	cmd, err := l.tool("cli", t, "--pipe")
	if err != nil {
		return err
	}
	cmd.Stdin = bytes.NewReader(bytes.Repeat(smallXAdd, 300e6/len(smallXAdd)))
	return cmd.Run()
}

func (l *lab) hugeValue(t target) error {
	const size = 100 << 20
	return exchange(t, slices.Concat(encode("XADD", stream, "*", "f", strings.Repeat("v", size)), encode("XRANGE", stream, "-", "+")), size, nil)
}

func (l *lab) writeFirst(t target) error {
	const n = 2_000_000
	return exchange(t, bytes.Repeat(smallXAdd, n), n*int64(len("$15\r\n1700000000000-0\r\n")), nil)
}

func (l *lab) unreadReplies(t target) error {
	const n, size = 500, 1 << 20
	requests := slices.Concat(encode("SET", "key", strings.Repeat("v", size)), bytes.Repeat(encode("GET", "key"), n), encode("LPUSH", "done", "1"))
	return exchange(t, requests, n*size, func() error { return l.client.BLPop(l.ctx, time.Minute, "done").Err() })
}

// exchange writes all the requests, calls pause if there is one, and only then
// reads the replies, which must come to atLeast bytes.
func exchange(t target, requests []byte, atLeast int64, pause func() error) error {
	conn, err := net.Dial("tcp", t.addr)
	if err != nil {
		return err
	}
	defer conn.Close()
	conn.SetDeadline(time.Now().Add(2 * time.Minute))
	if _, err = conn.Write(append(requests, encode("QUIT")...)); err == nil && pause != nil {
		err = pause()
	}
	if err != nil {
		return err
	}
	n, err := io.Copy(io.Discard, conn)
	if err == nil && n < atLeast {
		err = fmt.Errorf("only %d bytes of replies came", n)
	}
	return err
}

// idleClients opens 10,000 connections, or as many as weir has descriptors for,
// and leaves each idle after two XADDs.
func (l *lab) idleClients(b build) error {
	const reserved = 50
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return err
	}
	clients := min(10_000, (limit.Max-reserved)/2)
	defer l.closeFrom(len(l.cleanups)) // Redis has no room for a second weir's clients beside these
	t, err := l.startWeir(b, "", true, 1)
	if err != nil {
		return err
	}
	before, err := kilobytes(t.pid, "VmRSS")
	if err != nil {
		return err
	}
	for range clients {
		conn, err := net.Dial("tcp", t.addr)
		if err != nil {
			return err
		}
		defer conn.Close()
		if err := errors.Join(addOne(conn), addOne(conn)); err != nil {
			return err
		}
	}
	after, err := kilobytes(t.pid, "VmRSS")
	fmt.Printf("| %s, %d of them | %s | %.1f KB each |\n", idleName, clients, b.name, (after-before)*1.024/float64(clients))
	return err
}

func addOne(conn net.Conn) error {
	conn.SetDeadline(time.Now().Add(time.Minute))
	if _, err := conn.Write(smallXAdd); err != nil {
		return err
	}
	replies := bufio.NewReaderSize(conn, 64)
	header, err := replies.ReadString('\n')
	if err == nil && header[0] != '$' {
		return fmt.Errorf("XADD got %q", header)
	}
	if err == nil {
		_, err = replies.ReadString('\n')
	}
	return err
}
