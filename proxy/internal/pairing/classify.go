package pairing

import (
	"bytes"
	"slices"

	"weir/resp"
)

var kindsByName = map[string]Kind{
	"xadd": XAdd, "xautoclaim": XAutoClaim, "xclaim": xclaim, "xreadgroup": XReadGroup,
	"xack": Removal, "xdel": Removal, "xackdel": Removal, "xlen": XLen, "xread": xread,
	"blpop": pop, "brpop": pop, "blmpop": pop, "blmove": pop, "brpoplpush": pop, "bzpopmin": pop, "bzpopmax": pop, "bzmpop": pop,
	"wait": Wait, "waitaof": Wait, "quit": Quit,
	"auth": auth, "hello": hello, "reset": Reset, "select": Select,
	"multi": Multi, "exec": Exec, "discard": Discard, "watch": Watch, "unwatch": Unwatch,
	"asking": asking, "readonly": readOnly, "monitor": monitor, "sync": syncData, "psync": syncData,
	"subscribe": subscribe, "psubscribe": psubscribe, "ssubscribe": ssubscribe,
	"unsubscribe": unsubscribe, "punsubscribe": punsubscribe, "sunsubscribe": sunsubscribe,

	// Their arguments decide; see Classify.
	"client": customize, "cluster": ClusterNodes, "replconf": Unpairable,
}

// KindOf returns the kind that a command has by its name alone, given in lower case.
func KindOf(name []byte) Kind { return kindsByName[string(name)] }

// Classify refines the kind that a command has by its name, and collects its detail.
func Classify(byName Kind, r *resp.Request) (Kind, *Detail) {
	args, whole := r.Args[1:], len(r.Args) == r.Argc
	switch {
	case byName.isPubSub():
		return byName, &Detail{frames: r.Argc - 1}
	case !whole && (byName == auth || byName == hello || byName == Select):
		return Unpairable, nil
	}
	switch byName {
	case auth, Select:
		return byName, &Detail{Args: toStrings(args...)}
	case hello:
		return hello, &Detail{Args: helloArgs(args)}
	case XAutoClaim, xclaim:
		return classifyClaim(byName, args)
	case XReadGroup:
		return classifyReadGroup(args, r.Argc-1)
	case customize:
		return classifyClient(args)
	case ClusterNodes:
		return classifyCluster(args), nil
	case Unpairable:
		return classifyReplConf(args), nil
	}
	return byName, nil
}

func helloArgs(args [][]byte) []string {
	found := []string{""}
	for i := 1; i+1 < len(args); i += 2 {
		switch {
		case IsWord(args[i], "setname"):
			found[0] = string(args[i+1])
		case IsWord(args[i], "auth") && i+2 < len(args):
			found = append(found[:1], string(args[i+1]), string(args[i+2]))
			i++
		}
	}
	return found
}

func classifyClient(args [][]byte) (Kind, *Detail) {
	switch {
	case len(args) == 0, IsWord(args[0], "setinfo", "getname", "id", "info", "list", "kill", "unblock", "pause", "unpause", "help"):
		return Plain, nil
	case IsWord(args[0], "maint_notifications") && (len(args) == 1 || IsWord(args[1], "off")):
		return Plain, nil
	case IsWord(args[0], "maint_notifications"):
		return AskNotifications, nil
	case len(args) != 2:
	case IsWord(args[0], "setname"):
		return setName, &Detail{Args: toStrings(args[1])}
	case !IsWord(args[0], "reply"):
	case IsWord(args[1], "on"):
		return ReplyOn, nil
	case IsWord(args[1], "off"):
		return ReplyOff, nil
	case IsWord(args[1], "skip"):
		return ReplySkip, nil
	}
	return customize, nil
}

func classifyCluster(args [][]byte) Kind {
	switch {
	case len(args) == 0:
	case IsWord(args[0], "slots"):
		return ClusterSlots
	case IsWord(args[0], "shards"):
		return ClusterShards
	case IsWord(args[0], "nodes", "replicas", "slaves"):
		return ClusterNodes
	case IsWord(args[0], "syncslots"):
		return SyncSlots
	}
	return Plain
}

// classifyReplConf finds the forms that have no reply, unless they are refused.
func classifyReplConf(args [][]byte) Kind {
	for i := 0; i < len(args); i += 2 {
		if IsWord(args[i], "ack", "getack") {
			return Unpairable
		}
	}
	return Plain
}

// IsWord reports whether token is one of the ASCII words. It compares as Redis does: up to the
// first NUL, and folding ASCII only, since any other letter would make the lengths differ.
func IsWord(token []byte, words ...string) bool {
	token, _, _ = bytes.Cut(token, []byte{0})
	return slices.ContainsFunc(words, func(word string) bool { return len(token) == len(word) && bytes.EqualFold(token, []byte(word)) })
}

func toStrings(args ...[]byte) []string {
	list := make([]string, len(args))
	for i, arg := range args {
		list[i] = string(arg)
	}
	return list
}
