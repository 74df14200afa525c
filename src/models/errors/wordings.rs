//! How providers word their errors.
//!
//! The patterns are regular expressions over [`super::text::readable`] text, so they are in lower case, have no
//! quotes, and read `context_length_exceeded` as three words. `~` stands for a few words on the same line, `#` for a
//! number, and `<limit>` and its like for the number of that name.

use super::ErrorClass::{self, *};
use Meaning::{BadSignature, Class, TooManyBytes};

#[derive(Clone, Copy)]
pub enum Meaning {
    Class(ErrorClass),
    TooManyBytes,
    BadSignature,
}

pub struct Rule {
    pub meaning: Meaning,
    /// Whether the wordings count under this HTTP status.
    pub applies: fn(Option<u16>) -> bool,
    pub wordings: &'static [&'static str],
}

fn always(_: Option<u16>) -> bool {
    true
}

/// With these statuses, the request's content may be at fault. That includes 5xx, which some gateways give to an
/// overflow.
fn may_blame_content(status: Option<u16>) -> bool {
    !matches!(status, Some(401 | 402 | 403 | 408 | 429 | 504))
}

/// The status is missing, or is one that gateways give to anything.
fn is_vague(status: Option<u16>) -> bool {
    matches!(status, None | Some(424 | 500 | 502))
}

fn is_vague_or_400(status: Option<u16>) -> bool {
    is_vague(status) || status == Some(400)
}

/// The first rule that matches decides. So a specific rule comes before a general one that would match the same text.
pub const RULES: &[Rule] = &[
    Rule {
        meaning: Class(RequestCap),
        applies: always,
        wordings: &["request too large for ~~tokens per min", "tokens must be reduced in order to run"],
    },
    // Wordings that mean nothing but an overflow.
    Rule {
        meaning: Class(Overflow),
        applies: always,
        wordings: &[
            "context ?(length|window|size|limit) ?(is |was |has been )?exceeded",
            "exceed context size error",
            "model max prompt tokens exceeded",
            "(prompt|input) is too long",
            "maximum (context|prompt) length (is|of) (only )?#",
            "exceeds (the|this) (models )?context window|supports only # (tokens of )?context",
            r"inputs tokens \+ max new tokens must be|max tokens must be at least 1, got -",
        ],
    },
    // A short wait that is worded like a spent quota.
    Rule {
        meaning: Class(RateLimit),
        applies: always,
        wordings: &["quota ?id: ~per ?minute", "quota exceeded for ~~per[ -]min", "allocated quota exceeded"],
    },
    Rule {
        meaning: Class(Quota),
        applies: always,
        wordings: &[
            "insufficient ?(quota|credit|balance|fund|account balance|user quota)",
            "exceeded your (current|monthly|daily) ~(quota|limit|credits)",
            "(credit )?balance (is )?(too low|insufficient|not enough|exhausted)",
            "(requires more|out of|no|not enough|any|available|purchase more) credits",
            "(billing|spend|spending|usage|budget|credit|monthly|weekly|daily) (hard )?(limit|cap|quota)",
            "(monthly|weekly|daily) ~tokens? (limit|quota|allowance)",
            "budget (has been )?exceeded|exceeded ?budget|billing error|payment required|arrearage",
            "extra usage|quota ?id: ~per ?day|quota (is |has been )?exhausted|exhausted your (capacity|quota)",
            "余额不足|额度不足|欠费",
        ],
    },
    Rule {
        meaning: Class(RateLimit),
        applies: always,
        wordings: &[
            r"rate[ -]?limit(ed|ing|s| ?error| ?exceeded| ?reached)?\b([ .,:;!)\n]|$)",
            "too many ?(concurrent )?requests|throttl(ing|ed)|concurrency limit",
            r"(tokens|requests) per (sec|min|hour|day)|\b(tpm|rpm|tpd|rpd)\b",
            "too many tokens(, please wait| processed)|resource (has been )?exhausted",
        ],
    },
    Rule {
        meaning: TooManyBytes,
        applies: may_blame_content,
        wordings: &[
            r"(image|file|pdf|document|attachment)s?\b~(exceeds?|too large|too big|larger than)~(bytes|[kmg]i?b\b|pixel|px)",
            r"(image|file|pdf) (is |was |size )?too (large|big)|image dimensions? ~exceed|too (many images|much media)",
            r"(payload|body|request|message size)( size| length)? ~(exceed|larger than|too large)~(bytes|\d ?[kmg]i?b\b)",
            r"(payload|body|request|message) size( of)? # (bytes )?exceeds|(at most|up to|limit of|max(imum)?( of)?) # image|number of images~(exceed|limit|max)",
            "maximum of # (pdf pages|images)|(content|output|text|arguments): string too long",
        ],
    },
    Rule {
        meaning: BadSignature,
        applies: may_blame_content,
        wordings: &[
            "(invalid|corrupted|missing( a)?) (thought )?signature|signature~(is not valid|invalid|field required)",
            "thinking~~(cannot be modified|different conversation)|invalid data in redacted thinking",
            "encrypted content~~(could not be (verified|decrypted)|invalid)|invalid encrypted content",
        ],
    },
    // A setting that is out of range, or a server that cannot load its model, whatever the prompt's size.
    Rule {
        meaning: Class(InvalidRequest),
        applies: may_blame_content,
        wordings: &[
            "maximum allowed number of output tokens|supports at most # (completion|output) tokens",
            r"max ?(output |completion |new )?tokens:? (must|should|has to) be (less|at most|<|between|greater|in)",
            "(range of|invalid) max ?(output |completion )?tokens|maximum tokens you requested exceeds",
            "(output|response) (exceeded|exceeds) the ~output token",
            "(function|tool|name|id|description|array)s?[]: ]+(is )?too long|array above max length",
            "long context beta",
        ],
    },
    Rule {
        meaning: Class(Overflow),
        applies: may_blame_content,
        wordings: &[
            r"(exceed(s|ed|ing)?|(greater|longer|larger|more) than|beyond|over(flows?)?|too (long|large|big) for|fit in(to)?)\b~context[ -]?(length|window|size|limit)",
            "context[ -]?(length|window|size|limit) ~(exceed|overflow|is full|too small|not enough|reached)",
            "context overflow|ran out of (room|context)|(reached|hit) ~context (length|window|limit)|context is full",
            r"\b(prompt|input|inputs|context|conversation|messages?|request) (length |size |tokens? )?(is |was |are )?too long",
            r"\b(prompt|input|context) (is |was )?too (large|big)",
            r"(prompt|input|total|message|request|sequence)s? ?(token|length)~exceed",
            r"(token count|number of (input |prompt )?tokens|# (input |prompt )?tokens\)?) ~exceed",
            r"exceed(s|ed)? ~(tokens? limit|max(imum)? (allowed )?(input|prompt|sequence|model|message) (len|tokens))",
            r"exceed(s|ed)? ~(limit|maximum|max) (of|is) # (input |prompt )?tokens|(prompt|input) exceeds (the )?max",
            r"(longer|larger|greater) than ~max(imum)? (model|sequence|input|prompt) len",
            r"too (large|long)\b~# tokens|token count is # but|reduce the (input|prompt|context) (token|size|length)",
            r"requires (approximately |about )?# tokens~~(context|limit)|(input|content|prompt) length exceeds (the )?threshold",
            r"max tokens: # > context window",
            "too large for model with|loaded with (a )?context length of only|range of input length should be",
            r"too many (input |prompt |total (text )?)?tokens|token limit (was )?exceeded|tokens limit reached",
            "reduce the length of (the|your) (messages|prompt|input)",
            r"inputs must have less than # tokens|n keep: # ?>= n ctx",
            r"\b(prompt|request|input) (has|contains|is) # tokens,? ~(context|limit|max)",
            r"tokens ~(more|greater|larger) than ~(max|limit|allowed)|\binput tokens? ~exceed",
            r"\b(prompt|input|messages)~(plus|and|\+) max (new |completion )?tokens~(exceed|must be|<=)",
            r"max ?(seq|sequence|model|input|prompt) ?(len|length|tokens)~exceeded|contextwindowexceeded",
            "(上下文|输入|prompt)(?u:.){0,20}(超过|超出|过长|超长)|(超过|超出)(?u:.){0,20}(上下文|最大长度)",
        ],
    },
    Rule {
        meaning: Class(Auth),
        applies: |status| is_vague_or_400(status) || status == Some(404),
        wordings: &[
            "(invalid|incorrect|missing|expired|no|bad) (x-)?(api[ -]?key|bearer token|access token|credentials)",
            "(api[ -]?key|security token|access token|oauth token)~(invalid|not valid|expired|missing|not found|revoked)",
            "authentication ?(error|fail|required)|unauthori[sz]ed|unauthenticated|permission ?(denied|error)",
            "access ?denied|forbidden|unrecognizedclient|expiredtoken",
        ],
    },
    Rule { meaning: Class(Timeout), applies: is_vague, wordings: &[r"timed? ?out|deadline ?exceeded"] },
    Rule {
        meaning: Class(Unavailable),
        applies: is_vague,
        wordings: &["overloaded|(at|over|out of) capacity|high demand|server is busy"],
    },
    Rule {
        meaning: Class(Quota),
        applies: |status| status != Some(429),
        wordings: &["quota ?exceeded|exceeded ~quota"],
    },
    Rule {
        meaning: TooManyBytes,
        applies: may_blame_content,
        wordings: &["(request|entity|payload|body|content) ?(is )?too ?large|request exceeds the maximum size"],
    },
    Rule {
        meaning: Class(InvalidRequest),
        applies: is_vague,
        wordings: &[
            "invalid ?(request|argument|param)|bad ?request|validation ?(exception|error)|not ?found ?error",
            // Calls without their results, reasoning that is no longer valid, and empty turns.
            "tool use ids? ~found|must be followed by tool messages|must be a response to a prec|no tool (output|call) found",
            "function (call|response) (turn|parts)|without its required|roles must alternate|must be (unique|non-?empty)",
            "thinking~(cannot be modified|signature|different conversation)|thought signature|invalid signature",
            "failed to parse tool call arguments|conversation roles must|jinja exception",
            "unsupported (param|value)|model ~(not found|does not exist|not supported)|content (filter|management policy)",
        ],
    },
    Rule {
        meaning: Class(Unavailable),
        applies: is_vague,
        wordings: &[
            "unavailable|bad gateway|internal ?(server ?)?(error|exception)|server ?error|type: api error",
            "connection ?(error|refused|reset|closed)|econn(refused|reset)|enotfound|socket hang up|fetch failed",
            "network error|loading model|model is (currently )?loading|stream disconnected",
        ],
    },
];

/// What the status alone says, when no wording matched.
pub fn by_status(status: Option<u16>) -> Meaning {
    match status {
        Some(401 | 403 | 407) => Class(Auth),
        Some(402) => Class(Quota),
        Some(408 | 504 | 522 | 524) => Class(Timeout),
        Some(413) => TooManyBytes,
        Some(429) => Class(RateLimit),
        Some(400 | 404 | 405 | 415 | 422) => Class(InvalidRequest),
        Some(409 | 498 | 500..=599) => Class(Unavailable),
        _ => Class(Unknown),
    }
}

/// The numbers in an overflow. For each name, the first pattern that has it counts.
pub const WINDOW_COUNTS: &[&str] = &[
    r"<input> \+ <output> > <limit>",
    r"<input> tokens > <limit>",
    r"max tokens: <output> > context window: <limit> - input tokens: <input>",
    r"requires (approximately |about )?<input> tokens",
    r"context limit [a-z ]{1,30}is <limit>",
    r"\(<output> > <limit> - <input>\)",
    r"must be <= <limit>\. given: <input> inputs tokens and <output> max new tokens",
    r"must have less than <limit> tokens\. given: <input>",
    r"n keep: <input> ?>= n ctx: <limit>",
    r"\bn ctx: <limit>",
    r"\bn prompt tokens: <input>",
    r"range of input length should be \[\d+, ?<limit>",
    r"<limit>(-| )?(tokens? )?(maximum )?context (length|window|limit)",
    r"context (length|window|size|limit)( limit| size)?( of| is| for this model is)?( only)?[ :=(]+<limit>",
    r"max(imum)? ?(allowed )?(number of )?(input |prompt |model |sequence |message |total )?(token )?(length|len|size)( of| is)?[ :=(]+<limit>",
    r"max(imum)? (allowed |number of )?(input|prompt) tokens( of| is)?[ :=(]+<limit>",
    // A bare number in brackets is some providers' error code.
    r"(limit|maximum|max)( of| is| for this model is)?[ :=]+<limit>",
    r"(limit|maximum|max) \(<limit> tokens",
    r"(tokens allowed|max (seq|position|total)[a-z ]{0,12}|tokens? limit( for this model)?)[ :=(]+<limit>",
    r"(exceeds?|exceeded|more than|limited to|up to) (the )?<limit>[ -](input |prompt )?token",
    r"(cannot exceed|must not exceed|supports only|supports up to|must be <=) <limit>",
    r"\(<input> (in the messages|in your prompt|of text input|messages)",
    r"<tools> (in the functions|of tool input)",
    r"<output> ((tokens )?(in|for) the (completion|output)|completion\))",
    r"<output> output tokens",
    r"(requested|resulted in|total of)( about| a total of| at least)?:? <requested>( tokens|\)|$|\n|[.,])",
    r"(requested tokens|total number of tokens|output tokens|received)[ :(]+<requested>",
    r"(has|contains|your|passed|sent|got)( at least)? <input> input tokens",
    r"<input> tokens from the input",
    r"(resulted in|contains|(request|prompt) (has|is)|keep the first)( at least)? <input> tokens",
    r"(input|prompt) token count( of| is)?[ :(]+<input>",
    r"(input|prompt|request)( tokens?| length)?( of| is)?[ :(]+(length )?<input>",
    r"(current length is|too long:) <input>",
];

/// An error that names an output setting, and nothing of [`THE_PROMPT`], is about that setting alone.
pub const OUTPUT_SETTING: &str = "(max ?(output|completion|new)? ?|budget |output |completion )token";

pub const THE_PROMPT: &str =
    "input|prompt|context|messages|conversation|history|total|sequence|in (the )?request|got -";

/// A limit on tokens in a stretch of time.
pub const TOKEN_ALLOWANCE: &str = r"tokens per (min|hour|day)|\b[io]?tp[md]\b";

/// The numbers in a rate limit.
pub const ALLOWANCE_COUNTS: &[&str] = &[r"limit:? <limit>", r"requested:? \x7e?<requested>"];

pub const LOWER_BOUND: &str = "at least # (input )?tokens|upper bound for";

/// A status that an SDK or a gateway wrote into the text.
pub const STATUS: &str = r"(?:^|\b(?:status|code|statuscode|http|error)[ :=(]+|\[)([45]\d\d)\b";

pub const WAIT: &str = r"(?:(?:try again|retry|resets?) (?:in|after)|retry ?delay:|wait) ((?:[\d.]+ ?[hms][a-z]* ?)+)";

pub const WAIT_PART: &str = r"([\d.]+) ?(ms|milli|h|m|s)";

/// A quota that is spent for a long time, even if the error names a short wait.
pub const LASTING_QUOTA: &str = r"per ?day|daily|monthly|limit: 0\b";

/// Which limit beside tokens an error is about, and its number.
pub const ABOUT_PIXELS: &str = r"dimension|pixel|\dpx";
pub const ABOUT_IMAGE_COUNT: &str = "too (many images|much media)|# (image|pdf pages)|number of images";
pub const ABOUT_ONE_IMAGE: &str = r"\bimage\b";
pub const PIXEL_LIMIT: &str = r"(?:size|requests|max(?:imum)?|of|exceeds?)[ :]+(#) ?(?:x ?# ?)?(?:pixels|px)";
pub const COUNT_LIMIT: &str =
    r"(?:> ?|(?:at most|up to|limit(?: of| is)?|max(?:imum)?(?: allowed)?(?: of| is)?)[ :(]+)(#)";
pub const BYTE_LIMIT: &str =
    r"(?:> ?|(?:limit|maximum|max|size|than|exceeds)(?: of| is)?[ :(]+)([\d,.]*\d) ?([kmg]i?b\b)?";
