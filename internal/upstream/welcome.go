package upstream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
)

// A welcome is how a server treats a connection that has not logged in, as a client's has not.
type welcome struct {
	open        bool   // it serves commands
	named       bool   // it took the certificate for a login
	certificate string // the one that named was checked for
}

var errFull = errors.New("ERR max number of clients reached")

// visit connects as a client would. It does without go-redis, whose handshake swallows
// the one line that a server says before it turns a connection away. A server that is too
// busy to say whom a certificate logs in as is taken to be as it was at the last visit.
func (e endpoint) visit(ctx context.Context, last welcome) (welcome, error) {
	conn, certificate, err := e.dial(ctx)
	if err != nil {
		return welcome{}, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	replies := bufio.NewReader(conn)
	ask := func(request string) (string, error) {
		_, _ = io.WriteString(conn, request) // the read reports a failure, and may get the reason
		line, err := replies.ReadSlice('\n')
		if err == nil && line[0] == '$' {
			line, err = replies.ReadSlice('\n')
		}
		if err != nil && ctx.Err() != nil {
			err = errSilent
		}
		return strings.TrimSpace(string(line)), err
	}

	pong, err := ask("*1\r\n$4\r\nPING\r\n")
	switch {
	case err != nil:
		return welcome{}, err
	case strings.HasPrefix(pong, "-"+errFull.Error()):
		return welcome{}, errFull
	case strings.HasPrefix(pong, "-DENIED"):
		return welcome{}, errors.New("DENIED: Redis is in protected mode; give it a password, or connect over loopback")
	case strings.HasPrefix(pong, "-NOAUTH"):
		return welcome{certificate: certificate}, nil
	case pong != "+PONG" && !strings.HasPrefix(pong, "-"):
		return welcome{}, errors.New("what answers there is not Redis")
	case certificate == "":
		return welcome{open: true}, nil
	}

	whoami, err := ask("*2\r\n$3\r\nACL\r\n$6\r\nWHOAMI\r\n")
	if err != nil {
		return welcome{}, err
	}
	user, known := loggedInUser(whoami)
	switch {
	case known:
		return welcome{open: true, named: user != "default", certificate: certificate}, nil
	case last.certificate == certificate:
		return last, nil
	default:
		return welcome{open: true}, nil
	}
}

var deniedUser = regexp.MustCompile(`^-NOPERM User (\S+) has no permissions`)

// loggedInUser reads the reply to ACL WHOAMI. Every server that can log in by certificate names
// the user when it denies the command; older ones do not.
func loggedInUser(reply string) (user string, known bool) {
	if match := deniedUser.FindStringSubmatch(reply); match != nil {
		return match[1], true
	}
	switch {
	case strings.HasPrefix(reply, "-NOPERM"), strings.HasPrefix(reply, "-ERR unknown"):
		return "default", true
	case strings.HasPrefix(reply, "-"): // such as BUSY
		return "", false
	default:
		return reply, true
	}
}
