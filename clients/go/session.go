package compactd

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"maps"
	"slices"
	"sync/atomic"
)

// Session is a conversation. Its methods fill in the SessionID of their params.
type Session struct {
	// Opened says where the conversation stood when it was opened.
	Opened OpenResult

	server *Server
	id     atomic.Pointer[string]
	held   atomic.Pointer[held]
}

// held is the last prompt. It is replaced and never changed, so concurrent calls each apply a delta to their own base.
type held struct {
	cursor   string
	messages []json.RawMessage
	request  map[string]json.RawMessage
	headers  map[string]string
}

// Prompt is the next request. Its slices and maps are its own, but the bytes of its raw messages are shared.
type Prompt struct {
	Messages []json.RawMessage
	// Field is the field of the request body that takes the messages.
	Field string
	// Request holds the body's other context fields, such as the tools.
	Request map[string]json.RawMessage
	// Headers are the HTTP headers that the request needs.
	Headers  map[string]string
	Cursor   string
	Tokens   Tokens
	Budget   Budget
	Events   []Event
	Warnings []string
	// MaxOutputTokens is set by [Session.CallModel] after the provider refused the output allowance. Ask for no more.
	MaxOutputTokens int
}

// Body returns the request body, with the host's own fields, such as "model".
func (p *Prompt) Body(fields map[string]any) (json.RawMessage, error) {
	body := map[string]any{p.Field: p.Messages}
	for name, value := range p.Request {
		body[name] = value
	}
	maps.Copy(body, fields)
	line, err := encode(body)
	return bytes.TrimSpace(line), err
}

// ID names the session. [Session.Reset] changes it.
func (s *Session) ID() string { return *s.id.Load() }

// Append stores messages, all or none.
func (s *Session) Append(ctx context.Context, messages ...json.RawMessage) (AppendResult, error) {
	return s.AppendWith(ctx, AppendParams{Messages: messages})
}

// AppendWith is Append with every param. Without a cursor, usage is taken to be about this session's last prompt.
func (s *Session) AppendWith(ctx context.Context, params AppendParams) (AppendResult, error) {
	params.SessionID = s.ID()
	params.Key = cmp.Or(params.Key, rand.Text())
	if params.Cursor == "" && params.Usage != nil {
		params.Cursor = s.held.Load().cursor
	}
	return call[AppendResult](ctx, s.server, "session.append", params)
}

// Assemble returns the next prompt, after making room if it is needed. It fills in Since.
// With params.Append it stores messages first, as [Session.AppendWith] does, in the same step.
func (s *Session) Assemble(ctx context.Context, params AssembleParams) (*Prompt, error) {
	base := s.held.Load()
	params.SessionID, params.Since = s.ID(), base.cursor
	if params.Append != nil {
		params.Append = Ptr(*params.Append)
		params.Append.Key = cmp.Or(params.Append.Key, rand.Text())
		if params.Append.Cursor == "" && params.Append.Usage != nil {
			params.Append.Cursor = base.cursor
		}
	}
	delta, err := call[AssembleResult](ctx, s.server, "context.assemble", params)
	if err != nil {
		return nil, err
	}
	next := &held{delta.Cursor, slices.Concat(base.messages[:delta.Keep], delta.Messages), base.request, base.headers}
	if delta.Request != nil {
		next.request = nil
		if err := json.Unmarshal(delta.Request, &next.request); err != nil {
			return nil, err
		}
	}
	if delta.Headers != nil {
		next.headers = delta.Headers
	}
	s.held.Store(next)
	return &Prompt{
		Messages: append([]json.RawMessage{}, next.messages...),
		Field:    delta.Field,
		Request:  maps.Clone(next.request),
		Headers:  maps.Clone(next.headers),
		Cursor:   delta.Cursor,
		Tokens:   delta.Tokens,
		Budget:   delta.Budget,
		Events:   delta.Events,
		Warnings: delta.Warnings,
	}, nil
}

// Fit is for a host that keeps its own history: it takes all of it, and returns a prompt that fits.
// Usage is the provider's own object for the last reply, or nil.
func (s *Session) Fit(ctx context.Context, messages []json.RawMessage, usage any) (*Prompt, error) {
	if messages == nil {
		messages = []json.RawMessage{}
	}
	return s.Assemble(ctx, AssembleParams{Sync: &HostsList{Messages: messages, Usage: usage}})
}

// Fork returns a new session that starts as this one stood after message params.Seq, by default its last.
func (s *Session) Fork(ctx context.Context, params ForkParams) (*Session, error) {
	params.SessionID = s.ID()
	forked, err := call[ForkResult](ctx, s.server, "session.fork", params)
	if err != nil {
		return nil, err
	}
	return s.server.Open(ctx, OpenParams{SessionID: forked.SessionID})
}

// Reset goes on in a new session, with a handoff note. The ID changes, and the old session stays whole.
func (s *Session) Reset(ctx context.Context, params ResetParams) (ResetResult, error) {
	params.SessionID = s.ID()
	result, err := call[ResetResult](ctx, s.server, "session.reset", params)
	if err == nil {
		s.id.Store(Ptr(result.SessionID))
	}
	return result, err
}
