package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

type poc struct {
	Name      string  `yaml:"name"`
	Manual    bool    `yaml:"manual"`
	Binding   string  `yaml:"binding"`
	Transport string  `yaml:"transport"`
	Set       entries `yaml:"set"`
	Payloads  struct {
		Continue bool             `yaml:"continue"`
		Payloads ordered[entries] `yaml:"payloads"`
	} `yaml:"payloads"`
	Rules      map[string]*rule `yaml:"rules"`
	Expression text             `yaml:"expression"`
	Detail     map[string]any   `yaml:"detail"`
}

type rule struct {
	Request    request `yaml:"request"`
	Expression text    `yaml:"expression"`
	Output     entries `yaml:"output"`
}

type request struct {
	Cache           bool            `yaml:"cache"`
	ReadTimeout     text            `yaml:"read_timeout"`
	Method          text            `yaml:"method"`
	Path            text            `yaml:"path"`
	Headers         map[string]text `yaml:"headers"`
	Body            text            `yaml:"body"`
	FollowRedirects *bool           `yaml:"follow_redirects"`
	Content         *text           `yaml:"content"`
	ConnectionID    text            `yaml:"connection_id"`
}

// A text is a scalar that YAML itself takes for a string.
type text string

func (t *text) UnmarshalYAML(node *yaml.Node) error {
	if node.ShortTag() != "!!str" {
		return fmt.Errorf("line %d: expected a string", node.Line)
	}
	*t = text(node.Value)
	return nil
}

type entry[T any] struct {
	name  string
	value T
}

// An ordered is a mapping in which the order of keys matters.
type ordered[T any] []entry[T]

type entries = ordered[text]

func (o *ordered[T]) UnmarshalYAML(node *yaml.Node) error {
	var values map[string]T
	if err := node.Decode(&values); err != nil {
		return err
	}
	for pair := range slices.Chunk(node.Content, 2) {
		*o = append(*o, entry[T]{pair[0].Value, values[pair[0].Value]})
	}
	return nil
}

var (
	pocName = regexp.MustCompile(`^(poc-yaml|custom|fingerprint-yaml)-[a-z0-9-]+$`)
	methods = strings.Fields("GET HEAD POST PUT PATCH DELETE OPTIONS CONNECT MOVE TRACE PROPFIND")
)

// Returns the PoC, and the names of its rules in the order written.
func parsePoC(source string) (*poc, []string, error) {
	var parsed poc
	decoder := yaml.NewDecoder(strings.NewReader(source))
	decoder.KnownFields(true)
	if err := decoder.Decode(&parsed); err != nil {
		return nil, nil, err
	}
	switch {
	case !pocName.MatchString(parsed.Name):
		return nil, nil, fmt.Errorf("malformed name %q", parsed.Name)
	case parsed.Transport != "http" && parsed.Transport != "tcp":
		return nil, nil, fmt.Errorf("unsupported transport %q", parsed.Transport)
	case len(parsed.Rules) == 0:
		return nil, nil, errors.New("no rules")
	}
	var layout struct{ Rules ordered[yaml.Node] }
	if err := yaml.Unmarshal([]byte(source), &layout); err != nil {
		return nil, nil, err
	}
	var names []string
	for _, each := range layout.Rules {
		if found := parsed.Rules[each.name]; found == nil || !found.Request.fits(parsed.Transport) {
			return nil, nil, fmt.Errorf("%s: not a valid %s request", each.name, parsed.Transport)
		}
		names = append(names, each.name)
	}
	return &parsed, names, nil
}

func (r request) fits(transport string) bool {
	if transport == "tcp" {
		return r.Content != nil && r.ConnectionID != "0" &&
			r.Method+r.Path+r.Body == "" && r.Headers == nil && r.FollowRedirects == nil
	}
	return r.Content == nil && r.ConnectionID == "" && slices.Contains(methods, string(r.Method)) &&
		(r.Path == "" || r.Path[0] == '/' || r.Path[0] == '^')
}
