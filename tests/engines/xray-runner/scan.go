package main

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
)

const defaultTimeout = 10 * time.Second

// A transport sends requests to one target.
type transport interface {
	// What `request` is in `set`.
	input() *object
	exchange(r request, render func(text) string, timeout time.Duration) (sent, received *object, err error)
	close()
}

// A scan is one job while it runs.
type scan struct {
	job
	result
	script    *script
	transport transport
	listener  *callbacks
	random    *rand.Rand
	reverses  int
	variables map[string]ref.Val
}

func runJob(j job, listener *callbacks) result {
	s := &scan{job: j, listener: listener, random: rand.New(rand.NewPCG(j.Seed, 0))}
	if err := s.run(); err != nil {
		return result{Error: err.Error()}
	}
	return s.result
}

func (s *scan) run() (err error) {
	if s.script, err = s.load(); err != nil || s.Target == "" {
		return err
	}
	if s.script.Transport == "tcp" {
		s.transport = newTCP(s.Target)
	} else if s.transport, err = newHTTP(s.Target, s.Readings); err != nil {
		return err
	}
	defer s.transport.close()
	for _, opening := range s.script.openings {
		s.variables = map[string]ref.Val{}
		input := map[string]any{"request": s.transport.input()}
		if s.assign(opening, input) && s.evaluate("expression", s.script.expression, input) == types.True {
			if s.Findings++; s.Findings == 1 {
				s.Detail = map[string][]byte{}
				s.describe("", s.script.Detail)
			}
			if !s.script.Payloads.Continue {
				break
			}
		}
	}
	s.Variables = map[string][]byte{}
	for name, value := range s.variables {
		s.Variables[name] = []byte(asText(value))
	}
	return nil
}

var errUnanswered = errors.New("no answer")

// `cache: true` only permits reuse, so the request is always sent.
func (s *scan) runRule(name string) any {
	request, timeout := s.script.Rules[name].Request, defaultTimeout
	if seconds, _ := strconv.Atoi(s.render(request.ReadTimeout)); seconds > 0 {
		timeout = time.Duration(seconds) * time.Second
	}
	sent, received, err := s.transport.exchange(request, s.render, timeout)
	if err != nil {
		s.Unanswered = append(s.Unanswered, fmt.Sprintf("%s: %v", name, err))
		if s.Readings.ErrorsPropagate {
			return errUnanswered
		}
		return false
	}
	exchange := map[string]any{"request": sent, "response": received}
	matched := s.evaluate(name, s.script.conditions[name], exchange) == types.True
	if matched || s.Readings.OutputWhenFalse {
		return s.assign(s.script.outputs[name], exchange) && matched
	}
	return false
}

func (s *scan) assign(assignments []assignment, given map[string]any) bool {
	for _, each := range assignments {
		value := s.evaluate(each.name, each.value, given)
		if value == nil {
			return false
		}
		s.variables[each.name] = value
	}
	return true
}

// Returns nil after an error.
func (s *scan) evaluate(place string, program cel.Program, given map[string]any) ref.Val {
	activation := maps.Clone(given)
	for name, value := range s.variables {
		activation[name] = value
	}
	value, _, err := program.Eval(activation)
	if err == nil {
		return value
	}
	if !strings.HasSuffix(err.Error(), errUnanswered.Error()) {
		s.Faults = append(s.Faults, fmt.Sprintf("%s: %v", place, err))
	}
	return nil
}

var placeholder = regexp.MustCompile(`\{\{\w+\}\}`)

func (s *scan) render(template text) string {
	return s.insert(string(template), s.Readings.DropUndeclared)
}

func (s *scan) insert(template string, dropUndeclared bool) string {
	once := placeholder.ReplaceAllStringFunc(template, func(found string) string {
		if value, declared := s.variables[strings.Trim(found, "{}")]; declared {
			return asText(value)
		} else if dropUndeclared {
			return ""
		}
		return found
	})
	if s.Readings.RepeatedInsertion {
		for _, name := range slices.Sorted(maps.Keys(s.variables)) {
			once = strings.ReplaceAll(once, "{{"+name+"}}", asText(s.variables[name]))
		}
	}
	return once
}

func (s *scan) describe(path string, value any) {
	switch value := value.(type) {
	case map[string]any:
		for key, each := range value {
			s.describe(path+"."+key, each)
		}
	case []any:
		for index, each := range value {
			s.describe(fmt.Sprint(path, ".", index), each)
		}
	default:
		s.Detail[path[1:]] = []byte(s.insert(fmt.Sprint(value), false))
	}
}

func (s *scan) statefulFunctions() []cel.EnvOption {
	return []cel.EnvOption{
		function("randomInt", tInt, func(a arguments) any {
			if a.number(1)-a.number(0) <= 0 {
				return errors.New("empty or overflowing range")
			}
			return a.number(0) + s.random.IntN(a.number(1)-a.number(0))
		}, tInt, tInt),
		function("randomLowercase", tString, func(a arguments) any {
			var letters []byte
			for range a.number(0) {
				letters = append(letters, 'a'+byte(s.random.IntN(26)))
			}
			return string(letters)
		}, tInt),
		function("sleep", tBool, func(a arguments) any {
			time.Sleep(time.Duration(a.number(0)) * time.Second)
			return true
		}, tInt),
		function("newReverse", tReverse, func(arguments) any {
			s.reverses++
			return reverseObject(s.CallbackHost, s.reverses)
		}),
		method("wait", tBool, func(a arguments) any {
			return s.listener.wait(a.text(0), time.Duration(min(a.number(1)*1000, s.Patience))*time.Millisecond)
		}, tReverse, tInt),
	}
}
