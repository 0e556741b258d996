// Package deploytest checks the metrics manual, the alert rules and the dashboard
// against the metrics that weir really has. It holds only tests.
package deploytest
