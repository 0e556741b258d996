// Package compattest checks that what each release offered still works. It has only tests, and they use weir
// from outside: its binary, its ports and its exported packages. docs/development.md says how to add a release.
package compattest
