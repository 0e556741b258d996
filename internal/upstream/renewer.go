package upstream

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"
)

// A renewer is the go-redis hook that has an endpoint's account renewed when its login is rejected.
type renewer struct{ endpoint }

func (renewer) DialHook(next redis.DialHook) redis.DialHook { return next }

func (r renewer) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		// go-redis sends its handshake through the hooks too, within the command that needs the connection.
		if name := cmd.Name(); name == "auth" || name == "hello" && len(cmd.Args()) > 1 {
			return next(ctx, cmd)
		}
		return r.run(ctx, func() error { return next(ctx, cmd) })
	}
}

func (r renewer) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		return r.run(ctx, func() error { return next(ctx, cmds) })
	}
}

// run tries again after WRONGPASS, if there is a new login. Only a handshake gets that reply, so nothing is sent twice.
func (r renewer) run(ctx context.Context, send func() error) error {
	used := r.account.current.Load()
	err := send()
	if !isRejection(err) {
		return err
	}
	renewed := r.account.renew(ctx, r.endpoint, used)
	if reply, _ := refusal(err); renewed && strings.HasPrefix(reply, "WRONGPASS") {
		return send()
	}
	return err
}

func isRejection(err error) bool {
	reply, _ := refusal(err)
	return isLoginFailure(reply)
}
