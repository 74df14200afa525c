package compactd_test

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"sync"
	"testing"

	compactd "github.com/compactd/compactd/clients/go"
)

const chatPath = "/v1/chat/completions"

func chatBody(turns int) string {
	return string(must(json.Marshal(map[string]any{"model": "agent", "messages": append(chat(turns), user("Last"))})))
}

func gzipped(text string) string {
	var compressed strings.Builder
	writer := gzip.NewWriter(&compressed)
	must(io.WriteString(writer, text))
	check(writer.Close())
	return compressed.String()
}

// host is a client behind the transport, with a provider on loopback.
type host struct {
	*http.Client
	url string

	mu       sync.Mutex
	bodies   []string
	headers  []http.Header
	warnings []string
}

// wrap passes each call of the provider, with its number from 1, to answer unless that is nil.
func wrap(
	t *testing.T, server *compactd.Server, options compactd.TransportOptions,
	answer func(call int, w http.ResponseWriter, r *http.Request),
) *host {
	h := &host{}
	provider := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		h.mu.Lock()
		h.bodies, h.headers = append(h.bodies, string(must(io.ReadAll(r.Body)))), append(h.headers, r.Header)
		call := len(h.bodies)
		h.mu.Unlock()
		if answer != nil {
			answer(call, w, r)
		}
	}))
	t.Cleanup(provider.Close)
	options.Provider, options.ContextWindow = "scripted", 8000
	options.OnWarning = func(text string) { h.warnings = append(h.warnings, text) }
	h.Client, h.url = server.HTTPClient(options), provider.URL
	return h
}

func (h *host) request(path, body string, header http.Header) *http.Request {
	request := must(http.NewRequest(http.MethodPost, h.url+path, strings.NewReader(body)))
	if header != nil {
		request.Header = header
	}
	return request
}

func (h *host) post(path, body string, header http.Header) (status int, text string) {
	response := must(h.Do(h.request(path, body, header)))
	defer response.Body.Close()
	return response.StatusCode, string(must(io.ReadAll(response.Body)))
}

// recorded gives a server, and a function that ends it and returns all that it was sent.
func recorded(t *testing.T) (*compactd.Server, func() string) {
	recording := filepath.Join(t.TempDir(), "recording")
	server := spawn(t, compactd.Options{Binary: "../recording-sidecar.sh", Env: []string{"RECORDING=" + recording}})
	return server, func() string {
		check(server.Close())
		return string(must(os.ReadFile(recording)))
	}
}

func TestALongRequestIsFittedThoughTheSidecarHasDied(t *testing.T) {
	server, compactions := spawn(t, compactd.Options{}), 0
	h := wrap(t, server, compactd.TransportOptions{OnEvent: func(event compactd.Event) {
		if event.Compacted {
			compactions++
		}
	}}, nil)
	kill(server)
	h.post(chatPath, chatBody(40), nil)
	equal(t, len(h.bodies[0]) < len(chatBody(40))/2, true)
	contains(t, h.bodies[0], string(user("Last")))
	equal(t, compactions, 1)
	equal(t, h.warnings, nil)
}

func TestOtherRequestsKeepTheirBytes(t *testing.T) {
	h := wrap(t, spawn(t, compactd.Options{}), compactd.TransportOptions{}, nil)
	for call, request := range []struct {
		path, body string
		header     http.Header
		warnings   int
	}{
		{chatPath, `{ "model":"agent",  "messages":[{"role":"user","content":"é"}] }`, nil, 0},
		{"/v1/embeddings", chatBody(40), nil, 0},
		{chatPath, chatBody(40), http.Header{"Authorization": {"AWS4-HMAC-SHA256 Credential=x"}}, 0},
		{chatPath, chatBody(40), http.Header{"Content-Digest": {"sha-256=:x:"}}, 0},
		{chatPath, "not JSON", nil, 1},
		{chatPath, gzipped(chatBody(40)), nil, 2},
	} {
		h.post(request.path, request.body, request.header)
		equal(t, h.bodies[call], request.body)
		equal(t, len(h.warnings), request.warnings)
	}
}

func TestABodyThatSpoilsTheLineGoesOutUnchangedAndDisturbsNothing(t *testing.T) {
	server, long := spawn(t, compactd.Options{}), chatBody(40)
	h, pid := wrap(t, server, compactd.TransportOptions{}, nil), server.PID()
	spoilers := []string{
		long[:100], "{\"a\":\"\x00\"}", "{\"a\":\"\xff\"}",
		long + `,"scope":"another"`, long + `},"id":1,"x":{"y":1`, long + "}}",
	}
	for call, body := range spoilers {
		h.post(chatPath, body, nil)
		equal(t, h.bodies[call] == body, true)
		equal(t, len(h.warnings), call+1)
	}
	h.post(chatPath, strings.Replace(long, "{", "{\r\n", 1), nil)
	equal(t, len(h.bodies[len(spoilers)]) < len(long)/2, true)
	equal(t, server.PID(), pid)
}

func TestABodyReachesTheSidecarUnescapedAfterEveryOtherParam(t *testing.T) {
	server, recording := recorded(t)
	wrap(t, server, compactd.TransportOptions{}, nil).post(chatPath, chatBody(0)+"\n", nil)
	lines := strings.Split(strings.TrimSpace(recording()), "\n")
	line := lines[len(lines)-1]
	contains(t, line, `,"request":`+chatBody(0)+"}}")
	var call struct{ Params map[string]any }
	check(json.Unmarshal([]byte(line), &call))
	equal(t, len(call.Params), reflect.TypeFor[compactd.FitParams]().NumField())
}

func TestWithoutASidecarTheRequestGoesOutAsItIs(t *testing.T) {
	options, _ := faulty(t, "crash:context.fit")
	h := wrap(t, spawn(t, options), compactd.TransportOptions{}, nil)
	h.post(chatPath, chatBody(40), nil)
	equal(t, h.bodies, []string{chatBody(40)})
	contains(t, h.warnings, "last words")
}

func TestAnOverflowIsSentAgainSmaller(t *testing.T) {
	h := wrap(t, spawn(t, compactd.Options{}), compactd.TransportOptions{}, func(call int, w http.ResponseWriter, _ *http.Request) {
		if call == 1 {
			w.Header().Set("Content-Encoding", "gzip")
			w.WriteHeader(400)
			fmt.Fprint(w, gzipped(overflow.Body))
		}
	})
	status, _ := h.post(chatPath, chatBody(12), http.Header{"Idempotency-Key": {"1"}, "Accept-Encoding": {"gzip"}})
	equal(t, status, 200)
	equal(t, len(h.bodies[1]) < len(h.bodies[0]), true)
	equal(t, []string{h.headers[0].Get("Idempotency-Key"), h.headers[1].Get("Idempotency-Key")}, []string{"1", ""})
}

func TestAnErrorWithoutACureReachesTheSDK(t *testing.T) {
	for status, mostCalls := range map[int]int{400: 5, 429: 1, 500: 1} {
		h := wrap(t, spawn(t, compactd.Options{}), compactd.TransportOptions{}, func(_ int, w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			fmt.Fprint(w, overflow.Body)
		})
		gotStatus, text := h.post(chatPath, chatBody(40), nil)
		equal(t, []any{gotStatus, text, len(h.bodies) <= mostCalls}, []any{status, overflow.Body, true})
		equal(t, len(h.warnings) > 0, status == 400)
	}
}

func TestNoCredentialReachesTheSidecar(t *testing.T) {
	const key = "not-a-real-key"
	server, recording := recorded(t)
	h := wrap(t, server, compactd.TransportOptions{Summarize: true}, func(_ int, w http.ResponseWriter, r *http.Request) {
		http.Error(w, "Bad keys: "+r.URL.RawQuery+" "+r.Header.Get("Authorization"), 401)
	})
	_, text := h.post(chatPath+"?key="+key+"-1", chatBody(40), http.Header{"Authorization": {"Bearer " + key + "-2"}})
	contains(t, text, key)
	equal(t, len(h.bodies) > 1, true)
	sent := recording()
	contains(t, sent, "Bad keys")
	equal(t, strings.Contains(sent, key), false)
}

func TestACompressedStreamIsNotDelayedAndItsUsageIsReported(t *testing.T) {
	const first, last = "data: first\n\n", "data: {\"usage\":{\"prompt_tokens\":9}}\n\n"
	rest := strings.Repeat("data: filler\n\n", 20_000) + last
	server, recording := recorded(t)
	mayGoOn := make(chan bool)
	h := wrap(t, server, compactd.TransportOptions{}, func(_ int, w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Encoding", "gzip")
		w.(http.Flusher).Flush()
		writer := gzip.NewWriter(w)
		for _, part := range []string{first, rest} {
			<-mayGoOn
			fmt.Fprint(writer, part)
			check(writer.Flush())
			w.(http.Flusher).Flush()
		}
		// Like some SDKs, this host stops at the last event, without waiting for the end.
		<-r.Context().Done()
	})
	response := must(h.Do(h.request(chatPath, chatBody(40), http.Header{"Accept-Encoding": {"gzip"}})))
	for _, part := range []string{first, rest} {
		mayGoOn <- true
		got := make([]byte, len(part))
		must(io.ReadFull(response.Body, got))
		equal(t, string(got), part)
	}
	check(response.Body.Close())

	lines := bytes.Split(bytes.TrimSpace([]byte(recording())), []byte("\n"))
	var report struct{ Params struct{ Response string } }
	check(json.Unmarshal(lines[len(lines)-1], &report))
	whole := first + rest
	equal(t, report.Params.Response == whole[:32<<10]+whole[len(whole)-32<<10:], true)
}

func TestTheRequestsOwnModelWritesTheSummary(t *testing.T) {
	h := wrap(t, spawn(t, compactd.Options{}), compactd.TransportOptions{Summarize: true}, func(_ int, w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, completion(scenario.Summary))
	})
	h.post(chatPath, chatBody(40), nil)
	contains(t, h.bodies[len(h.bodies)-1], "The early parts of the log are clean")
}

func TestCancellingARequestCancelsItsSummary(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	ended := make(chan bool, 10)
	h := wrap(t, spawn(t, compactd.Options{}), compactd.TransportOptions{Summarize: true}, func(_ int, _ http.ResponseWriter, r *http.Request) {
		cancel()
		<-r.Context().Done()
		ended <- true
	})
	_, err := h.Do(h.request(chatPath, chatBody(40), nil).WithContext(ctx))
	equal(t, errors.Is(err, context.Canceled), true)
	await(t, ended)
}
