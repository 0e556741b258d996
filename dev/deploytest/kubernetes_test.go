package deploytest

import (
	"cmp"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"weir/internal/redistest"
)

const (
	kubernetesDir = "../../deploy/kubernetes"
	imageWorkDir  = "/etc/weir" // where the image looks for proxy.hcl
)

type kustomization struct {
	Resources  []string
	ConfigMaps []generator `yaml:"configMapGenerator"`
	Secrets    []generator `yaml:"secretGenerator"`
}

type generator struct {
	Name            string
	Files, Literals []string
	Options         struct {
		NoHash bool `yaml:"disableNameSuffixHash"`
	}
}

type deployment struct {
	Kind     string
	Metadata struct{ Name string }
	Spec     struct {
		Replicas int
		Strategy struct{ Type string }
		Selector struct {
			MatchLabels map[string]string `yaml:"matchLabels"`
		}
		Template struct {
			Metadata struct{ Labels map[string]string }
			Spec     struct {
				Containers     []container
				InitContainers []container `yaml:"initContainers"`
				Volumes        []volume
			}
		}
	}
}

type container struct {
	Name, Image string
	Env         []struct{ Name, Value string }
	Security    map[string]any `yaml:"securityContext"`
	Startup     map[string]any `yaml:"startupProbe"`
	Liveness    map[string]any `yaml:"livenessProbe"`
	Mounts      []struct {
		Name string
		Path string `yaml:"mountPath"`
	} `yaml:"volumeMounts"`
}

type volume struct {
	Name      string
	Projected struct {
		Sources []struct {
			ConfigMap struct{ Name string } `yaml:"configMap"`
			Secret    struct{ Name string }
		}
	}
}

func exampleFile(t *testing.T, name string) string {
	t.Helper()
	return readFile(t, filepath.Join(kubernetesDir, name))
}

func readExample(t *testing.T) (k kustomization, deployments []deployment) {
	t.Helper()
	parse := func(name string, into any) {
		if err := yaml.Unmarshal([]byte(exampleFile(t, name)), into); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	parse("kustomization.yaml", &k)
	for _, name := range k.Resources {
		var d deployment
		if parse(name, &d); d.Kind == "Deployment" {
			deployments = append(deployments, d)
		}
	}
	if len(deployments) != 2 {
		t.Fatalf("the example has %d Deployments, want the application's and the sweeper's", len(deployments))
	}
	return k, deployments
}

func (d deployment) weir(t *testing.T) container {
	t.Helper()
	pod := d.Spec.Template.Spec
	for _, c := range slices.Concat(pod.InitContainers, pod.Containers) {
		if c.Name == "weir" {
			return c
		}
	}
	t.Fatalf("%s has no container named weir", d.Metadata.Name)
	return container{}
}

func (c container) getenv(name string) string {
	for _, variable := range c.Env {
		if variable.Name == name {
			return variable.Value
		}
	}
	return ""
}

func TestKubernetesHasOneSweeper(t *testing.T) {
	_, deployments := readExample(t)
	setting := regexp.MustCompile(`(?m)^sweeper \{\s*enabled\s*= env\("(\w+)", "(\w+)"\)`).FindStringSubmatch(exampleFile(t, "proxy.hcl"))
	if setting == nil {
		t.Fatal("proxy.hcl does not let the environment say who sweeps")
	}
	sweepers := 0
	for _, d := range deployments {
		if cmp.Or(d.weir(t).getenv(setting[1]), setting[2]) == "true" {
			sweepers += d.Spec.Replicas
			if d.Spec.Strategy.Type != "Recreate" {
				t.Errorf("a rollout of %s would run two sweepers at once", d.Metadata.Name)
			}
		}
	}
	if sweepers != 1 {
		t.Errorf("%d replicas sweep, want 1", sweepers)
	}
}

func TestKubernetesSelectorsMatchOnlyTheirOwnPods(t *testing.T) {
	_, deployments := readExample(t)
	for i, d := range deployments {
		for j, other := range deployments {
			matches := true
			for label, value := range d.Spec.Selector.MatchLabels {
				matches = matches && other.Spec.Template.Metadata.Labels[label] == value
			}
			if matches != (i == j) {
				t.Errorf("the selector of %s matches the pods of %s: %t", d.Metadata.Name, other.Metadata.Name, matches)
			}
		}
	}
}

func TestKubernetesWeirsAreAlike(t *testing.T) {
	_, deployments := readExample(t)
	shared := func(d deployment) string {
		c := d.weir(t)
		text, err := yaml.Marshal([]any{c.Image, c.getenv("REDIS_ADDRESS"), c.Security, c.Startup, c.Liveness})
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	if a, b := shared(deployments[0]), shared(deployments[1]); a != b {
		t.Errorf("the image, Redis, hardening and probes must be the same:\n%s\n%s", a, b)
	}
}

func TestKubernetesSecretIsTheUsersToWrite(t *testing.T) {
	k, _ := readExample(t)
	ignored := strings.Fields(exampleFile(t, ".gitignore"))
	for _, secret := range k.Secrets {
		if len(secret.Literals) > 0 {
			t.Errorf("the Secret %s has a committed value", secret.Name)
		}
		for _, file := range secret.Files {
			if !slices.Contains(ignored, "/"+file) {
				t.Errorf("git does not ignore %s", file)
			}
		}
		if !secret.Options.NoHash {
			t.Errorf("a change to the Secret %s would roll every pod", secret.Name)
		}
	}
}

// weir gets only the variables and files of the manifest, so an env() or file() that one leaves out fails the check.
func TestKubernetesConfiguration(t *testing.T) {
	k, deployments := readExample(t)
	for _, d := range deployments {
		t.Run(d.Metadata.Name, func(t *testing.T) {
			weir := d.weir(t)
			check := exec.CommandContext(t.Context(), redistest.WeirBinary(t), "check")
			check.Dir, check.Env = t.TempDir(), []string{}
			for _, variable := range weir.Env {
				check.Env = append(check.Env, variable.Name+"="+variable.Value)
			}
			for _, mount := range weir.Mounts {
				for _, v := range d.Spec.Template.Spec.Volumes {
					if v.Name == mount.Name && mount.Path == imageWorkDir {
						k.project(t, v, check.Dir)
					}
				}
			}
			if out, err := check.CombinedOutput(); err != nil || !strings.Contains(string(out), " 0 warnings") {
				t.Errorf("weir check: %v\n%s", err, out)
			}
		})
	}
}

// project writes the files of v into dir, with a made-up text for each secret.
func (k kustomization) project(t *testing.T, v volume, dir string) {
	t.Helper()
	write := func(generators []generator, name string, text func(file string) string) {
		for _, g := range generators {
			if g.Name != name {
				continue
			}
			for _, file := range g.Files {
				if err := os.WriteFile(filepath.Join(dir, file), []byte(text(file)), 0o600); err != nil {
					t.Fatal(err)
				}
			}
		}
	}
	for _, source := range v.Projected.Sources {
		write(k.ConfigMaps, source.ConfigMap.Name, func(file string) string { return exampleFile(t, file) })
		write(k.Secrets, source.Secret.Name, func(string) string { return "made-up\n" })
	}
}
