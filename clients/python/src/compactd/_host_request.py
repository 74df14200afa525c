"""A request that an SDK has made, as the wrapper reads it and changes it."""

import re
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from httpx2 import Request, Response

#: Headers that vouch for the body, by AWS's Signature Version 4, HTTP message signatures or a checksum.
SIGNATURE_HEADERS = frozenset(["x-amz-content-sha256", "signature", "content-digest", "digest", "content-md5"])
SIGNING_SCHEME = re.compile(r"AWS4-|Signature |[\w-]*HMAC", re.IGNORECASE)
CREDENTIAL_NAME = re.compile("auth|key|token|secret|cookie", re.IGNORECASE)
#: Anything shorter is a placeholder for a server that takes no key, and may well be an ordinary word.
SHORTEST_CREDENTIAL = 8


def library_of(message: "Request | Response") -> Any:
    """Returns `httpx2` or `httpx`. They have the same API, but neither accepts the other's objects."""
    httpx2 = sys.modules.get("httpx2")
    return httpx2 if httpx2 and isinstance(message, (httpx2.Request, httpx2.Response)) else sys.modules["httpx"]


def public_url(request: "Request") -> str:
    """The URL without its query and the user's name and password, any of which may be a credential."""
    url = request.url
    return f"{url.scheme}://{url.netloc.decode()}{url.raw_path.partition(b'?')[0].decode()}"


def may_be_changed(request: "Request") -> bool:
    """Only a POST can be a model call, and a signed one would be refused with any other body."""
    return request.method == "POST" and not (
        SIGNATURE_HEADERS.intersection(request.headers)
        or SIGNING_SCHEME.match(request.headers.get("authorization", ""))
        or b"X-Amz-Signature=" in request.url.query
    )


def changed(request: "Request", body: str | None, headers: Mapping[str, str], *, is_resend: bool) -> "Request":
    """Returns the request with another body, if one is given, and with more headers."""
    if body is None and not headers and not is_resend:
        return request
    merged = request.headers.copy()
    merged.update(headers)
    merged.pop("content-length", None)
    merged.pop("transfer-encoding", None)
    if is_resend:
        # Under the same key, a provider or gateway would answer one body with its response to the other.
        merged.pop("idempotency-key", None)
    content = request.content if body is None else body.encode()
    return type(request)(request.method, request.url, headers=merged, content=content, extensions=request.extensions)


def hide_credentials(request: "Request", text: str) -> str:
    """Some servers quote the key that they refuse, and the sidecar must not see it."""
    named = [*request.headers.multi_items(), *request.url.params.multi_items(), ("secret", request.url.password)]
    for name, value in named:
        credential = re.sub(r"(?i)^(Bearer|Basic) +", "", value)
        if CREDENTIAL_NAME.search(name) and len(credential) >= SHORTEST_CREDENTIAL:
            text = text.replace(credential, "[credential]")
    return text
