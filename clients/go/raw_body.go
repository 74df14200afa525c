package compactd

import (
	"bytes"
	"errors"
	"slices"
	"unicode/utf8"
)

// paramsWithBody holds the params of context.fit, with the request's body apart from the others.
//
// Escaping a large body as a JSON string, or only checking it, would take longer than all the rest of the call. So it
// goes into the line as it is, and the sidecar refuses the call if it is not JSON.
type paramsWithBody struct {
	others map[string]any
	body   []byte
}

// line writes the message with the body as its last param. The id and the method come before it, so that the sidecar
// can find them in a line that the body has spoilt.
func (p paramsWithBody) line(message outgoing) ([]byte, error) {
	message.Params = p.others
	start, err := encode(message)
	if err != nil {
		return nil, err
	}
	body, err := p.bodyAsJSON()
	if err != nil {
		return nil, err
	}
	const end = "}}\n"
	return slices.Concat(bytes.TrimSuffix(start, []byte(end)), []byte(`,"request":`), body, []byte(end)), nil
}

func (p paramsWithBody) bodyAsJSON() ([]byte, error) {
	// A json.Encoder ends its output with a line break, which alone should not send a body the slow way.
	body := bytes.TrimSuffix(p.body, []byte("\n"))
	if bytes.HasPrefix(body, []byte("{")) && bytes.IndexByte(body, '\n') < 0 && bytes.IndexByte(body, '\r') < 0 {
		return body, nil
	}
	if !utf8.Valid(body) {
		return nil, errors.New("its body is compressed, or is not UTF-8")
	}
	escaped, err := encode(string(body))
	return bytes.TrimSpace(escaped), err
}
