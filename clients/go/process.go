package compactd

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"time"
	"unicode/utf8"
)

const (
	stderrBytes = 2000
	// How long a sidecar may take to answer initialize, and to end once its input has.
	startTimeout = 30 * time.Second
	stopTimeout  = 2 * time.Second
)

type outgoing struct {
	Version string `json:"jsonrpc"`
	ID      any    `json:"id,omitempty"`
	Method  string `json:"method,omitempty"`
	Params  any    `json:"params,omitempty"`
	Result  any    `json:"result,omitempty"`
	Error   *Error `json:"error,omitempty"`
}

func (message outgoing) line() ([]byte, error) {
	message.Version = "2.0"
	if params, hasBody := message.Params.(paramsWithBody); hasBody {
		return params.line(message)
	}
	line, err := encode(message)
	if err == nil && !utf8.Valid(line) {
		return nil, errors.New("a raw message is not valid UTF-8, so nothing was sent")
	}
	return line, err
}

type incoming struct {
	ID     json.RawMessage `json:"id"`
	Method string          `json:"method"`
	Params json.RawMessage `json:"params"`
	Result json.RawMessage `json:"result"`
	Error  *Error          `json:"error"`
}

// resultStart matches how the sidecar begins a successful response.
var resultStart = regexp.MustCompile(`^\{"jsonrpc":"2\.0","id":([0-9]+),"result":`)

// parseIncoming cuts a result out of its line without reading it. The caller decodes and checks it in any case, and
// encoding/json would take two more passes over a large prompt only to find its end.
func parseIncoming(line []byte) (*incoming, error) {
	withoutEnd, hasEnd := bytes.CutSuffix(line, []byte("}\n"))
	if start := resultStart.FindSubmatch(withoutEnd); start != nil && hasEnd {
		return &incoming{ID: start[1], Result: withoutEnd[len(start[0]):]}, nil
	}
	var message incoming
	return &message, json.Unmarshal(line, &message)
}

// process speaks JSON-RPC with one run of the sidecar.
type process struct {
	cmd      *exec.Cmd
	stdin    io.WriteCloser
	writes   queue
	stderr   tail
	handlers map[string]handler
	onEvent  func(SessionEvent)
	// life ends, with a *DiedError as its cause, once the process has been waited for.
	life context.Context

	mu     sync.Mutex
	lastID int
	calls  map[string]chan *incoming
	jobs   map[string]context.CancelFunc
}

func startProcess(cmd *exec.Cmd, handlers map[string]handler, onEvent func(SessionEvent)) (*process, error) {
	p := &process{
		cmd:      cmd,
		handlers: handlers,
		onEvent:  onEvent,
		calls:    map[string]chan *incoming{},
		jobs:     map[string]context.CancelFunc{},
	}
	cmd.Stderr, cmd.WaitDelay = &p.stderr, stopTimeout
	stdout, err := cmd.StdoutPipe()
	if err == nil {
		p.stdin, err = cmd.StdinPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("starting compactd: %w", err)
	}
	life, end := context.WithCancelCause(context.Background())
	p.life = life
	go func() {
		p.read(stdout)
		defer time.AfterFunc(stopTimeout, p.kill).Stop()
		_ = cmd.Wait()
		end(&DiedError{Exit: cmd.ProcessState.String(), Stderr: p.stderr.String()})
	}()
	return p, nil
}

func (p *process) kill() { _ = p.cmd.Process.Kill() }

// stop ends the process, by force if it takes too long, and waits for it.
func (p *process) stop() {
	defer time.AfterFunc(stopTimeout, p.kill).Stop()
	p.writes.add(func() { _ = p.stdin.Close() })
	<-p.life.Done()
}

func (p *process) request(ctx context.Context, method string, params, result any) error {
	answer := make(chan *incoming, 1)
	p.mu.Lock()
	p.lastID++
	id := p.lastID
	key := strconv.Itoa(id)
	p.calls[key] = answer
	p.mu.Unlock()
	defer func() {
		p.mu.Lock()
		delete(p.calls, key)
		p.mu.Unlock()
	}()

	written, err := p.send(outgoing{ID: id, Method: method, Params: params})
	if err != nil {
		return err
	}
	var response *incoming
	select {
	case response = <-answer:
	case <-ctx.Done():
		p.notify("$/cancelRequest", map[string]int{"id": id})
		return ctx.Err()
	case <-p.life.Done():
		if len(answer) == 0 {
			died := *context.Cause(p.life).(*DiedError)
			died.WasSent = <-written
			return &died
		}
		response = <-answer
	}
	if response.Error != nil {
		return response.Error
	}
	if result == nil {
		return nil
	}
	return json.Unmarshal(response.Result, result)
}

func (p *process) notify(method string, params any) {
	_, _ = p.send(outgoing{Method: method, Params: params})
}

// send never blocks, so a full pipe holds nobody past their context. The channel tells whether the line was written.
func (p *process) send(message outgoing) (<-chan bool, error) {
	line, err := message.line()
	if err != nil {
		return nil, err
	}
	written := make(chan bool, 1)
	p.writes.add(func() {
		_, err := p.stdin.Write(line)
		written <- err == nil
	})
	return written, nil
}

func (p *process) read(stdout io.Reader) {
	lines := bufio.NewReaderSize(stdout, 64<<10)
	for {
		line, err := lines.ReadBytes('\n')
		if err != nil {
			return
		}
		if message, err := parseIncoming(line); err != nil || p.receive(message) != nil {
			fmt.Fprintf(&p.stderr, "\nIts stdout is not JSON-RPC: %.200s", line)
			p.kill()
			return
		}
	}
}

func (p *process) receive(message *incoming) error {
	switch {
	case message.Method == "":
		p.mu.Lock()
		defer p.mu.Unlock()
		if answer, ok := p.calls[string(message.ID)]; ok {
			delete(p.calls, string(message.ID))
			answer <- message
		}
	case message.Method == "session.event":
		var event SessionEvent
		if err := json.Unmarshal(message.Params, &event); err != nil {
			return err
		}
		p.onEvent(event)
	case message.Method == "$/cancelRequest":
		var call incoming
		if err := json.Unmarshal(message.Params, &call); err != nil {
			return err
		}
		p.endJob(call.ID)
	case p.handlers[message.Method] != nil:
		var params struct{ ProgressToken string }
		if err := json.Unmarshal(message.Params, &params); err != nil {
			return err
		}
		ctx, cancel := context.WithCancel(p.life)
		p.mu.Lock()
		p.jobs[string(message.ID)] = cancel
		p.mu.Unlock()
		go p.answer(ctx, message, params.ProgressToken)
	case message.ID != nil:
		_, _ = p.send(outgoing{ID: message.ID, Error: &Error{Code: -32601, Message: "No method " + message.Method}})
	}
	return nil
}

func (p *process) answer(ctx context.Context, request *incoming, progressToken string) {
	id := request.ID
	defer p.endJob(id)
	progress := func() { p.notify("$/progress", map[string]string{"token": progressToken}) }
	result, err := p.handlers[request.Method](ctx, request.Params, progress)
	response := outgoing{ID: id, Result: result}
	if err != nil {
		data, _ := encode(describe(err))
		response = outgoing{ID: id, Error: &Error{Code: -32603, Message: err.Error(), Data: data}}
	}
	if ctx.Err() == nil {
		_, _ = p.send(response)
	}
}

func (p *process) endJob(id json.RawMessage) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if cancel, ok := p.jobs[string(id)]; ok {
		delete(p.jobs, string(id))
		cancel()
	}
}

// tail keeps the end of what is written to it.
type tail struct {
	mu   sync.Mutex
	text []byte
}

func (t *tail) Write(chunk []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, chunk...)
	t.text = t.text[max(0, len(t.text)-stderrBytes):]
	return len(chunk), nil
}

func (t *tail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	return strings.TrimSpace(string(t.text))
}
