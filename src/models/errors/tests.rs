use serde_json::json;

use super::ErrorClass::*;
use super::*;

/// Status 0 stands for none.
fn read(status: u16, body: &str) -> Diagnosis {
    classify(Some(status).filter(|&status| status > 0), &[], body)
}

#[test]
fn overflows_and_their_numbers() {
    // Limit, requested, input and output; 0 where the error does not state it.
    #[rustfmt::skip]
    let cases = [
        ("prompt is too long: 210000 tokens > 200000 maximum", [200_000, 210_000, 210_000, 0]),
        ("input length and `max_tokens` exceed context limit: 900 + 200 > 1000, decrease input length", [1000, 1100, 900, 200]),
        ("This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens.", [8192, 9000, 9000, 0]),
        ("This model's maximum context length is 8192 tokens. However, your messages resulted in 9000 tokens (8500 in the messages, 500 in the functions).", [8192, 9000, 9000, 0]),
        ("This endpoint's maximum context length is 8192 tokens. However, you requested about 9000 tokens (700 of text input, 300 of tool input, 8000 in the output).", [8192, 9000, 1000, 8000]),
        ("This model's maximum context length is 4096 tokens. However, you requested 100 output tokens and your prompt contains at least 3997 input tokens, for a total of at least 4097 tokens.", [4096, 4097, 0, 100]),
        ("'max_tokens' is too large: 4000. This model's maximum context length is 4096 tokens and your request has 500 input tokens (4000 > 4096 - 500).", [4096, 4500, 500, 4000]),
        ("Requested token count exceeds the model's maximum context length of 4096 tokens. You requested a total of 5000 tokens: 4000 tokens from the input messages and 1000 tokens for the completion.", [4096, 5000, 4000, 1000]),
        ("The input (5000 tokens) is longer than the model's context length (4096 tokens).", [4096, 5000, 5000, 0]),
        ("Input length (5000 tokens) exceeds the maximum allowed length (4090 tokens).", [4090, 5000, 5000, 0]),
        ("The decoder prompt (length 5000) is longer than the maximum model length of 4096.", [4096, 5000, 5000, 0]),
        ("Input tokens exceed the configured limit of 272000 tokens. Your messages resulted in 280000 tokens.", [272_000, 280_000, 280_000, 0]),
        ("The input token count (5000) exceeds the maximum number of tokens allowed (4000).", [4000, 5000, 5000, 0]),
        ("The input token count exceeds the maximum number of tokens allowed 4000.", [4000, 0, 0, 0]),
        ("Unable to submit request because the input token count is 5000 but model only supports up to 4000. Reduce the input token count and try again.", [4000, 5000, 5000, 0]),
        ("This model's maximum prompt length is 4000 but the request contains 5000 tokens.", [4000, 5000, 5000, 0]),
        ("prompt token count of 5000 exceeds the limit of 4000", [4000, 5000, 5000, 0]),
        ("Prompt contains 5000 tokens and 0 draft tokens, too large for model with 4096 maximum context length", [4096, 5000, 5000, 0]),
        ("Prompt has 12,345 tokens, but the configured context size is 8,192 tokens", [8192, 12_345, 12_345, 0]),
        ("Your request exceeded model token limit: 4096 (requested: 5000)", [4096, 5000, 0, 0]),
        ("Please reduce the length of the messages or completion. Current length is 9000 while limit is 8192", [8192, 9000, 9000, 0]),
        ("too many tokens: total number of tokens in the prompt cannot exceed 4081 - received 5000", [4081, 5000, 0, 0]),
        ("too many tokens: size limit exceeded by 900 tokens. The limit for this model is 4000 tokens.", [4000, 0, 0, 0]),
        ("Too many input tokens. Max input tokens: 8192, request input token count: 9000", [8192, 9000, 9000, 0]),
        ("`inputs` tokens + `max_new_tokens` must be <= 2048. Given: 2000 `inputs` tokens and 64 `max_new_tokens`", [2048, 2064, 2000, 64]),
        ("The estimated number of input and maximum output tokens (9000) exceeded this model context window limit (8000).", [8000, 9000, 0, 0]),
        ("the number of input tokens 5000 cannot exceed the total tokens limit 4096 for this model", [4096, 5000, 5000, 0]),
        ("Input length 5000 exceeds maximum allowed token size 4096", [4096, 5000, 5000, 0]),
        ("Trying to keep the first 5000 tokens when context the overflows. However, the model is loaded with context length of only 4096 tokens", [4096, 5000, 5000, 0]),
        ("request (3000 tokens) exceeds the available context size (2048 tokens), try increasing it", [2048, 3000, 3000, 0]),
        ("Range of input length should be [1, 30720]", [30_720, 0, 0, 0]),
        ("Request body too large for this model. Max size: 8000 tokens.", [8000, 0, 0, 0]),
        ("Input is too long. The maximum input length is 8192.", [8192, 0, 0, 0]),
        ("prompt too long; exceeded max context length by 1200 tokens", [0; 4]),
        ("Input exceeds the maximum length of 1048576 characters.", [0; 4]),
        ("context window exceeds limit (2013)", [0; 4]),
        ("Input is too long for requested model.", [0; 4]),
        ("Total tokens of image and text exceed max message tokens", [0; 4]),
        ("max_tokens must be at least 1, got -300.", [0; 4]),
        ("输入的内容超过了模型的最大长度", [0; 4]),
    ];
    let mut wrong = vec![];
    for (message, numbers) in cases {
        let wrapped = json!({"error": {"message": message, "type": "invalid_request_error", "code": 400}}).to_string();
        let gateway =
            json!({"error": {"message": "Provider returned error", "metadata": {"raw": wrapped}}}).to_string();
        let python =
            format!("BadRequestError: Error code: 400 - {{'error': {{'message': {message:?}, 'param': None}}}}");
        for (status, body) in [(0, message), (400, &wrapped), (500, &gateway), (0, &python)] {
            let it = read(status, body);
            let found = [it.limit, it.requested, it.input, it.output].map(|count| count.unwrap_or(0));
            if (it.class, found) != (Overflow, numbers) {
                wrong.push(format!("{body}: {it:?}"));
                break;
            }
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn other_errors_are_no_overflow_whatever_they_say_of_tokens() {
    #[rustfmt::skip]
    let cases = [
        (429, "Request too large for m in organization o on tokens per min (TPM): Limit 30000, Requested 40000.", RequestCap),
        (413, "Rate limit reached on tokens per minute (TPM): Limit 6000, Used 0, Requested ~9000.", RequestCap),
        (429, "Rate limit reached on tokens per min (TPM): Limit 30000, Used 25000, Requested 9000. Add a payment method at /account/billing.", RateLimit),
        (429, "This request would exceed your rate limit of 30,000 input tokens per minute. Reduce the prompt length.", RateLimit),
        (429, "Requests have exceeded token rate limit of your current pricing tier.", RateLimit),
        (0, "ThrottlingException: Too many tokens, please wait before trying again.", RateLimit),
        (0, "Too many tokens per day, please wait before trying again.", RateLimit),
        (0, "429 token limit exceeded", RateLimit),
        (429, r#"{"message":"You exceeded your current quota","details":[{"quotaId":"InputTokensPerModelPerMinute"}]}"#, RateLimit),
        (429, r#"{"message":"You exceeded your current quota","details":[{"quotaId":"RequestsPerDayPerProject"}]}"#, Quota),
        (429, r#"{"error":{"code":"insufficient_quota"}}"#, Quota),
        (400, "Your credit balance is too low to access the API.", Quota),
        (402, "Prompt tokens limit exceeded: 30000 > 12000.", Quota),
        (0, "This request requires more credits, or fewer max_tokens.", Quota),
        (0, "Monthly token limit exceeded", Quota),
        (0, "Daily input token quota exceeded for this account", Quota),
        (429, "Extra usage is required for long context requests.", Quota),
        (400, "API key not valid. Please pass a valid API key.", Auth),
        (0, "OAuth token has expired", Auth),
        (403, "", Auth),
        (500, "Post \"http://host/v1\": context deadline exceeded", Timeout),
        (0, "Request timed out: the request took too long", Timeout),
        (504, "<html>Gateway Time-out</html>", Timeout),
        (0, r#"{"type":"error","error":{"type":"overloaded_error"}}"#, Unavailable),
        (500, "model requires more system memory than is available", Unavailable),
        (0, "connect ECONNREFUSED 127.0.0.1:443", Unavailable),
        (400, "max_tokens: 100000 > 64000, which is the maximum allowed number of output tokens", InvalidRequest),
        (400, "max_tokens is too large: 20000. This model supports at most 16384 completion tokens.", InvalidRequest),
        (400, "`max_tokens` must be less than or equal to `8192`, which is less than the `context_window`", InvalidRequest),
        (400, "Requested max_tokens 9000 exceeds the maximum of 8192 tokens", InvalidRequest),
        (400, "max_output_tokens exceeds the output token limit of this model", InvalidRequest),
        (400, "Invalid 'messages[3].tool_calls[0].id': string too long. Expected a string with maximum length 40", InvalidRequest),
        (400, "thinking.budget_tokens is greater than max_tokens", InvalidRequest),
        (0, "No tool output found for function call call_1.", InvalidRequest),
        (422, r#"{"detail":[{"msg":"Field required","input":{"content":"Why is my prompt is too long?"}}]}"#, InvalidRequest),
        (400, r#"{"error":{"code":"tool_use_failed","failed_generation":"context length exceeded"}}"#, InvalidRequest),
        (0, "", Unknown),
        (200, "\u{0}\u{fffd}{[", Unknown),
        (418, "{}", Unknown),
    ];
    let wrong: Vec<_> = (cases.iter().map(|&(status, body, class)| (body, class, read(status, body))))
        .filter(|(_, class, it)| it.class != *class || it.flaw.is_some())
        .collect();
    assert!(wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn a_flaw_other_than_tokens_is_named_with_its_limit() {
    use super::Flaw::*;
    for (status, body, flaw) in [
        (413, "<html>413 Request Entity Too Large</html>", RequestTooHeavy { most_bytes: None }),
        (
            0,
            r#"{"error":{"type":"request_too_large","message":"Request exceeds the maximum size"}}"#,
            RequestTooHeavy { most_bytes: None },
        ),
        (
            400,
            "Request payload size exceeds the limit: 20971520 bytes.",
            RequestTooHeavy { most_bytes: Some(20_971_520) },
        ),
        (
            400,
            "total message size 5000000 exceeds limit 2097152 bytes",
            RequestTooHeavy { most_bytes: Some(2_097_152) },
        ),
        (
            400,
            "messages.2.content.0.image.source.base64: image exceeds 5 MB maximum: 6000000 bytes > 5242880 bytes",
            ImageTooHeavy { most_bytes: Some(5_242_880) },
        ),
        (
            400,
            "At least one of the image dimensions exceed max allowed size: 8000 pixels",
            ImageTooWide { most_pixels: Some(8000) },
        ),
        (400, "Too many images in request: 61, maximum allowed: 50", TooManyImages { most: Some(50) }),
        (400, "At most 4 image(s) may be provided in one request.", TooManyImages { most: Some(4) }),
        (0, "messages.1.content.0: Invalid `signature` in `thinking` block", Signature),
        (400, "Corrupted thought signature.", Signature),
    ] {
        assert_eq!(read(status, body), Diagnosis { flaw: Some(flaw), ..InvalidRequest.into() }, "{body}");
    }
}

#[test]
fn the_wait_is_read_from_headers_or_text() {
    let wait = |headers: &[(&str, &str)], body| {
        let headers: Vec<_> = headers.iter().map(|&(name, value)| (name.into(), value.into())).collect();
        classify(Some(429), &headers, body).retry_after_ms
    };
    assert_eq!(wait(&[("Retry-After", "2")], "try again in 9s"), Some(2000));
    assert_eq!(wait(&[("retry-after", "2"), ("retry-after-ms", "1500")], ""), Some(1500));
    let dates = [("retry-after", "Sun, 06 Nov 1994 08:49:37 GMT"), ("date", "Sun, 06 Nov 1994 08:49:07 GMT")];
    assert_eq!(wait(&dates, ""), Some(30_000));
    assert_eq!(wait(&[], "Please try again in 1m2.5s."), Some(62_500));
    assert_eq!(wait(&[], "Please try again in 250ms."), Some(250));
    assert_eq!(wait(&[], "Retry after 6 seconds"), Some(6000));
    assert_eq!(wait(&[], r#"{"details":[{"retryDelay":"37s"}]}"#), Some(37_000));
    for nonsense in ["-1", "NaN", "1e300", "soon"] {
        assert_eq!(wait(&[("retry-after", nonsense)], ""), None);
    }
}

#[test]
fn a_huge_or_deep_body_is_still_read() {
    for filler in ["{", "{}", "{\"a\":", "é", "exceeds 9 "] {
        assert_eq!(read(400, &format!("{}\nprompt is too long", filler.repeat(200_000))).class, Overflow);
    }
}
