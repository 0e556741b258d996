// Package compattest checks that what each release offered still works. It has only tests, and they use weir
// from outside: its binary, its ports and its exported packages.
//
// A release is a commit that has a folder in testdata. The tests pass additions, and fail on a removal, a rename or
// a change of type, naming what is gone. Fix the code then: a release's folder does not change. It holds:
//
//	config/         configuration files, which are only loaded, with their variables in env
//	config.txt      the values and the rules' hash of each
//	commands.txtar  a script that runs every command and flag against a server, with the exit statuses
//	metrics.txt     names, types, labels, buckets, and fixed label values such as actions and reasons
//	routes.txt      routes, with their statuses, media types and need for a login
//	status.txt      JSON fields with their types, and fixed words such as levels and causes
//	explain.txt     the same
//	plan-sweep.txt  the same
//	names.txt       the exported names of config, proxy, resp and rules: signatures, fields, methods and constant values
//
// Not held are the wording of messages, warnings, logs and tables; the go_* and process_* metrics; the page's
// scripts and styles; and which internal type a field of proxy.Options has.
//
// # Adding a release
//
// In a checkout of it:
//
//  1. Make testdata/NAME, with a commands.txtar and a config/ for what is new since the last release.
//  2. Extend the scenarios and routes until each new series, field and route appears. What does not appear is not held.
//  3. On each server that CI uses, run go test ./internal/compattest -freeze NAME. Each run adds what it sees to the lists.
//  4. Read the lists, name in excuseOtherServers any line that only some servers bring out, and commit the folder.
package compattest
