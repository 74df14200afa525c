package compactd

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
)

var (
	// ErrNotFound means that the binary is missing. The error that wraps it says where the client looked.
	ErrNotFound = errors.New("compactd was not found")
	// ErrProtocol means that the binary speaks another version of the protocol.
	ErrProtocol = errors.New("compactd speaks another protocol")
	// ErrClosed means that the server was closed.
	ErrClosed = errors.New("the compactd server is closed")
)

// Error is a request that the server refused.
type Error struct {
	Code    int             `json:"code"`
	Message string          `json:"message"`
	Data    json.RawMessage `json:"data,omitempty"`
}

func (e *Error) Error() string { return e.Message }

// Kind says why. It is empty for JSON-RPC's own errors, such as an unknown method.
func (e *Error) Kind() ErrorKind {
	var data struct{ Kind ErrorKind }
	_ = json.Unmarshal(e.Data, &data)
	return data.Kind
}

// DiedError means that the sidecar ended before it answered, and the call was unsafe to repeat or kept killing it.
type DiedError struct {
	// Exit says how it ended, such as "signal: killed".
	Exit string
	// Stderr is the end of what it logged.
	Stderr string
	// WasSent says that the call may have taken effect.
	WasSent bool
}

func (e *DiedError) Error() string {
	return fmt.Sprintf("compactd ended (%s). Its stderr ends: %q", e.Exit, e.Stderr)
}

// HTTPError is a provider's response. Return it, wrapped or not, from a model call or a summariser.
// Any other error is classified by its text and the name of its type.
type HTTPError struct {
	Status int
	Header http.Header
	Body   string
}

func (e *HTTPError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.Status, e.Body) }

// ModelError is a model call that failed, where trying again will not help.
type ModelError struct {
	Advice RecoverResult
	// Err is the last error that the call returned.
	Err error
}

func (e *ModelError) Error() string {
	reason := e.Advice.Text
	if e.Advice.Next != nil {
		reason = e.Advice.Next.Reason
	}
	return fmt.Sprintf("%v: %s", e.Err, reason)
}

func (e *ModelError) Unwrap() error { return e.Err }

func describe(err error) ProviderError {
	var response *HTTPError
	if !errors.As(err, &response) {
		return ProviderError{Body: err.Error(), Exception: typeName(err)}
	}
	described := ProviderError{Headers: map[string]string{}, Body: response.Body}
	if response.Status > 0 {
		described.Status = &response.Status
	}
	for name, values := range response.Header {
		described.Headers[strings.ToLower(name)] = strings.Join(values, ", ")
	}
	return described
}

// typeName names the type of the innermost error, such as "SyntaxError".
func typeName(err error) string {
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	errorType := reflect.TypeOf(err)
	if errorType.Kind() == reflect.Pointer {
		errorType = errorType.Elem()
	}
	return errorType.Name()
}
