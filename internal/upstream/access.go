package upstream

import (
	"bufio"
	"context"
	"errors"
	"io"
	"regexp"
	"strings"
)

// access is how a server treats a connection that has not logged in, as a client's has not.
type access struct {
	open        bool   // it serves commands
	named       bool   // it took the certificate for a login
	certificate string // the one that named was checked for
}

var errFull = errors.New("ERR max number of clients reached")

// checkAccess connects as a client would. It does without go-redis, whose handshake swallows
// the one line that a server says before it turns a connection away. A server that is too
// busy to say whom a certificate logs in as is taken to be as it was at the last check.
//
// It sends PING without logging in, so a server with a password counts a NOAUTH error each time.
func (e endpoint) checkAccess(ctx context.Context, last access) (access, error) {
	conn, certificate, err := e.dial(ctx)
	if err != nil {
		return access{}, err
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
		return access{}, err
	case strings.HasPrefix(pong, "-"+errFull.Error()):
		return access{}, errFull
	case strings.HasPrefix(pong, "-DENIED"):
		return access{}, errors.New("DENIED: Redis is in protected mode; give it a password, or connect over loopback")
	case strings.HasPrefix(pong, "-NOAUTH"):
		return access{certificate: certificate}, nil
	case pong != "+PONG" && !strings.HasPrefix(pong, "-"):
		return access{}, errors.New("what answers there is not Redis")
	case certificate == "":
		return access{open: true}, nil
	}

	whoami, err := ask("*2\r\n$3\r\nACL\r\n$6\r\nWHOAMI\r\n")
	if err != nil {
		return access{}, err
	}
	user, known := loggedInUser(whoami)
	switch {
	case known:
		return access{open: true, named: user != "default", certificate: certificate}, nil
	case last.certificate == certificate:
		return last, nil
	default:
		return access{open: true}, nil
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
