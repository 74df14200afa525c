//! Turns a provider's response into a completion or an error, whether we sent the request or the host did.

use std::io;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use serde_json::Value;

use super::redact::Secrets;
use super::wire::{Api, Reply, Stop};
use super::{CallError, Completion, Prompt, body};
use crate::models::{Diagnosis, ErrorClass, classify};

/// Reads the responses of one provider.
pub struct Reader<'a> {
    pub api: Api,
    pub provider: &'a str,
    pub secrets: &'a Secrets,
}

impl Reader<'_> {
    /// Reads the events of a response that began with a status of success. Calls `on_output` for each that has output.
    pub async fn completion(
        &self,
        mut events: BoxStream<'_, io::Result<String>>,
        prompt: &Prompt,
        mut on_output: impl FnMut(),
    ) -> Result<Completion, CallError> {
        let mut reply = Reply::default();
        while !reply.ended {
            let data = match events.next().await {
                Some(Ok(data)) if data.trim().is_empty() => continue,
                Some(Ok(data)) if data.trim() != "[DONE]" => data,
                // Once the stop reason has come, a broken stream can only lose the usage, so the answer stands.
                Some(Err(error)) if reply.stop.is_none() => return Err(self.broke_off(&error)),
                _ => break,
            };
            let events = match serde_json::from_str(&data) {
                // Gemini streams a JSON array unless the URL asks for server-sent events.
                Ok(Value::Array(events)) => events,
                Ok(event) => vec![event],
                Err(_) => {
                    return Err(self.error(None, classify(None, &[], &data), "sent something that is not JSON", &data));
                }
            };
            for event in &events {
                if let Some(error) = error_in(event) {
                    return Err(self.error(
                        None,
                        classify(None, &[], &error.to_string()),
                        "failed",
                        &message_of(error),
                    ));
                }
                self.api.read(event, prompt, &mut reply);
            }
            if std::mem::take(&mut reply.progressed) {
                on_output();
            }
        }
        let Some(stop) = reply.stop.filter(|stop| *stop != Stop::Failed) else {
            return Err(self.error(None, ErrorClass::Unavailable.into(), "ended its answer without finishing it", ""));
        };
        Ok(Completion {
            text: self.secrets.clean_answer(&reply.text),
            cut_off: stop == Stop::CutOff || reply.called_tool,
            refused: stop == Stop::Refused || reply.refused,
            input_tokens: reply.input_tokens,
            cached_tokens: reply.cached_tokens,
            output_tokens: reply.output_tokens,
        })
    }

    /// The error for a response whose status says that the provider refused the request.
    pub fn refusal(&self, status: u16, headers: &[(String, String)], body: &str) -> CallError {
        let detail = serde_json::from_str(body).map_or_else(|_| body.to_owned(), |error| message_of(&error));
        self.error(Some(status), classify(Some(status), headers, body), &format!("answered {status}"), &detail)
    }

    fn broke_off(&self, error: &io::Error) -> CallError {
        let (class, what) = match error.kind() {
            io::ErrorKind::FileTooLarge => (ErrorClass::Unknown, "sent too much"),
            _ => (ErrorClass::Unavailable, "broke off its answer"),
        };
        self.error(None, class.into(), what, &body::root_cause(error))
    }

    /// Every error is made here, so that nothing a server says gets past the redaction.
    pub fn error(&self, status: Option<u16>, diagnosis: Diagnosis, what: &str, detail: &str) -> CallError {
        let detail = self.secrets.clean_line(detail);
        let separator = if detail.is_empty() { "" } else { ": " };
        CallError {
            status,
            diagnosis: diagnosis.into(),
            message: format!("{} {what}{separator}{detail}", self.provider),
        }
    }
}

/// The error that an event reports, although the response began with 200.
fn error_in(event: &Value) -> Option<&Value> {
    let places = [&event["error"], &event["response"]["error"], &event["choices"][0]["error"]];
    let is_error_itself = event["type"] == "error" || event["object"] == "error";
    places.into_iter().find(|error| error.is_object() || error.is_string()).or(is_error_itself.then_some(event))
}

fn message_of(error: &Value) -> String {
    let places = [&error["error"]["message"], &error["message"], &error["error"], &error["detail"], error];
    places.into_iter().find_map(Value::as_str).map_or_else(|| error.to_string(), String::from)
}
