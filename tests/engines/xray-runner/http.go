package main

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"
)

const (
	maxRedirects = 5
	maxBody      = 2 << 20
	userAgent    = "Mozilla/5.0 (X11; Linux x86_64; rv:78.0) Gecko/20100101 Firefox/78.0"
)

type httpTransport struct {
	target   *url.URL
	wire     *http.Transport
	jar      http.CookieJar
	readings readings
}

func newHTTP(target string, r readings) (*httpTransport, error) {
	parsed, err := url.Parse(target)
	if err != nil || parsed.Host == "" {
		return nil, fmt.Errorf("the target %q is not a URL", target)
	}
	parsed.Path = cmp.Or(parsed.Path, "/")
	jar, err := cookiejar.New(nil)
	// Without keep-alives a request is never repeated on a connection that broke.
	wire := &http.Transport{
		DialContext: dialLoopback, DisableKeepAlives: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true},
	}
	return &httpTransport{parsed, wire, jar, r}, err
}

func (t *httpTransport) close() { t.wire.CloseIdleConnections() }

func (t *httpTransport) input() *object {
	return t.requestObject(&http.Request{Method: "GET", URL: t.target, Header: http.Header{}}, "")
}

func (t *httpTransport) exchange(r request, render func(text) string, timeout time.Duration) (_, _ *object, err error) {
	body := render(r.Body)
	sent, err := http.NewRequest(string(r.Method), t.target.String(), strings.NewReader(body))
	if err != nil {
		return nil, nil, err
	}
	written, err := t.aim(sent.URL, render(r.Path))
	if err != nil {
		return nil, nil, err
	}
	sent.Header.Set("User-Agent", userAgent)
	for name, value := range r.Headers {
		sent.Header.Set(name, render(value))
	}
	sent.Host = strings.Trim(sent.Header.Get("Host"), " \t")
	follow := r.Method == "GET" || r.Method == "HEAD"
	if r.FollowRedirects != nil {
		follow = *r.FollowRedirects
	}
	client := http.Client{Transport: asWritten{t.wire, written}, Jar: t.jar, Timeout: timeout}
	client.CheckRedirect = func(_ *http.Request, before []*http.Request) error {
		if !follow || len(before) > maxRedirects {
			return http.ErrUseLastResponse
		}
		return nil
	}
	start := time.Now()
	response, err := client.Do(sent)
	if err != nil {
		return nil, nil, err
	}
	defer response.Body.Close()
	// Rounded up, since an answer always takes some time.
	latency := time.Since(start).Milliseconds() + 1
	content, err := io.ReadAll(io.LimitReader(response.Body, maxBody))
	return t.requestObject(sent, body), t.responseObject(response, content, latency), err
}

// Points `address` at a rule's path, and returns the path as it is to be written, without the query.
func (t *httpTransport) aim(address *url.URL, path string) (written string, err error) {
	if path == "" {
		return "", nil
	}
	if rooted, found := strings.CutPrefix(path, "^"); found {
		path = rooted
	} else {
		base := t.target.EscapedPath()
		path = base[:strings.LastIndex(base, "/")] + path
	}
	if !strings.HasPrefix(path, "/") {
		return "", fmt.Errorf("the path %q does not start with a slash", path)
	}
	// Official PoCs hold spaces and other bytes that no request line can.
	path = percentEncode(path, func(c byte) bool { return c == ' ' || c > 0x7f })
	parsed, err := url.Parse(address.Scheme + "://" + address.Host + path)
	if err == nil {
		*address = *parsed
	}
	if t.readings.ParsedPaths {
		return "", err
	}
	written, address.RawQuery, address.ForceQuery = strings.Cut(path, "?")
	return written, nil
}

// An asWritten sends the first request of a chain with its path unchanged.
type asWritten struct {
	wire http.RoundTripper
	path string
}

func (a asWritten) RoundTrip(r *http.Request) (*http.Response, error) {
	// Go would take an opaque path with two slashes for a host.
	if r.Response != nil || a.path == "" || strings.HasPrefix(a.path, "//") {
		return a.wire.RoundTrip(r)
	}
	changed := r.Clone(r.Context())
	changed.URL.Opaque = a.path
	response, err := a.wire.RoundTrip(changed)
	if err == nil {
		response.Request = r
	}
	return response, err
}

func (t *httpTransport) head(firstLine string, header http.Header) []byte {
	head := []byte(firstLine + "\r\n")
	for _, name := range slices.Sorted(maps.Keys(header)) {
		for _, value := range header[name] {
			if t.readings.LowerCaseNames {
				name = strings.ToLower(name)
			}
			head = fmt.Appendf(head, "%s: %s\r\n", name, value)
		}
	}
	return append(head, "\r\n"...)
}

func messageFields(address *url.URL, header http.Header, head, body []byte) fields {
	return fields{
		"url": urlObject(address), "headers": newHeaderMap(header), "content_type": header.Get("Content-Type"),
		"raw_header": head, "body": body, "raw": slices.Concat(head, body),
	}
}

func (t *httpTransport) requestObject(r *http.Request, body string) *object {
	head := t.head(r.Method+" "+r.URL.RequestURI()+" HTTP/1.1", r.Header)
	values := messageFields(r.URL, r.Header, head, []byte(body))
	values["method"] = r.Method
	return &object{kind: tRequest, fields: values}
}

var titleElement = regexp.MustCompile(`(?is)<title[^>]*>(.*?)</title>`)

func (t *httpTransport) responseObject(r *http.Response, body []byte, latency int64) *object {
	var title []byte
	if found := titleElement.FindSubmatch(body); found != nil {
		title = bytes.TrimSpace(found[1])
	}
	values := messageFields(r.Request.URL, r.Header, t.head(r.Proto+" "+r.Status, r.Header), body)
	maps.Copy(values, fields{
		"status": r.StatusCode, "latency": latency, "body_string": string(body), "title": title, "title_string": string(title),
	})
	return &object{kind: tResponse, fields: values}
}
