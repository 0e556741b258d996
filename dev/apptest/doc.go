// Package apptest runs applications written with other languages' Redis clients through a real weir.
// They are in testdata, and the tests need the build tag apps: run them with `make apps`.
package apptest
