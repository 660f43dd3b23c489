package main

import (
	"fmt"
	"slices"
	"strings"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/ast"
)

type assignment = entry[cel.Program]

// A script is a PoC with all of its CEL compiled.
type script struct {
	*poc
	// One list for each payload: `set`, then the payload's entries.
	openings   [][]assignment
	conditions map[string]cel.Program
	outputs    map[string][]assignment
	expression cel.Program
}

// A loader keeps the first error, and does nothing after it.
type loader struct {
	env      *cel.Env
	declared map[string]*cel.Type
	readings readings
	err      error
}

func (s *scan) load() (*script, error) {
	parsed, names, err := parsePoC(s.PoC)
	if err != nil {
		return nil, err
	}
	for name, source := range s.Pins {
		index := slices.IndexFunc(parsed.Set, func(e entry[text]) bool { return e.name == name })
		if index < 0 {
			return nil, fmt.Errorf("cannot pin %s: it is not in set", name)
		}
		parsed.Set[index].value = text(source)
	}
	l := loader{declared: map[string]*cel.Type{}, readings: s.Readings}
	l.env, l.err = baseEnvironment(s.Readings)
	l.extend(s.statefulFunctions()...)
	request, response := tRequest, tResponse
	if parsed.Transport == "tcp" {
		request, response = tTCPRequest, tTCPResponse
	}
	loaded := script{poc: parsed, conditions: map[string]cel.Program{}, outputs: map[string][]assignment{}}

	l.declare("request", request)
	set := l.assignments("set", parsed.Set)
	for _, payload := range parsed.Payloads.Payloads {
		loaded.openings = append(loaded.openings, slices.Concat(set, l.assignments(payload.name, payload.value)))
	}
	if loaded.openings == nil {
		loaded.openings = [][]assignment{set}
	}
	outside := l.env
	l.declare("response", response)
	var calls []cel.EnvOption
	for _, name := range names {
		loaded.conditions[name] = l.condition(name, parsed.Rules[name].Expression)
		loaded.outputs[name] = l.assignments(name, parsed.Rules[name].Output)
		calls = append(calls, function(name, tBool, func(arguments) any { return s.runRule(name) }))
	}
	// The manual does not say that the top-level expression can read a response or an output.
	l.env = outside
	l.extend(calls...)
	loaded.expression = l.condition("expression", parsed.Expression)
	return &loaded, l.err
}

func (l *loader) extend(options ...cel.EnvOption) {
	if l.err == nil {
		l.env, l.err = l.env.Extend(options...)
	}
}

func (l *loader) declare(name string, kind *cel.Type) {
	if before, known := l.declared[name]; !known {
		l.declared[name] = kind
		l.extend(cel.Variable(name, kind))
	} else if l.err == nil && !before.IsExactType(kind) {
		l.err = fmt.Errorf("%s is both %s and %s", name, before, kind)
	}
}

func (l *loader) assignments(place string, written entries) (compiled []assignment) {
	for _, each := range written {
		program, kind := l.compile(place+"."+each.name, each.value)
		l.declare(each.name, kind)
		compiled = append(compiled, assignment{each.name, program})
	}
	return compiled
}

func (l *loader) condition(place string, source text) cel.Program {
	program, kind := l.compile(place, source)
	if l.err == nil && !kind.IsExactType(tBool) {
		l.err = fmt.Errorf("%s: expected bool, found %s", place, kind)
	}
	return program
}

func (l *loader) compile(place string, source text) (program cel.Program, kind *cel.Type) {
	if l.err != nil {
		return nil, nil
	}
	checked, issues := l.env.Compile(string(source))
	err := issues.Err()
	if err == nil {
		err = l.checkPatterns(checked)
	}
	if err == nil {
		program, err = l.env.Program(checked)
	}
	if err != nil {
		l.err = fmt.Errorf("%s: %.600s", place, err)
	}
	return program, checked.OutputType()
}

func (l *loader) checkPatterns(checked *cel.Ast) error {
	for _, found := range ast.MatchDescendants(ast.NavigateAST(checked.NativeRep()), ast.KindMatcher(ast.CallKind)) {
		call := found.AsCall()
		name := strings.TrimPrefix(call.FunctionName(), "b")
		if (name == "matches" || name == "submatch") && call.Target().Kind() == ast.LiteralKind {
			if _, err := l.readings.compile(asText(call.Target().AsLiteral())); err != nil {
				return err
			}
		}
	}
	return nil
}
