package proxy

import (
	"bytes"

	"weir/resp"
)

var kindsByName = map[string]kind{
	"xadd": xadd, "xautoclaim": xautoclaim, "xclaim": xclaim, "xreadgroup": xreadgroup,
	"wait": wait, "waitaof": wait, "quit": quit,
	"auth": auth, "hello": hello, "reset": reset, "select": selectDB,
	"multi": multi, "exec": exec, "discard": discard, "watch": watch, "unwatch": unwatch,
	"asking": asking, "monitor": monitor, "sync": syncData, "psync": syncData,
	"subscribe": subscribe, "psubscribe": psubscribe, "ssubscribe": ssubscribe,
	"unsubscribe": unsubscribe, "punsubscribe": punsubscribe, "sunsubscribe": sunsubscribe,

	// Their arguments decide; see classify.
	"client": customize, "cluster": clusterNodes, "replconf": unpairable,
}

// classify refines the kind that a command has by its name, and collects its detail.
func classify(byName kind, r *resp.Request) (kind, *detail) {
	args, whole := r.Args[1:], len(r.Args) == r.Argc
	switch {
	case byName.isPubSub():
		return byName, &detail{frames: r.Argc - 1}
	case !whole && (byName == auth || byName == hello || byName == selectDB):
		return unpairable, nil
	}
	switch byName {
	case auth, selectDB:
		return byName, &detail{args: toStrings(args...)}
	case hello:
		return hello, &detail{args: helloArgs(args)}
	case xautoclaim, xclaim:
		if len(args) < 3 {
			return plain, nil
		}
		return byName, &detail{args: toStrings(args[1], args[2], args[0])}
	case xreadgroup:
		return classifyReadGroup(args, r.Argc-1)
	case customize:
		return classifyClient(args)
	case clusterNodes:
		return classifyCluster(args), nil
	case unpairable:
		return classifyReplConf(args), nil
	}
	return byName, nil
}

func helloArgs(args [][]byte) []string {
	found := []string{""}
	for i := 1; i+1 < len(args); i += 2 {
		switch {
		case isWord(args[i], "setname"):
			found[0] = string(args[i+1])
		case isWord(args[i], "auth") && i+2 < len(args):
			found = append(found[:1], string(args[i+1]), string(args[i+2]))
			i++
		}
	}
	return found
}

// classifyReadGroup picks out the reads of a consumer's history: only those can
// return an entry without a body.
func classifyReadGroup(args [][]byte, argc int) (kind, *detail) {
	var group, consumer []byte
	i := 0
	for ; i < len(args) && !isWord(args[i], "streams"); i++ {
		if isWord(args[i], "group") && i+2 < len(args) {
			group, consumer = args[i+1], args[i+2]
			i += 2
		}
	}
	if len(args) < argc || i == len(args) {
		return plain, nil
	}
	streams := args[i+1:]
	for _, id := range streams[len(streams)/2:] {
		if string(id) != ">" {
			return xreadgroup, &detail{args: append(toStrings(group, consumer), toStrings(streams[:len(streams)/2]...)...)}
		}
	}
	return plain, nil
}

func classifyClient(args [][]byte) (kind, *detail) {
	if len(args) == 0 {
		return plain, nil
	}
	if len(args) == 2 && isWord(args[0], "setname") {
		return setName, &detail{args: toStrings(args[1])}
	}
	if len(args) == 2 && isWord(args[0], "reply") {
		switch {
		case isWord(args[1], "on"):
			return replyOn, nil
		case isWord(args[1], "off"):
			return replyOff, nil
		case isWord(args[1], "skip"):
			return replySkip, nil
		}
	}
	if isWord(args[0], "maint_notifications") {
		if len(args) == 1 || isWord(args[1], "off") {
			return plain, nil
		}
		return askNotifications, nil
	}
	for _, harmless := range [...]string{"setinfo", "getname", "id", "info", "list", "kill", "unblock", "pause", "unpause", "help"} {
		if isWord(args[0], harmless) {
			return plain, nil
		}
	}
	return customize, nil
}

func classifyCluster(args [][]byte) kind {
	switch {
	case len(args) == 0:
		return plain
	case isWord(args[0], "slots"):
		return clusterSlots
	case isWord(args[0], "shards"):
		return clusterShards
	case isWord(args[0], "nodes"), isWord(args[0], "replicas"), isWord(args[0], "slaves"):
		return clusterNodes
	case isWord(args[0], "syncslots"):
		return syncSlots
	}
	return plain
}

// classifyReplConf finds the forms that have no reply, unless they are refused.
func classifyReplConf(args [][]byte) kind {
	for i := 0; i < len(args); i += 2 {
		if isWord(args[i], "ack") || isWord(args[i], "getack") {
			return unpairable
		}
	}
	return plain
}

// isWord compares as Redis does: up to the first NUL, folding ASCII only. word is in lower case.
func isWord(token []byte, word string) bool {
	token, _, _ = bytes.Cut(token, []byte{0})
	if len(token) != len(word) {
		return false
	}
	for i, c := range token {
		if lower(c) != word[i] {
			return false
		}
	}
	return true
}

func lower(c byte) byte {
	if c-'A' <= 'Z'-'A' {
		return c + ('a' - 'A')
	}
	return c
}

func toStrings(args ...[]byte) []string {
	list := make([]string, len(args))
	for i, arg := range args {
		list[i] = string(arg)
	}
	return list
}
