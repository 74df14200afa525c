package compactd

import (
	"bytes"
	"encoding/json"
)

// Ptr gives an optional number or flag its value.
func Ptr[T any](value T) *T { return &value }

// nilIfZero makes an option that was not set a JSON null.
func nilIfZero[T comparable](value T) *T {
	var zero T
	if value == zero {
		return nil
	}
	return &value
}

// Null unsets a field of [OpenParams] whose type is any.
var Null = json.RawMessage("null")

// Update is a field of [OpenParams]. Its zero value keeps what is stored.
type Update[T any] struct {
	isGiven bool
	value   *T
}

// Set replaces the stored value.
func Set[T any](value T) Update[T] { return Update[T]{true, &value} }

// Unset removes the stored value.
func Unset[T any]() Update[T] { return Update[T]{isGiven: true} }

// MarshalJSON writes the value, or null.
func (u Update[T]) MarshalJSON() ([]byte, error) { return encode(u.value) }

// UnmarshalJSON reads a value, or null.
func (u *Update[T]) UnmarshalJSON(data []byte) error {
	u.isGiven = true
	return json.Unmarshal(data, &u.value)
}

// Messages writes an SDK's own message values as JSON.
func Messages[T any](values ...T) ([]json.RawMessage, error) {
	messages := make([]json.RawMessage, len(values))
	for index, value := range values {
		line, err := encode(value)
		if err != nil {
			return nil, err
		}
		messages[index] = bytes.TrimSpace(line)
	}
	return messages, nil
}

// encode gives one line of JSON. Unlike json.Marshal, it leaves the <, > and & of a raw message as they are.
func encode(value any) ([]byte, error) {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	return line.Bytes(), err
}
