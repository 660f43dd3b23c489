// Command xray-runner type-checks xray v2 PoCs and runs them against loopback servers.
//
// xray is closed source. This program is a reading of its manual on the libraries that the manual names,
// cel-go and regexp2; it is not xray. It first prints {"callback_port": N}. Then, for each JSON array of
// jobs on standard input, it prints one line with the array of their results.
package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
)

const concurrentJobs = 32

// A job with no target is only loaded and type-checked.
type job struct {
	PoC    string `json:"poc"`
	Target string `json:"target"`
	Seed   uint64 `json:"seed"`
	// CEL source that takes the place of the `set` entry of that name.
	Pins         map[string]string `json:"pins"`
	CallbackHost string            `json:"callback_host"`
	// The longest that `wait` waits for a callback, in milliseconds.
	Patience int      `json:"patience"`
	Readings readings `json:"readings"`
}

// Each switch picks the other plausible answer to a question that the manual leaves open.
type readings struct {
	// `output` is evaluated even when its rule is false.
	OutputWhenFalse bool `json:"output_when_false"`
	// A failed request is an error for the top-level expression to absorb, not a false rule.
	ErrorsPropagate bool `json:"errors_propagate"`
	// A group that took no part in a match is "", not an absent key.
	EmptyGroups bool `json:"empty_groups"`
	// Patterns have .NET's `$`, `\d`, `\s` and `\w`, not those of regexp2's RE2 mode.
	DotnetPatterns bool `json:"dotnet_patterns"`
	// Placeholders are replaced one name after another, so inserted text is searched again.
	RepeatedInsertion bool `json:"repeated_insertion"`
	// An undeclared `{{name}}` in a request vanishes.
	DropUndeclared bool `json:"drop_undeclared"`
	// A path passes through Go's URL parser instead of being sent as written.
	ParsedPaths bool `json:"parsed_paths"`
	// Header names in `raw_header` are in lower case.
	LowerCaseNames bool `json:"lower_case_names"`
	// `substr` counts bytes, not characters.
	ByteOffsets bool `json:"byte_offsets"`
	// `urlencode` gives %20 for a space, not +.
	PercentSpace bool `json:"percent_space"`
	// `matches`, unlike `submatch`, has regexp2's default dialect and so fails on `(?P<`, as in pocV.
	PlainMatches bool `json:"plain_matches"`
}

type result struct {
	// Why the PoC does not load.
	Error    string `json:"error"`
	Findings int    `json:"findings"`
	// The strings of `detail` at the first finding, by dotted path.
	Detail map[string][]byte `json:"detail"`
	// The variables when the script ended, as a placeholder would insert them.
	Variables map[string][]byte `json:"variables"`
	// Errors of CEL evaluation, and requests that got no answer.
	Faults     []string `json:"faults"`
	Unanswered []string `json:"unanswered"`
}

func main() {
	if err := serve(os.Stdin, os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "xray-runner:", err)
		os.Exit(2)
	}
}

func serve(input io.Reader, output io.Writer) error {
	listener, err := listenForCallbacks()
	if err != nil {
		return err
	}
	decoder, encoder := json.NewDecoder(input), json.NewEncoder(output)
	decoder.DisallowUnknownFields()
	err = encoder.Encode(map[string]int{"callback_port": listener.port})
	for err == nil {
		var jobs []job
		if err = decoder.Decode(&jobs); err == nil {
			err = encoder.Encode(runAll(jobs, listener))
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func runAll(jobs []job, listener *callbacks) []result {
	results := make([]result, len(jobs))
	slots := make(chan struct{}, concurrentJobs)
	var running sync.WaitGroup
	for index, each := range jobs {
		slots <- struct{}{}
		running.Go(func() {
			results[index] = runJob(each, listener)
			<-slots
		})
	}
	running.Wait()
	return results
}
