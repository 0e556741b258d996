package main

import (
	"context"
	"fmt"
	"io"
	"os/exec"
	"reflect"
	"strings"
)

const restored = "recovered:" + orders

// restore gets the dead consumer's orders back from the archive, and fails unless they are as they were.
func restore(ctx context.Context, out io.Writer, w *runningWeir, o outcome) error {
	// Billing has not read the later orders either, so --group alone would bring those too.
	args := []string{"archive", "restore", orders, "--group", billing, "--to", o.lastTaken, "--into", restored}
	said, err := exec.CommandContext(ctx, w.binary, append(args, "--config", w.ConfigPath)...).CombinedOutput()
	if err != nil {
		return fmt.Errorf("weir archive restore: %w\n%s", err, said)
	}
	fmt.Fprintf(out, "\n    $ weir %s\n    %s\n", strings.Join(args, " "), said)

	client := connect(w.addr, "billing-rescue")
	defer client.Close()
	back, err := entries(ctx, client, restored)
	if err != nil {
		return err
	}
	if !reflect.DeepEqual(back, o.taken) {
		return fmt.Errorf("the %d orders in %s differ from the %d that were lost", len(back), restored, len(o.taken))
	}
	fmt.Fprintf(out, "All %d orders that the dead consumer took are back: the same IDs and fields, byte for byte.\n", len(back))
	return nil
}
