package main

import (
	"crypto"
	"crypto/hmac"
	_ "crypto/md5"
	_ "crypto/sha1"
	_ "crypto/sha256"
	_ "crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"html"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode"

	"github.com/dlclark/regexp2"
	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/env"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/hashicorp/go-version"
	"github.com/spaolacci/murmur3"
)

const patternTimeout = 5 * time.Second

type arguments []ref.Val

func (a arguments) text(index int) string { return asText(a[index]) }
func (a arguments) number(index int) int  { return int(a[index].(types.Int)) }

// A body returns a Go value or an error.
type body func(arguments) any

type overloader func(string, []*cel.Type, *cel.Type, ...cel.OverloadOpt) cel.FunctionOpt

func declare(kind overloader, name string, result *cel.Type, call body, takes ...*cel.Type) cel.EnvOption {
	binding := cel.FunctionBinding(func(values ...ref.Val) ref.Val {
		value := call(values)
		if err, failed := value.(error); failed {
			return types.NewErr("%s: %v", name, err)
		}
		return types.DefaultTypeAdapter.NativeToValue(value)
	})
	return cel.Function(name, kind(fmt.Sprint(name, takes), takes, result, binding))
}

func function(name string, result *cel.Type, call body, takes ...*cel.Type) cel.EnvOption {
	return declare(cel.Overload, name, result, call, takes...)
}

func method(name string, result *cel.Type, call body, takes ...*cel.Type) cel.EnvOption {
	return declare(cel.MemberOverload, name, result, call, takes...)
}

func orError(value any, err error) any {
	if err != nil {
		return err
	}
	return value
}

var environments sync.Map

// Standard CEL and those of xray's functions that keep no state.
func baseEnvironment(r readings) (*cel.Env, error) {
	build, _ := environments.LoadOrStore(r, sync.OnceValues(func() (*cel.Env, error) {
		registry, err := types.NewRegistry()
		if err != nil {
			return nil, err
		}
		// xray's `matches` takes its operands the other way round.
		standard := &env.LibrarySubset{ExcludeFunctions: []*env.Function{{Name: "matches"}}}
		options := []cel.EnvOption{cel.CustomTypeProvider(provider{registry}), cel.StdLib(cel.StdLibSubset(standard))}
		return cel.NewCustomEnv(slices.Concat(options, r.searches(), r.editors(), r.codecs(tString), r.codecs(tBytes))...)
	}))
	return build.(func() (*cel.Env, error))()
}

func (r readings) searches() []cel.EnvOption {
	folded := func(a arguments) any { return strings.Contains(strings.ToLower(a.text(0)), strings.ToLower(a.text(1))) }
	return []cel.EnvOption{
		method("icontains", tBool, folded, tString, tString),
		method("ibcontains", tBool, folded, tBytes, tBytes),
		method("bcontains", tBool, func(a arguments) any { return strings.Contains(a.text(0), a.text(1)) }, tBytes, tBytes),
		method("bstartsWith", tBool, func(a arguments) any { return strings.HasPrefix(a.text(0), a.text(1)) }, tBytes, tBytes),
		method("matches", tBool, r.matches, tString, tString),
		method("bmatches", tBool, r.matches, tString, tBytes),
		method("submatch", tMap, r.submatch, tString, tString),
		method("bsubmatch", tMap, r.submatch, tString, tBytes),
		method("versionLess", tBool, versionOrder(-1), tString, tString),
		method("versionEqual", tBool, versionOrder(0), tString, tString),
		method("versionGreater", tBool, versionOrder(1), tString, tString),
		function("versionIn", tBool, versionIn, tString, tString),
	}
}

func (r readings) editors() []cel.EnvOption {
	return []cel.EnvOption{
		function("substr", tString, r.substr, tString, tInt, tInt),
		function("upper", tString, func(a arguments) any { return strings.ToUpper(a.text(0)) }, tString),
		function("replaceAll", tString, func(a arguments) any {
			return strings.ReplaceAll(a.text(0), a.text(1), a.text(2))
		}, tString, tString, tString),
		function("toUintString", tString, toUintString, tString, tString),
		function("printable", tString, func(a arguments) any {
			return string(slices.DeleteFunc([]rune(a.text(0)), func(c rune) bool { return !unicode.IsPrint(c) }))
		}, tString),
	}
}

func (r readings) codecs(input *cel.Type) []cel.EnvOption {
	return []cel.EnvOption{
		function("md5", tString, func(a arguments) any { return digest(crypto.MD5, a.text(0)) }, input),
		function("sha", tString, sha, input, tString),
		function("hmacSha", tString, hmacSha, input, tString, tString),
		function("htmlUnescape", tString, func(a arguments) any { return html.UnescapeString(a.text(0)) }, input),
		function("base64", tString, func(a arguments) any { return base64.StdEncoding.EncodeToString([]byte(a.text(0))) }, input),
		function("base64Decode", tString, base64Decode, input),
		function("hex", tString, func(a arguments) any { return hex.EncodeToString([]byte(a.text(0))) }, input),
		function("hexDecode", tBytes, func(a arguments) any { return orError(hex.DecodeString(a.text(0))) }, input),
		function("urlencode", tString, r.urlencode, input),
		function("urlencodeall", tString, func(a arguments) any { return percentEncode(a.text(0), func(byte) bool { return true }) }, input),
		function("urldecode", tString, func(a arguments) any { return orError(url.QueryUnescape(a.text(0))) }, input),
		function("faviconHash", tInt, faviconHash, input),
	}
}

func (r readings) compile(pattern string) (*regexp2.Regexp, error) {
	var options regexp2.RegexOptions = regexp2.RE2
	if r.DotnetPatterns {
		pattern, options = strings.ReplaceAll(pattern, "(?P<", "(?<"), regexp2.None
	}
	return regexp2.Compile(pattern, options)
}

func (r readings) find(a arguments) (*regexp2.Match, error) {
	pattern, err := r.compile(a.text(0))
	if err != nil {
		return nil, err
	}
	pattern.MatchTimeout = patternTimeout
	return pattern.FindStringMatch(a.text(1))
}

func (r readings) matches(a arguments) any {
	if r.PlainMatches {
		if _, err := regexp2.Compile(a.text(0), regexp2.None); err != nil {
			return err
		}
		r.DotnetPatterns = true
	}
	match, err := r.find(a)
	return orError(match != nil, err)
}

func (r readings) submatch(a arguments) any {
	match, err := r.find(a)
	named := map[string]string{}
	if match != nil {
		for _, group := range match.Groups() {
			if !unicode.IsDigit(rune(group.Name[0])) && (len(group.Captures) > 0 || r.EmptyGroups) {
				named[group.Name] = group.String()
			}
		}
	}
	return orError(named, err)
}

func (r readings) substr(a arguments) any {
	units := strings.Split(a.text(0), "")
	start, length, size := a.number(1), a.number(2), len(units)
	if r.ByteOffsets {
		size = len(a.text(0))
	}
	// The manual does not promise a result for an empty range or a start past the end.
	if start < 0 || length <= 0 || start >= size {
		return fmt.Errorf("no %d units at %d in %d", length, start, size)
	}
	end := start + min(length, size-start)
	if r.ByteOffsets {
		return a.text(0)[start:end]
	}
	return string([]rune(a.text(0))[start:end])
}

func (r readings) urlencode(a arguments) any {
	if r.PercentSpace {
		return strings.ReplaceAll(url.QueryEscape(a.text(0)), "+", "%20")
	}
	return url.QueryEscape(a.text(0))
}

func percentEncode(data string, unsafe func(byte) bool) string {
	var encoded []byte
	for _, each := range []byte(data) {
		if unsafe(each) {
			encoded = fmt.Appendf(encoded, "%%%02X", each)
		} else {
			encoded = append(encoded, each)
		}
	}
	return string(encoded)
}

var shaFamily = map[string]crypto.Hash{
	"sha1": crypto.SHA1, "sha224": crypto.SHA224, "sha256": crypto.SHA256, "sha384": crypto.SHA384, "sha512": crypto.SHA512,
}

func sha(a arguments) any {
	if algorithm, known := shaFamily[a.text(1)]; known {
		return digest(algorithm, a.text(0))
	}
	return fmt.Errorf("unknown algorithm %q", a.text(1))
}

func hmacSha(a arguments) any {
	algorithm, known := shaFamily[a.text(2)]
	if !known {
		return fmt.Errorf("unknown algorithm %q", a.text(2))
	}
	state := hmac.New(algorithm.New, []byte(a.text(1)))
	state.Write([]byte(a.text(0)))
	return hex.EncodeToString(state.Sum(nil))
}

// The manual promises nothing for no bytes, or for more than fit in 64 bits.
func toUintString(a arguments) any {
	data, order := []byte(a.text(0)), a.text(1)
	if len(data) == 0 || len(data) > 8 || (order != "<" && order != ">") {
		return fmt.Errorf("cannot read %d bytes in the order %q", len(data), order)
	}
	if order == "<" {
		slices.Reverse(data)
	}
	var number uint64
	for _, each := range data {
		number = number<<8 | uint64(each)
	}
	return strconv.FormatUint(number, 10)
}

func digest(algorithm crypto.Hash, data string) string {
	state := algorithm.New()
	state.Write([]byte(data))
	return hex.EncodeToString(state.Sum(nil))
}

func base64Decode(a arguments) any {
	standard := strings.NewReplacer("-", "+", "_", "/").Replace(strings.TrimRight(a.text(0), "="))
	decoded, err := base64.RawStdEncoding.DecodeString(standard)
	return orError(string(decoded), err)
}

// As Becivells/iconhash, which xray's manual names: a break after each full line, and one more at the end.
func faviconHash(a arguments) any {
	const width = 76
	state := murmur3.New32()
	for line := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, []byte(a.text(0))), width) {
		state.Write(line)
		if len(line) == width {
			state.Write([]byte("\n"))
		}
	}
	state.Write([]byte("\n"))
	return int32(state.Sum32())
}

func versionOrder(wanted int) body {
	return func(a arguments) any {
		left, err := version.NewVersion(a.text(0))
		if err != nil {
			return err
		}
		right, err := version.NewVersion(a.text(1))
		return orError(err == nil && left.Compare(right) == wanted, err)
	}
}

func versionIn(a arguments) any {
	found, err := version.NewVersion(a.text(0))
	if err != nil {
		return err
	}
	allowed, err := version.NewConstraint(a.text(1))
	return orError(err == nil && allowed.Check(found), err)
}
