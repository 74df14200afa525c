// Package compactd is a client for compactd, the sidecar that keeps an LLM conversation inside its model's context
// window. A [Server] and its sessions are safe for concurrent use.
package compactd

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"sync/atomic"
)

// A call gives up once this many sidecars have died on it.
const mostDeaths = 3

// Options says how to start the sidecar. Every field is optional.
type Options struct {
	// Binary is the program to run. By default $COMPACTD, then compactd on $PATH.
	Binary string
	// DB is the store. By default one in the platform's data folder. With ":memory:", nothing is written to disk.
	DB string
	// Config is a JSON5 config file.
	Config string
	// Env is added to the sidecar's environment, as "NAME=value".
	Env []string
	// Summarizer writes summaries with the host's model, from a prompt.
	Summarizer Summarizer
	// SummarizerSend does so from a ready request, which can use the provider's cache of the conversation.
	SummarizerSend Sender
}

// Server is a sidecar process, which is started again if it dies.
type Server struct {
	options Options
	command []string
	current atomic.Pointer[process]
	// starting holds a value while the sidecar starts or stops. It is a lock that a context can give up on.
	starting chan struct{}
	isClosed atomic.Bool
	// lent holds a [Sender] for each summarizerId that a transport is using.
	lent sync.Map

	mu        sync.Mutex
	listeners map[*func(SessionEvent)]bool
	events    queue
}

// Spawn starts the sidecar. The context covers only the start; [Server.Close] ends it.
func Spawn(ctx context.Context, options Options) (*Server, error) {
	command, err := options.command()
	if err != nil {
		return nil, err
	}
	s := &Server{
		options:   options,
		command:   command,
		starting:  make(chan struct{}, 1),
		listeners: map[*func(SessionEvent)]bool{},
	}
	if _, err := s.running(ctx); err != nil {
		return nil, err
	}
	return s, nil
}

// command makes paths absolute, so that a respawn finds the same store after the host has changed its folder.
func (o Options) command() ([]string, error) {
	binary, err := exec.LookPath(cmp.Or(o.Binary, os.Getenv("COMPACTD"), "compactd"))
	if err != nil {
		const places = "%w (Options.Binary is %q, COMPACTD is %q, PATH is %q): %w"
		return nil, fmt.Errorf(places, ErrNotFound, o.Binary, os.Getenv("COMPACTD"), os.Getenv("PATH"), err)
	}
	var command []string
	for _, part := range [][2]string{{"", binary}, {"--db=", o.DB}, {"--config=", o.Config}} {
		if flag, path := part[0], part[1]; path == ":memory:" {
			command = append(command, flag+path)
		} else if path != "" {
			if path, err = filepath.Abs(path); err != nil {
				return nil, err
			}
			command = append(command, flag+path)
		}
	}
	return append(command, "serve"), nil
}

// Open creates or resumes a session.
func (s *Server) Open(ctx context.Context, params OpenParams) (*Session, error) {
	// With an id from the start, a repeated call cannot make a second session.
	params.SessionID = cmp.Or(params.SessionID, rand.Text())
	opened, err := call[OpenResult](ctx, s, "session.open", params)
	if err != nil {
		return nil, err
	}
	session := &Session{Opened: opened, server: s}
	session.id.Store(&opened.SessionID)
	session.held.Store(&held{})
	return session, nil
}

// OnEvent passes each event to the listener, in order, until stop is called. A listener may call the server.
func (s *Server) OnEvent(listener func(SessionEvent)) (stop func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[&listener] = true
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.listeners, &listener)
	}
}

// Call calls any method, and decodes its result into result unless that is nil.
// If the sidecar dies on it, it is not sent again.
func (s *Server) Call(ctx context.Context, method string, params, result any) error {
	return s.request(ctx, method, params, result, false)
}

// PID is the process id of the running sidecar, or 0.
func (s *Server) PID() int {
	if p := s.alive(); p != nil {
		return p.cmd.Process.Pid
	}
	return 0
}

// Close ends the sidecar and waits for it. Calls in flight get two seconds to finish.
func (s *Server) Close() error {
	s.isClosed.Store(true)
	s.starting <- struct{}{}
	defer func() { <-s.starting }()
	s.current.Load().stop()
	return nil
}

func call[Result any](ctx context.Context, s *Server, method string, params any) (Result, error) {
	var result Result
	err := s.request(ctx, method, params, &result, repeatable[method])
	return result, err
}

func (s *Server) request(ctx context.Context, method string, params, result any, isRepeatable bool) error {
	for deaths := 1; ; deaths++ {
		p, err := s.running(ctx)
		if err == nil {
			err = p.request(ctx, method, params, result)
		}
		var died *DiedError
		switch {
		case !errors.As(err, &died):
			return err
		case s.isClosed.Load():
			return ErrClosed
		case deaths == mostDeaths, p != nil && died.WasSent && !isRepeatable:
			return err
		}
	}
}

func (s *Server) alive() *process {
	if p := s.current.Load(); p != nil && p.life.Err() == nil && !s.isClosed.Load() {
		return p
	}
	return nil
}

// running returns the sidecar, after starting one if none is alive.
func (s *Server) running(ctx context.Context) (*process, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if p := s.alive(); p != nil {
		return p, nil
	}
	select {
	case s.starting <- struct{}{}:
		defer func() { <-s.starting }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if s.isClosed.Load() {
		return nil, ErrClosed
	}
	if p := s.alive(); p != nil {
		return p, nil
	}
	cmd := exec.Command(s.command[0], s.command[1:]...)
	cmd.Env = append(os.Environ(), s.options.Env...)
	p, err := startProcess(cmd, s.handlers(), s.emit)
	if err != nil {
		return nil, err
	}
	if err := s.initialize(ctx, p); err != nil {
		p.stop()
		return nil, err
	}
	s.current.Store(p)
	return p, nil
}

func (s *Server) initialize(ctx context.Context, p *process) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	params := InitializeParams{
		ClientInfo:   &Program{Name: "go"},
		Capabilities: &Capabilities{Summarizer: s.options.Summarizer != nil, SummarizerSend: s.options.SummarizerSend != nil},
	}
	var result InitializeResult
	if err := p.request(ctx, "initialize", params, &result); err != nil {
		return fmt.Errorf("starting %s: %w", s.command[0], err)
	}
	if theirs := result.ProtocolVersion; theirs != ProtocolVersion {
		return fmt.Errorf("%w: %s has version %d, and this client %d", ErrProtocol, s.command[0], theirs, ProtocolVersion)
	}
	return nil
}

// emit tells the listeners on another goroutine, so that a slow one holds up no reply.
func (s *Server) emit(event SessionEvent) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for listener := range s.listeners {
		s.events.add(func() { (*listener)(event) })
	}
}
