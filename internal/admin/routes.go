package admin

import (
	"embed"
	"encoding/json"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus/promhttp"
)

//go:embed page
var pageFiles embed.FS

// contentPolicy lets the page load its own script and style, and talk to its own origin.
// Trusted Types makes the browser refuse to parse any string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func (s *Server) routes(a access) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", promhttp.HandlerFor(s.opts.Metrics.Registry, promhttp.HandlerOpts{
		ErrorLog:      slog.NewLogLogger(s.opts.Log.Handler(), slog.LevelWarn),
		ErrorHandling: promhttp.ContinueOnError, // out of descriptors, the process collector fails when the rest matters most
	}))
	mux.HandleFunc("GET /-/healthy", healthy)
	mux.HandleFunc("GET /-/ready", s.ready)

	mux.Handle("POST /-/reload", http.NewCrossOriginProtection().Handler(a.guard(http.HandlerFunc(s.reload))))
	mux.Handle("GET /{$}", a.guard(http.HandlerFunc(servePage)))
	mux.Handle("GET /page/{file}", a.guard(http.FileServerFS(pageFiles)))
	mux.Handle("GET /api/v1/status", a.guard(http.HandlerFunc(s.serveStatus)))
	mux.Handle("GET /api/v1/explain", a.guard(http.HandlerFunc(s.serveExplanation)))
	l := newLookups(s)
	mux.Handle("GET /api/v1/stream", a.guard(l.inTurn(l.serveStream)))
	mux.Handle("GET /api/v1/streams", a.guard(l.inTurn(l.serveSearch)))
	return withSafeHeaders(mux)
}

func withSafeHeaders(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h := w.Header()
		h.Set("Content-Security-Policy", contentPolicy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-store")
		next.ServeHTTP(w, r)
	})
}

func healthy(w http.ResponseWriter, _ *http.Request) {
	reply(w, http.StatusOK, "weir is healthy.")
}

func (s *Server) ready(w http.ResponseWriter, _ *http.Request) {
	if !s.opts.Ready() {
		reply(w, http.StatusServiceUnavailable, "weir is not ready: it is starting or draining.")
		return
	}
	reply(w, http.StatusOK, "weir is ready.")
}

func (s *Server) reload(w http.ResponseWriter, r *http.Request) {
	if s.opts.Reload == nil {
		reply(w, http.StatusForbidden, "Reloading over HTTP is off. Send SIGHUP, or set allow_reload = true in the admin block and restart weir.")
		return
	}
	var force bool
	if query := r.URL.Query(); query.Has("force") {
		var err error
		if force, err = strconv.ParseBool(query.Get("force")); err != nil {
			reply(w, http.StatusBadRequest, "force must be true or false. Nothing was reloaded.")
			return
		}
	}
	if err := s.opts.Reload(force); err != nil {
		reply(w, http.StatusInternalServerError, "The reload failed, and the old configuration stays in force:\n"+err.Error())
		return
	}
	reply(w, http.StatusOK, "Reloaded.")
}

func servePage(w http.ResponseWriter, r *http.Request) {
	http.ServeFileFS(w, r, pageFiles, "page/status.html")
}

func (s *Server) serveStatus(w http.ResponseWriter, _ *http.Request) {
	s.replyJSON(w, s.status(time.Now()))
}

func (s *Server) replyJSON(w http.ResponseWriter, value any) {
	body, err := json.Marshal(value)
	if err != nil {
		s.opts.Log.Error("the admin port cannot encode a reply", "error", err)
		reply(w, http.StatusInternalServerError, err.Error())
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_, _ = w.Write(append(body, '\n')) // the client has left
}

// reply sends one plain-text message. Despite its name, http.Error does just that.
func reply(w http.ResponseWriter, code int, message string) { http.Error(w, message, code) }
