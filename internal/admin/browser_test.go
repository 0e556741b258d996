//go:build monitoring

package admin

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"testing"
	"time"

	"weir/internal/redistest"
)

// A browser is one tab of a headless Chromium, driven over its DevTools pipe.
type browser struct {
	t        *testing.T
	commands *os.File
	pipe     *os.File
	messages *bufio.Reader
	lastID   int
	session  string
	problems []string // uncaught exceptions, failed requests and policy violations
}

type object = map[string]any

func startBrowser(t *testing.T) *browser {
	t.Helper()
	args := []string{
		"--headless", "--remote-debugging-pipe", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync", "--hide-scrollbars",
		"--disable-background-networking", "--disable-component-update", "--user-data-dir=" + t.TempDir(),
	}
	if os.Geteuid() == 0 {
		args = append(args, "--no-sandbox") // Chromium refuses to run as root otherwise
	}
	cmd := exec.Command(findChromium(t), args...)
	theirIn, commands := pipe(t)
	messages, theirOut := pipe(t)
	cmd.ExtraFiles = []*os.File{theirIn, theirOut}
	cmd.Stderr = new(strings.Builder) // makes Wait wait for the child processes too, which write to the profile
	cmd.WaitDelay = 10 * time.Second
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	theirIn.Close()
	theirOut.Close()
	t.Cleanup(func() {
		commands.Close() // which tells it to exit
		if err := cmd.Wait(); err != nil {
			t.Logf("Chromium: %v\n%s", err, cmd.Stderr)
		}
	})

	b := &browser{t: t, commands: commands, pipe: messages, messages: bufio.NewReader(messages)}
	tab := decode[struct{ TargetID string }](t, b.do("Target.createTarget", object{"url": "about:blank"}))
	b.session = decode[struct{ SessionID string }](t, b.do("Target.attachToTarget", object{"targetId": tab.TargetID, "flatten": true})).SessionID
	b.do("Runtime.enable", object{})
	b.do("Log.enable", object{})
	return b
}

func findChromium(t *testing.T) string {
	t.Helper()
	for _, program := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if path, err := exec.LookPath(program); err == nil {
			return path
		}
	}
	t.Fatal("this test needs chromium on PATH")
	return ""
}

func pipe(t *testing.T) (r, w *os.File) {
	t.Helper()
	r, w, err := os.Pipe()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { r.Close(); w.Close() })
	return r, w
}

// do sends a DevTools command and returns its result as JSON.
func (b *browser) do(method string, params object) string {
	b.t.Helper()
	b.lastID++
	command, err := json.Marshal(object{"id": b.lastID, "sessionId": b.session, "method": method, "params": params})
	if err == nil {
		_, err = b.commands.Write(append(command, 0))
	}
	b.pipe.SetReadDeadline(time.Now().Add(time.Minute))
	for err == nil {
		var text string
		if text, err = b.messages.ReadString(0); err != nil {
			break
		}
		message := decode[struct {
			ID                    int
			Method                string
			Params, Result, Error json.RawMessage
		}](b.t, strings.TrimSuffix(text, "\x00"))
		switch {
		case message.Error != nil:
			b.t.Fatalf("%s: %s", method, message.Error)
		case message.ID == b.lastID:
			return string(message.Result)
		case message.Method == "Runtime.exceptionThrown", message.Method == "Log.entryAdded":
			b.problems = append(b.problems, string(message.Params))
		}
	}
	b.t.Fatalf("%s: %v", method, err)
	return ""
}

// open loads the status page and waits for its verdicts.
func (b *browser) open(url string) {
	b.t.Helper()
	b.do("Page.navigate", object{"url": url})
	b.await("#verdicts", "Does retention hold?")
}

// eval returns the value of a JavaScript expression as a string.
func (b *browser) eval(expression string) string {
	b.t.Helper()
	reply := decode[struct {
		Result           struct{ Value string }
		ExceptionDetails json.RawMessage
	}](b.t, b.do("Runtime.evaluate", object{"expression": "String(" + expression + ")"}))
	if reply.ExceptionDetails != nil {
		b.t.Fatalf("%s: %s", expression, reply.ExceptionDetails)
	}
	return reply.Result.Value
}

// await waits until the element that a selector finds holds the text.
func (b *browser) await(selector, text string) {
	b.t.Helper()
	got, found := "", false
	defer func() {
		if !found {
			b.t.Logf("%s holds %q; problems: %s", selector, got, b.problems)
		}
	}()
	redistest.Eventually(b.t, selector+" to hold "+text, func() bool {
		got = b.eval("document.querySelector(`" + selector + "`)?.textContent")
		found = strings.Contains(got, text)
		return found
	})
}

func (b *browser) click(selector string) {
	b.t.Helper()
	b.eval("document.querySelector(`" + selector + "`).click()")
}

func (b *browser) emulate(width int, colorScheme string) {
	b.t.Helper()
	b.do("Emulation.setDeviceMetricsOverride", object{"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false})
	b.do("Emulation.setEmulatedMedia", object{"features": []object{{"name": "prefers-color-scheme", "value": colorScheme}}})
}

// screenshot saves the whole page, which `go test -artifacts` keeps.
func (b *browser) screenshot(file string) {
	b.t.Helper()
	size := decode[struct{ CSSContentSize object }](b.t, b.do("Page.getLayoutMetrics", object{})).CSSContentSize
	size["scale"] = 1
	image := decode[struct{ Data []byte }](b.t, b.do("Page.captureScreenshot", object{"captureBeyondViewport": true, "clip": size}))
	if err := os.WriteFile(b.t.ArtifactDir()+"/"+file, image.Data, 0o644); err != nil {
		b.t.Fatal(err)
	}
}

func (b *browser) search(text string) {
	b.t.Helper()
	b.eval(`document.querySelector("#search input").value = ` + strconv.Quote(text))
	b.click("#search button")
}

func (b *browser) wantRows(selector string, want int) {
	b.t.Helper()
	if got := b.eval("document.querySelectorAll(`" + selector + " tbody tr`).length"); got != strconv.Itoa(want) {
		b.t.Errorf("%s has %s rows, want %d", selector, got, want)
	}
}

// wantAllInSight checks that nothing has to be scrolled sideways.
func (b *browser) wantAllInSight() {
	b.t.Helper()
	const tooWide = `[...document.querySelectorAll("html, dialog, dialog > div, section > div")]
		.filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.id || e.tagName)`
	if got := b.eval(tooWide); got != "" {
		b.t.Errorf("at a width of %s, part of %s is out of sight", b.eval("innerWidth"), got)
	}
}

// atEveryWidth checks the layout and takes a screenshot, from a phone up to a desktop.
func (b *browser) atEveryWidth(name string) {
	b.t.Helper()
	for _, width := range []int{360, 960, 1120, 1280} {
		b.emulate(width, "light")
		b.wantAllInSight()
		b.screenshot(name + "-" + strconv.Itoa(width) + ".png")
	}
}
