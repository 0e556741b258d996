package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"weir/config"
	"weir/internal/display"
	"weir/internal/draft"
	"weir/internal/plan"
	"weir/internal/upstream"
)

const (
	localURL  = "redis://127.0.0.1:6379"
	watchTime = 2 * time.Second
	deadAfter = time.Hour
)

type surveyCmd struct {
	URL   *string `name:"url" placeholder:"URL" help:"A redis://, rediss:// or unix:// URL. If it has no password, $$WEIR_PASSWORD is used. Default: the configuration's upstream, or else redis://127.0.0.1:6379."`
	All   bool    `help:"List every family, not only the largest."`
	JSON  bool    `name:"json" xor:"output" help:"Print JSON."`
	Draft bool    `xor:"output" help:"Print a proxy.hcl with an observing rule for each family."`
}

func (c *surveyCmd) Run(ctx context.Context, g *globals) error {
	cfg, err := c.target(g)
	if err != nil {
		return err
	}
	u, closeUpstream, err := connectToAll(ctx, cfg)
	if err != nil {
		return err
	}
	defer closeUpstream()

	options := plan.SurveyOptions{Apart: draft.Exempt, Watch: watchTime, Dead: deadAfter, Progress: startProgress}
	if cfg.Sweeper != nil {
		options.CommandsPerSecond = cfg.Sweeper.CommandsPerSecond
	}
	survey, err := plan.TakeSurvey(ctx, u, options)
	switch {
	case err != nil:
		return errors.New("interrupted")
	case c.JSON:
		err = printJSON(survey)
	case c.Draft:
		err = printDraft(survey, cfg.Upstream, u)
	default:
		err = printSurvey(survey, c.All)
	}
	return errors.Join(err, errFailures(survey.Failed))
}

// target returns a configuration that says where Redis is.
func (c *surveyCmd) target(g *globals) (*config.Config, error) {
	switch {
	case c.URL != nil && g.Config != nil:
		return nil, errors.New("--url and --config both say where Redis is; give one")
	case c.URL != nil:
		return configFor(*c.URL)
	case g.Config != nil:
		return g.load(config.Planning)
	}
	// By the time that "weir survey --draft > proxy.hcl" runs, the shell has emptied that file.
	for _, path := range []string{localConfig, packagedConfig} {
		if info, err := os.Stat(path); exists(path) && (err != nil || info.Size() > 0) {
			note("there is no --url, so using the upstream in %s", path)
			return g.read(path, config.Planning)
		}
	}
	note("there is no --url and no configuration, so trying %s", localURL)
	return configFor(localURL)
}

func configFor(text string) (*config.Config, error) {
	url, err := config.ParseURL(text)
	if err != nil {
		return nil, fmt.Errorf("--url is %w", err)
	}
	if url.DB != 0 {
		note("the URL names database %d, but the survey covers them all", url.DB)
	}
	return &config.Config{Upstream: config.Upstream{
		Address: url.Address, Username: url.Username, Password: cmp.Or(url.Password, os.Getenv(draft.PasswordVariable)), TLS: url.TLS,
	}}, nil
}

// connectToAll is connect, but given one node of a cluster it makes that the seed in cfg.
func connectToAll(ctx context.Context, cfg *config.Config) (*upstream.Upstream, func(), error) {
	u, closeUpstream, err := connect(ctx, cfg)
	if err != nil {
		return nil, nil, err
	}
	status := u.Primaries()[0].Status()
	switch {
	case status.Part == upstream.Clustered:
		closeUpstream()
		cfg.Upstream.Address, cfg.Upstream.Cluster = "", &config.Cluster{Seeds: []string{status.Address}}
		return connect(ctx, cfg)
	case status.Part == upstream.Sentineled:
		err = fmt.Errorf("%s is a Sentinel; give the primary's URL, or a configuration with a sentinel block", status.Address)
	case status.Up && status.Server == "" && len(status.Denied) > 0:
		err = fmt.Errorf("%s refused %s; check the login", status.Address, display.Printable(status.Denied[0].What))
	default:
		return u, closeUpstream, nil
	}
	closeUpstream()
	return nil, nil, err
}

// printDraft puts all but the file on standard error.
func printDraft(survey *plan.Survey, target config.Upstream, u *upstream.Upstream) error {
	var nodes []string
	for _, node := range u.Nodes() {
		nodes = append(nodes, node.Addr())
	}
	for _, text := range survey.Notes {
		note("%s", text)
	}
	if target.Password != "" && target.Password != os.Getenv(draft.PasswordVariable) {
		note("the draft holds no password: export it as %s", draft.PasswordVariable)
	}
	if c := target.TLS; c != nil && (c.RootCAs != nil || c.Certificates != nil) {
		note("the draft names no certificate: copy the tls block into it")
	}
	printSome(os.Stderr, "Passed over:", describeFailures(survey.Failures), survey.Failed)
	_, err := fmt.Print(draft.File(survey, target, nodes))
	return err
}
