package compactd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
)

// TransportOptions tunes [Server.Transport]. Every field is optional.
type TransportOptions struct {
	// Provider names the provider, for a URL that does not tell it, such as a gateway's.
	Provider string
	// ContextWindow is the model's window in tokens, for a model that compactd does not know.
	ContextWindow int
	// Scope is a tenant or a user. Conversations in different scopes share nothing.
	Scope string
	// Settings are keyed as in the config file.
	Settings any
	// Summarize lets the request's own model and credentials write summaries, which you pay for.
	Summarize bool
	// OnEvent is told of each compaction, and of whatever else changes a request, on that request's goroutine.
	OnEvent func(Event)
	// OnWarning is told of each warning in the same way. Without it, each different warning goes to stderr once.
	OnWarning func(string)
	// Base sends the requests. By default, what [http.DefaultTransport] is when the transport is made.
	Base http.RoundTripper
}

// HTTPClient returns a client for an SDK, which keeps each model call inside its window.
func (s *Server) HTTPClient(options TransportOptions) *http.Client {
	return &http.Client{Transport: s.Transport(options)}
}

// Transport fits each model call into its window, and sends a smaller one if the provider refuses it. Other requests,
// and signed ones, pass as they are. So does a model call, with a warning, if the sidecar cannot help.
func (s *Server) Transport(options TransportOptions) http.RoundTripper {
	if options.Base == nil {
		options.Base = http.DefaultTransport
	}
	return &transport{server: s, options: options}
}

type transport struct {
	server     *Server
	options    TransportOptions
	isModelURL memo
	printed    memo
}

func (t *transport) RoundTrip(original *http.Request) (*http.Response, error) {
	ctx := original.Context()
	if !mayBeChanged(original) || !t.isModelCall(ctx, publicURL(original)) {
		return t.options.Base.RoundTrip(original)
	}
	request, err := readRequest(original)
	if err != nil {
		return nil, err
	}
	fitted, err := t.fit(request, nil)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		t.warn("The request goes out as it is. " + err.Error())
	}
	canResend := err == nil

	for {
		response, err := t.options.Base.RoundTrip(request.with(ctx, fitted.body(), fitted.Headers))
		switch {
		case err != nil || !canResend:
			return response, err
		case response.StatusCode < 300:
			t.reportUsage(response, fitted)
			return response, nil
		case !mayBeCured(response.StatusCode):
			return response, nil
		}
		refusal, err := readRefusal(request, response)
		if err != nil {
			return nil, err
		}
		fitted, err = t.fit(request, refusal)
		if ctx.Err() != nil {
			return nil, ctx.Err()
		} else if err != nil {
			if !isUnrelatedRefusal(err) {
				t.warn(err.Error())
			}
			return response, nil
		}
		request = request.forAnotherBody()
	}
}

// CloseIdleConnections is what [http.Client.CloseIdleConnections] calls.
func (t *transport) CloseIdleConnections() {
	(&http.Client{Transport: t.options.Base}).CloseIdleConnections()
}

// Rate limits and the provider's own failures are left to the SDK, which has retries for them.
func mayBeCured(status int) bool {
	return status >= 400 && status < 500 && status != http.StatusTooManyRequests
}

// A refusal that has nothing to do with the prompt, such as of a wrong key, speaks for itself.
func isUnrelatedRefusal(err error) bool {
	var refused *Error
	if !errors.As(err, &refused) || refused.Kind() != ErrorKindProviderRefused {
		return false
	}
	var data struct{ Advice any }
	return json.Unmarshal(refused.Data, &data) == nil && data.Advice == nil
}

// readRefusal leaves the response ready to be read again.
func readRefusal(request hostRequest, response *http.Response) (*ProviderError, error) {
	decompress(response)
	body, err := io.ReadAll(response.Body)
	_ = response.Body.Close()
	response.Body = io.NopCloser(bytes.NewReader(body))
	return &ProviderError{Status: Ptr(response.StatusCode), Body: request.hideCredentials(string(body))}, err
}

func (t *transport) isModelCall(ctx context.Context, url string) bool {
	if answer, isKnown := t.isModelURL.get(url); isKnown {
		return answer
	}
	route, err := t.server.ContextRoute(ctx, RouteParams{URL: url})
	if err != nil {
		if ctx.Err() == nil {
			t.warn("The request goes out as it is. " + err.Error())
		}
		return false
	}
	t.isModelURL.set(url, route.Format != "")
	return route.Format != ""
}

// textResult is a [FitResult] whose request is text, so that a large body is decoded only once.
type textResult struct {
	FitResult
	Request *string `json:"request"`
}

func (r textResult) body() []byte {
	if r.Request == nil {
		return nil
	}
	return []byte(*r.Request)
}

func (t *transport) fit(request hostRequest, refusal *ProviderError) (textResult, error) {
	var headers map[string]string
	if beta := request.joinedHeader("Anthropic-Beta"); beta != "" {
		headers = map[string]string{"anthropic-beta": beta}
	}
	// Every param is given, if only as null. The body is not checked, so text after its closing brace could otherwise
	// add a param, such as another scope. The sidecar refuses a param that comes twice.
	others := map[string]any{
		"url":           publicURL(request.Request),
		"provider":      nilIfZero(t.options.Provider),
		"scope":         nilIfZero(t.options.Scope),
		"contextWindow": nilIfZero(t.options.ContextWindow),
		"settings":      t.options.Settings,
		"headers":       headers,
		"error":         refusal,
		"asText":        true,
		"format":        nil,
		"model":         nil,
		"summarizerId":  nil,
		"nowMs":         nil,
	}
	if t.options.Summarize {
		id, takeBack := t.server.lend(t.senderFor(request.forAnotherBody()))
		defer takeBack()
		others["summarizerId"] = id
	}
	params := paramsWithBody{others, request.body}
	fitted, err := call[textResult](request.Context(), t.server, "context.fit", params)
	if err != nil {
		return textResult{}, err
	}
	if t.options.OnEvent != nil {
		for _, event := range fitted.Events {
			t.options.OnEvent(event)
		}
	}
	for _, warning := range fitted.Warnings {
		t.warn(warning)
	}
	return fitted, nil
}

func (t *transport) senderFor(request hostRequest) Sender {
	return func(job context.Context, params SummarizerSendParams, progress func()) (SummarizerSendResult, error) {
		// The base transport may need the values of the request's context, such as a tenant or a trace.
		ctx, cancel := context.WithCancel(request.Context())
		defer cancel()
		defer context.AfterFunc(job, cancel)()
		response, err := t.options.Base.RoundTrip(request.with(ctx, params.Request, params.Headers))
		if err != nil {
			return SummarizerSendResult{}, errors.New(request.hideCredentials(err.Error()))
		}
		decompress(response)
		defer response.Body.Close()
		body, err := io.ReadAll(io.TeeReader(response.Body, onWrite(progress)))
		return SummarizerSendResult{Status: response.StatusCode, Body: request.hideCredentials(string(body))}, err
	}
}

// reportUsage makes nobody wait. If the report is lost, the next count is only an estimate.
func (t *transport) reportUsage(response *http.Response, fitted textResult) {
	if fitted.SessionID == "" {
		return
	}
	params := UsageParams{SessionID: fitted.SessionID, Cursor: fitted.Cursor}
	decompress(response)
	response.Body = &watchedBody{body: response.Body, onEnd: func(text string) {
		if p := t.server.alive(); p != nil {
			params.Response = text
			p.notify("session.usage", params)
		}
	}}
}

func (t *transport) warn(text string) {
	if t.options.OnWarning != nil {
		t.options.OnWarning(text)
	} else if wasKnown := t.printed.set(text, true); !wasKnown {
		fmt.Fprintln(os.Stderr, "compactd:", text)
	}
}
