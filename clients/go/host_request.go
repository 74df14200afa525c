package compactd

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// Anything shorter is a placeholder for a server that takes no key, and may well be an ordinary word.
const shortestCredential = 8

var (
	// These headers vouch for the body, by AWS's Signature Version 4, HTTP message signatures or a checksum.
	signatureHeaders = []string{"X-Amz-Content-Sha256", "Signature", "Content-Digest", "Digest", "Content-Md5"}
	signingScheme    = regexp.MustCompile(`(?i)^(AWS4-|Signature |[\w-]*HMAC)`)
	credentialName   = regexp.MustCompile(`(?i)auth|key|token|secret|cookie`)
	credentialScheme = regexp.MustCompile(`(?i)^(Bearer|Basic) +`)
)

// Only a POST can be a model call, and a signed one would be refused with any other body.
func mayBeChanged(request *http.Request) bool {
	isSigned := slices.ContainsFunc(signatureHeaders, func(name string) bool { return request.Header.Get(name) != "" }) ||
		signingScheme.MatchString(request.Header.Get("Authorization")) ||
		request.URL.Query().Has("X-Amz-Signature")
	return request.Method == http.MethodPost && request.Body != nil && !isSigned
}

// publicURL leaves out the query and the user's name and password, any of which may be a credential.
func publicURL(request *http.Request) string {
	return request.URL.Scheme + "://" + request.URL.Host + request.URL.EscapedPath()
}

// hostRequest is a request that an SDK has made, with its body read so that it can be sent more than once.
type hostRequest struct {
	*http.Request
	body []byte
}

func readRequest(request *http.Request) (hostRequest, error) {
	defer request.Body.Close()
	body := bytes.NewBuffer(make([]byte, 0, max(0, request.ContentLength)+bytes.MinRead))
	_, err := body.ReadFrom(request.Body)
	return hostRequest{request, body.Bytes()}, err
}

// with returns a copy that has another body, unless that is nil, and more headers.
func (r hostRequest) with(ctx context.Context, body []byte, headers map[string]string) *http.Request {
	if body == nil {
		body = r.body
	}
	changed := r.Clone(ctx)
	changed.GetBody = func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(body)), nil }
	changed.Body, _ = changed.GetBody()
	changed.ContentLength, changed.TransferEncoding = int64(len(body)), nil
	changed.Header.Del("Content-Length")
	for name, value := range headers {
		changed.Header.Set(name, value)
	}
	return changed
}

// forAnotherBody drops the idempotency key, under which a provider would answer one body with its response to another.
func (r hostRequest) forAnotherBody() hostRequest {
	r.Request = r.Clone(r.Context())
	r.Header.Del("Idempotency-Key")
	return r
}

func (r hostRequest) joinedHeader(name string) string {
	return strings.Join(r.Header.Values(name), ",")
}

// hideCredentials is needed because some servers quote the key that they refuse, and the sidecar must not see it.
func (r hostRequest) hideCredentials(text string) string {
	password, _ := r.URL.User.Password()
	credentials := []string{password}
	for _, named := range []map[string][]string{r.Header, r.URL.Query()} {
		for name, values := range named {
			if credentialName.MatchString(name) {
				credentials = append(credentials, values...)
			}
		}
	}
	for _, credential := range credentials {
		if credential = credentialScheme.ReplaceAllString(credential, ""); len(credential) >= shortestCredential {
			text = strings.ReplaceAll(text, credential, "[credential]")
		}
	}
	return text
}
