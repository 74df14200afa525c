package compactd

import (
	"compress/gzip"
	"compress/zlib"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
)

// Providers report usage at the start or the end of a reply, so the sidecar needs only this much of each.
const keptBytes = 32 << 10

// watchedBody hands a body on as it arrives. When it ends or is closed, onEnd gets both ends of what was read.
type watchedBody struct {
	body io.ReadCloser
	// A body may be closed while another goroutine reads it.
	mu    sync.Mutex
	ends  []byte
	onEnd func(text string)
}

func (w *watchedBody) Read(buffer []byte) (int, error) {
	count, err := w.body.Read(buffer)
	w.mu.Lock()
	w.ends = append(w.ends, buffer[:count]...)
	if len(w.ends) > 2*keptBytes {
		w.ends = slices.Delete(w.ends, keptBytes, len(w.ends)-keptBytes)
	}
	w.mu.Unlock()
	if err == io.EOF {
		w.end()
	}
	return count, err
}

// Close counts as an end, because some SDKs stop reading at a stream's last event.
func (w *watchedBody) Close() error {
	w.end()
	return w.body.Close()
}

func (w *watchedBody) end() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.onEnd != nil && len(w.ends) > 0 {
		w.onEnd(string(w.ends))
		w.onEnd = nil
	}
}

// decompress does what [http.Transport] does by itself unless the host has set Accept-Encoding.
// It leaves alone an encoding that the standard library cannot read.
func decompress(response *http.Response) {
	compressed := response.Body
	var open func() (io.Reader, error)
	switch strings.ToLower(response.Header.Get("Content-Encoding")) {
	case "gzip":
		open = func() (io.Reader, error) { return gzip.NewReader(compressed) }
	case "deflate":
		open = func() (io.Reader, error) { return zlib.NewReader(compressed) }
	default:
		return
	}
	response.Body = lazyBody{sync.OnceValues(open), compressed}
	response.Header.Del("Content-Encoding")
	response.Header.Del("Content-Length")
	response.ContentLength, response.Uncompressed = -1, true
}

// lazyBody opens its decompressor at the first read, because opening waits for the first bytes of the body.
type lazyBody struct {
	open func() (io.Reader, error)
	io.Closer
}

func (l lazyBody) Read(buffer []byte) (int, error) {
	reader, err := l.open()
	if err != nil {
		return 0, err
	}
	return reader.Read(buffer)
}

// onWrite is a writer that only says that something was written.
type onWrite func()

func (tell onWrite) Write(chunk []byte) (int, error) {
	tell()
	return len(chunk), nil
}
